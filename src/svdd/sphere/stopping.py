"""When a novelty fit has done enough.

A novelty score is the logarithm of a kernel sum. At the optimum, all free rows have one score. Rows
without a coefficient have no less, and rows at their bound no more. The *score bound* is the KKT
gap in those units: the most by which any two training rows break that order.

A label can differ from the optimum's only where a score is close to the level. So the fit stops
once few rows lie within the bound of the level.
"""

import math
from dataclasses import replace

import numpy as np

from svdd.qp import Settings
from svdd.qp.kkt import TINY
from svdd.sphere.fitting import SolvedSphere, TrainingSet

MIN_ROWS = 2000  # fewer are solved exactly within a tenth of a second
LOOSEST_TOL = 0.1  # any looser, and the order of the scores would suffer away from the level
TOL_WITH_OUTLIERS = 0.02  # their terms cancel part of a sum, but none of its error
FINEST_TOL = 1e-4  # for rows that tie with the level, which no solver could part from it
# A typical score's error is a tenth of the bound, and only errors towards the level count. So
# about a thirtieth of these rows, or 0.05% of all, get another label than at the optimum.
SHARE_NEAR_LEVEL = 0.015


def first_settings(settings: Settings, rows: TrainingSet) -> Settings:
    """Those for the first solve, before the level is known."""
    if len(rows.weights) < MIN_ROWS:
        return settings
    tol = TOL_WITH_OUTLIERS if rows.is_outlier.any() else LOOSEST_TOL
    return replace(settings, tol=tol, stops_early=True)


def finer_settings(
    settings: Settings, sphere: SolvedSphere, log_level: float | None
) -> Settings | None:
    """Those for a further solve, or None if the level could not use one."""
    if not settings.stops_early or log_level is None or not sphere.solution.converged:
        return None
    usable = _usable_tol(sphere, log_level)
    if settings.tol <= usable:
        return None
    # The level will move a little. Aiming lower saves a third solve.
    return replace(settings, tol=0.65 * usable)


def _usable_tol(sphere: SolvedSphere, log_level: float) -> float:
    """The loosest ``tol`` that leaves few rows' labels in doubt at this level."""
    # Without its own term, a training row scores much like an unseen one.
    sums = sphere.solution.gradient + 1 - sphere.coefficients
    scores = np.log(np.maximum(sums[~sphere.rows.is_outlier], TINY))
    distance = np.quantile(np.abs(scores - log_level), SHARE_NEAR_LEVEL)
    return max(float(distance), FINEST_TOL)


def score_bound(sphere: SolvedSphere) -> float:
    """The KKT gap as a difference of scores. The free rows' mean sum lies within that gap."""
    gap = sphere.solution.outcome.gap
    mean_sum = sphere.solution.offset + 1
    if gap >= mean_sum:
        return math.inf
    return -math.log1p(-gap / mean_sum)
