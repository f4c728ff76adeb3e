"""Where SMO begins.

A problem with ``total > 0`` is a sphere: the rows with the lowest gradient end at their upper
bound, and most others at zero. The solution on a sample predicts that ranking well, which leaves
only a band of rows around the boundary in doubt. The sample is solved in the same way.
"""

from dataclasses import replace

import numpy as np

from svdd.inputs.sampling import systematic_sample
from svdd.qp.problem import Problem
from svdd.qp.smo import Start, smo
from svdd.runtime.arrays import Floats

S = dict(thin=4, small=1500, band=0.3, free=3, tol=100)


def choose_start(problem: Problem) -> Start:
    """Feasible coefficients, and the rows that are likely to move."""
    everything = np.arange(len(problem))
    if problem.total == 0:
        return Start(np.zeros(len(problem)), everything)
    capacity = np.minimum(problem.upper, problem.total)
    candidates = np.flatnonzero(capacity)
    if len(candidates) <= S["small"]:
        sample = candidates[:: len(candidates) // 32 + 1]
        mean = np.zeros(len(problem))
        mean[sample] = capacity[sample] * (problem.total / capacity[sample].sum())
        return Start(_fill(problem, capacity, np.argsort(problem.gradient(mean))), everything)

    coarse, sample = _thin(problem, capacity)
    b = smo(coarse, choose_start(coarse), None).coefficients
    if np.count_nonzero((b > 0) & (b < coarse.upper)) > len(b) / 2:  # a narrow kernel
        return Start(capacity * (problem.total / capacity.sum()), everything)
    guess = np.zeros(len(problem))
    guess[sample] = b
    order = np.argsort(problem.gradient(guess))
    order = order[capacity[order] > 0]
    start = _fill(problem, capacity, order)
    n_filled = np.count_nonzero(start)
    n_free = np.count_nonzero((b > 0) & (b < coarse.upper))
    reach = int(S["band"] * n_filled + S["free"] * S["thin"] * n_free) + 200
    band = order[max(0, n_filled - reach) : n_filled + reach]
    return Start(start, np.union1d(band, np.flatnonzero(capacity == 0)))


def _thin(problem, capacity):
    sample, upper = systematic_sample(capacity, np.count_nonzero(capacity) // S["thin"])
    return replace(
        problem,
        gram=problem.gram.take(sample),
        linear=problem.linear[sample],
        lower=np.zeros(len(sample)),
        upper=upper,
        tolerance=lambda offset: S["tol"] * problem.tolerance(offset),
    ), sample


def _fill(problem: Problem, capacity: Floats, order) -> Floats:
    """Fill the rows to capacity, in this order, until the coefficients reach their total."""
    room = capacity[order]
    b = np.zeros(len(problem))
    b[order] = np.clip(problem.total - (np.cumsum(room) - room), 0.0, room)
    return b
