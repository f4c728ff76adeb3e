"""From rows and parameters to a sphere, sigma included."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from svdd.inputs.merging import MergedRows, merge_rows
from svdd.inputs.sampling import weighted_quantile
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
    solve_sphere,
    support_fraction,
)
from svdd.sphere.model import SphereModel
from svdd.sphere.parameters import SphereParameters
from svdd.sphere.radius import ripple_margin, squared_radius_rejecting
from svdd.sphere.tuning import SigmaSearch, tuning_sample
from svdd.sphere.voids import has_void

NARROW = 0.35  # sigma="narrow", as a share of sigma="scale"
N_MEDIAN_ROWS = 100  # enough for the median distance that tuning starts from
# Tuning's default range. Beyond the top, a radial kernel is as good as linear.
LOWEST_SIGMA, HIGHEST_SIGMA = 1e-12, 30  # in median distances
MIN_ROWS_FOR_GOAL, FAR_FROM_GOAL = 100, 0.05  # fewer rows are expected to miss it


class LabelledRows(NamedTuple):
    X: Matrix
    is_outlier: Mask
    weights: Floats

    @classmethod
    def normal(cls, X: Matrix) -> "LabelledRows":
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


@dataclass(frozen=True)
class ExactSphere:
    """The solved problem on the distinct rows of ``X``."""

    X: Matrix
    parameters: SphereParameters
    merged: MergedRows
    rows: TrainingSet
    solved: SolvedSphere
    sigma: float
    search: SigmaSearch | None
    may_ripple: bool  # whether sigma is the one that tuning found

    def as_start(self) -> SphereStart:
        """The coefficients and roughly the distances of the caller's rows, for a later fit."""
        merged, solution = self.merged, self.solved.solution
        distinct = np.repeat(np.arange(len(merged.index)), np.diff(merged.starts))
        b, distances = np.zeros((2, self.X.shape[0]))
        b[merged.copies] = (solution.coefficients / merged.weights)[distinct] * merged.copy_weights
        distances[merged.copies] = self._constant - 2 * solution.gradient[distinct]
        return SphereStart(b, distances, self.sigma)

    @property
    def _constant(self) -> float:
        solution = self.solved.solution
        return float(
            np.sum(solution.coefficients * (solution.gradient + self.rows.gram.diagonal / 2))
        )

    def as_fit(self) -> SphereFit:
        """The same sphere, in terms of the caller's rows."""
        rows, solved, kernel = self.rows, self.solved, self.rows.gram.kernel
        b, outcome = solved.solution.coefficients, solved.solution.outcome
        support, _, shared_out = self.merged.share_out(b[None], solved.costs.bounds(rows))
        basis = Basis.among(kernel, self.X, support)
        centre = Point(Expansion(basis, shared_out[0]), self._constant)
        model = SphereModel.reaching(centre, centre.constant - 2 * solved.threshold)
        outside, is_target = solved.outside, ~rows.is_outlier
        weights = rows.weights[is_target]
        if (contamination := self.parameters.contamination) is not None:
            distances = centre.squared_distances(self.X[self.merged.index])
            squared_radius = squared_radius_rejecting(contamination, distances[is_target], weights)
            model, outside = (
                SphereModel.reaching(centre, squared_radius),
                distances > squared_radius,
            )
        elif self.may_ripple:
            distances = centre.constant - 2 * solved.solution.gradient
            if margin := ripple_margin(
                model, weighted_quantile(distances[is_target], weights, 0.5)
            ):
                model = SphereModel.reaching(centre, model.squared_radius + margin)
                outside = distances > model.squared_radius
        n_tuning_steps = self.search.n_iter if self.search else 0
        return SphereFit(
            model,
            support,
            self.sigma,
            support_fraction(rows, solved),
            np.array([rows.share(outside, is_target), rows.share(~outside, ~is_target)]),
            self.search.results() if self.search else None,
            outcome._replace(n_iter=outcome.n_iter + n_tuning_steps),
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
    X = data.X
    merged = merge_rows(X, data.is_outlier.astype(np.int8), data.weights)
    is_outlier = merged.labels == 1
    costs = parameters.costs(merged.weights[~is_outlier].sum(), merged.weights[is_outlier].sum())
    _refuse_conflicts(merged, costs)
    check_size(len(merged.index), settings.solver)

    targets = X, merged.index[~is_outlier], merged.weights[~is_outlier], parameters.precomputed
    if not isinstance(parameters.sigma, str):
        sigma = float(parameters.sigma)
    elif not is_numeric(X):  # the user's kernel has its own width
        sigma = 1.0
    elif parameters.sigma == "median":
        sigma = median_distance(*targets)
    else:
        sigma = math.sqrt(total_variance(*targets)) * (
            NARROW if parameters.sigma == "narrow" else 1
        )
    origin = typical_row(X, targets[1]) if parameters.kernel == "linear" else None
    shape = parameters.degree, parameters.coef0
    kernel = Kernel(parameters.kernel, sigma**-2, *shape, origin, parameters.precomputed)
    rows = TrainingSet(Gram.of(kernel, X, merged.index), merged.weights, is_outlier)

    guess, search, may_ripple = None, None, parameters.tunes_sigma
    if start is not None:  # the nearer a row, the higher its gradient
        guess = Guess(merged.add_up(start.coefficients), -start.squared_distances[merged.index])
    if parameters.tunes_sigma:
        median = median_distance(*targets, n_sampled=N_MEDIAN_ROWS)
        bounds = parameters.sigma_bounds
        if bounds is None:
            bounds = LOWEST_SIGMA * median, HIGHEST_SIGMA * max(median, sigma)
        phase = check_random_state(parameters.random_state).uniform()
        sample = tuning_sample(rows, parameters.max_tuning_samples, phase)
        goal = min(1.0, costs.rejected_share(rows) + parameters.frac_sv)
        with progress("Tuning sigma", settings.verbose) as report:
            search = SigmaSearch(sample, costs, goal, settings, report)
            best = search.run(start.sigma if start else median, *bounds, is_close=start is not None)
            if best.sigma > sigma and parameters.sigma_bounds is None and has_void(*targets):
                # Any wider, and the sphere would bridge the void.
                best, may_ripple = search.at_most(sigma), False
        if parameters.sigma_bounds is None:
            _warn_if_out_of_reach(best.support_fraction, goal, len(targets[1]))
        guess = best.guess if sample is rows else guess
        sigma, rows = best.sigma, rows.with_sigma(best.sigma)

    with progress("Fitting", settings.verbose) as report:
        solved = solve_sphere(rows.cached(settings.cache_size), costs, settings, guess, report)
    return ExactSphere(X, parameters, merged, rows, solved, sigma, search, may_ripple)


def _warn_if_out_of_reach(share: float, goal: float, n_targets: int) -> None:
    if n_targets >= MIN_ROWS_FOR_GOAL and share > goal + FAR_FROM_GOAL:
        warn(
            f"The goal of {goal:.0%} support vectors is out of reach on this data: at best there "
            f"are {share:.0%}, so expect as many false alarms on new rows. More rows or fewer "
            "columns help. SVDDMonitor holds a false-alarm rate on any data."
        )


def _refuse_conflicts(merged: MergedRows, costs: Costs) -> None:
    if not (math.isinf(costs.target) and math.isinf(costs.outlier)):
        return
    targets, outliers = (np.flatnonzero(merged.labels == label) for label in (0, 1))
    prints = merged.fingerprints
    _, first, second = np.intersect1d(prints[targets], prints[outliers], return_indices=True)
    if len(first):
        raise ValueError(
            f"Rows {merged.index[targets[first[0]]]} and {merged.index[outliers[second[0]]]} are "
            "identical, but one is labelled a target and the other an outlier. A hard margin "
            "cannot meet both: mend the conflicting labels, or allow errors with frac_error > 0."
        )
