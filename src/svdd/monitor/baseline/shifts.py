"""How far some rows have shifted from a baseline, which is what rebaselining accepts."""

import numpy as np

from svdd.monitor.baseline.isolation import estimate_without, find_culprits
from svdd.monitor.baseline.model import Baseline, Inputs
from svdd.monitor.baseline.stretches import quantiles
from svdd.runtime.arrays import Floats, Mask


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


def _mean_row(X: Floats) -> Floats:
    """It has a gap only where every row has one."""
    counts = np.count_nonzero(~np.isnan(X), axis=0)
    means = np.nansum(X, axis=0) / np.maximum(counts, 1)
    return np.where(counts > 0, means, np.nan)[None]
