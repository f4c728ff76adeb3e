"""Sequential minimal optimisation on a block that is held in memory.

Moving ``t`` from coefficient j to coefficient i keeps the sum, and changes the objective by

    -t (g[j] - g[i]) + t**2 / 2 * curvature,    curvature = K[i,i] + K[j,j] - 2 K[i,j].

Row i is the smallest gradient that can rise. Row j is the one that can fall with the largest gain
``(g[j] - g[i])**2 / curvature``, the second-order rule of Fan, Chen and Lin.

Both searches run on vectors. Each lane records its own best value and where it found it.
"""

import numpy as np

from svdd.qp.block_matrix import BlockMatrix, line_of
from svdd.runtime.arrays import Floats
from svdd.runtime.jit import compiled, subroutine
from svdd.runtime.simd import Vector, full, largest, load, store, where

BYTES = 64  # of one vector
WIDTH = BYTES // 8  # blocks are padded to a multiple of this, with rows whose bounds are both zero
LANE_NUMBERS = np.arange(WIDTH, dtype=np.float64)


@compiled
def pair_steps(
    K: Floats,
    matrix: BlockMatrix | None,
    diagonal: Floats,
    lower: Floats,
    upper: Floats,
    b: Floats,
    g: Floats,
    target_gap: float,
    max_steps: int,
) -> tuple[int, float]:
    """Improve ``b`` and its gradient ``g`` in place; return the steps taken and the gap left.

    With a ``matrix``, ``K`` is only space, into which its rows are put as they are needed.
    """
    n_steps = 0
    step = 0.0  # so the first update changes nothing, whichever lines it reads
    line_i = line_of(K, matrix, n_steps)
    line_j = line_i
    while True:
        i = _update_and_find_lowest(K, line_i, line_j, step, upper, b, g)
        line_i = line_of(K, matrix, i)

        # The least curvature keeps twin rows and indefinite kernels moving downhill to a bound.
        least_curvature = 1e-15 * abs(diagonal[i]) + 1e-200
        j, gain, gap = _find_partner(K, line_i, i, diagonal, least_curvature, lower, b, g)
        if gap <= target_gap or gain == 0.0 or n_steps == max_steps:
            return n_steps, gap

        curvature = max(diagonal[i] + diagonal[j] - 2.0 * K[line_i, j], least_curvature)
        room_to_rise = upper[i] - b[i]
        room_to_fall = b[j] - lower[j]
        step = min((g[j] - g[i]) / curvature, room_to_rise, room_to_fall)
        # A coefficient that uses all its room lands on the bound itself, whatever the rounding.
        b[i] = upper[i] if step == room_to_rise else min(b[i] + step, upper[i])
        b[j] = lower[j] if step == room_to_fall else max(b[j] - step, lower[j])
        line_j = line_of(K, matrix, j)
        n_steps += 1


@subroutine
def _update_and_find_lowest(
    K: Floats, line_i: int, line_j: int, step: float, upper: Floats, b: Floats, g: Floats
) -> int:
    """Apply the last step to the gradient, and return the lowest row that can rise."""
    best = full(-np.inf, BYTES)
    best_rows = full(0.0, BYTES)
    rows = load(LANE_NUMBERS, 0, BYTES)
    for k in range(0, len(b), WIDTH):
        change = load(K, (line_i, k), BYTES) - load(K, (line_j, k), BYTES)
        gradient = load(g, k, BYTES) + step * change
        store(g, k, gradient)

        can_rise = load(b, k, BYTES) < load(upper, k, BYTES)
        descent = where(can_rise, 0.0 - gradient, -np.inf)
        best_rows = where(descent > best, rows, best_rows)
        best = where(descent > best, descent, best)
        rows = rows + float(WIDTH)
    return _row_of_largest(best, best_rows)


@subroutine
def _find_partner(
    K: Floats,
    line_i: int,
    i: int,
    diagonal: Floats,
    least_curvature: float,
    lower: Floats,
    b: Floats,
    g: Floats,
) -> tuple[int, float, float]:
    """The row j that gains most when it falls as i rises, that gain, and the KKT gap."""
    best = full(0.0, BYTES)
    best_rows = full(0.0, BYTES)
    gaps = full(0.0, BYTES)
    rows = load(LANE_NUMBERS, 0, BYTES)
    for k in range(0, len(b), WIDTH):
        can_fall = load(b, k, BYTES) > load(lower, k, BYTES)
        excess = where(can_fall, load(g, k, BYTES) - g[i], 0.0)
        excess = where(excess > 0.0, excess, 0.0)
        gaps = where(excess > gaps, excess, gaps)

        curvature = diagonal[i] + load(diagonal, k, BYTES) - 2.0 * load(K, (line_i, k), BYTES)
        curvature = where(curvature > least_curvature, curvature, least_curvature)
        gain = excess / curvature * excess
        best_rows = where(gain > best, rows, best_rows)
        best = where(gain > best, gain, best)
        rows = rows + float(WIDTH)
    return _row_of_largest(best, best_rows), largest(best), largest(gaps)


@subroutine
def _row_of_largest(values: Vector, rows: Vector) -> int:
    """The row that was recorded by the lane with the largest value."""
    return int(largest(where(values < largest(values), 0.0, rows)))
