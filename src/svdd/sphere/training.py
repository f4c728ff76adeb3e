"""From rows and parameters to a sphere, sigma included."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from svdd.inputs.merging import MergedRows, fingerprints, merge_rows
from svdd.kernels import Basis, Expansion, Gram, Kernel, Point
from svdd.kernels.origins import typical_row
from svdd.qp import Outcome, Settings, check_size
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix, is_numeric
from svdd.runtime.progress import progress
from svdd.sphere.calibration import CalibrationRows
from svdd.sphere.fitting import Costs, Guess, SolvedSphere, TrainingSet, support_fraction
from svdd.sphere.leverage import Leverage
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
from svdd.sphere.sigma import FAR_FROM_GOAL, Targets, sigma_by_rule, tune_sigma
from svdd.sphere.stopping import first_settings, score_bound
from svdd.sphere.strays import find_strays
from svdd.sphere.subsample import Unsampled, sampled_weights
from svdd.sphere.tuning import SigmaSearch
from svdd.sphere.whitening import Whitening, learn_whitening

MAX_PAIRED_VECTORS = 1500  # all pairs of so many take a millisecond
MIN_ROWS_FOR_WARNING = 20  # fewer are a toy, whose sphere always needs most of them


class LabelledRows(NamedTuple):
    """The caller's rows, checked."""

    X: Matrix
    is_outlier: Mask
    weights: Floats

    @classmethod
    def normal(cls, X: Matrix) -> LabelledRows:
        """Targets alone, each of weight 1."""
        return cls(X, np.zeros(X.shape[0], bool), np.ones(X.shape[0]))

    def merged(self) -> MergedRows:
        """The distinct rows, with the targets first."""
        return merge_rows(self.X, self.is_outlier.astype(np.int8), self.weights)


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
    had_outliers: bool  # whether any training row was labelled as one
    score_bound: float | None = None  # for novelties: how far the scores are from optimal


@dataclass(frozen=True)
class ExactSphere:
    """The solved problem on the distinct rows of ``X``."""

    X: Matrix  # as the kernel sees it
    whitening: Whitening | None
    merged: MergedRows
    unsampled: Unsampled
    solved: SolvedSphere
    rule: Rule
    boundary: Boundary
    sigma: float
    search: SigmaSearch | None

    def as_fit(self) -> SphereFit:
        """The same sphere, in terms of the caller's rows."""
        solved = self.solved
        bounds = solved.costs.bounds(solved.rows)
        support, _, coefficients = self.merged.share_out(solved.coefficients[None], bounds)
        expansion = Expansion(Basis.among(solved.kernel, self.X, support), coefficients[0])

        outcome = solved.solution.outcome
        tuning_results = None
        if self.search is not None:
            outcome = outcome._replace(n_iter=outcome.n_iter + self.search.n_iter)
            tuning_results = self.search.results()
        share = support_fraction(solved)
        return SphereFit(
            model=self._model(expansion),
            support=support,
            sigma=self.sigma,
            support_fraction=share,
            errors=self.unsampled.error_shares(solved.error_shares(self.boundary.threshold)),
            tuning_results=tuning_results,
            outcome=outcome,
            is_overfitted=self._is_overfitted(share),
            had_outliers=bool(solved.rows.is_outlier.any()),
            score_bound=None if self.boundary.log_level is None else score_bound(solved),
        )

    def strays(self, fit: SphereFit) -> Indices:
        """Those of a fit's support vectors that lie far from nearly all of these targets."""
        if self.solved.kernel.precomputed or not is_numeric(self.X):
            return np.empty(0, np.intp)
        n_targets = np.count_nonzero(~self.solved.rows.is_outlier)
        weights = self.merged.weights[:n_targets]
        return find_strays(fit.model.basis.vectors, self.X, self.merged.index, weights)

    def as_start(self) -> SphereStart:
        """The coefficients and roughly the distances of the caller's rows, for a later fit."""
        merged = self.merged
        constant, _ = self._constant
        per_weight = self.solved.coefficients / merged.weights
        squares = constant - 2 * self.solved.solution.gradient

        n_copies = np.diff(merged.starts)
        coefficients = np.zeros(self.X.shape[0])
        coefficients[merged.copies] = np.repeat(per_weight, n_copies) * merged.copy_weights
        squared_distances = np.zeros(self.X.shape[0])
        squared_distances[merged.copies] = np.repeat(squares, n_copies)
        return SphereStart(coefficients, squared_distances, self.sigma)

    def _model(self, expansion: Expansion) -> SphereModel:
        constant, is_provisional = self._constant
        squared_radius = constant - 2 * self.boundary.threshold
        model = SphereModel.reaching(Point(expansion, constant), squared_radius)
        model = replace(model, is_provisional=is_provisional, whitening=self.whitening)
        if self.boundary.log_level is None:
            return model
        return model.with_log_level(self.boundary.log_level)

    @cached_property
    def _constant(self) -> tuple[float, bool]:
        """``b'Kb``, or an upper bound where that is much cheaper; and whether it is the bound."""
        solution = self.solved.solution
        support = np.flatnonzero(solution.coefficients != 0)
        b = solution.coefficients[support]
        errors = solution.errors[support]
        if errors.any() and len(support) <= MAX_PAIRED_VECTORS:
            return self.solved.rows.gram.quadratic_form(support, b), False
        sums = solution.gradient[support] - self.solved.problem.linear[support]
        return float(np.sum(b * sums + np.abs(b) * errors)), bool(errors.any())

    def _is_overfitted(self, support_share: float) -> bool:
        """Whether a textbook sphere rests on most of its targets, and far more than were asked."""
        rows = self.solved.rows
        if self.rule not in (as_solved, clear_of_ripples):
            return False
        if np.count_nonzero(~rows.is_outlier) < MIN_ROWS_FOR_WARNING:
            return False
        asked = self.solved.costs.rejected_share(rows)
        return support_share > max(0.5, asked + 2 * FAR_FROM_GOAL)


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
    X = data.X
    merged, unsampled = _rows_to_solve(data, parameters)
    is_outlier = merged.labels == 1
    n_targets = np.count_nonzero(~is_outlier)
    targets = Targets(
        X, merged.index[:n_targets], merged.weights[:n_targets], parameters.precomputed
    )
    costs = parameters.costs(targets.weights.sum(), merged.weights[n_targets:].sum())
    _refuse_conflicts(X, merged, costs)
    check_size(len(merged.index), settings.solver)

    whitening = None
    parts = None
    if parameters.metric == "mahalanobis":
        whitening, parts = learn_whitening(X, targets.rows, targets.weights)
        X = whitening.apply(X)
        targets = targets._replace(X=X)

    sigma = sigma_by_rule(parameters.sigma_rule, targets)
    gram = Gram.of(_kernel(parameters, sigma, targets), X, merged.index)
    rows = TrainingSet(gram, merged.weights, is_outlier)

    guess = None
    last_sigma = None
    if start is not None:
        # The nearer a row is to the centre, the higher its gradient.
        guess = Guess(merged.add_up(start.coefficients), -start.squared_distances[merged.index])
        last_sigma = start.sigma

    search = None
    may_ripple = False
    if parameters.sigma_rule == "tuned":
        tuned = tune_sigma(targets, rows, costs, parameters, settings, sigma, last_sigma)
        sigma = tuned.sigma
        rows = rows.with_sigma(sigma)
        guess = tuned.guess or guess
        search = tuned.search
        may_ripple = not tuned.is_capped

    rule = _boundary_rule(X, merged, parameters, may_ripple, parts)
    if parameters.stops_early:
        settings = first_settings(settings, rows)
    with progress("Fitting", settings.verbose) as report:
        rows = rows.cached(settings.cache_size)
        solved, boundary = solve_to_boundary(rows, costs, rule, settings, guess, report)
    return ExactSphere(X, whitening, merged, unsampled, solved, rule, boundary, sigma, search)


def _rows_to_solve(
    data: LabelledRows, parameters: SphereParameters
) -> tuple[MergedRows, Unsampled]:
    """The distinct rows; or a sample of them, where a novelty fit has more than it can use."""
    merged = data.merged()
    if not parameters.stops_early:
        return merged, Unsampled()
    sample = sampled_weights(merged, data.X.shape[0], parameters.novelty_rate)
    if sample is None:
        return merged, Unsampled()
    weights, unsampled = sample
    return data._replace(weights=weights).merged(), unsampled


def _kernel(parameters: SphereParameters, sigma: float, targets: Targets) -> Kernel:
    origin = None
    if parameters.kernel == "linear":
        origin = typical_row(targets.X, targets.rows)
    return Kernel(
        parameters.kernel,
        gamma=sigma**-2,
        degree=parameters.degree,
        coef0=parameters.coef0,
        origin=origin,
        precomputed=parameters.precomputed,
    )


def _boundary_rule(
    X: Matrix,
    merged: MergedRows,
    parameters: SphereParameters,
    may_ripple: bool,
    covariance_parts: Floats | None,
) -> Rule:
    if parameters.novelty:
        calibration = CalibrationRows.of(X, merged, parameters.novelty_rate, parameters.precomputed)
        leverage = None
        if covariance_parts is not None:
            leverage = Leverage(X, merged.index, covariance_parts, calibration)
        return partial(rejecting_unseen, X, merged.index, calibration, leverage)
    if parameters.contamination is not None:
        return partial(rejecting, parameters.contamination)
    if may_ripple:
        return clear_of_ripples
    return as_solved


def _refuse_conflicts(X: Matrix, merged: MergedRows, costs: Costs) -> None:
    """A hard margin cannot keep one row both inside and outside."""
    is_hard = math.isinf(costs.target) and math.isinf(costs.outlier)
    if not (is_hard and is_numeric(X) and merged.labels.any()):
        return
    targets = merged.index[merged.labels == 0]
    outliers = merged.index[merged.labels == 1]
    prints = fingerprints(X)
    _, first, second = np.intersect1d(prints[targets], prints[outliers], return_indices=True)
    if len(first):
        raise ValueError(
            f"Rows {targets[first[0]]} and {outliers[second[0]]} are identical, but one is "
            "labelled a target and the other an outlier. A hard margin cannot meet both: mend "
            "the conflicting labels, or allow errors with frac_error > 0."
        )
