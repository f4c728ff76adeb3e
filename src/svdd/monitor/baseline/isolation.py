"""Find which sensors are at fault, so that they do not take the blame to their neighbours.

A faulty sensor spoils the expected values of the sensors that it helps to predict. The *culprit*
is the one without which the others agree best. It is then treated as a gap, as in fault isolation
by reconstruction.
"""

import numpy as np

from svdd.inputs.numbers import LARGEST_VALUE
from svdd.monitor.baseline.limits import CEILING
from svdd.monitor.baseline.model import Baseline, Comparison, Estimates, Inputs
from svdd.runtime.arrays import Floats, Indices, Mask

MAX_CULPRITS = 4  # in one row; more at once are a change of the whole process
N_CANDIDATES = 3  # the culprit's own residual is nearly always among the largest so many
SUSPECT = 0.5  # of the departure that raises an alarm


def isolate(baseline: Baseline, comparison: Comparison, reach: float) -> tuple[Comparison, Mask]:
    """The comparison once the culprits predict nothing, and those. Above ``reach`` is an alarm."""
    alarming = (comparison.departures > reach).any(axis=1).nonzero()[0]
    all_culprits = np.zeros(comparison.departures.shape, bool)
    if len(alarming) == 0:
        return comparison, all_culprits
    own = comparison.take(alarming)
    is_suspect = own.departures > SUSPECT * reach
    limits = baseline.limits
    bounds = reach * np.array([limits.low, limits.high])
    suspicion = np.minimum(own.departures, CEILING) ** 2
    # It takes a majority to outvote a sensor.
    most = int(np.clip((len(baseline.targets) - 1) // 2, 1, MAX_CULPRITS))
    is_culprit, estimates = find_culprits(
        baseline, own.inputs, own.estimates, is_suspect, bounds, suspicion, most
    )
    # The others' smoothed residuals still hold the culprit's effect, but their new ones do not.
    cleared = np.minimum(own.departures, limits.departures(estimates.residuals))
    departures = comparison.departures.copy()
    departures[alarming] = np.where(is_culprit, own.departures, cleared)
    all_culprits[alarming] = is_culprit
    all_estimates = _updated(comparison.estimates, alarming, estimates)
    return Comparison(comparison.inputs, all_estimates, departures), all_culprits


def find_culprits(
    baseline: Baseline,
    inputs: Inputs,
    estimates: Estimates,
    is_suspect: Mask,
    bounds: Floats,
    suspicion: Floats,
    most: int,
) -> tuple[Mask, Estimates]:
    """Remove one suspect after another from each row, until the others are within ``bounds``.

    ``suspicion`` is any earlier evidence against each cell, as a squared residual.
    """
    is_culprit = np.zeros_like(is_suspect)
    is_open = is_suspect
    for _ in range(most):
        rows = np.flatnonzero(is_open.any(axis=1))
        if len(rows) == 0:
            break
        evidence = _squares(inputs, estimates)[rows] + suspicion[rows]
        ranking = np.argsort(np.where(is_open[rows], -evidence, np.inf), axis=1)
        candidates = ranking[:, :N_CANDIDATES]
        misfits = np.where(np.take_along_axis(is_open[rows], candidates, axis=1), 0.0, np.inf)
        in_doubt = np.flatnonzero(is_open[rows].sum(axis=1) > 1)
        for k in range(candidates.shape[1] if len(in_doubt) else 0):
            some = rows[in_doubt]
            tried = candidates[in_doubt, k]
            is_removed = is_culprit[some]
            is_removed[np.arange(len(some)), tried] = True
            own = inputs.take(some)
            left = _squares(own, estimate_without(baseline, own, is_removed)) * ~is_removed
            misfits[in_doubt, k] += left.sum(axis=1) - suspicion[some, tried]

        is_culprit[rows, candidates[np.arange(len(rows)), misfits.argmin(axis=1)]] = True
        without = estimate_without(baseline, inputs.take(rows), is_culprit[rows])
        estimates = _updated(estimates, rows, without)
        is_off = (estimates.residuals < bounds[0]) | (estimates.residuals > bounds[1])
        is_open = is_suspect & is_off & ~is_culprit
    return is_culprit, estimates


def estimate_without(baseline: Baseline, inputs: Inputs, is_removed: Mask) -> Estimates:
    """The estimates if the targets that are marked in each row were gaps to the others."""
    sources = baseline.features.sources(n_cycles=0)
    # The last column stands for no source, which is numbered -1.
    n_numbers = max(sources.max(), baseline.targets.max()) + 1
    is_gap = np.zeros((len(is_removed), n_numbers + 1), bool)
    is_gap[:, baseline.targets] = is_removed
    features = inputs.features.copy()
    features[:, : sources.shape[1]][is_gap[:, sources[0]] | is_gap[:, sources[1]]] = np.nan
    return baseline.estimate(inputs._replace(features=features))


def _squares(inputs: Inputs, estimates: Estimates) -> Floats:
    """The squared residuals, 0 in a gap. They get no allowance, which a fault itself widens."""
    sizes = np.abs(inputs.observed - estimates.expected) / estimates.spreads
    return np.minimum(np.nan_to_num(sizes), LARGEST_VALUE) ** 2


def _updated(estimates: Estimates, rows: Indices, new: Estimates) -> Estimates:
    copies = Estimates(*(field.copy() for field in estimates))
    for field, values in zip(copies, new, strict=True):
        field[rows] = values
    return copies
