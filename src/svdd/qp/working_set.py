"""Which rows a round of SMO works on, and which it sets aside."""

import numpy as np

from svdd.qp.gradient import LazyGradient
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.jit import compiled

N_FRESH = 320  # violators that join the working set in each round, half from each end
SHRINKING_MARGIN = 0.25  # of the gap: rows that are clear of a violation by more are set aside
MOST_KEPT = 0.8  # of the active rows; setting fewer aside would not repay the bookkeeping


class Violations:
    """How the active rows stand against the KKT conditions."""

    def __init__(self, gradient: LazyGradient) -> None:
        problem = gradient.problem
        # Each active row's gradient, or an infinity if it cannot move that way.
        self.rising = np.empty(len(gradient.active))
        self.falling = np.empty(len(gradient.active))
        _fill_sides(
            gradient.active,
            gradient.b,
            gradient.values,
            problem.lower,
            problem.upper,
            self.rising,
            self.falling,
        )
        self.bottom = float(self.rising.min())
        self.top = float(self.falling.max())
        self.gap = self.top - self.bottom

        self.tolerance = gradient.noise
        if self.gap > 0:
            # The margin allows for the final offset, which is the free rows' mean instead.
            midpoint = (self.top + self.bottom) / 2
            self.tolerance = max(self.tolerance, 0.9 * problem.tolerance(midpoint))


@compiled
def _fill_sides(
    rows: Indices,
    b: Floats,
    g: Floats,
    lower: Floats,
    upper: Floats,
    rising: Floats,
    falling: Floats,
) -> None:
    """Each row's gradient if it can rise, and if it can fall. NumPy is slow at such choices."""
    for place in range(len(rows)):
        i = np.uintp(rows[place])
        gradient = g[i]
        rising[place] = gradient if b[i] < upper[i] else np.inf
        falling[place] = gradient if b[i] > lower[i] else -np.inf


def choose_working_set(
    gradient: LazyGradient, violations: Violations, previous: Indices, n_kept: int
) -> Indices:
    """The worst rows from both ends, and the last set's free rows, which tend to move again."""
    problem = gradient.problem
    b = gradient.b[previous]
    is_free = (b > problem.lower[previous]) & (b < problem.upper[previous])
    kept = previous[is_free][:n_kept]
    kept_places = np.searchsorted(gradient.active, kept)

    should_rise = violations.rising < violations.top
    should_fall = violations.falling > violations.bottom
    should_rise[kept_places] = False
    should_fall[kept_places] = False
    is_fresh = np.zeros(len(gradient.active), bool)
    is_fresh[_lowest(violations.rising, should_rise, N_FRESH // 2)] = True
    is_fresh[_lowest(-violations.falling, should_fall, N_FRESH // 2)] = True
    return np.concatenate([gradient.active[is_fresh], kept])


def _lowest(values: Floats, is_candidate: Mask, n_wanted: int) -> Indices:
    """The places of the candidates with the lowest values."""
    places = is_candidate.nonzero()[0]
    if len(places) <= n_wanted:
        return places
    return places[np.argpartition(values[places], n_wanted)[:n_wanted]]


def shrink(gradient: LazyGradient, violations: Violations, working_set: Indices) -> None:
    """Set aside the rows that are well clear of the boundary, once there are enough of them."""
    margin = SHRINKING_MARGIN * violations.gap
    could_rise = violations.rising <= violations.top + margin
    could_fall = violations.falling >= violations.bottom - margin
    is_kept = could_rise | could_fall
    is_kept[np.searchsorted(gradient.active, working_set)] = True
    if np.count_nonzero(is_kept) < MOST_KEPT * len(is_kept):
        gradient.shrink(is_kept)


def worst_violators(
    b: Floats, g: Floats, lower: Floats, upper: Floats, size: int, least_gap: float
) -> Indices:
    """At most ``size`` rows, from both ends, that each overlap another by over ``least_gap``."""
    rising = np.empty(len(b))
    falling = np.empty(len(b))
    _fill_sides(np.arange(len(b)), b, g, lower, upper, rising, falling)
    lowest = _lowest(rising, rising < falling.max() - least_gap, size // 2)
    highest = _lowest(-falling, falling > rising.min() + least_gap, size // 2)
    return np.union1d(lowest, highest)
