"""Working-set SMO.

Each round takes the rows that break the KKT conditions most, minimises over that block, and
updates the gradient for the coefficients that moved with one fused kernel product. Rows far from
the boundary are set aside, which is called *shrinking*, and all are checked again before the end.
"""

import math

import numpy as np

from svdd.qp.block import minimise_block
from svdd.qp.gradient import LazyGradient
from svdd.qp.kkt import kkt_interval
from svdd.qp.problem import Problem, Solution, Start, Status, conclude
from svdd.qp.working_set import Violations, choose_working_set, shrink
from svdd.runtime.arrays import Floats
from svdd.runtime.progress import Report, silent

ONE_BLOCK = 512  # this few active rows are solved together
STEPS_AT_ONCE = 5000  # few enough that rounding cannot build up in the block's own gradient
STEPS_PER_ROUND = 200_000  # so that progress shows, and Ctrl-C is seen, on the hardest block
GAIN = 10  # by which a round narrows the gap in its working set; the next round would undo more
# The free rows that stay in the working set: at first, and at most when they are tightly coupled.
MIN_KEPT = 384
MAX_KEPT = 2500
# A margin's start misplaces some far rows, which undo most of what was solved without them. So they
# are looked at as soon as the gap has narrowed this many times. A sphere's start does better.
FIRST_LOOK = 30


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
        start = Start(solution.coefficients, start.active)
        n_iter = solution.outcome.n_iter

    gradient = LazyGradient(problem, start.coefficients, start.active)
    n_iter += _run_rounds(gradient, budget - n_iter, report)
    failure = Status.MAX_ITER if n_iter == max_iter else Status.STALLED
    errors = gradient.final_errors()
    return conclude(problem, gradient.b, gradient.values, n_iter, "smo", failure, errors)


def _at_once(problem: Problem, b: Floats, max_steps: int) -> Solution:
    """Most small problems end after one block, and need none of the bookkeeping."""
    g = problem.gradient(b)
    top, bottom = kkt_interval(b, g, problem.lower, problem.upper)
    target_gap = min(problem.tolerance(top), problem.tolerance(bottom)) / 2
    b, g, n_steps = minimise_block(problem, np.arange(len(b)), b, g, target_gap, max_steps)
    return conclude(problem, b, g, n_steps, "smo")


def _run_rounds(gradient: LazyGradient, budget: int, report: Report) -> int:
    """Improve the coefficients until they are optimal, stalled or out of steps. Count the steps."""
    problem = gradient.problem
    working_set = np.empty(0, np.intp)
    n_kept = MIN_KEPT
    widest_gap = 0.0
    n_iter = 0
    n_idle_rounds = 0  # in a row, in which no coefficient changed
    n_visits = 0  # to rows, by pair steps, since all rows were last active
    while True:
        violations = Violations(gradient)
        gap = violations.gap
        tolerance = violations.tolerance
        if not gap > tolerance or n_iter >= budget or n_idle_rounds >= 2:  # a NaN ends it too
            if gradient.is_conclusive:
                return n_iter
            gradient.restore()
            continue
        widest_gap = max(widest_gap, gap)
        has_unseen_rows = problem.total == 0 and len(gradient.near) < len(problem)
        if has_unseen_rows and gap < widest_gap / FIRST_LOOK:
            gradient.restore()
            continue
        digits_done = math.log(widest_gap / gap) / math.log(widest_gap / tolerance)
        report(digits_done, f"KKT gap {gap:.1e}")

        if len(gradient.active) <= ONE_BLOCK:
            working_set = gradient.active
            target_gap = tolerance / 2
        else:
            working_set = choose_working_set(gradient, violations, working_set, n_kept)
            target_gap = max(gap / GAIN, tolerance / 2)
            shrink(gradient, violations, working_set)
        b, _, n_steps = minimise_block(
            problem,
            working_set,
            gradient.b[working_set],
            gradient.values[working_set],
            target_gap,
            max_steps=min(STEPS_PER_ROUND, budget - n_iter),
            in_float32=gradient.in_float32 and n_kept == MIN_KEPT,
        )
        n_iter += n_steps
        if n_steps > 2 * len(b):  # the free rows are tightly coupled: solve more of them together
            n_kept = min(MAX_KEPT, n_kept * 3 // 2)
        has_moved = gradient.move(working_set, b)
        n_idle_rounds = 0 if has_moved else n_idle_rounds + 1

        # A row that was set aside may help if the steps are lost in rounding. It may also undo
        # them, so all rows are looked at once that costs little beside the steps.
        n_visits += n_steps * len(b)
        is_look_due = n_visits > 2 * len(problem) * gradient.n_support
        if n_idle_rounds == 1 or (is_look_due and not gradient.is_whole):
            gradient.restore()
            n_visits = 0
