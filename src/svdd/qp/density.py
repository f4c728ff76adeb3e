"""A start for a narrow sphere, from each row's local density.

At the optimum every free row has the same kernel sum, the *plateau*. If a row's neighbours
have coefficients like its own, that sum is its coefficient times its *count*: the sum of its kernel
values with all the rows, itself included. So a coefficient is about ``plateau / count``.

Where the counts are large, a few rows with large coefficients give the same sums as many with small
ones, and cost less. So the rows are dealt into *tiers*, each of which is an even cover of the data.
"""

import math

import numpy as np
from scipy.optimize import brentq

from svdd.inputs.sampling import evenly
from svdd.kernels.backends.leaf_sweep import LEAF_ROWS
from svdd.kernels.backends.tiles import round_up
from svdd.qp.problem import Problem
from svdd.runtime.arrays import Floats, Indices

N_SAMPLED = 512  # the counts only deal rows into tiers, so they may be noisy
FIRST_COUNT = 5  # within the first tier; each further row in it would cost a move
SPARE_ROOM = 1.1  # the first tier's upper bounds add up to at least this many times the total
MOST_BEFORE_LAST = 0.7  # of the rows; holding fewer back would not repay another tier
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2  # its multiples spread most evenly over [0, 1)


def sampled_counts(problem: Problem) -> Floats:
    """Each row's count, estimated from a sample of the others."""
    rows = np.arange(len(problem))
    sample = evenly(rows, N_SAMPLED)
    shifted_sums, _ = problem.gram.estimate(rows, sample, np.ones(len(sample)))
    from_others = shifted_sums + len(sample)
    from_others[sample] -= 1
    return 1 + np.maximum(from_others, 0.0) * (len(rows) / len(sample))


def plateau_for(counts: Floats, upper: Floats, total: float) -> float:
    """The one at which the coefficients ``min(plateau / counts, upper)`` add up to ``total``."""

    def surplus(log_plateau: float) -> float:
        return float(np.minimum(math.exp(log_plateau) / counts, upper).sum() - total)

    lowest = math.log(total / np.sum(1 / counts))  # were there no bounds
    highest = math.log(total * counts.max())  # at which any one row could hold the total
    if surplus(lowest) >= 0:
        return math.exp(lowest)
    if surplus(highest) <= 0:
        return math.exp(highest)
    return math.exp(brentq(surplus, lowest, highest, xtol=1e-3))


def deal_into_tiers(problem: Problem, counts: Floats) -> list[Indices]:
    """All the rows, in tiers that each double the rows so far.

    A row's chance of an early tier is inverse to its count.
    """
    lots = np.arange(1, len(problem) + 1) * GOLDEN_RATIO % 1
    keys = lots * counts
    keys[problem.lower < 0] = 0.0  # labelled outliers push from the start
    order = np.argsort(keys)

    room = np.cumsum(problem.upper[order])
    n_for_room = int(np.searchsorted(room, SPARE_ROOM * problem.total)) + 1
    n_in_play = max(int(np.count_nonzero(keys < FIRST_COUNT)), n_for_room)
    n_in_play = round_up(n_in_play, LEAF_ROWS)
    ends = []
    while n_in_play < MOST_BEFORE_LAST * len(problem):
        ends.append(n_in_play)
        n_in_play *= 2
    return np.split(order, ends)
