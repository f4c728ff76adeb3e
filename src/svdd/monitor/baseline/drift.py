"""How much further than it did in the history a column may drift.

Some kinds of column will go further, and each gets room in proportion to the evidence for it. A
column that merely stepped, or swung smoothly and came back, is of none of these kinds.
"""

import numpy as np

from svdd.monitor.baseline.stretches import N_STRETCHES, quantiles, stretch_means
from svdd.runtime.arrays import Floats

TREND_ROOM = 4.0  # a steady trend may go on for so many more stretches
ROAMING_ROOM = 15.0  # times the roughness
MOST_ROAMING = 0.35  # of the range, so that a move well outside it still alarms
# A history of fewer rows has shown too little of a slow column. That may go on until there are so
# many, at this many times its usual pace.
LONG_ENOUGH = 1000
PACE_ROOM = 1.75
# The numbers of stretches at which pace and roughness are measured.
COARSE = 20
FINE = 80


def drift_room(X: Floats, ranges: Floats, unexplained: Floats | float = 1.0) -> Floats:
    """Two rows: the room below and above each column, whose rows are in time order.

    ``ranges`` are those of the sensors' readings, in the units of ``X``. ``unexplained`` is the
    share of a column's deviation that the others leave. Slow columns that explain each other may
    move together by up to a range, since none of them can move alone.
    """
    if len(X) < FINE:
        return np.zeros((2, X.shape[1]))
    levels = stretch_means(X, N_STRETCHES)
    coarse = stretch_means(X, COARSE)
    fine = stretch_means(X, FINE)
    # Noise has a pace and a roughness too, but it does not move the level of a long stretch.
    [variances] = stretch_means((X - levels.mean(axis=0)) ** 2, 1) + np.finfo(float).tiny
    slow_share = np.minimum(levels.var(axis=0), variances) / variances

    roaming = ROAMING_ROOM * slow_share**2 * _roughness_beyond_noise(X, coarse, fine)
    roaming = np.minimum(roaming, MOST_ROAMING * ranges)
    # The median ignores steps, so this is how far a column travelled by moving steadily.
    travel = COARSE * np.median(np.abs(np.diff(coarse, axis=0)), axis=0)
    unfinished = slow_share * PACE_ROOM * travel * max(LONG_ENOUGH / len(X) - 1, 0)
    together = slow_share * (1 - unexplained) * np.minimum(travel, ranges)
    either_way = np.max([roaming, unfinished, together], axis=0)
    return np.maximum([_trend(-levels), _trend(levels)], either_way)


def _trend(levels: Floats) -> Floats:
    """A rise that shows in every step from one stretch to the next."""
    return TREND_ROOM * np.maximum(np.diff(levels, axis=0).min(axis=0), 0.0)


def _roughness_beyond_noise(X: Floats, coarse: Floats, fine: Floats) -> Floats:
    """A random walk is rough at every scale, in proportion to the square root of that scale."""
    fine_as_coarse = _roughness(fine) * np.sqrt(FINE / COARSE)
    roughness = np.minimum(_roughness(coarse), fine_as_coarse)
    # Noise gives a third difference 3.2 times its first, less what averaging a stretch removes.
    # Half as much again allows for chance.
    [first_differences] = quantiles(np.abs(np.diff(X, axis=0)), 0.5)
    of_noise = 1.5 * 3.2 * np.nan_to_num(first_differences) * np.sqrt(COARSE / len(X))
    return np.maximum(roughness - of_noise, 0.0)


def _roughness(levels: Floats) -> Floats:
    """The third difference is near 0 on a smooth curve, and its median ignores a few steps."""
    return np.median(np.abs(np.diff(levels, 3, axis=0)), axis=0)
