"""How far some rows have shifted from a baseline, which is what rebaselining accepts."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares

from svdd.monitor.baseline.isolation import estimate_without, find_culprits
from svdd.monitor.baseline.model import Baseline, Inputs
from svdd.monitor.baseline.stretches import quantiles
from svdd.runtime.arrays import Floats, Mask

MAX_FITTED_SHIFTS = 50  # each costs a pass over the rows in every step
MAX_STEPS = 8
GUESS_WEIGHT = 0.2  # a move of one deviation from the guess counts as a residual of this size


def find_shifted(baseline: Baseline, inputs: Inputs) -> Mask:
    """The fewest targets whose shifts bring all the mean residuals within their usual wander."""
    # The regressions are linear in the features, so the mean row has the mean residuals.
    mean_row = Inputs(*(_mean_row(field) for field in inputs))
    estimates = baseline.estimate(mean_row)
    is_suspect = ~np.isnan(mean_row.observed)
    wander = baseline.limits.wander
    is_off = (estimates.residuals < wander[0]) | (estimates.residuals > wander[1])
    is_off &= np.isfinite(baseline.limits.high)
    no_suspicion = np.zeros(is_off.shape)
    n_targets = len(baseline.targets)
    [is_shifted], _ = find_culprits(
        baseline, mean_row, estimates, is_suspect & is_off, wander, no_suspicion, n_targets
    )
    return is_shifted


def measure_shifts(baseline: Baseline, inputs: Inputs, is_shifted: Mask) -> Floats:
    """The median difference of each shifted target from what the others expect, in its units."""
    is_removed = np.tile(is_shifted, (len(inputs.observed), 1))
    expected = estimate_without(baseline, inputs, is_removed).expected
    [medians] = quantiles(inputs.observed - expected, 0.5)
    return np.where(is_shifted, medians * baseline.scales, 0.0)


def best_shifts(baseline: Baseline, read: Callable[[Floats], Inputs], guess: Floats) -> Floats:
    """The shifts of all the targets under which some rows fit the baseline best.

    Where every sensor is off, the means cannot tell an offset from a higher load, but the bends in
    the relations can. ``read`` gives the rows' inputs under any shifts. What the bends leave open
    stays near the ``guess``.
    """
    if len(guess) > MAX_FITTED_SHIFTS:
        return guess
    spreads = baseline.spread.deviations.max(axis=1)

    def misfits(moves: Floats) -> Floats:
        inputs = read(guess + moves * baseline.scales)
        expected = baseline.regressions.predict(inputs.features).means
        residuals = np.nan_to_num(inputs.observed - expected) / spreads
        return np.concatenate([residuals.ravel() / np.sqrt(len(residuals)), GUESS_WEIGHT * moves])

    moves = least_squares(misfits, np.zeros(len(guess)), max_nfev=MAX_STEPS, ftol=0.01).x
    return guess + moves * baseline.scales


def _mean_row(X: Floats) -> Floats:
    """It has a gap only where every row has one."""
    counts = np.count_nonzero(~np.isnan(X), axis=0)
    means = np.nansum(X, axis=0) / np.maximum(counts, 1)
    return np.where(counts > 0, means, np.nan)[None]
