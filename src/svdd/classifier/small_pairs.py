"""Solve the pairs of small classes in compiled code, on kernel values that they share.

Neighbouring classes form *groups*. One task takes two groups, computes the kernel values between
them once, and solves every pair of classes that they hold. The values within a group serve all of
its tasks.
"""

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
GROUP_ROWS = 384
# A pair that needs more steps is ill conditioned, and is left to the general solver.
MIN_STEPS, STEPS_PER_ROW = 5000, 20


class SolvedPairs(NamedTuple):
    """The results, which the solvers fill in."""

    coefficients: Floats  # in the layout's rows, with a column for every training row
    offsets: Floats
    n_iter: Indices
    gaps: Floats  # NaN for a pair that is not solved yet

    @classmethod
    def unsolved(cls, n_classes: int, n_rows: int) -> SolvedPairs:
        n_pairs = n_classes * (n_classes - 1) // 2
        coefficients, n_iter = np.zeros((n_classes - 1, n_rows)), np.zeros(n_pairs, np.intp)
        return cls(coefficients, np.zeros(n_pairs), n_iter, np.full(n_pairs, np.nan))


class Problems(NamedTuple):
    """What the pairs' problems are made of, besides kernel values."""

    starts: Indices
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
    out: SolvedPairs,
    report: Report,
) -> None:
    """Fill ``out`` for the pairs of small classes that plain SMO solves."""
    groups = _groups(starts)
    tasks = list(combinations_with_replacement(groups, 2))
    max_iter = np.inf if settings.max_iter is None else float(settings.max_iter)
    problems = Problems(starts, bounds, gram.diagonal, gram.lengths, float(settings.tol), max_iter)
    counts: list[int] = []

    def rows(group: tuple[int, int]) -> Indices:
        return np.arange(starts[group[0]], starts[group[1]])

    largest = max((len(rows(group)) for group in groups), default=1)

    @lru_cache(max(2, int(min(len(groups), settings.cache_size * 2**20 / (8 * largest**2)))))
    def within(group: tuple[int, int]) -> Floats:
        return gram.block(rows(group), rows(group))

    def prepare(begin: int, end: int) -> None:
        for group in groups[begin:end]:
            within(group)

    def work(begin: int, end: int) -> None:
        for one, other in tasks[begin:end]:
            cross = within(one) if one == other else gram.block(rows(one), rows(other))
            blocks = within(one), cross, within(other)
            counts.append(_solve_groups(blocks, one, other, problems, out))
            n_solved = sum(counts)
            report(n_solved / len(out.gaps), f"{n_solved} of {len(out.gaps)} pairs of classes")

    # A user's kernel is called from this thread alone.
    seconds = 0.0 if callable(gram.kernel.function) else LONGEST_PIECE_SECONDS
    if len(groups) > 1 and within.cache_info().maxsize == len(groups):
        spread(prepare, len(groups), seconds)
    spread(work, len(tasks), seconds * len(tasks) if len(tasks) > 1 else 0.0)


def _groups(starts: Indices) -> list[tuple[int, int]]:
    """Ranges of the small classes: each is a single class, or has at most GROUP_ROWS rows."""
    groups: list[tuple[int, int]] = []
    for c in np.flatnonzero(np.diff(starts) <= LARGEST_CLASS).tolist():
        joins = groups and starts[c + 1] - starts[groups[-1][0]] <= GROUP_ROWS
        groups.append((groups.pop()[0] if joins else c, c + 1))
    return groups


@compiled
def _solve_groups(
    blocks: tuple[Floats, Floats, Floats],
    one: tuple[int, int],
    other: tuple[int, int],
    problems: Problems,
    out: SolvedPairs,
) -> int:
    """Solve each class of ``one`` against each later class of ``other``; count the successes."""
    starts, tol, n_solved = problems.starts, problems.tol, 0
    for i in range(one[0], one[1]):
        for j in range(i + 1 if one[0] == other[0] else other[0], other[1]):
            n_first, n_second = starts[i + 1] - starts[i], starts[j + 1] - starts[j]
            n = n_first + n_second
            width = n + -n % WIDTH
            K, state, lines = (
                np.empty((n, width)),
                np.empty((6, width)),
                np.empty(width + 1, np.intp),
            )
            diagonal, lower, upper, b, g, lengths = (
                state[0], state[1], state[2], state[3], state[4], state[5]
            )  # fmt: skip
            for k in range(width):
                row = starts[i] + k if k < n_first else starts[j] + (k - n_first if k < n else 0)
                diagonal[k], lengths[k] = problems.diagonal[row], problems.lengths[row]
                upper[k] = problems.bounds[row] if k < n_first else 0.0
                lower[k] = -problems.bounds[row] if n_first <= k < n else 0.0
                b[k], g[k], lines[k] = 0.0, -1.0 if k < n_first else 1.0, -1
            lines[width] = 0
            ranges = starts[i] - starts[one[0]], n_first, starts[j] - starts[other[0]], n_second
            matrix = BlockMatrix(blocks[0], blocks[1], blocks[2], ranges, lines)
            budget = MIN_STEPS + STEPS_PER_ROW * n
            budget = budget if budget < problems.max_iter else int(problems.max_iter)
            n_steps, _ = pair_steps(K, matrix, diagonal, lower, upper, b, g, tol / 2, budget)
            gap, offset, is_trusted = settle(b, g, lower, upper, lengths, tol)
            if is_trusted and gap <= tol:
                pair, n_solved = pair_number(i, j, len(starts) - 1), n_solved + 1
                out.offsets[pair], out.n_iter[pair], out.gaps[pair] = offset, n_steps, gap
                for k in range(n_first):
                    out.coefficients[row_against(i, j), starts[i] + k] = b[k]
                for k in range(n_second):
                    out.coefficients[row_against(j, i), starts[j] + k] = b[n_first + k]
    return n_solved
