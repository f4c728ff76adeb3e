"""From normal rows to a baseline, and to each row's departures under a fit that did not see it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svdd.inputs.batches import batches
from svdd.inputs.sampling import thin
from svdd.monitor.baseline.context import Context
from svdd.monitor.baseline.features import Features
from svdd.monitor.baseline.limits import Limits, Sizes
from svdd.monitor.baseline.model import DISAGREEMENT, Baseline
from svdd.monitor.baseline.regression import Prediction, Regressions
from svdd.monitor.baseline.ridge import fit_regressions
from svdd.monitor.baseline.spread import Spread
from svdd.monitor.baseline.stretches import quantiles
from svdd.monitor.detectors.states import STEP, States
from svdd.monitor.history.folds import N_FOLDS, Fold
from svdd.runtime.arrays import Floats, Indices, Mask

MAX_REGRESSION_ROWS = 10_000  # far more than a few predictors need
LEAST_SPREAD = 0.01  # of a sensor's deviation, so that an exact relation may be rounded
LEAST_LIMIT = 0.75  # of a sensor's resolution: a whole step that lasts may alarm, and less may not
FOUND = 0.97  # the share of the rows on which a shift by the sensitivity raises an alarm


class NormalRows(NamedTuple):
    """The normal rows, in time order."""

    values: Floats
    cycles: Floats  # each profile at each row's time, as it is without that row's fold
    starts: Mask  # the rows that begin a run
    folds: Sequence[Fold]


class NumberRoles(NamedTuple):
    """What each number may do in the baseline."""

    is_sensor: Mask
    is_label: Mask
    is_context: Mask
    is_free: Mask  # its level may go anywhere, so it is neither judged nor a predictor


class BaselineSettings(NamedTuple):
    has_past: bool
    smoothing: float
    may_drift: bool


def train_baseline(
    rows: NormalRows, states: States, roles: NumberRoles, settings: BaselineSettings
) -> tuple[Baseline, Floats]:
    """The baseline, and the held-out departures of its targets."""
    values = rows.values
    varies = roles.is_sensor & states.varies
    targets = np.flatnonzero(varies & ~roles.is_context)
    if len(targets) == 0:
        return Baseline.empty(), np.empty((len(values), 0))

    context = None
    if (varies & roles.is_context).any():
        movable = targets[states.n_values[targets] > 2]
        context = Context.learn(values, np.flatnonzero(varies & roles.is_context), movable)
    predictors = np.flatnonzero(varies & ~roles.is_free)
    features = Features.learn(values, predictors, np.flatnonzero(roles.is_label), settings.has_past)

    means = np.nanmean(values[:, targets], axis=0)
    scales = states.deviations[targets]
    observed = (values[:, targets] - means) / scales
    assignment = _assignment(rows.folds, len(values))
    sample = thin(np.arange(len(values)), MAX_REGRESSION_ROWS)
    is_sampled = np.isin(np.arange(len(values)), sample)
    sampled = np.vstack([block[is_sampled[batch]] for batch, block in _batches(features, rows)])
    sources = features.sources(rows.cycles.shape[1])
    regressions = fit_regressions(sampled, sources, observed[sample], targets, assignment[sample])

    held_out = _held_out(regressions, features, rows, assignment)
    differences = np.subtract(observed, held_out.means, out=observed)
    resolutions = states.resolutions[targets] / scales
    least_spreads = np.maximum(resolutions / STEP, LEAST_SPREAD)
    spread = Spread.learn(differences, held_out, least_spreads)
    spreads = spread.around(held_out)
    jitters = jitters_of(differences)
    residuals = np.divide(differences, spreads, out=differences)
    del held_out  # these arrays are as large as the history

    widest = spread.deviations.max(axis=1)
    ranges = np.ptp(states.ends, axis=0)[targets] / scales
    least_limits = LEAST_LIMIT * resolutions / widest
    sizes = Sizes(1 / widest, ranges / widest, least_limits)
    limits = Limits.learn(residuals, rows.starts, settings.smoothing, sizes, settings.may_drift)
    freedom = np.where(roles.is_free[targets], np.inf, 0.0)
    limits = replace(limits, low=limits.low - freedom, high=limits.high + freedom)
    smoothed = limits.smooth(residuals, rows.starts, np.zeros(len(targets)))

    disagreements = regressions.predict(thin(sampled, 500)).disagreements
    terms = _sensitivity_terms(limits, smoothed, spreads, DISAGREEMENT * disagreements)
    baseline = Baseline(
        targets, means, scales, context, features, regressions, spread, limits, jitters, terms
    )
    return baseline, limits.departures(smoothed)


def jitters_of(differences: Floats) -> Floats:
    """The change from one row to the next that nine in ten stay within."""
    if len(differences) < 2:
        return np.full(differences.shape[1], np.nan)
    return quantiles(np.abs(np.diff(differences, axis=0)), 0.9)[0]


def _assignment(folds: Sequence[Fold], n_rows: int) -> Indices:
    """The member of the ensemble that each row tests. Beyond `N_FOLDS`, folds share a member."""
    numbers = np.full(n_rows, -1)  # rows that no fold tests make one more
    for number, fold in enumerate(folds):
        numbers[fold.test] = number
    used, ranks = np.unique(numbers, return_inverse=True)
    return ranks * min(len(used), N_FOLDS) // len(used)


def _batches(features: Features, rows: NormalRows) -> Iterator[tuple[slice, Floats]]:
    """The features of all the rows, which would not fit in memory at once."""
    past = features.no_past()
    n_features = features.n_own + rows.cycles.shape[1]
    for batch in batches(rows.values, n_features):
        yield batch, features.of(rows.values[batch], rows.cycles[batch], rows.starts[batch], past)


def _held_out(
    regressions: Regressions, features: Features, rows: NormalRows, assignment: Indices
) -> Prediction:
    n_targets, n_members, _ = regressions.predictors.shape
    members = [regressions.member(number) for number in range(n_members)]
    out = np.empty((len(Prediction._fields), len(assignment), n_targets))
    for batch, block in _batches(features, rows):
        testers = np.minimum(assignment[batch], n_members - 1)
        for number, member in enumerate(members):
            is_tested = testers == number
            out[:, batch][:, is_tested] = member.predict(block[is_tested])
    return Prediction(*out)


def _sensitivity_terms(
    limits: Limits, smoothed: Floats, spreads: Floats, allowances: Floats
) -> Floats:
    """A shift must carry a residual from the far side of its usual course to its limit."""
    [spread] = quantiles(spreads, FOUND)
    [allowance] = quantiles(allowances, FOUND)
    lowest, highest = quantiles(smoothed, 1 - FOUND, FOUND)
    down = [-limits.low * spread, highest * spread + allowance]
    up = [limits.high * spread, allowance - lowest * spread]
    return np.array([down, up])
