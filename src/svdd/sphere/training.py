"""From rows and parameters to a sphere, sigma included."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from svdd.inputs.merging import MergedRows, fingerprints, merge_rows
from svdd.kernels import Basis, Expansion, Gram, Kernel, Point
from svdd.kernels.origins import typical_row
from svdd.kernels.widths import median_distance, total_variance
from svdd.qp import Outcome, Settings, check_size
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix, is_numeric
from svdd.runtime.messages import warn
from svdd.runtime.progress import progress
from svdd.sphere.fitting import (
    Costs,
    Guess,
    SolvedSphere,
    TrainingSet,
    support_fraction,
)
from svdd.sphere.model import SphereModel
from svdd.sphere.novelty import rejecting_unseen
from svdd.sphere.parameters import SphereParameters
from svdd.sphere.radius import (
    Boundary,
    Rule,
    as_solved,
    clear_of_ripples,
    rejecting,
    solve_to_boundary,
)
from svdd.sphere.tuning import SigmaSearch, tuning_sample
from svdd.sphere.voids import has_void

NARROW = 0.35  # sigma="narrow", as a share of sigma="scale"
MAX_PAIRED_VECTORS = 1500  # all pairs of so many take a millisecond
SAMPLE_TOL = 1e-4  # a sample's share of support vectors is no more accurate than this leaves it
N_MEDIAN_ROWS = 100  # enough for the median distance that tuning starts from
# Tuning's default range. Beyond the top, a radial kernel is as good as linear.
LOWEST_SIGMA, HIGHEST_SIGMA = 1e-12, 30  # in median distances
MIN_ROWS_FOR_GOAL, FAR_FROM_GOAL = 100, 0.05  # fewer rows are expected to miss it
MOST, MIN_ROWS_FOR_WARNING = 0.5, 20  # fewer rows are a toy, whose sphere always needs most


class LabelledRows(NamedTuple):
    X: Matrix
    is_outlier: Mask
    weights: Floats

    @classmethod
    def normal(cls, X: Matrix) -> LabelledRows:
        return cls(X, np.zeros(X.shape[0], bool), np.ones(X.shape[0]))


class SphereStart(NamedTuple):
    """What a fit on similar rows found, for each of the new rows."""

    coefficients: Floats
    squared_distances: Floats
    sigma: float


@dataclass(frozen=True)
class SphereFit:
    """A model, and the record of how it was found."""

    model: SphereModel
    support: Indices
    sigma: float
    support_fraction: float
    errors: Floats  # the shares of targets rejected and of outliers accepted
    tuning_results: dict[str, Floats] | None
    outcome: Outcome
    is_overfitted: bool  # whether it would reject most unseen normal rows, unasked


@dataclass(frozen=True)
class ExactSphere:
    """The solved problem on the distinct rows of ``X``."""

    X: Matrix
    merged: MergedRows
    solved: SolvedSphere
    rule: Rule
    boundary: Boundary
    sigma: float
    search: SigmaSearch | None

    def as_start(self) -> SphereStart:
        """The coefficients and roughly the distances of the caller's rows, for a later fit."""
        merged, solution = self.merged, self.solved.solution
        distinct = np.repeat(np.arange(len(merged.index)), np.diff(merged.starts))
        b, distances = np.zeros((2, self.X.shape[0]))
        b[merged.copies] = (solution.coefficients / merged.weights)[distinct] * merged.copy_weights
        distances[merged.copies] = self._constant[0] - 2 * solution.gradient[distinct]
        return SphereStart(b, distances, self.sigma)

    @cached_property
    def _constant(self) -> tuple[float, bool]:
        """``b'Kb``, or an upper bound where that is much cheaper; and whether it is the bound."""
        gram, solution = self.solved.rows.gram, self.solved.solution
        support = np.flatnonzero(solution.coefficients != 0)
        b, errors = solution.coefficients[support], solution.errors[support]
        if errors.any() and len(support) <= MAX_PAIRED_VECTORS:
            return gram.quadratic_form(support, b), False
        sums = solution.gradient[support] - self.solved.problem.linear[support]
        return float(np.sum(b * sums + np.abs(b) * errors)), bool(errors.any())

    def as_fit(self) -> SphereFit:
        """The same sphere, in terms of the caller's rows."""
        solved, rows, boundary = self.solved, self.solved.rows, self.boundary
        b, outcome = solved.solution.coefficients, solved.solution.outcome
        support, _, shared_out = self.merged.share_out(b[None], solved.costs.bounds(rows))
        basis = Basis.among(rows.gram.kernel, self.X, support)
        constant, is_provisional = self._constant
        centre = Point(Expansion(basis, shared_out[0]), constant)
        model = SphereModel.reaching(centre, centre.constant - 2 * boundary.threshold)
        if boundary.log_level is not None:
            model = model.with_log_level(boundary.log_level)
        share, n_tuning_steps = support_fraction(solved), self.search.n_iter if self.search else 0
        return SphereFit(
            replace(model, is_provisional=is_provisional),
            support,
            self.sigma,
            share,
            solved.errors(boundary.threshold),
            self.search.results() if self.search else None,
            outcome._replace(n_iter=outcome.n_iter + n_tuning_steps),
            is_overfitted=self.rule in (as_solved, clear_of_ripples)
            and int(np.sum(~rows.is_outlier)) >= MIN_ROWS_FOR_WARNING
            and share > max(MOST, solved.costs.rejected_share(rows) + 2 * FAR_FROM_GOAL),
        )


def train_sphere(
    data: LabelledRows,
    parameters: SphereParameters,
    settings: Settings,
    start: SphereStart | None = None,
) -> SphereFit:
    """The exact sphere around ``data``."""
    return solve_exactly(data, parameters, settings, start).as_fit()


def solve_exactly(
    data: LabelledRows,
    parameters: SphereParameters,
    settings: Settings,
    start: SphereStart | None = None,
) -> ExactSphere:
    """Merge the rows, choose sigma, and solve."""
    X, contamination = data.X, parameters.contamination
    merged = merge_rows(X, data.is_outlier.astype(np.int8), data.weights)
    is_outlier = merged.labels == 1
    n_targets = np.count_nonzero(~is_outlier)
    index, weights = merged.index[:n_targets], merged.weights[:n_targets]
    costs = parameters.costs(weights.sum(), merged.weights[n_targets:].sum())
    _refuse_conflicts(X, merged, costs)
    check_size(len(merged.index), settings.solver)

    targets = X, index, weights, parameters.precomputed
    sigma = _first_sigma(parameters.sigma_rule, *targets)
    origin = typical_row(X, index) if parameters.kernel == "linear" else None
    shape = parameters.degree, parameters.coef0
    kernel = Kernel(parameters.kernel, sigma**-2, *shape, origin, parameters.precomputed)
    rows = TrainingSet(Gram.of(kernel, X, merged.index), merged.weights, is_outlier)

    guess, search, may_ripple = None, None, parameters.sigma_rule == "tuned"
    if start is not None:  # the nearer a row, the higher its gradient
        guess = Guess(merged.add_up(start.coefficients), -start.squared_distances[merged.index])
    if parameters.sigma_rule == "tuned":
        median = median_distance(*targets, n_sampled=N_MEDIAN_ROWS)
        bounds = parameters.sigma_bounds
        if bounds is None:
            bounds = LOWEST_SIGMA * median, HIGHEST_SIGMA * max(median, sigma)
        phase = check_random_state(parameters.random_state).uniform()
        sample = tuning_sample(rows, parameters.max_tuning_samples, phase)
        goal = min(1.0, costs.rejected_share(rows) + parameters.frac_sv)
        trial_tol = settings.tol if sample is rows else max(settings.tol, SAMPLE_TOL)
        with progress("Tuning sigma", settings.verbose) as report:
            search = SigmaSearch(sample, costs, goal, replace(settings, tol=trial_tol), report)
            best = search.run(start.sigma if start else median, *bounds, is_close=start is not None)
            if best.sigma > sigma and parameters.sigma_bounds is None and has_void(*targets):
                # Any wider, and the sphere would bridge the void.
                best, may_ripple = search.at_most(sigma), False
        if parameters.sigma_bounds is None:
            _warn_if_out_of_reach(best.support_fraction, goal, len(index))
        guess = best.guess if sample is rows else guess
        sigma, rows = best.sigma, rows.with_sigma(best.sigma)

    rule: Rule = clear_of_ripples if may_ripple else as_solved
    if parameters.novelty:
        share = parameters.error_shares[0] if contamination is None else contamination
        rule = partial(rejecting_unseen, share, X, merged.index)
    elif contamination is not None:
        rule = partial(rejecting, contamination)
    with progress("Fitting", settings.verbose) as report:
        rows = rows.cached(settings.cache_size)
        solved, boundary = solve_to_boundary(rows, costs, rule, settings, guess, report)
    return ExactSphere(X, merged, solved, rule, boundary, sigma, search)


def _first_sigma(
    rule: float | str, X: Matrix, rows: Indices, weights: Floats, precomputed: bool
) -> float:
    """The width by ``rule``; for one that is to be tuned, by "scale"."""
    if not isinstance(rule, str):
        return float(rule)
    if not is_numeric(X):  # the user's kernel has its own width
        return 1.0
    if rule == "median":
        return median_distance(X, rows, weights, precomputed)
    scale = math.sqrt(total_variance(X, rows, weights, precomputed))
    return NARROW * scale if rule == "narrow" else scale


def _warn_if_out_of_reach(share: float, goal: float, n_targets: int) -> None:
    if n_targets >= MIN_ROWS_FOR_GOAL and share > goal + FAR_FROM_GOAL:
        warn(
            f"The goal of {goal:.0%} support vectors is out of reach on this data: at best there "
            f"are {share:.0%}, so expect as many false alarms on new rows. More rows or fewer "
            "columns help. SVDD(novelty=True) holds a false-alarm rate on any data."
        )


def _refuse_conflicts(X: Matrix, merged: MergedRows, costs: Costs) -> None:
    is_hard = math.isinf(costs.target) and math.isinf(costs.outlier)
    if not (is_hard and is_numeric(X) and merged.labels.any()):
        return
    targets, outliers = (np.flatnonzero(merged.labels == label) for label in (0, 1))
    prints = fingerprints(X)[merged.index]
    _, first, second = np.intersect1d(prints[targets], prints[outliers], return_indices=True)
    if len(first):
        raise ValueError(
            f"Rows {merged.index[targets[first[0]]]} and {merged.index[outliers[second[0]]]} are "
            "identical, but one is labelled a target and the other an outlier. A hard margin "
            "cannot meet both: mend the conflicting labels, or allow errors with frac_error > 0."
        )
