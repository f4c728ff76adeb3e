"""Newton's method on the free coefficients, for where pair steps zigzag.

With the other coefficients held at their bounds, the best move is ``d = -M g``, where ``M`` is the
inverse of ``K`` on the moves that keep the sum. If a bound stops the move at row k, that row is
held too, which takes ``m m' / m[k]`` off ``M`` for its column ``m``, and the rest go on. A small
ridge turns the flat directions of a low-rank kernel into long moves that end at a bound.
"""

import numpy as np
from scipy.linalg import blas, lapack

from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.blas import serial_blas
from svdd.runtime.jit import compiled

RIDGE = 1e-12
# A step factors an n x n matrix, which takes n**3 operations and some passes over its entries.
PASSES_OVER_ENTRIES = 500  # their cost for each entry, in operations
OPERATIONS_PER_VISIT = 80  # what LAPACK does while a pair step visits one row


def newton_cost(n_free: int) -> float:
    """Roughly the work of `newton_step`, in rows visited by pair steps."""
    return n_free**2 * (n_free + PASSES_OVER_ENTRIES) / OPERATIONS_PER_VISIT


def newton_step(K: Floats, lower: Floats, upper: Floats, b: Floats, g: Floats) -> None:
    """Improve ``b`` and its gradient ``g`` in place, or leave them if rounding spoils the move."""
    free = np.flatnonzero((b > lower) & (b < upper))
    if len(free) < 2:
        return
    lower, upper, goal, slopes = lower[free], upper[free], b[free], g[free] - g[free].mean()
    with serial_blas():
        factor, failed = lapack.dpotrf(_definite(K, free).T, clean=False, overwrite_a=True)
        if failed:
            return
        inverse = lapack.dpotri(factor, overwrite_c=True)[0]
        d, held = blas.dsymv(-1.0, inverse, slopes), np.empty(inverse.shape)
        # Holding the sum is the first correction, along the row sums of the inverse.
        sums = blas.dsymv(1.0, inverse, np.ones(len(free)))
        if not sums.sum() > 0:
            return
        d -= sums * (d.sum() / sums.sum())
        held[0] = sums / np.sqrt(sums.sum())
        _follow(inverse.T, held, d, lower, upper, goal)

        loose = (goal > lower) & (goal < upper)
        rounding_in_sum = np.sum(goal - b[free])
        goal[loose] -= rounding_in_sum / max(int(loose.sum()), 1)
        move = np.zeros(len(b))
        move[free] = goal - b[free]
        change = K @ move
        descends = move[free] @ (slopes + change[free] / 2) < 0
    if descends and loose.any() and np.all((lower <= goal) & (goal <= upper)):
        b[free] = goal
        g += change


def _definite(K: Floats, free: Indices) -> Floats:
    """Half of a positive definite matrix that acts as ``K`` on free moves that keep the sum."""
    diagonal = K.diagonal()[free]
    anchor = diagonal.argmin()
    shifts = K[free[anchor], free] - diagonal[anchor] / 2
    shifts -= np.partition(diagonal - 2 * shifts, len(free) // 2)[len(free) // 2] / 2
    H = np.empty((len(free), len(free)))
    _gather_lower(K, free, shifts, H)
    return H


@compiled
def _gather_lower(K: Floats, free: Indices, shifts: Floats, H: Floats) -> None:
    for i in range(len(free)):
        for j in range(np.uintp(i + 1)):
            H[i, j] = K[free[i], np.uintp(free[j])] - shifts[j] - shifts[i]
        H[i, i] *= 1.0 + RIDGE * len(free)


@compiled
def _follow(
    inverse: Floats, held: Floats, d: Floats, lower: Floats, upper: Floats, b: Floats
) -> None:
    """Move ``b`` along ``d``, bending at each bound. ``M`` is ``inverse - held' held``.

    Only the lower triangle of ``inverse`` is read.
    """
    n = len(b)
    for n_held in range(1, n):
        length, k = 1.0, -1
        for i in range(n):
            if d[i] != 0.0:
                room = ((upper[i] if d[i] > 0.0 else lower[i]) - b[i]) / d[i]
                if room < length:
                    length, k = room, i
        for i in range(n):
            b[i] = min(max(b[i] + length * d[i], lower[i]), upper[i])
        if k < 0:
            return
        b[k] = upper[k] if d[k] > 0.0 else lower[k]

        m = held[n_held]
        for i in range(n):
            m[i] = inverse[max(i, k), min(i, k)]
        for earlier in range(n_held):
            correction, multiple = held[earlier], held[earlier, k]
            for i in range(n):
                m[i] -= multiple * correction[i]
        if not m[k] > 1e-8 * inverse[k, k]:  # the corrections have cancelled most digits
            return
        ratio, scale = d[k] / m[k], 1.0 / np.sqrt(m[k])
        for i in range(n):
            d[i] = (1.0 - length) * (d[i] - ratio * m[i]) if d[i] != 0.0 else 0.0
            m[i] *= scale
        d[k] = 0.0
