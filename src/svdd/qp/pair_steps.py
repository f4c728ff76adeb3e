"""Sequential minimal optimisation on a block that is held in memory.

Moving ``t`` from coefficient j to coefficient i keeps the sum, and changes the objective by

    -t (g[j] - g[i]) + t**2 / 2 * curvature,    curvature = K[i,i] + K[j,j] - 2 K[i,j].

Row i is the smallest gradient that can rise. Row j is the one that can fall with the largest gain
``(g[j] - g[i])**2 / curvature``, the second-order rule of Fan, Chen and Lin.
"""

import numpy as np

from svdd.qp.quarters import Quarters, line_of
from svdd.runtime.arrays import Floats
from svdd.runtime.jit import compiled, subroutine
from svdd.runtime.simd import Vector, full, largest, load, store, where

BYTES = 64
WIDTH = BYTES // 8  # blocks are padded to a multiple of this, with rows whose bounds are both zero
LANE_NUMBERS = np.arange(WIDTH, dtype=np.float64)


@subroutine
def _winner(values: Vector, positions: Vector) -> tuple[float, int]:
    """The largest of the lanes' values, and the position that its lane recorded."""
    best = largest(values)
    return best, int(largest(where(values < best, 0.0, positions)))


@compiled
def pair_steps(
    K: Floats,
    quarters: Quarters | None,
    diagonal: Floats,
    lower: Floats,
    upper: Floats,
    b: Floats,
    g: Floats,
    target_gap: float,
    max_steps: int,
) -> tuple[int, float]:
    """Improve ``b`` and its gradient ``g`` in place; return the steps taken and the gap left.

    With ``quarters``, ``K`` is only space, into which rows are put as they are needed.
    """
    n_steps, t = 0, 0.0
    line_i = line_j = line_of(K, quarters, n_steps)
    while True:
        # One pass applies the last step to the gradient and finds the next i.
        best, places = full(-np.inf, BYTES), full(0.0, BYTES)
        place = load(LANE_NUMBERS, 0, BYTES)
        for k in range(0, len(b), WIDTH):
            change = load(K, (line_i, k), BYTES) - load(K, (line_j, k), BYTES)
            gradient = load(g, k, BYTES) + t * change
            store(g, k, gradient)
            pull = where(load(b, k, BYTES) < load(upper, k, BYTES), 0.0 - gradient, -np.inf)
            places = where(pull > best, place, places)
            best = where(pull > best, pull, best)
            place = place + float(WIDTH)
        strongest, i = _winner(best, places)
        line_i = line_of(K, quarters, i)

        # The floor keeps twin rows and indefinite kernels moving downhill, as far as a bound.
        floor = 1e-15 * abs(diagonal[i]) + 1e-200
        best, places, gaps = full(0.0, BYTES), full(0.0, BYTES), full(0.0, BYTES)
        place = load(LANE_NUMBERS, 0, BYTES)
        for k in range(0, len(b), WIDTH):
            rise = load(g, k, BYTES) + strongest
            rise = where(load(b, k, BYTES) > load(lower, k, BYTES), rise, 0.0)
            rise = where(rise > 0.0, rise, 0.0)
            gaps = where(rise > gaps, rise, gaps)
            curvature = diagonal[i] + load(diagonal, k, BYTES) - 2.0 * load(K, (line_i, k), BYTES)
            gain = rise / where(curvature > floor, curvature, floor) * rise
            places = where(gain > best, place, places)
            best = where(gain > best, gain, best)
            place = place + float(WIDTH)
        gap = largest(gaps)
        gained, j = _winner(best, places)
        if gap <= target_gap or gained == 0.0 or n_steps == max_steps:
            return n_steps, gap

        rising, falling = upper[i] - b[i], b[j] - lower[j]
        bend = max(diagonal[i] + diagonal[j] - 2.0 * K[line_i, j], floor)
        t = min((g[j] - g[i]) / bend, rising, falling)
        b[i] = upper[i] if t == rising else min(b[i] + t, upper[i])
        b[j] = lower[j] if t == falling else max(b[j] - t, lower[j])
        line_j, n_steps = line_of(K, quarters, j), n_steps + 1
