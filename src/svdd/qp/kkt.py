"""The one judge of whether coefficients are optimal.

With the gradient g, ``b`` is optimal when some *offset* has g >= offset wherever a coefficient can
rise, and g <= offset wherever one can fall. The *KKT gap* is by how much the two sets overlap: the
largest g that can fall, less the smallest g that can rise.
"""

import numpy as np

from svdd.runtime.arrays import Floats
from svdd.runtime.jit import compiled

EPSILON = float(np.finfo(np.float64).eps)
TINY = 1e-300  # stands in for zero where a scale must be positive
NEGLIGIBLE = 1e-3  # of the tolerance: a change of the gradient that cannot affect the verdict
SNAP = 1e-12  # of the largest coefficient: a distance from a bound that is mere rounding


@compiled
def kkt_interval(b: Floats, g: Floats, lower: Floats, upper: Floats) -> tuple[float, float]:
    """The largest gradient that can fall and the smallest that can rise, or twice the only one."""
    top = -np.inf
    bottom = np.inf
    for i in range(len(b)):
        if np.isnan(g[i]):
            return np.nan, np.nan
        # Written without branches, since the processor could not predict them.
        top = g[i] if (g[i] > top) & (b[i] > lower[i]) else top
        bottom = g[i] if (g[i] < bottom) & (b[i] < upper[i]) else bottom
    if top == -np.inf:
        return bottom, bottom
    if bottom == np.inf:
        return top, top
    return top, bottom


@compiled
def settle(
    b: Floats, g: Floats, lower: Floats, upper: Floats, lengths: Floats, tolerance: float
) -> tuple[float, float, bool]:
    """Snap ``b`` to its bounds. Return the gap, the offset, and whether ``g`` can be trusted.

    It cannot where rounding may have built up in a solver's updates. ``|K[i, j]|`` is at most
    ``lengths[i] * lengths[j]``.
    """
    largest_coefficient = 0.0
    longest = 0.0
    for i in range(len(b)):
        largest_coefficient = max(largest_coefficient, abs(b[i]))
        longest = max(longest, lengths[i])

    rounding_bound = 0.0
    free_total = 0.0
    n_free = 0
    for i in range(len(b)):
        largest_value = lengths[i] * longest  # in this row of K
        # A row of tiny weight is close to both its bounds, and belongs on the nearer one.
        bound = lower[i] if b[i] - lower[i] <= upper[i] - b[i] else upper[i]
        distance = abs(b[i] - bound)
        is_rounding = distance <= SNAP * largest_coefficient
        if is_rounding and distance * largest_value <= NEGLIGIBLE * tolerance:
            b[i] = bound
        else:
            free_total += g[i]
            n_free += 1
        rounding_bound += EPSILON * abs(b[i]) * largest_value

    top, bottom = kkt_interval(b, g, lower, upper)
    gap = 0.0 if top < bottom else top - bottom  # a NaN stays one
    offset = free_total / n_free if n_free else (top + bottom) / 2
    return gap, offset, rounding_bound <= NEGLIGIBLE * tolerance
