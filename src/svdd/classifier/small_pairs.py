"""Solve the pairs of small classes in compiled code, on kernel values that they share.

Neighbouring classes form *groups*. One task takes two groups, computes the kernel values between
them once, and solves every pair of classes that they hold. The values within a group serve all of
its tasks.
"""

import math
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from svdd.classifier.layout import pair_number, row_against
from svdd.kernels import Gram
from svdd.qp import Settings
from svdd.qp.block_matrix import BlockMatrix
from svdd.qp.kkt import settle
from svdd.qp.pair_steps import WIDTH, pair_steps
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.jit import compiled
from svdd.runtime.progress import Report
from svdd.runtime.threads import LONGEST_PIECE_SECONDS, spread

LARGEST_CLASS = 1500  # rows; the general solver needs fewer kernel values for larger ones
GROUP_ROWS = 384  # the kernel values between two such groups take about 1 MB, and stay in the cache
# A pair that needs more steps than these allow is ill conditioned, and goes to the general solver.
MIN_STEPS = 5000
STEPS_PER_ROW = 20


class Group(NamedTuple):
    """A range of classes."""

    first: int
    stop: int


class SolvedPairs(NamedTuple):
    """The results, which the solvers fill in."""

    coefficients: Floats  # in the layout's rows, with a column for every training row
    offsets: Floats
    n_iter: Indices
    gaps: Floats  # NaN for a pair that is not solved yet

    @classmethod
    def unsolved(cls, n_classes: int, n_rows: int) -> SolvedPairs:
        n_pairs = math.comb(n_classes, 2)
        return cls(
            coefficients=np.zeros((n_classes - 1, n_rows)),
            offsets=np.zeros(n_pairs),
            n_iter=np.zeros(n_pairs, np.intp),
            gaps=np.full(n_pairs, np.nan),
        )


class Problems(NamedTuple):
    """What the pairs' problems are made of, besides kernel values."""

    starts: Indices  # where each class's rows begin, and where the last ends
    bounds: Floats
    diagonal: Floats
    lengths: Floats
    tol: float
    max_iter: float


def solve_small_pairs(
    gram: Gram,
    starts: Indices,
    bounds: Floats,
    settings: Settings,
    solved: SolvedPairs,
    report: Report,
) -> None:
    """Fill in ``solved`` for the pairs of small classes that plain SMO solves."""
    groups = _groups(starts)
    if not groups:
        return
    rows = {group: np.arange(starts[group.first], starts[group.stop]) for group in groups}
    tasks = list(combinations_with_replacement(groups, 2))
    max_iter = np.inf if settings.max_iter is None else float(settings.max_iter)
    problems = Problems(starts, bounds, gram.diagonal, gram.lengths, float(settings.tol), max_iter)
    n_pairs = len(solved.gaps)
    solved_by_task: list[int] = []  # unlike adding to a total, appending is safe among threads

    largest_block_bytes = 8 * max(map(len, rows.values())) ** 2
    n_blocks_that_fit = settings.cache_size * 2**20 / largest_block_bytes
    n_cached = max(2, int(min(len(groups), n_blocks_that_fit)))  # a task needs two

    @lru_cache(n_cached)
    def within(group: Group) -> Floats:
        return gram.block(rows[group], rows[group])

    def fill_cache(first: int, stop: int) -> None:
        for group in groups[first:stop]:
            within(group)

    def work(first: int, stop: int) -> None:
        for one, other in tasks[first:stop]:
            between = within(one) if one == other else gram.block(rows[one], rows[other])
            blocks = within(one), between, within(other)
            solved_by_task.append(_solve_groups(blocks, one, other, problems, solved))
            n_solved = sum(solved_by_task)
            report(n_solved / n_pairs, f"{n_solved} of {n_pairs} pairs of classes")

    # A single task shares out its own kernel values. A user's kernel stays in this thread.
    if len(tasks) == 1 or callable(gram.kernel.function):
        work(0, len(tasks))
        return
    if n_cached == len(groups):  # or else two threads would compute the same block at once
        spread(fill_cache, len(groups), LONGEST_PIECE_SECONDS)
    spread(work, len(tasks), len(tasks) * LONGEST_PIECE_SECONDS)


def _groups(starts: Indices) -> list[Group]:
    """Ranges of the small classes: each is a single class, or has at most GROUP_ROWS rows."""
    groups: list[Group] = []
    for small in np.flatnonzero(np.diff(starts) <= LARGEST_CLASS).tolist():
        if groups and starts[small + 1] - starts[groups[-1].first] <= GROUP_ROWS:
            groups[-1] = Group(groups[-1].first, small + 1)
        else:
            groups.append(Group(small, small + 1))
    return groups


@compiled
def _solve_groups(
    blocks: tuple[Floats, Floats, Floats],
    one: Group,
    other: Group,
    problems: Problems,
    solved: SolvedPairs,
) -> int:
    """Solve each class of ``one`` against each later class of ``other``; count the successes.

    Each problem is that of `pairs`, with the signs +1 for class i and -1 for class j. It starts
    from the coefficients b = 0, where the gradient g is minus the signs.
    """
    starts = problems.starts
    n_classes = len(starts) - 1
    n_solved = 0
    for i in range(one.first, one.stop):
        for j in range(max(i + 1, other.first), other.stop):
            n_first = starts[i + 1] - starts[i]
            n_second = starts[j + 1] - starts[j]
            n_rows = n_first + n_second
            width = n_rows + -n_rows % WIDTH  # rounded up, with rows whose bounds are both zero

            vectors = np.empty((6, width))  # one allocation is faster than six
            diagonal = vectors[0]
            lengths = vectors[1]
            lower = vectors[2]
            upper = vectors[3]
            b = vectors[4]
            g = vectors[5]
            lines = np.empty(width + 1, np.intp)
            for k in range(width):
                row = starts[j]
                lower[k] = 0.0
                upper[k] = 0.0
                g[k] = 1.0
                if k < n_first:
                    row = starts[i] + k
                    upper[k] = problems.bounds[row]
                    g[k] = -1.0
                elif k < n_rows:
                    row = starts[j] + k - n_first
                    lower[k] = -problems.bounds[row]
                diagonal[k] = problems.diagonal[row]
                lengths[k] = problems.lengths[row]
                b[k] = 0.0
                lines[k] = -1  # no row of the matrix is in K yet
            lines[width] = 0

            K = np.empty((n_rows, width))
            start_in_one = starts[i] - starts[one.first]
            start_in_other = starts[j] - starts[other.first]
            ranges = start_in_one, n_first, start_in_other, n_second
            matrix = BlockMatrix(blocks[0], blocks[1], blocks[2], ranges, lines)
            max_steps = MIN_STEPS + STEPS_PER_ROW * n_rows
            if max_steps > problems.max_iter:
                max_steps = int(problems.max_iter)

            # Aiming at half the tolerance leaves room for rounding.
            target_gap = problems.tol / 2
            n_steps, _ = pair_steps(K, matrix, diagonal, lower, upper, b, g, target_gap, max_steps)
            gap, offset, is_trusted = settle(b, g, lower, upper, lengths, problems.tol)
            if not (is_trusted and gap <= problems.tol):
                continue

            pair = pair_number(i, j, n_classes)
            solved.offsets[pair] = offset
            solved.n_iter[pair] = n_steps
            solved.gaps[pair] = gap
            for k in range(n_first):
                solved.coefficients[row_against(i, j), starts[i] + k] = b[k]
            for k in range(n_second):
                solved.coefficients[row_against(j, i), starts[j] + k] = b[n_first + k]
            n_solved += 1
    return n_solved
