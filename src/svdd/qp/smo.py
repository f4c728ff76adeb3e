"""Working-set SMO.

Each round takes the rows that break the KKT conditions most, minimises over that block, and
updates the gradient for the coefficients that moved with one fused kernel product. Rows far from
the boundary are set aside, and all are checked again before the end.
"""

import math

import numpy as np

from svdd.qp.block import minimise_block
from svdd.qp.gradient import LazyGradient
from svdd.qp.kkt import kkt_interval
from svdd.qp.problem import Problem, Solution, Start, Status, conclude
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.jit import compiled
from svdd.runtime.progress import Report, silent

ONE_BLOCK = 512  # this few active rows are solved together
N_FRESH = 320  # violators that join the working set in each round
MIN_KEPT, MAX_KEPT = 384, 2500  # free rows that stay in it
GAIN = 10  # by which a round narrows the gap in its working set
NEAR, MOST_KEPT = 0.25, 0.8  # of the gap, and of the active rows
STEPS_PER_ROUND = 200_000
STEPS_AT_ONCE = 5000  # few enough that rounding cannot build up in the block's own gradient


class Violations:
    """How the active rows stand against the KKT conditions."""

    def __init__(self, state: LazyGradient) -> None:
        rows, problem = state.active, state.problem
        self.rising, self.falling = np.empty(len(rows)), np.empty(len(rows))
        _sides(rows, state.b, state.values, problem.lower, problem.upper, self.rising, self.falling)
        self.bottom, self.top = float(self.rising.min()), float(self.falling.max())
        self.gap = self.top - self.bottom
        # The margin allows for the final offset, which is the free rows' mean, not this midpoint.
        midpoint = (self.top + self.bottom) / 2
        self.tolerance = 0.9 * problem.tolerance(midpoint) if self.gap > 0 else 0.0
        self.tolerance = max(self.tolerance, state.noise)

    def within(self, margin: float) -> Mask:
        """The rows that could pair up if gradients moved by ``margin``."""
        return (self.rising <= self.top + margin) | (self.falling >= self.bottom - margin)


@compiled
def _sides(
    rows: Indices,
    b: Floats,
    g: Floats,
    lower: Floats,
    upper: Floats,
    rising: Floats,
    falling: Floats,
) -> None:
    """Each row's gradient if it can rise, and if it can fall. NumPy is slow at such choices."""
    for place in range(len(rows)):
        i = np.uintp(rows[place])
        gradient = g[i]
        rising[place] = gradient if b[i] < upper[i] else np.inf
        falling[place] = gradient if b[i] > lower[i] else -np.inf


def step_budget(n_rows: int) -> int:
    """The steps after which a fit counts as stalled."""
    return 100_000 + 1000 * n_rows


def smo(problem: Problem, start: Start, max_iter: int | None, report: Report = silent) -> Solution:
    """Solve from ``start``, which is used up. Without a ``max_iter``, give up if it stalls."""
    budget = step_budget(len(problem)) if max_iter is None else max_iter
    n_iter = 0
    if len(problem) <= ONE_BLOCK:
        solution = _at_once(problem, start.coefficients, min(budget, STEPS_AT_ONCE))
        if solution.converged:
            return solution
        start, n_iter = Start(solution.coefficients, start.active), solution.outcome.n_iter
    state = LazyGradient(problem, *start)
    working_set, n_kept, first_gap, n_idle = np.empty(0, np.intp), MIN_KEPT, 0.0, 0
    visits = 0  # to rows, by pair steps, since all rows were last active
    while True:
        violations = Violations(state)
        if not violations.gap > violations.tolerance or n_iter >= budget or n_idle >= 2:
            if state.conclusive:
                break
            state.restore()
            continue
        gap, tolerance = violations.gap, violations.tolerance
        first_gap = max(first_gap, gap)
        report(math.log(first_gap / gap) / math.log(first_gap / tolerance), f"KKT gap {gap:.1e}")

        if len(state.active) <= ONE_BLOCK:
            working_set, target_gap = state.active, tolerance / 2
        else:
            working_set = _choose(state, violations, working_set, n_kept)
            target_gap = max(gap / GAIN, tolerance / 2)
            _shrink(state, violations, working_set)
        b, g = state.b[working_set], state.values[working_set]
        allowed = min(STEPS_PER_ROUND, budget - n_iter)
        is_rough = state.is_rough and n_kept == MIN_KEPT
        b, _, n_steps = minimise_block(problem, working_set, b, g, target_gap, allowed, is_rough)
        n_iter += n_steps
        if n_steps > 2 * len(b):  # the free rows are tightly coupled: solve more of them together
            n_kept = min(MAX_KEPT, n_kept * 3 // 2)
        n_idle = 0 if state.move(working_set, b) else n_idle + 1
        visits += n_steps * len(b)
        # A row that was set aside may help if the steps are lost in rounding. It may also undo
        # them, so all rows are looked at once that costs little beside the steps.
        is_due = visits > 2 * len(problem) * state.n_support
        if n_idle == 1 or (is_due and not state.is_whole):
            state.restore()
            visits = 0

    failure = Status.MAX_ITER if n_iter == max_iter else Status.STALLED
    if state.drift:
        np.add(state.errors, state.drift, out=state.errors, where=state.is_far)
    return conclude(problem, state.b, state.values, n_iter, "smo", failure, state.errors)


def _at_once(problem: Problem, b: Floats, max_steps: int) -> Solution:
    """Most small problems end after one block, and need none of the bookkeeping."""
    g = problem.gradient(b)
    target_gap = min(map(problem.tolerance, kkt_interval(b, g, problem.lower, problem.upper))) / 2
    b, g, n_steps = minimise_block(problem, np.arange(len(b)), b, g, target_gap, max_steps)
    return conclude(problem, b, g, n_steps, "smo")


def _shrink(state: LazyGradient, violations: Violations, working_set: Indices) -> None:
    """Set aside the rows that are well clear of the boundary, once there are enough of them."""
    keep = violations.within(violations.gap * NEAR)
    keep[np.searchsorted(state.active, working_set)] = True
    if np.count_nonzero(keep) < MOST_KEPT * len(keep):
        state.shrink(keep)


def _choose(state: LazyGradient, violations: Violations, previous: Indices, n_kept: int) -> Indices:
    """The last set's free rows, which tend to move again, and the worst rows from both ends."""
    b, problem = state.b[previous], state.problem
    kept = previous[(b > problem.lower[previous]) & (b < problem.upper[previous])][:n_kept]
    half, places = N_FRESH // 2, np.searchsorted(state.active, kept)
    is_fresh = np.zeros(len(state.active), bool)
    sides = (violations.rising, violations.top), (-violations.falling, -violations.bottom)
    for scores, limit in sides:
        violates = scores < limit
        violates[places] = False
        if len(worst := violates.nonzero()[0]) > half:
            worst = worst[np.argpartition(scores[worst], half)[:half]]
        is_fresh[worst] = True
    return np.concatenate([state.active[is_fresh], kept])
