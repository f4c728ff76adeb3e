"""Which rows a round of SMO works on, and which it sets aside."""

import numpy as np

from svdd.qp.gradient import LazyGradient
from svdd.runtime.arrays import Floats, Indices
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

    is_fresh = np.zeros(len(gradient.active), bool)
    is_fresh[_lowest_below(violations.top, violations.rising, kept_places)] = True
    is_fresh[_lowest_below(-violations.bottom, -violations.falling, kept_places)] = True
    return np.concatenate([gradient.active[is_fresh], kept])


def _lowest_below(limit: float, values: Floats, excluded: Indices) -> Indices:
    """The places of the lowest values that are below ``limit``: one end's share of fresh rows."""
    is_below = values < limit
    is_below[excluded] = False
    places = is_below.nonzero()[0]
    n_wanted = N_FRESH // 2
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


def worst_violators(b: Floats, g: Floats, lower: Floats, upper: Floats, size: int) -> Indices:
    """At most ``size`` rows: half with the lowest gradients that can rise, and half the reverse."""
    rows = np.arange(len(b))
    if len(b) <= size:
        return rows
    rising = np.empty(len(b))
    falling = np.empty(len(b))
    _fill_sides(rows, b, g, lower, upper, rising, falling)
    half = size // 2
    return np.union1d(np.argpartition(rising, half)[:half], np.argpartition(falling, -half)[-half:])
