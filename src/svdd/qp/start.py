"""Where SMO begins.

At the optimum, rows with a low gradient are at their upper bound and rows with a high one at their
lower bound. The solution on a sample predicts that ranking well, which leaves only a band of rows
around the boundary in doubt. The sample is solved in the same way, from a smaller one.
"""

import math
from dataclasses import replace

import numpy as np

from svdd.inputs.sampling import approximate_order, systematic_sample
from svdd.qp.problem import Estimates, Problem, Start
from svdd.qp.screening import ranking
from svdd.qp.smo import smo
from svdd.runtime.arrays import Floats, Indices

SMALL = 1500  # rows for which a sample would save nothing
THINNING = 8  # a sample keeps one row in this many
SAMPLE_LOOSENESS = 100  # of the first sample's tolerance; the next ones' grows with their noise
MANY_FREE = 0.3  # a larger share of free rows in the sample foretells a long search
N_MEAN_ROWS = 32  # enough to rank a small problem's rows by their distance from the mean

# The rows in doubt on each side of a predicted boundary.
MISRANKED_SHARE = 0.25  # ranks are off by this share of the support vectors
MISRANKED_ROOTS = 20  # and on a sphere by at most this multiple of their number's root
MIN_BAND = 200  # so that few rows are never cut finely


def choose_start(problem: Problem, looseness: float = SAMPLE_LOOSENESS) -> Start:
    """Feasible coefficients, and the rows that are likely to move."""
    if len(problem) <= SMALL:
        return Start(_from_the_mean(problem), np.arange(len(problem)))

    coarse, sample = _thin(problem, looseness)
    solution = smo(coarse, choose_start(coarse, math.sqrt(THINNING)), max_iter=None)
    coarse_b = solution.coefficients
    n_free = int(np.count_nonzero(coarse.is_free(coarse_b)))
    if n_free > MANY_FREE * len(coarse):
        problem.gram.expect_reuse()

    is_support = coarse_b != 0
    gradient = ranking(problem, sample[is_support], coarse_b[is_support], solution.offset)
    order, _ = approximate_order(gradient)
    # Rows would only come back from bounds far beyond any coefficient, and leave rounding errors.
    lower, upper = _finite_bounds(problem, largest=float(np.abs(coarse_b).max()))
    b, boundary = _fill(lower, upper, problem.total, order)
    return Start(b, _band(problem, order, boundary, b, n_free))


def warm_start(
    problem: Problem, guess: Floats, gradient: Floats | None = None, errors: Floats | None = None
) -> Start:
    """Start from the coefficients of a similar problem, and from its ``gradient`` if known.

    With the gradient's ``errors``, it is this very problem, which was solved more loosely.
    """
    all_rows = np.arange(len(problem))
    if gradient is None:
        return Start(problem.feasible(guess), all_rows)
    order = np.argsort(gradient)
    b = _restore_sum(problem, guess, order)
    if len(problem) <= SMALL:
        return Start(b, all_rows)
    known = None
    if errors is not None:  # mending the sum's rounding has moved the gradient by this at most
        known = Estimates(gradient, errors + np.abs(b - guess).sum())

    # Were the gradient still right, the rows at their upper bound would come first in the order.
    can_rise = (b < problem.upper)[order]
    can_fall = (b > problem.lower)[order]
    boundary = len(b) - int(np.count_nonzero(can_rise))
    is_misplaced = np.where(all_rows < boundary, can_rise, can_fall)
    n_free = int(np.count_nonzero(can_rise & can_fall))
    band = _band(problem, order, boundary, b, n_free)
    return Start(b, np.union1d(band, order[is_misplaced]), known)


def _restore_sum(problem: Problem, guess: Floats, order: Indices) -> Floats:
    """Add what the sum lacks to the first rows in ``order``, or take its excess off the last."""
    b = np.clip(guess, problem.lower, problem.upper)
    missing = problem.total - b.sum()
    if missing > 0:
        room = problem.upper - b
    else:
        room = b - problem.lower
        order = order[::-1]
    room = np.minimum(room[order], abs(missing))
    taken_before = np.cumsum(room) - room
    b[order] += np.sign(missing) * np.clip(abs(missing) - taken_before, 0.0, room)
    return problem.feasible(b)


def _from_the_mean(problem: Problem) -> Floats:
    """A sphere's mass goes to the rows that are farthest from their mean. A margin starts at 0."""
    zeros = np.zeros(len(problem))
    if problem.total == 0:
        return zeros
    if problem.total < 0:
        return problem.feasible(zeros)
    _, upper = _finite_bounds(problem)
    sample, weights = systematic_sample(upper, N_MEAN_ROWS)
    mean = np.zeros(len(problem))
    mean[sample] = weights * (problem.total / weights.sum())
    order = np.argsort(problem.gradient(mean))
    b, _ = _fill(zeros, upper, problem.total, order)
    return b


def _finite_bounds(problem: Problem, largest: float = np.inf) -> tuple[Floats, Floats]:
    """The bounds for a start, whose coefficients need not be above ``largest`` in size."""
    lower = np.maximum(problem.lower, -largest)
    lower[np.isinf(problem.lower)] = 0.0
    if problem.total:  # no start should put more than a whole sphere's mass on one row
        largest = min(largest, max(problem.total, 1.0))
    return lower, np.minimum(problem.upper, largest)


def _band(problem: Problem, order: Indices, boundary: int, b: Floats, n_free: int) -> Indices:
    """The rows around position ``boundary`` of ``order``. A like solution had ``n_free`` there."""
    n_support = int(np.count_nonzero(b != 0))
    n_misranked = MISRANKED_SHARE * n_support
    if problem.total > 0:
        n_misranked = min(n_misranked, MISRANKED_ROOTS * math.sqrt(n_support))
    reach = int(n_misranked) + THINNING * n_free + MIN_BAND
    return np.sort(order[max(0, boundary - reach) : boundary + reach])


def _thin(problem: Problem, looseness: float) -> tuple[Problem, Indices]:
    """The same problem on fewer rows, whose bounds grow to stand in for the others."""

    def sample_of(room: Floats) -> tuple[Indices, Floats]:
        return systematic_sample(room, int(np.count_nonzero(room != 0)) // THINNING + 1)

    lower, upper = _finite_bounds(problem)
    positive, room_above = sample_of(upper)
    negative, room_below = sample_of(-lower)
    sample = np.concatenate([positive, negative])
    coarse = replace(
        problem,
        gram=problem.gram.take(sample),
        linear=problem.linear[sample],
        lower=np.concatenate([np.zeros(len(positive)), -room_below]),
        upper=np.concatenate([room_above, np.zeros(len(negative))]),
        tolerance=lambda offset: looseness * problem.tolerance(offset),
    )
    return coarse, sample


def _fill(lower: Floats, upper: Floats, total: float, order: Indices) -> tuple[Floats, int]:
    """Raise rows from their lower bound to their upper, in this order, until the sum is ``total``.

    Overwrites ``lower``. Also returns the position in ``order`` at which the sum is reached.
    """
    b = lower
    added = (upper - lower).take(order)
    np.cumsum(added, out=added)
    boundary = min(int(np.searchsorted(added, total - b.sum())), len(order) - 1)
    filled = order[:boundary]
    b[filled] = upper[filled]
    last = order[boundary]
    b[last] = np.clip(b[last] + total - b.sum(), b[last], upper[last])
    return b, boundary
