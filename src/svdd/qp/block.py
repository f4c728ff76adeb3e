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
    is_rough: bool = False,
) -> tuple[Floats, Floats, int]:
    """Improve the coefficients ``b`` of ``rows``, whose gradient is ``g``, holding all others.

    Bursts of pair steps choose which rows are free, and Newton steps between them solve for
    those. If it ``is_rough``, one burst runs on float32 values, which are too coarse for Newton.
    Returns the new coefficients, their gradient, and the number of pair steps.
    """
    n = len(rows)
    padded = np.concatenate([rows, rows[:1].repeat(-n % WIDTH)])
    K = problem.gram.estimate_block(padded) if is_rough else problem.gram.block(padded, padded)
    diagonal = K.diagonal().copy()
    state = np.zeros((4, len(padded)))
    state[:, :n] = problem.lower[rows], problem.upper[rows], b, g
    lower, upper, b, g = state

    n_steps = since_newton = 0
    while True:
        allowed = min(BURST * n + MIN_BURST, max_steps - n_steps)
        taken, gap = pair_steps(K, None, diagonal, lower, upper, b, g, target_gap, allowed)
        n_steps, since_newton = n_steps + taken, since_newton + taken
        if gap <= target_gap or taken < allowed or n_steps == max_steps or is_rough:
            return b[:n], g[:n], n_steps
        # Newton waits until the pair steps have cost about as much as it will.
        if since_newton * n > newton_cost(int(np.sum((b > lower) & (b < upper)))):
            newton_step(K, lower, upper, b, g)
            since_newton = 0
