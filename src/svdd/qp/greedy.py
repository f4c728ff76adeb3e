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
from svdd.qp.density import deal_into_tiers, plateau_for, sampled_counts
from svdd.qp.kkt import kkt_interval
from svdd.qp.problem import Outcome, Problem, Solution, Start, Status, conclude
from svdd.qp.working_set import worst_violators
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.progress import Report, silent

FINEST_TOLERANCE = 6 * ROUNDING  # of the plateau; the sums' errors take up a third of that
NEGLIGIBLE = 0.002  # of the tolerance: the kernel values that may be left out
BLOCK_ROWS = 512  # larger blocks save no moves
STEPS_PER_ROW = 10  # a problem that needs more is ill conditioned, and is left to SMO


def solve_greedily(
    problem: Problem, start: Start | None, max_iter: int | None, report: Report = silent
) -> Solution | None:
    """Solve a sphere's problem, or return None if its kernel or its tolerance does not suit."""
    gram = problem.gram.uncached
    if not leaves_pay(gram.kernel, gram.backend, gram.X.shape[1]):
        return None
    counts = sampled_counts(problem)
    plateau = plateau_for(counts, problem.upper, problem.total)
    tolerance = problem.tolerance(plateau - 1)  # the problem's kernel is shifted by 1
    if tolerance < FINEST_TOLERANCE * plateau:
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
        self.leaves = Leaves.of(problem.gram, tiers, negligible)
        self.waiting = [len(rows) for rows in tiers]  # the sizes of the tiers that are not in play
        self.newest_tier = slice(0, 0)
        self.n_iter = 0

        self.problem = problem.take(self.leaves.order)
        self.b = np.zeros(len(problem))
        # The gradient less its sums of the textbook kernel, which has no shift by 1.
        self.base = self.problem.linear - problem.total
        self.g = self.base.copy()
        self.start_errors = np.zeros(len(problem))

    @property
    def in_play(self) -> slice:
        return slice(0, self.newest_tier.stop)

    def start_from_density(self) -> None:
        """Put the whole mass on the first tier, in inverse proportion to the counts within it."""
        rows = self._play_next_tier()
        n_rows = rows.stop
        counts = self.leaves.own_product(np.ones(n_rows), self._stage("density", 0.0, 0.3))
        tier = replace(self.problem.take(np.arange(n_rows)), lower=np.zeros(n_rows))
        self.b[rows] = tier.feasible(plateau_for(counts, tier.upper, tier.total) / counts)
        self.g[rows] += self.leaves.own_product(self.b[rows], self._stage("kernel sums", 0.3, 0.6))
        self._charge_for_start(self._product_errors())

    def start_from(self, start: Start) -> None:
        """Take over coefficients, and their gradient if it is known. All rows are in one tier."""
        order = self.leaves.order
        self.b = start.coefficients[order]
        if start.known is None:
            self.bring_in_next_tier()
            return
        self._play_next_tier()
        self.g = start.known.values[order]
        self._charge_for_start(start.known.errors[order])

    def _charge_for_start(self, errors: Floats) -> None:
        """Record the ``errors`` of a gradient that did not come from `Leaves.product`.

        Later products sum over b less these coefficients, so their errors count against both.
        """
        self.start_errors = errors + self._product_errors()

    def bring_in_next_tier(self) -> None:
        self._compute_gradient(self._play_next_tier())

    def recompute_gradient(self) -> None:
        """Be rid of the start's errors."""
        self._compute_gradient(self.in_play)
        self.start_errors[:] = 0.0

    def _play_next_tier(self) -> slice:
        start = self.newest_tier.stop
        self.newest_tier = slice(start, start + self.waiting.pop(0))
        return self.newest_tier

    def _compute_gradient(self, rows: slice) -> None:
        support = np.flatnonzero(self.b)
        tick = self._stage("kernel sums", 0.0, 0.6)
        self.g[rows] = self.base[rows] + self.leaves.product(rows, support, self.b[support], tick)

    def descend(self, aim: float) -> None:
        """Take rounds until the rows in play are within this share of the tolerance."""
        problem = self.problem
        budget = STEPS_PER_ROW * len(problem) if self.max_iter is None else self.max_iter
        b = self.b[self.in_play]  # views, which the rounds change in place
        g = self.g[self.in_play]
        lower = problem.lower[self.in_play]
        upper = problem.upper[self.in_play]
        while self.n_iter < budget:
            top, bottom = kkt_interval(b, g, lower, upper)
            gap = top - bottom
            target_gap = aim * problem.tolerance((top + bottom) / 2)
            if not gap > target_gap:
                return
            tick = self._stage(f"KKT gap {gap:.1e}", 0.6, 1.0)
            tick(target_gap / gap)

            block_gap = 0.9 * target_gap  # leaves a little room for what later rounds will do
            block = worst_violators(b, g, lower, upper, BLOCK_ROWS, block_gap)
            steps_left = budget - self.n_iter
            new, _, n_steps = minimise_block(
                problem, block, b[block], g[block], block_gap, steps_left, in_float32=True
            )
            changes = new - b[block]
            has_moved = changes != 0
            if not has_moved.any():
                return
            b[block] = new
            g += self.leaves.product(self.in_play, block[has_moved], changes[has_moved])
            self.n_iter += n_steps

    def _product_errors(self) -> Floats:
        """The bound that `Leaves` gives on the errors of a product with ``b``."""
        sizes = self.g - self.base  # the kernel sums over |b|, once the negative terms are turned
        negative = np.flatnonzero(self.b < 0)
        if len(negative):
            sizes[self.in_play] -= 2 * self.leaves.product(self.in_play, negative, self.b[negative])
        return ROUNDING * np.abs(sizes) + self.negligible * np.abs(self.b).sum()

    def solution(self) -> Solution:
        """Judged with every error against it, and in the problem's own order."""
        problem = self.problem
        errors = self.start_errors + self._product_errors()
        offset = conclude(problem, self.b, self.g, self.n_iter, "smo").offset
        top, _ = kkt_interval(self.b, self.g + errors, problem.lower, problem.upper)
        _, bottom = kkt_interval(self.b, self.g - errors, problem.lower, problem.upper)
        gap = max(top - bottom, 0.0)
        if gap <= problem.tolerance(offset):
            status = Status.CONVERGED
        elif self.n_iter == self.max_iter:
            status = Status.MAX_ITER
        else:
            status = Status.STALLED

        places = np.empty_like(self.leaves.order)
        places[self.leaves.order] = np.arange(len(places))
        outcome = Outcome("smo", status, gap, self.n_iter)
        return Solution(self.b[places], self.g[places], errors[places], offset, outcome)

    def _stage(self, state: str, first: float, last: float) -> Tick:
        """Reports a stage that runs from ``first`` to ``last`` in the newest tier's work."""
        tier = self.newest_tier

        def tick(done: float) -> None:
            n_rows_done = tier.start + (tier.stop - tier.start) * (first + (last - first) * done)
            self.report(n_rows_done / len(self.b), state)

        return tick
