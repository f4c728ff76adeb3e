"""Pose the smallest sphere as a quadratic programme, and keep the promise on the targets.

With centre c = sum_i b[i] phi(x[i]) and p = -diag(K) / 2, the gradient is g = Kb + p, and a row's
squared distance from the centre is ``b'Kb - 2 g[i]``. So the sphere is a threshold on the gradient:
rows below it lie outside. A *clearance* is added to the outliers' p, which holds them that far
below the threshold.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svdd.inputs.sampling import cut
from svdd.kernels import Gram, Kernel
from svdd.qp import Problem, Settings, Solution, solve, warm_start
from svdd.qp.kkt import TINY
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.progress import Report, silent

RELATIVE_ROUNDING = 1e-13  # a generous relative error for a kernel sum
MAX_SOLVES = 12  # a loop of solves nearly always ends within three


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

    @property
    def target_weight(self) -> float:
        return float(self.weights[~self.is_outlier].sum())

    def share(self, chosen: Mask, among: Mask) -> float:
        """The part of the weight of ``among`` that is ``chosen``; 0 if it has none."""
        total = self.weights.sum(where=among)
        if total == 0:
            return 0.0
        return float(self.weights[chosen & among].sum() / total)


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
        return 1 / (self.target * rows.target_weight)

    def bounds(self, rows: TrainingSet) -> Floats:
        """The largest size of each row's coefficient."""
        bounds = rows.weights * self.target
        bounds[rows.is_outlier] = rows.weights[rows.is_outlier] * self.outlier
        return bounds


class Guess(NamedTuple):
    """The coefficients of a similar sphere on the same rows, and its gradient if that is known."""

    coefficients: Floats
    gradient: Floats | None = None
    errors: Floats | None = None  # of the gradient, if it is the same sphere, solved more loosely


@dataclass(frozen=True)
class SolvedSphere:
    """The last problem that was posed, and the solver's answer."""

    rows: TrainingSet
    costs: Costs
    problem: Problem
    solution: Solution
    threshold: float  # the gradient below which a row lies outside

    @property
    def kernel(self) -> Kernel:
        return self.rows.gram.kernel

    @property
    def coefficients(self) -> Floats:
        return self.solution.coefficients

    @property
    def guess(self) -> Guess:
        return Guess(self.coefficients, self.solution.gradient)

    @property
    def tolerance(self) -> float:
        """The KKT gap that counted as solved."""
        return self.problem.tolerance(self.solution.offset)

    @property
    def rounding_bound(self) -> float:
        """The most that snapping to bounds and a long chain of updates leave in the gradient."""
        return self.tolerance / 100

    def exact_gradient(self, rows: Indices) -> Floats:
        """From scratch, and without the outliers' clearance."""
        gradient = self.problem.gradient(self.coefficients, rows)
        return gradient - self.costs.clearance * self.rows.is_outlier[rows]

    def scoring_errors(self, rows: Indices) -> Floats:
        """How much lower these rows' gradients could come out when they are scored again."""
        sizes = np.abs(self.coefficients)
        if self.kernel.radial:
            magnitudes = sizes.sum() * np.abs(self.solution.gradient[rows])
        else:
            lengths = self.problem.gram.lengths
            magnitudes = lengths[rows] * (lengths[rows] + np.sum(sizes * lengths))
        return RELATIVE_ROUNDING * magnitudes

    def error_shares(self, threshold: float) -> Floats:
        """The shares of targets below this threshold, and of outliers that are not."""
        rows = self.rows
        depths = self.solution.gradient - threshold
        depths[rows.is_outlier] -= self.costs.clearance
        is_outside = depths < 0
        unsure = np.flatnonzero(np.abs(depths, out=depths) < self.solution.errors)
        is_outside[unsure] = self.exact_gradient(unsure) < threshold
        rejected = rows.share(is_outside, among=~rows.is_outlier)
        accepted = rows.share(~is_outside, among=rows.is_outlier)
        return np.array([rejected, accepted])

    def after(self, earlier: SolvedSphere) -> SolvedSphere:
        """With the steps of an earlier solve added to its own."""
        outcome = self.solution.outcome
        outcome = outcome._replace(n_iter=outcome.n_iter + earlier.solution.outcome.n_iter)
        return replace(self, solution=replace(self.solution, outcome=outcome))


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
    sphere = _solve_once(rows, costs, settings, guess, report)
    if costs.promise is None:
        return sphere
    allowed_weight = costs.promise * rows.target_weight
    n_solves = 1
    while _rejected_share(sphere) > costs.promise * (1 + 1e-12):
        if n_solves == MAX_SOLVES or not sphere.solution.converged:
            return _widened(sphere, costs.promise)
        target_mass = sphere.coefficients[~rows.is_outlier].sum()
        raised = costs._replace(target=target_mass / allowed_weight)
        sphere = _solve_once(rows, raised, settings, sphere.guess, report).after(sphere)
        n_solves += 1
    return sphere


def _rejected_share(sphere: SolvedSphere) -> float:
    is_outside = sphere.solution.gradient < sphere.threshold
    return sphere.rows.share(is_outside, among=~sphere.rows.is_outlier)


def _solve_once(
    rows: TrainingSet, costs: Costs, settings: Settings, guess: Guess | None, report: Report
) -> SolvedSphere:
    """With a threshold that leaves every target below its bound safely inside."""
    problem = pose(rows, costs, settings.tol)
    start = None if guess is None else warm_start(problem, *guess)
    solution = solve(problem, settings, start, report)
    sphere = SolvedSphere(rows, costs, problem, solution, solution.offset)

    gradient = solution.gradient
    is_inside = ~rows.is_outlier & (solution.coefficients < problem.upper)
    if sphere.kernel.radial:  # then the lowest row has the largest scoring error too
        is_inside &= gradient == gradient.min(initial=np.inf, where=is_inside)
    inside = np.flatnonzero(is_inside)
    lowest = np.min(gradient[inside] - sphere.scoring_errors(inside), initial=np.inf)
    return _lowered_to(sphere, lowest)


def _widened(sphere: SolvedSphere, promise: float) -> SolvedSphere:
    """With a threshold that is just low enough to keep the promise."""
    targets = np.flatnonzero(~sphere.rows.is_outlier)
    gradient = sphere.exact_gradient(targets) - sphere.scoring_errors(targets)
    _, first_inside = cut(promise, gradient, sphere.rows.weights[targets])
    return _lowered_to(sphere, gradient[first_inside])


def _lowered_to(sphere: SolvedSphere, gradient: float) -> SolvedSphere:
    """With a threshold that leaves a row of this gradient inside."""
    threshold = float(gradient) - sphere.rounding_bound
    return replace(sphere, threshold=min(sphere.threshold, threshold))


def pose(rows: TrainingSet, costs: Costs, tol: float) -> Problem:
    """The dual problem, with ``tol`` relative to the sphere's own scale."""
    gram = rows.gram
    upper = costs.bounds(rows)
    if gram.kernel.radial:
        # Its diagonal is all zeros. Sharing them saves memory on millions of rows.
        lower = linear = gram.diagonal
        tolerance = _radial_tolerance(gram, tol)
    else:
        lower = np.zeros(len(gram))
        linear = -gram.diagonal / 2
        tolerance = _fixed_tolerance(gram, tol)
    if rows.is_outlier.any():
        lower = np.where(rows.is_outlier, -upper, 0.0)
        upper = np.where(rows.is_outlier, 0.0, upper)
        linear = linear + costs.clearance * rows.is_outlier
    return Problem(gram, linear, lower, upper, 1.0, tolerance)


def _radial_tolerance(gram: Gram, tol: float) -> Callable[[float], float]:
    """Relative to the kernel sum on the sphere, or to its distance from 1 if that is smaller.

    That sum is near 1 for a wide sigma. It is near 0 for a narrow one, but at least 1 / n at the
    optimum.
    """

    def tolerance(offset: float) -> float:
        above_zero, below_one = gram.kernel.headroom(offset)
        scale = min(below_one, max(above_zero, 1 / len(gram)))
        return tol * max(scale, TINY)

    return tolerance


def _fixed_tolerance(gram: Gram, tol: float) -> Callable[[float], float]:
    """Relative to the squared radius, as far as the distances from a typical row tell it."""
    middle = len(gram) // 2
    column = gram.product(np.arange(len(gram)), np.array([middle]), np.ones(1))
    squares = gram.diagonal + gram.diagonal[middle] - 2 * column
    # The median of those is 16 times the squared radius at most.
    scale = float(np.sort(squares)[middle]) / 16
    return lambda offset: tol * max(scale, TINY)


def support_fraction(sphere: SolvedSphere) -> float:
    """The share of the targets that are support vectors.

    A repeated or heavy row counts for as many typical rows as its coefficient needs. Counting
    all its weight would let one boundary row, repeated often, decide the share.
    """
    weights = sphere.rows.weights
    target_weights = weights[~sphere.rows.is_outlier]
    target_weights.sort()
    typical_weight = target_weights[(len(target_weights) - 1) // 2]

    support = np.flatnonzero(sphere.coefficients > 0)
    bounds_filled = sphere.coefficients[support] / (sphere.costs.target * typical_weight)
    n_copies = np.maximum(np.ceil(bounds_filled - 1e-9), 1)
    counted = np.minimum(weights[support], n_copies * typical_weight)
    return float(counted.sum() / target_weights.sum())
