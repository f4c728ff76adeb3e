"""Pose the smallest sphere as a quadratic programme, and keep the promise on the targets.

With centre c = sum_i b[i] phi(x[i]) and p = -diag(K) / 2, a row's squared distance from the centre
is ``b'Kb - 2 g[i]``. So the sphere is a threshold on the gradient: rows below it lie outside.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svdd.kernels import Gram
from svdd.qp import Problem, Settings, Solution, solve, warm_start
from svdd.qp.kkt import TINY
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.progress import Report, silent

MAX_SOLVES = 12
ROUNDING = 1e-13  # a generous relative error for a kernel sum
SAFETY = 0.01  # of the tolerance: covers what snapping and a long chain of updates leave


@dataclass(frozen=True)
class TrainingSet:
    """Distinct rows with positive weights."""

    gram: Gram
    weights: Floats
    is_outlier: Mask

    def take(self, rows: Indices, weights: Floats) -> "TrainingSet":
        return TrainingSet(self.gram.take(rows), weights, self.is_outlier[rows])

    def with_sigma(self, sigma: float) -> "TrainingSet":
        return replace(self, gram=self.gram.with_gamma(sigma**-2))

    def cached(self, megabytes: float) -> "TrainingSet":
        return replace(self, gram=self.gram.cached(megabytes))

    def share(self, chosen: Mask, among: Mask) -> float:
        """The part of the weight of ``among`` that is ``chosen``; 0 if it has none."""
        total = self.weights[among].sum()
        return float(self.weights[chosen & among].sum() / total) if total else 0.0


class Costs(NamedTuple):
    """Each class's bound on the coefficient of a row of weight 1."""

    target: float
    outlier: float
    promise: float | None  # the largest share of targets that may be rejected

    def rejected_share(self, rows: TrainingSet) -> float:
        """The promise, or the share of the targets that the textbook bounds let lie outside."""
        if self.promise is not None:
            return self.promise
        return 1 / (self.target * rows.weights[~rows.is_outlier].sum())

    def bounds(self, rows: TrainingSet) -> Floats:
        return rows.weights * np.where(rows.is_outlier, self.outlier, self.target)


@dataclass(frozen=True)
class SolvedSphere:
    """The solver's answer, and the gradient below which a row lies outside."""

    solution: Solution
    costs: Costs  # those of the last solve
    threshold: float

    @property
    def outside(self) -> Mask:
        return self.solution.gradient < self.threshold


class Guess(NamedTuple):
    """The coefficients of a similar sphere on the same rows, and its gradient if that is known."""

    coefficients: Floats
    gradient: Floats | None = None


def solve_sphere(
    rows: TrainingSet,
    costs: Costs,
    settings: Settings,
    guess: Guess | None = None,
    report: Report = silent,
) -> SolvedSphere:
    """Solve, and solve again while labelled outliers push too many targets out.

    The targets' coefficients sum to 1 + m, where m is the outliers' mass, and a rejected target
    is at its bound. Multiplying that bound by 1 + m therefore restores the promised share.
    """
    first_cost, n_iter = costs.target, 0
    for _ in range(MAX_SOLVES):
        problem = pose(rows, costs, settings.tol)
        solution = solve(problem, settings, guess and warm_start(problem, *guess), report)
        n_iter += solution.outcome.n_iter
        solution = replace(solution, outcome=solution.outcome._replace(n_iter=n_iter))
        sphere = SolvedSphere(solution, costs, _threshold(problem, solution))
        rejected = rows.share(sphere.outside, ~rows.is_outlier)
        if costs.promise is None or rejected <= costs.promise * (1 + 1e-12):
            return sphere
        if not solution.converged:
            break
        guess = Guess(solution.coefficients, solution.gradient)
        costs = costs._replace(target=first_cost * (1 - guess.coefficients[rows.is_outlier].sum()))
    return _widen(sphere, problem, rows)


def pose(rows: TrainingSet, costs: Costs, tol: float) -> Problem:
    """The dual problem, with ``tol`` relative to the sphere's own scale."""
    bounds = costs.bounds(rows)
    lower, upper = np.where(rows.is_outlier, -bounds, 0.0), np.where(rows.is_outlier, 0.0, bounds)
    return Problem(rows.gram, -rows.gram.diagonal / 2, lower, upper, 1.0, _tolerance(rows, tol))


def _tolerance(rows: TrainingSet, tol: float) -> Callable[[float], float]:
    gram = rows.gram
    if gram.kernel.radial:

        def tolerance(offset: float) -> float:
            # The kernel sum on the sphere is near 0 for a narrow sigma, though at least 1 / n at
            # the optimum, and near 1 for a wide one.
            above_zero, below_one = gram.kernel.headroom(offset)
            return tol * max(min(below_one, max(above_zero, 1 / len(gram))), TINY)

        return tolerance
    # The median squared distance from a typical row is 16 times the squared radius at most.
    typical = np.array([len(gram) // 2])
    column = gram.product(np.arange(len(gram)), typical, np.ones(1))
    median = np.sort(gram.diagonal + gram.diagonal[typical] - 2 * column)[len(gram) // 2]
    return lambda offset: tol * max(float(median) / 16, TINY)


def _safe_gradient(problem: Problem, solution: Solution) -> Floats:
    """The least that each row's gradient could come to when the row is scored again."""
    b, lengths = np.abs(solution.coefficients), problem.gram.lengths
    if problem.gram.kernel.radial:
        size = b.sum() * np.abs(solution.gradient)
    else:
        size = lengths * (lengths + np.sum(b * lengths))
    return solution.gradient - ROUNDING * size - SAFETY * problem.tolerance(solution.offset)


def _threshold(problem: Problem, solution: Solution) -> float:
    """The offset, lowered until every target below its bound is safely inside."""
    inside = (problem.upper > 0) & (solution.coefficients < problem.upper)
    lowest = _safe_gradient(problem, solution)[inside].min(initial=np.inf)
    return min(solution.offset, float(lowest))


def _widen(sphere: SolvedSphere, problem: Problem, rows: TrainingSet) -> SolvedSphere:
    """Lower the threshold just enough to keep the promise."""
    assert sphere.costs.promise is not None
    gradient = _safe_gradient(problem, sphere.solution)[~rows.is_outlier]
    order = np.argsort(gradient)
    cumulative = np.cumsum(rows.weights[~rows.is_outlier][order])
    first_inside = np.searchsorted(cumulative, sphere.costs.promise * cumulative[-1], side="right")
    return replace(sphere, threshold=min(sphere.threshold, float(gradient[order[first_inside]])))


def support_fraction(rows: TrainingSet, sphere: SolvedSphere) -> float:
    """The share of the targets that are support vectors.

    A repeated or heavy row counts for as many typical rows as its coefficient needs. Counting
    all its weight would let one boundary row, repeated often, decide the share.
    """
    weights = rows.weights[~rows.is_outlier]
    b = sphere.solution.coefficients[~rows.is_outlier]
    typical = np.sort(weights)[(len(weights) - 1) // 2]
    n_copies = np.maximum(np.ceil(b / (sphere.costs.target * typical) - 1e-9), b > 0)
    return float(np.minimum(weights, n_copies * typical).sum() / weights.sum())
