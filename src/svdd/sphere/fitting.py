"""Pose the smallest sphere as a quadratic programme, and keep the promise on the targets.

With centre c = sum_i b[i] phi(x[i]) and p = -diag(K) / 2, a row's squared distance from the centre
is ``b'Kb - 2 g[i]``. So the sphere is a threshold on the gradient: rows below it lie outside. A
*clearance* is added to the outliers' p, which holds them that far below the threshold. A row's
*height* is its gradient without that.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svdd.inputs.sampling import cut
from svdd.kernels import Gram
from svdd.qp import Problem, Settings, Solution, solve, warm_start
from svdd.qp.kkt import TINY
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.progress import Report, silent

MAX_SOLVES = 12
ROUNDING = 1e-13  # a generous relative error for a kernel sum
SAFETY = 0.01  # of the tolerance


@dataclass(frozen=True)
class TrainingSet:
    """Distinct rows with positive weights."""

    gram: Gram
    weights: Floats
    is_outlier: Mask

    def take(self, rows: Indices, weights: Floats) -> TrainingSet:
        return TrainingSet(self.gram.take(rows), weights, self.is_outlier[rows])

    def with_sigma(self, sigma: float) -> TrainingSet:
        return replace(self, gram=self.gram.with_gamma(sigma**-2))

    def cached(self, megabytes: float) -> TrainingSet:
        return replace(self, gram=self.gram.cached(megabytes))

    def share(self, chosen: Mask, among: Mask) -> float:
        """The part of the weight of ``among`` that is ``chosen``; 0 if it has none."""
        total = self.weights.sum(where=among)
        return float(self.weights[chosen & among].sum() / total) if total else 0.0


class Costs(NamedTuple):
    """Each class's bound on the coefficient of a row of weight 1."""

    target: float
    outlier: float
    promise: float | None  # the largest share of targets that may be rejected
    clearance: float = 0.0

    def rejected_share(self, rows: TrainingSet) -> float:
        """The promise, or the share of the targets that the textbook bounds let lie outside."""
        if self.promise is not None:
            return self.promise
        return 1 / (self.target * rows.weights[~rows.is_outlier].sum())

    def bounds(self, rows: TrainingSet) -> Floats:
        bounds = rows.weights * self.target
        bounds[rows.is_outlier] = rows.weights[rows.is_outlier] * self.outlier
        return bounds


class Guess(NamedTuple):
    """The coefficients of a similar sphere on the same rows, and its gradient if that is known."""

    coefficients: Floats
    gradient: Floats | None = None


@dataclass(frozen=True)
class SolvedSphere:
    """The last problem that was posed, and the solver's answer."""

    rows: TrainingSet
    costs: Costs
    problem: Problem
    solution: Solution
    threshold: float  # the height below which a row lies outside

    @property
    def guess(self) -> Guess:
        return Guess(self.solution.coefficients, self.solution.gradient)

    @property
    def heights(self) -> Floats:
        """Within the solution's errors."""
        heights = self.solution.gradient.copy()
        heights[self.rows.is_outlier] -= self.costs.clearance
        return heights

    def exact_heights(self, rows: Indices) -> Floats:
        heights = self.problem.gradient(self.solution.coefficients, rows)
        return heights - self.costs.clearance * self.rows.is_outlier[rows]

    def rounding(self, rows: Indices) -> Floats:
        """How much lower these rows' heights could come out when they are scored again."""
        gram, b = self.problem.gram, np.abs(self.solution.coefficients)
        if gram.kernel.radial:
            size = b.sum() * np.abs(self.solution.gradient[rows])
        else:
            size = gram.lengths[rows] * (gram.lengths[rows] + np.sum(b * gram.lengths))
        return ROUNDING * size

    @property
    def wear(self) -> float:
        """The most that snapping and a long chain of updates leave in an exact gradient."""
        return SAFETY * self.problem.tolerance(self.solution.offset)

    def errors(self, threshold: float) -> Floats:
        """The shares of targets below this height, and of outliers that are not."""
        depths, rows = self.heights, self.rows
        depths -= threshold
        outside, is_target = depths < 0, ~rows.is_outlier
        unsure = np.flatnonzero(np.abs(depths, out=depths) < self.solution.errors)
        outside[unsure] = self.exact_heights(unsure) < threshold
        return np.array([rows.share(outside, is_target), rows.share(~outside, ~is_target)])

    def after(self, earlier: SolvedSphere | None) -> SolvedSphere:
        """With the steps of an earlier solve added to its own."""
        outcome = self.solution.outcome
        n_iter = outcome.n_iter + (earlier.solution.outcome.n_iter if earlier else 0)
        solution = replace(self.solution, outcome=outcome._replace(n_iter=n_iter))
        return replace(self, solution=solution)


def solve_sphere(
    rows: TrainingSet,
    costs: Costs,
    settings: Settings,
    guess: Guess | None = None,
    report: Report = silent,
) -> SolvedSphere:
    """Solve, and solve again while labelled outliers push too many targets out.

    The targets' coefficients sum to 1 + m, where m is the outliers' mass, and a rejected target
    is at its bound. Multiplying the first bound by 1 + m therefore restores the promised share.
    """
    sphere = None
    for _ in range(MAX_SOLVES):
        problem = pose(rows, costs, settings.tol)
        solution = solve(problem, settings, guess and warm_start(problem, *guess), report)
        solved = SolvedSphere(rows, costs, problem, solution, solution.offset).after(sphere)
        # Every target below its bound must be safely inside.
        sphere = _lowered_to(solved, ~rows.is_outlier & (solution.coefficients < problem.upper))
        rejected = rows.share(solution.gradient < sphere.threshold, ~rows.is_outlier)
        if costs.promise is None or rejected <= costs.promise * (1 + 1e-12):
            return sphere
        if not solution.converged:
            break
        guess, allowed = sphere.guess, costs.promise * rows.weights[~rows.is_outlier].sum()
        costs = costs._replace(target=guess.coefficients[~rows.is_outlier].sum() / allowed)
    assert sphere is not None
    return _widened(sphere)


def pose(rows: TrainingSet, costs: Costs, tol: float) -> Problem:
    """The dual problem, with ``tol`` relative to the sphere's own scale."""
    gram, is_outlier, upper = rows.gram, rows.is_outlier, costs.bounds(rows)
    # A radial kernel's diagonal is all zeros. Sharing them saves memory on millions of rows.
    lower = gram.diagonal if gram.kernel.radial else np.zeros(len(gram))
    linear = lower if gram.kernel.radial else -gram.diagonal / 2
    if is_outlier.any():
        lower, upper = np.where(is_outlier, -upper, 0.0), np.where(is_outlier, 0.0, upper)
        linear = linear + costs.clearance * is_outlier
    return Problem(gram, linear, lower, upper, 1.0, _tolerance(rows, tol))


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


def _lowered_to(sphere: SolvedSphere, is_inside: Mask) -> SolvedSphere:
    """With a threshold that leaves these rows inside."""
    gradient = sphere.solution.gradient
    if sphere.rows.gram.kernel.radial:  # then the lowest row has the most rounding too
        is_inside = is_inside & (gradient == gradient.min(initial=np.inf, where=is_inside))
    rows = np.flatnonzero(is_inside)
    lowest = (gradient[rows] - sphere.rounding(rows)).min(initial=np.inf) - sphere.wear
    return replace(sphere, threshold=min(sphere.threshold, float(lowest)))


def _widened(sphere: SolvedSphere) -> SolvedSphere:
    """With a threshold that is just low enough to keep the promise."""
    assert sphere.costs.promise is not None
    targets = np.flatnonzero(~sphere.rows.is_outlier)
    heights = sphere.exact_heights(targets) - sphere.rounding(targets) - sphere.wear
    first_inside = cut(sphere.costs.promise, heights, sphere.rows.weights[targets])[1]
    return replace(sphere, threshold=min(sphere.threshold, float(heights[first_inside])))


def support_fraction(sphere: SolvedSphere) -> float:
    """The share of the targets that are support vectors.

    A repeated or heavy row counts for as many typical rows as its coefficient needs. Counting
    all its weight would let one boundary row, repeated often, decide the share.
    """
    b, weights = sphere.solution.coefficients, sphere.rows.weights
    support, targets = np.flatnonzero(b > 0), weights[~sphere.rows.is_outlier]
    targets.sort()
    typical = targets[(len(targets) - 1) // 2]
    n_copies = np.maximum(np.ceil(b[support] / (sphere.costs.target * typical) - 1e-9), 1)
    return float(np.minimum(weights[support], n_copies * typical).sum() / targets.sum())
