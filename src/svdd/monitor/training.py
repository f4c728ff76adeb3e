"""From a history to a scorer, and to the held-out scores that set its threshold."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from svdd.kernels.widths import SMALLEST_SPREAD
from svdd.monitor.baseline.drift import drift_room
from svdd.monitor.baseline.model import Baseline
from svdd.monitor.baseline.stretches import quantiles
from svdd.monitor.baseline.training import BaselineSettings, NormalRows, NumberRoles, train_baseline
from svdd.monitor.baseline.unexpected import find_unexpected
from svdd.monitor.cross_fitting import CrossFit, cross_fit
from svdd.monitor.detectors.base import Block, Detectors
from svdd.monitor.detectors.checks import ROUNDING
from svdd.monitor.detectors.states import States
from svdd.monitor.detectors.training import Given, baseline_blocks, reading_blocks
from svdd.monitor.history.folds import Fold
from svdd.monitor.history.history import History
from svdd.monitor.scorer import Scorer, join_blocks
from svdd.runtime.arrays import Floats, Indices
from svdd.tables.columns import Columns


class MonitorFit(NamedTuple):
    scorer: Any  # a `Scorer`, or the `OwnModel` around ``estimator``
    row_scores: Floats  # of each row of the history
    normal_scores: Floats
    unexpected: Indices  # the rows that screening passed, and the baseline set aside
    estimator: BaseEstimator | None = None
    # For each number:
    tolerances: Floats | float = 0.0
    periods: Floats | float = np.nan


class Design(NamedTuple):
    """What differs between the two default monitors."""

    settings: BaselineSettings
    screen: bool
    free: Sequence[int]  # the numbers whose level may go anywhere
    # From the rows to learn from, to the first blocks of every prepared row.
    first_blocks: Callable[[Indices], Floats]
    # From some prepared rows and their readings' states, to any further detectors.
    further_blocks: Callable[[Floats, States], list[Block]]


class Trained(NamedTuple):
    scorer: Scorer
    cross_fit: CrossFit
    unexpected: Indices  # among the rows that were given
    drift_room: Floats


def train_scorer(history: History, columns: Columns, rows: NormalRows, design: Design) -> Trained:
    """Fit the baseline and then the detectors, on the same folds."""
    values = rows.values
    n_numbers = values.shape[1]
    states = States.of(values)
    _refuse_underflow(states, columns)
    is_context = np.isin(columns.sources, columns.context)
    if is_context.all():
        raise ValueError("Every column has the role 'context', so there is nothing to watch.")
    is_free = np.isin(np.arange(n_numbers), design.free)
    is_sensor = np.arange(n_numbers) < len(columns.sensors)

    roles = NumberRoles(is_sensor, columns.is_label, is_context, is_free)
    baseline, departures = train_baseline(rows, states, roles, design.settings)
    levels = baseline.levels(values)
    has_level = ~(columns.is_label | is_context | is_free)
    room = np.zeros((2, n_numbers))
    if design.settings.has_past and design.settings.may_drift:
        room = _level_room(levels, states, baseline) * (has_level & is_sensor)
    given = Given(
        is_label=columns.is_label,
        is_judged=~is_context,
        has_level=has_level,
        has_baseline=np.isin(np.arange(n_numbers), baseline.targets) & ~is_free,
        drift_room=room,
        sentinels=history.screened.sentinels,
        may_be_empty=history.screened.may_be_empty,
        faults=baseline.levels(history.screened.values[history.is_outlier]),
    )

    def train(some: Indices) -> tuple[Detectors, Floats]:
        prepared = join_blocks(design.first_blocks(some), baseline, departures, levels)
        own = prepared[some]
        readings = own[:, :n_numbers]
        reading_states = States.of(readings)
        own_levels = own[:, -n_numbers:]
        are_same = np.array_equal(readings, own_levels, equal_nan=True)
        level_states = reading_states if are_same else States.of(own_levels)
        blocks = reading_blocks(readings, reading_states, given)
        blocks += baseline_blocks(own, level_states, given, not design.settings.has_past)
        blocks += design.further_blocks(own, reading_states)
        return Detectors(blocks), prepared

    is_unexpected = np.zeros(len(values), bool)
    if design.screen:
        is_unexpected = find_unexpected(baseline, rows, departures)
    folds = [Fold(*(part[~is_unexpected[part]] for part in fold)) for fold in rows.folds]
    folds = [fold for fold in folds if len(fold.train) and len(fold.test)]
    kept = np.flatnonzero(~is_unexpected)
    fit = cross_fit(train, kept, rows.starts, folds, design.settings.smoothing)
    typical = np.nan_to_num(quantiles(values, 0.5)[0])
    deviations = deviations_of(values)
    no_shifts = np.zeros(n_numbers)
    scorer = Scorer(columns, fit.detectors, fit.scale, typical, deviations, baseline, no_shifts)
    return Trained(scorer, fit, np.flatnonzero(is_unexpected), room)


def train_by_row(
    history: History, columns: Columns, folds: Sequence[Fold], screen: bool
) -> MonitorFit:
    """The default score of `SVDDMonitor`."""
    values = history.values
    starts = np.arange(len(values)) == 0
    rows = NormalRows(values, np.empty((len(values), 0)), starts, folds)
    settings = BaselineSettings(has_past=False, smoothing=1.0, may_drift=True)
    design = Design(settings, screen, [], lambda _: values, lambda *_: [])
    trained = train_scorer(history, columns, rows, design)
    scorer = trained.scorer

    unexpected = history.normal[trained.unexpected]
    row_scores = np.full(len(history.is_outlier), np.nan)
    row_scores[history.normal[trained.cross_fit.tested]] = trained.cross_fit.scores
    others = np.union1d(history.others, unexpected)
    if len(others):
        row_scores[others] = scorer.scores(history.X[others])
    return MonitorFit(scorer, row_scores, trained.cross_fit.scores, unexpected)


def _level_room(levels: Floats, states: States, baseline: Baseline) -> Floats:
    """How far below and above its range each number may drift."""
    unexplained = np.ones(levels.shape[1])
    unexplained[baseline.targets] = baseline.spread.deviations.max(axis=1)
    ranges = np.nan_to_num(np.ptp(states.ends, axis=0))
    return drift_room(levels, ranges, unexplained) * (states.n_values > 2)


def deviations_of(values: Floats) -> Floats:
    """Each column's about its median. A constant one gets as much as it may be rounded by."""
    medians = np.nan_to_num(quantiles(values, 0.5)[0])
    centred = np.nan_to_num(values - medians)
    deviations = np.sqrt(np.mean(centred**2, axis=0))
    rounding = ROUNDING * np.where(medians == 0, 1.0, np.abs(medians))
    return np.where(deviations > 0, deviations, rounding)


def _refuse_underflow(states: States, columns: Columns) -> None:
    ranges = np.ptp(states.ends, axis=0)
    tiny = np.flatnonzero((ranges > 0) & (ranges < SMALLEST_SPREAD))
    if len(tiny):
        raise ValueError(
            f"Column {columns.sources[tiny[0]]} of X varies by less than {SMALLEST_SPREAD:g}, so "
            "its variance would underflow. Rescale it."
        )
