"""Minimise over a block of coefficients whose kernel values are held in memory."""

import numpy as np

from svdd.qp.newton_steps import newton_cost, newton_step
from svdd.qp.pair_steps import WIDTH, pair_steps
from svdd.qp.problem import Problem
from svdd.runtime.arrays import Floats, Indices

BURST = 2  # pair steps for each row; a well-conditioned block needs no more
MIN_BURST = 200  # so that the tiniest blocks do not return to Python too often


def minimise_block(
    problem: Problem,
    rows: Indices,
    b: Floats,
    g: Floats,
    target_gap: float,
    max_steps: int,
    in_float32: bool = False,
) -> tuple[Floats, Floats, int]:
    """Improve the coefficients ``b`` of ``rows``, whose gradient is ``g``, holding all others.

    Bursts of pair steps choose which rows are free, and Newton steps between them solve for
    those. Only one burst runs ``in_float32``, whose values are too coarse for Newton's method.
    Returns the new coefficients, their gradient, and the number of pair steps.
    """
    n_rows = len(rows)
    # The padding repeats the first row. Its bounds are both zero, so it never moves.
    padded = np.concatenate([rows, rows[:1].repeat(-n_rows % WIDTH)])
    K = problem.gram.estimate_block(padded) if in_float32 else problem.gram.block(padded, padded)
    diagonal = K.diagonal().copy()
    vectors = np.zeros((4, len(padded)))
    vectors[:, :n_rows] = [problem.lower[rows], problem.upper[rows], b, g]
    lower, upper, b, g = vectors

    n_steps = 0
    steps_since_newton = 0
    while True:
        allowed = min(BURST * n_rows + MIN_BURST, max_steps - n_steps)
        taken, gap = pair_steps(K, None, diagonal, lower, upper, b, g, target_gap, allowed)
        n_steps += taken
        is_done = gap <= target_gap or taken < allowed
        if is_done or n_steps == max_steps or in_float32:
            return b[:n_rows], g[:n_rows], n_steps

        # Newton's method waits until the pair steps have cost about as much as it will.
        steps_since_newton += taken
        n_free = int(np.count_nonzero((b > lower) & (b < upper)))
        if steps_since_newton * n_rows > newton_cost(n_free):
            newton_step(K, lower, upper, b, g)
            steps_since_newton = 0
