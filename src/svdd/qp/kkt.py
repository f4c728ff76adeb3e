"""The one judge of whether coefficients are optimal.

With the gradient g, ``b`` is optimal when some *offset* has g >= offset wherever a coefficient can
rise, and g <= offset wherever one can fall. The *KKT gap* is by how much the two sets overlap: the
largest g that can fall, less the smallest g that can rise.
"""

import numpy as np

from svdd.runtime.arrays import Floats
from svdd.runtime.jit import compiled

EPSILON, TINY = float(np.finfo(np.float64).eps), 1e-300
# A coefficient is put on its bound from this close, relative to the largest coefficient, provided
# that no gradient moves by more than a negligible share of the tolerance.
SNAP, NEGLIGIBLE = 1e-12, 1e-3


@compiled
def kkt_interval(b: Floats, g: Floats, lower: Floats, upper: Floats) -> tuple[float, float]:
    """The largest gradient that can fall and the smallest that can rise, or twice the only one."""
    top, bottom = -np.inf, np.inf
    for i in range(len(b)):
        if g[i] != g[i]:
            return np.nan, np.nan
        top = g[i] if (g[i] > top) & (b[i] > lower[i]) else top
        bottom = g[i] if (g[i] < bottom) & (b[i] < upper[i]) else bottom
    return (bottom if top == -np.inf else top), (top if bottom == np.inf else bottom)


@compiled
def settle(
    b: Floats, g: Floats, lower: Floats, upper: Floats, lengths: Floats, tolerance: float
) -> tuple[float, float, bool]:
    """Snap ``b`` to its bounds. Return the gap, the offset, and whether ``g`` can be trusted.

    It cannot where rounding may have built up in a solver's updates. ``|K[i, j]|`` is at most
    ``lengths[i] * lengths[j]``.
    """
    largest = longest = wear = free_sum = n_free = 0.0
    for i in range(len(b)):
        largest = abs(b[i]) if abs(b[i]) > largest else largest
        longest = lengths[i] if lengths[i] > longest else longest
    for i in range(len(b)):
        reach, below, above = lengths[i] * longest, b[i] - lower[i], upper[i] - b[i]
        if below <= SNAP * largest and below * reach <= NEGLIGIBLE * tolerance:
            b[i] = lower[i]
        elif above <= SNAP * largest and above * reach <= NEGLIGIBLE * tolerance:
            b[i] = upper[i]
        else:
            free_sum, n_free = free_sum + g[i], n_free + 1.0
        wear += EPSILON * abs(b[i]) * reach
    top, bottom = kkt_interval(b, g, lower, upper)
    offset = free_sum / n_free if n_free else (top + bottom) / 2
    return 0.0 if top < bottom else top - bottom, offset, wear <= NEGLIGIBLE * tolerance
