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

RIDGE = 1e-12  # of the diagonal, for each free row: safely above the factorisation's rounding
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
    lower = lower[free]
    upper = upper[free]
    slopes = g[free] - g[free].mean()
    with serial_blas():
        goal = _newton_point(_definite(K, free), slopes, lower, upper, b[free])
        if goal is None:
            return
        is_still_free = (goal > lower) & (goal < upper)
        if not is_still_free.any():
            return
        rounding_in_sum = np.sum(goal - b[free])
        goal[is_still_free] -= rounding_in_sum / np.count_nonzero(is_still_free)

        move = np.zeros(len(b))
        move[free] = goal - b[free]
        gradient_change = K @ move
        objective_change = move[free] @ (slopes + gradient_change[free] / 2)
    if objective_change < 0 and np.all((lower <= goal) & (goal <= upper)):
        b[free] = goal
        g += gradient_change


def _newton_point(
    hessian: Floats, slopes: Floats, lower: Floats, upper: Floats, b: Floats
) -> Floats | None:
    """Where the move from ``b`` ends, or None if the ``hessian`` is not positive definite.

    Overwrites ``hessian`` and ``b``. LAPACK reads a transposed view without copying it.
    """
    factor, failed = lapack.dpotrf(hessian.T, clean=False, overwrite_a=True)
    if failed:
        return None
    inverse, _ = lapack.dpotri(factor, overwrite_c=True)
    direction = blas.dsymv(-1.0, inverse, slopes)

    # Holding the sum is the first correction, along the row sums of the inverse.
    row_sums = blas.dsymv(1.0, inverse, np.ones(len(b)))
    total = row_sums.sum()
    if not total > 0:
        return None
    direction -= row_sums * (direction.sum() / total)
    corrections = np.empty(inverse.shape)
    corrections[0] = row_sums / np.sqrt(total)

    _follow(inverse.T, corrections, direction, lower, upper, b)
    return b


def _definite(K: Floats, free: Indices) -> Floats:
    """The lower half of a positive definite matrix that acts as ``K`` on moves that keep the sum.

    Such moves cannot see ``K[i, j] - shifts[i] - shifts[j]``. The shifts measure every row from
    an anchor row, and add a constant of typical size so that the anchor's own row is not zero.
    """
    diagonal = K.diagonal()[free]
    anchor = diagonal.argmin()
    shifts = K[free[anchor], free] - diagonal[anchor] / 2
    squared_distances = diagonal - 2 * shifts
    middle = len(free) // 2
    shifts -= np.partition(squared_distances, middle)[middle] / 2
    hessian = np.empty((len(free), len(free)))
    _gather_lower(K, free, shifts, hessian)
    return hessian


@compiled
def _gather_lower(K: Floats, free: Indices, shifts: Floats, hessian: Floats) -> None:
    for i in range(len(free)):
        for j in range(np.uintp(i + 1)):
            hessian[i, j] = K[free[i], np.uintp(free[j])] - shifts[j] - shifts[i]
        hessian[i, i] *= 1.0 + RIDGE * len(free)


@compiled
def _follow(
    inverse: Floats, corrections: Floats, direction: Floats, lower: Floats, upper: Floats, b: Floats
) -> None:
    """Move ``b`` along ``direction``, bending at each bound.

    ``M`` is ``inverse - corrections' corrections``, with one more correction for each row that is
    held. Only the lower triangle of ``inverse`` is read.
    """
    n = len(b)
    for n_held in range(1, n):
        # Go as far as the first bound, which row k meets.
        length = 1.0
        k = -1
        for i in range(n):
            if direction[i] != 0.0:
                bound = upper[i] if direction[i] > 0.0 else lower[i]
                room = (bound - b[i]) / direction[i]
                if room < length:
                    length = room
                    k = i
        for i in range(n):
            b[i] = min(max(b[i] + length * direction[i], lower[i]), upper[i])
        if k < 0:
            return
        b[k] = upper[k] if direction[k] > 0.0 else lower[k]

        # Column k of M.
        column = corrections[n_held]
        for i in range(n):
            column[i] = inverse[max(i, k), min(i, k)]
        for earlier in range(n_held):
            correction = corrections[earlier]
            multiple = correction[k]
            for i in range(n):
                column[i] -= multiple * correction[i]
        if not column[k] > 1e-8 * inverse[k, k]:  # the corrections have cancelled most digits
            return

        # What is left of the move, with row k held. Rows that were held before stay so.
        ratio = direction[k] / column[k]
        scale = 1.0 / np.sqrt(column[k])
        for i in range(n):
            bent = (1.0 - length) * (direction[i] - ratio * column[i])
            direction[i] = bent if direction[i] != 0.0 else 0.0
            column[i] *= scale
        direction[k] = 0.0
