"""Where SMO begins.

At the optimum, rows with a low gradient are at their upper bound and rows with a high one at their
lower bound. The solution on a sample predicts that ranking well, which leaves only a band of rows
around the boundary in doubt. The sample is solved in the same way, from a smaller one.
"""

import math
from dataclasses import replace

import numpy as np

from svdd.inputs.sampling import rough_order, systematic_sample
from svdd.qp.problem import Problem, Start
from svdd.qp.screening import ranking
from svdd.qp.smo import smo
from svdd.runtime.arrays import Floats, Indices

SMALL = 1500  # rows for which a sample would save nothing
THINNING = 8
SAMPLE_LOOSENESS = 100  # of the first sample's tolerance; the next ones' grows with their noise
MANY_FREE = 0.3  # a larger share of free rows in the sample foretells a long search
N_MEAN_ROWS = 32  # enough to rank a small problem's rows by their distance from the mean
# The rows in doubt on each side of a predicted boundary: ranks are off by a share of the support
# vectors, and on a sphere by at most a multiple of their number's root. Few rows are never
# cut finely.
MISRANKED_SHARE, MISRANKED_ROOTS, MIN_BAND = 0.25, 20, 200


def choose_start(problem: Problem, looseness: float = SAMPLE_LOOSENESS) -> Start:
    """Feasible coefficients, and the rows that are likely to move."""
    if len(problem) <= SMALL:
        return Start(_from_the_mean(problem), np.arange(len(problem)))
    coarse, sample = _thin(problem, looseness)
    solution = smo(coarse, choose_start(coarse, THINNING**0.5), None)
    b = solution.coefficients
    n_free = int(np.sum((b > coarse.lower) & (b < coarse.upper)))
    if n_free > MANY_FREE * len(coarse):
        problem.gram.expect_reuse()
    order, _ = rough_order(ranking(problem, sample[b != 0], b[b != 0], solution.offset))
    # Rows would only come back from bounds far beyond any coefficient, and leave rounding errors.
    start, boundary = _fill(*_bounds(problem, np.abs(b).max()), problem.total, order)
    return Start(start, _band(problem, order, boundary, start, THINNING * n_free))


def _from_the_mean(problem: Problem) -> Floats:
    """A sphere's mass goes to the rows that are farthest from their mean."""
    mean = np.zeros(len(problem))
    if problem.total <= 0:
        return problem.feasible(mean) if problem.total else mean
    upper = _bounds(problem)[1]
    sample, weights = systematic_sample(upper, N_MEAN_ROWS)
    mean[sample] = weights * (problem.total / weights.sum())
    order = np.argsort(problem.gradient(mean))
    return _fill(np.zeros(len(problem)), upper, problem.total, order)[0]


def _bounds(problem: Problem, largest: float = np.inf) -> tuple[Floats, Floats]:
    """Finite bounds. No start should put more than a whole sphere's mass on one row."""
    lower = np.maximum(problem.lower, -largest)
    lower[np.isinf(problem.lower)] = 0.0
    whole = max(problem.total, 1.0) if problem.total else np.inf
    return lower, np.minimum(problem.upper, min(largest, whole))


def warm_start(problem: Problem, guess: Floats, gradient: Floats | None = None) -> Start:
    """Start from the coefficients of a similar problem, and from its ``gradient`` if known."""
    if gradient is None:
        return Start(problem.feasible(guess), np.arange(len(problem)))
    # What the sum lacks goes to the lowest gradients, and any excess comes off the highest.
    b, order = np.clip(guess, problem.lower, problem.upper), np.argsort(gradient)
    missing = problem.total - b.sum()
    rows = order if missing > 0 else order[::-1]
    room = np.minimum((problem.upper - b if missing > 0 else b - problem.lower)[rows], abs(missing))
    b[rows] += np.sign(missing) * np.clip(abs(missing) - (np.cumsum(room) - room), 0.0, room)
    b = problem.feasible(b)
    if len(problem) <= SMALL:
        return Start(b, np.arange(len(problem)))
    can_rise, can_fall = (b < problem.upper)[order], (b > problem.lower)[order]
    boundary, n_free = len(b) - int(can_rise.sum()), int(np.sum(can_rise & can_fall))
    is_misplaced = np.where(np.arange(len(b)) < boundary, can_rise, can_fall)
    band = _band(problem, order, boundary, b, THINNING * n_free)
    return Start(b, np.union1d(band, order[is_misplaced]))


def _band(problem: Problem, order: Indices, boundary: int, b: Floats, n_near: int) -> Indices:
    """The rows around position ``boundary`` of ``order``; ``n_near`` are known to lie close."""
    n_support = np.count_nonzero(b != 0)
    most = MISRANKED_ROOTS * math.sqrt(n_support) if problem.total > 0 else math.inf
    reach = int(min(MISRANKED_SHARE * n_support, most)) + n_near + MIN_BAND
    return np.sort(order[max(0, boundary - reach) : boundary + reach])


def _thin(problem: Problem, looseness: float) -> tuple[Problem, Indices]:
    """The same problem on fewer rows, whose bounds grow to stand in for the others."""
    lower, upper = _bounds(problem)
    (rising, highs), (falling, lows) = (
        systematic_sample(room, int(np.count_nonzero(room != 0)) // THINNING + 1)
        for room in (upper, -lower)
    )
    sample = np.concatenate([rising, falling])
    coarse = replace(
        problem,
        gram=problem.gram.take(sample),
        linear=problem.linear[sample],
        lower=np.concatenate([np.zeros(len(rising)), -lows]),
        upper=np.concatenate([highs, np.zeros(len(falling))]),
        tolerance=lambda offset: looseness * problem.tolerance(offset),
    )
    return coarse, sample


def _fill(lower: Floats, upper: Floats, total: float, order: Indices) -> tuple[Floats, int]:
    """Raise rows to their upper bound, in this order, until the sum is ``total``.

    Overwrites ``lower``. Also returns the position in ``order`` at which the sum is reached.
    """
    reached = (upper - lower).take(order)
    np.cumsum(reached, out=reached)
    boundary = min(int(np.searchsorted(reached, total - lower.sum())), len(order) - 1)
    b, last = lower, order[boundary]
    b[order[:boundary]] = upper[order[:boundary]]
    b[last] = np.clip(b[last] + total - b.sum(), b[last], upper[last])
    return b, boundary
