"""Greedy block steps, for a narrow sphere that is wanted to a digit or two.

Such a sphere has many free rows, and each is coupled to its neighbours alone. SMO would keep
working on the same free rows, and would need float64 to tell their small kernel sums. Here:

1. The coefficients start from the local density, on the first tier of rows.
2. Each round solves the block of the worst violators, and no further than the tolerance asks. So
   most rows move once or twice, or never.
3. When the rows in play are within the tolerance, the next tier joins them.

All kernel sums come from `Leaves`, and the KKT gap that is judged includes their errors.
"""

from dataclasses import replace

import numpy as np

from svdd.kernels.leaves import ROUNDING, Leaves, Tick, leaves_pay
from svdd.qp.block import minimise_block
from svdd.qp.density import deal_into_tiers, level_for, sampled_counts
from svdd.qp.kkt import kkt_interval
from svdd.qp.problem import Outcome, Problem, Solution, Start, Status, conclude
from svdd.qp.working_set import worst_violators
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.progress import Report, silent

FINEST_TOLERANCE = 6 * ROUNDING  # of the level; the sums' errors take up a third of that
NEGLIGIBLE = 0.002  # of the tolerance: the kernel values that may be left out
BLOCK_ROWS = 512  # larger blocks save no moves
STEPS_PER_ROW = 10  # a problem that needs more is ill conditioned, and is left to SMO


def solve_greedily(
    problem: Problem, start: Start | None, max_iter: int | None, report: Report = silent
) -> Solution | None:
    """Solve a sphere's problem, or return None if its kernel or its tolerance does not suit."""
    if not leaves_pay(problem.gram):
        return None
    counts = sampled_counts(problem)
    level = level_for(counts, problem.upper, problem.total)
    tolerance = problem.tolerance(level - 1)  # the problem's kernel is shifted by 1
    if tolerance < FINEST_TOLERANCE * level:
        return None

    tiers = deal_into_tiers(problem, counts) if start is None else [np.arange(len(problem))]
    search = GreedySearch(problem, tiers, NEGLIGIBLE * tolerance, max_iter, report)
    if start is None:
        search.start_from_density()
    else:
        search.start_from(start)
    while search.waiting:
        search.descend(aim=0.9)
        search.bring_in_next_tier()

    # Aim ever lower, until the rest of the tolerance has room for the errors.
    for aim in (0.9, 0.7):
        search.descend(aim)
        solution = search.solution()
        if solution.converged:
            return solution
    search.recompute_gradient()
    search.descend(aim=0.55)
    return search.solution()


class GreedySearch:
    """Coefficients ``b`` and their gradient ``g``, with the rows in the order of their leaves.

    The tiers that are in play come first. The others have no coefficient, and no gradient yet.
    """

    def __init__(
        self,
        problem: Problem,
        tiers: list[Indices],
        negligible: float,
        max_iter: int | None,
        report: Report,
    ) -> None:
        self.negligible = negligible
        self.max_iter = max_iter
        self.report = report
        self.waiting = [Leaves.of(problem.gram, rows, negligible) for rows in tiers]
        self.in_play: list[Leaves] = []
        self.n_in_play = 0
        self.n_iter = 0

        self.order = np.concatenate([leaves.rows for leaves in self.waiting])
        self.problem = problem.take(self.order)
        self.b = np.zeros(len(problem))
        # The gradient less its sums of the textbook kernel, which has no shift by 1.
        self.base = self.problem.linear - problem.total
        self.g = self.base.copy()
        self.start_errors = np.zeros(len(problem))

    def start_from_density(self) -> None:
        """Put the whole mass on the first tier, in inverse proportion to the counts within it."""
        leaves = self._play_next_tier()
        rows = np.arange(len(leaves))
        tier = replace(self.problem.take(rows), lower=np.zeros(len(rows)))
        counts = leaves.own_product(np.ones(len(rows)), self._stage(0.0, 0.3, "density"))
        self.b[rows] = tier.feasible(level_for(counts, tier.upper, tier.total) / counts)
        self.g[rows] += leaves.own_product(self.b[rows], self._stage(0.3, 0.6, "kernel sums"))
        self._charge_for_start(self._product_errors())

    def start_from(self, start: Start) -> None:
        """Take over coefficients, and their gradient if it is known. All rows are in one tier."""
        self.b = start.coefficients[self.order]
        if start.known is None:
            self.bring_in_next_tier()
            return
        self._play_next_tier()
        self.g = start.known.values[self.order]
        self._charge_for_start(start.known.errors[self.order])

    def _charge_for_start(self, errors: Floats) -> None:
        """Record the ``errors`` of a gradient that did not come from `Leaves.product`.

        Later products sum over b less these coefficients, so their errors count against both.
        """
        self.start_errors = errors + self._product_errors()

    def bring_in_next_tier(self) -> None:
        leaves = self._play_next_tier()
        support = np.flatnonzero(self.b)
        sums = leaves.product(
            self.order[support], self.b[support], self._stage(0.0, 0.6, "kernel sums")
        )
        self.g[self.n_in_play - len(leaves) : self.n_in_play] += sums

    def recompute_gradient(self) -> None:
        """Be rid of the start's errors. All the rows must be in play."""
        support = np.flatnonzero(self.b)
        self.g = self.base + self._product(support, self.b[support])
        self.start_errors[:] = 0.0

    def _play_next_tier(self) -> Leaves:
        leaves = self.waiting.pop(0)
        self.in_play.append(leaves)
        self.n_in_play += len(leaves)
        return leaves

    def descend(self, aim: float) -> None:
        """Take rounds until the rows in play are within this share of the tolerance."""
        problem = self.problem
        budget = STEPS_PER_ROW * len(problem) if self.max_iter is None else self.max_iter
        b, g, lower, upper = (
            values[: self.n_in_play] for values in (self.b, self.g, problem.lower, problem.upper)
        )
        while self.n_iter < budget:
            top, bottom = kkt_interval(b, g, lower, upper)
            gap = top - bottom
            target_gap = aim * problem.tolerance((top + bottom) / 2)
            if not gap > target_gap:
                return
            self._stage(0.6, 1.0, f"KKT gap {gap:.1e}")(target_gap / gap)

            block = worst_violators(b, g, lower, upper, BLOCK_ROWS)
            new, _, n_steps = minimise_block(
                problem,
                block,
                b[block],
                g[block],
                0.9 * target_gap,  # leaves a little room for what later rounds do to these rows
                max_steps=budget - self.n_iter,
                in_float32=True,
            )
            changes = new - b[block]
            has_moved = changes != 0
            if not has_moved.any():
                return
            b[block] = new
            g += self._product(block[has_moved], changes[has_moved])
            self.n_iter += n_steps

    def _product(self, columns: Indices, weights: Floats) -> Floats:
        """On all the rows in play."""
        sums = [leaves.product(self.order[columns], weights) for leaves in self.in_play]
        return np.concatenate(sums)

    def _product_errors(self) -> Floats:
        """The bound that `Leaves` gives on the errors of a product with ``b``."""
        sizes = self.g - self.base  # the kernel sums over |b|, once the negative terms are turned
        negative = np.flatnonzero(self.b < 0)
        if len(negative):
            sizes -= 2 * self._product(negative, self.b[negative])
        return ROUNDING * np.abs(sizes) + self.negligible * np.abs(self.b).sum()

    def solution(self) -> Solution:
        """Judged with every error against it, and in the problem's own order."""
        problem = self.problem
        errors = self.start_errors + self._product_errors()
        judged = conclude(problem, self.b, self.g, self.n_iter, "smo", errors=errors)
        top, _ = kkt_interval(self.b, self.g + errors, problem.lower, problem.upper)
        _, bottom = kkt_interval(self.b, self.g - errors, problem.lower, problem.upper)
        gap = max(top - bottom, 0.0)
        if gap <= problem.tolerance(judged.offset):
            status = Status.CONVERGED
        elif self.n_iter == self.max_iter:
            status = Status.MAX_ITER
        else:
            status = Status.STALLED

        places = np.empty_like(self.order)
        places[self.order] = np.arange(len(places))
        outcome = Outcome("smo", status, gap, self.n_iter)
        return Solution(self.b[places], self.g[places], errors[places], judged.offset, outcome)

    def _stage(self, first: float, last: float, state: str) -> Tick:
        """Reports a stage that takes this part of the newest tier's share of the work."""
        size = len(self.in_play[-1])

        def tick(done: float) -> None:
            n_rows_done = self.n_in_play - size + size * (first + (last - first) * done)
            self.report(n_rows_done / len(self.b), state)

        return tick
