"""From validated rows and the user's parameters to a solved sphere, sigma included."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from svdd.inputs.merging import MergedRows, merge_rows
from svdd.inputs.validation import check_number, check_option
from svdd.kernels import RADIAL, Gram, Kernel
from svdd.kernels.tables import typical_row
from svdd.kernels.widths import median_distance, total_variance
from svdd.qp import Solution, check_size
from svdd.runtime.arrays import Floats, Mask, Matrix
from svdd.runtime.progress import progress
from svdd.sphere.detector import SphereDetector
from svdd.sphere.fitting import Costs, Sphere, TrainingSet, fit_sphere, support_fraction
from svdd.sphere.tuning import SigmaSearch, tuning_sample

SIGMA_RULES = ("auto", "scale", "median", "narrow")
NARROW = 0.35
SIGMA_RANGE = 1e-120, 1e120  # 1 / sigma**2 stays finite and non-zero


@dataclass(frozen=True)
class ExactFit:
    merged: MergedRows
    rows: TrainingSet
    sphere: Sphere


class SphereTrainer(SphereDetector):
    """The parameters of a sphere, and its exact fit on rows that are in memory."""

    frac_error: Any
    sigma: Any
    frac_sv: float
    C: Any
    kernel: Any
    sigma_bounds: Any
    max_tuning_samples: int | None
    random_state: Any

    def _check_sphere_parameters(self, precomputed: bool = False) -> None:
        for fraction in _pair("frac_error", self.frac_error):
            check_number("frac_error", fraction, 0, 1, "[)")
        check_number("frac_sv", self.frac_sv, 0, 1, "[]")
        for cost in () if self.C is None else _pair("C", self.C):
            check_number("C", cost, ends="(]")
        if isinstance(self.sigma, str):
            check_option("sigma", self.sigma, SIGMA_RULES, "a positive number")
        else:
            check_number("sigma", self.sigma, *SIGMA_RANGE)
        if not callable(self.kernel):
            also = "a callable (SVDD takes ready distances through metric='precomputed')"
            check_option("kernel", self.kernel, (*RADIAL, "linear", "poly"), also)
        if precomputed and self.kernel not in RADIAL:
            raise ValueError("metric='precomputed' needs kernel='rbf' or kernel='laplacian'.")
        if self.kernel == "poly":  # with a negative one there is no feature space, so no sphere
            check_number("coef0", self.coef0, ends="[)")
        if self.sigma_bounds is not None:
            low, high = _pair("sigma_bounds", self.sigma_bounds)
            check_number("sigma_bounds[0]", low, *SIGMA_RANGE)
            check_number("sigma_bounds[1]", high, low, SIGMA_RANGE[1])
        if self.max_tuning_samples is not None:
            check_number("max_tuning_samples", self.max_tuning_samples, 1, integer=True)
        if np.ndim(self.outlier_label):
            raise ValueError(f"outlier_label must be one value, but got {self.outlier_label!r}.")

    def _fit_exactly(
        self,
        X: Matrix,
        is_outlier: Mask,
        weights: Floats,
        precomputed: bool = False,
        guess: Floats | None = None,
    ) -> ExactFit:
        """Choose sigma and solve. Sets ``sigma_``, ``tuning_results_`` and the solver's record."""
        merged = merge_rows(X, is_outlier.astype(np.int8), weights)
        is_outlier = merged.labels == 1
        costs = self._costs(merged.weights[~is_outlier].sum(), merged.weights[is_outlier].sum())
        _refuse_conflicts(merged, costs)
        check_size(len(merged.index), self.solver)

        targets = X, merged.index[~is_outlier], merged.weights[~is_outlier], precomputed
        self.sigma_ = self._sigma_by_rule(*targets)
        self.tuning_results_: dict[str, Floats] | None = None
        self.n_iter_ = 0
        if guess is not None:
            guess = np.add.reduceat(guess[merged.copies], merged.starts[:-1])
        origin = typical_row(X, targets[1]) if self.kernel == "linear" else None
        kernel = Kernel(self.kernel, self.sigma_**-2, self.degree, self.coef0, origin, precomputed)
        gram = Gram.of(kernel, X, merged.index)
        rows = TrainingSet(gram, merged.weights, is_outlier)
        if self.sigma == "auto" and kernel.radial:
            guess = self._tune_sigma(rows, costs, median_distance(*targets, n_sampled=100))
            kernel = replace(kernel, gamma=self.sigma_**-2)
            rows = replace(rows, gram=gram.with_kernel(kernel))

        with progress("Fitting", self.verbose) as report:
            sphere = fit_sphere(
                rows.cached(self.cache_size), costs, self.tol, self._settings(report), guess
            )
        self._kernel_fields = dict(vars(kernel))
        self.solver_ = sphere.solution.backend
        self.n_iter_ += sphere.solution.n_iter
        return ExactFit(merged, rows, sphere)

    def _costs(self, target_weight: float, outlier_weight: float) -> Costs:
        if target_weight == 0:
            raise ValueError(
                f"Every row with a weight is labelled outlier_label={self.outlier_label!r}, but "
                "a sphere needs at least one normal row."
            )
        if self.C is None:
            fractions = _pair("frac_error", self.frac_error)
            allowed = target_weight * fractions[0], outlier_weight * fractions[1]
            target, outlier = (
                1 / float(errors) if errors > 1e-200 else math.inf for errors in allowed
            )
            return Costs(target, outlier, float(fractions[0]))
        target, outlier = map(float, _pair("C", self.C))
        if target * target_weight < 1 - 1e-12:
            raise ValueError(
                f"C must be at least 1/{target_weight:g}, one over the number (or total weight) "
                f"of targets, for their coefficients to sum to 1, but got {target:g}."
            )
        return Costs(target, outlier, None)

    def _sigma_by_rule(self, *targets: Any) -> float:
        if not isinstance(self.sigma, str):
            return float(self.sigma)
        if self.sigma == "median":
            return median_distance(*targets)
        return math.sqrt(total_variance(*targets)) * (NARROW if self.sigma == "narrow" else 1.0)

    def _tune_sigma(self, rows: TrainingSet, costs: Costs, median: float) -> Floats | None:
        """Replace ``sigma_``. Returns the best trial's coefficients if it saw every row."""
        phase = check_random_state(self.random_state).uniform()
        sample = tuning_sample(rows, self.max_tuning_samples, phase)
        rejected = costs.promise
        if rejected is None:
            rejected = 1 / (costs.target * rows.weights[~rows.is_outlier].sum())
        goal = min(1.0, rejected + self.frac_sv)
        bounds = self.sigma_bounds
        if bounds is None:
            bounds = 1e-12 * median, 30 * max(median, self.sigma_)
        with progress("Tuning sigma", self.verbose) as report:
            search = SigmaSearch(sample, costs, goal, self.tol, self._settings(report))
            best = search.run(median, *bounds)
        self.sigma_, self.tuning_results_ = best.sigma, search.results()
        self.n_iter_ = sum(trial.n_iter for trial in search.trials.values())
        return best.coefficients if sample is rows else None

    def _publish(self, X: Matrix, fit: ExactFit) -> None:
        rows, sphere = fit.rows, fit.sphere
        b, bounds = sphere.solution.coefficients, sphere.costs.bounds(rows)
        self.support_, _, self.dual_coef_ = fit.merged.share_out(b[None], bounds)
        self.support_vectors_ = rows.gram.kernel.support_vectors(X, self.support_)
        self._centre_term = float(np.sum(b * (sphere.solution.gradient + rows.gram.diagonal / 2)))
        self._set_radius(self._centre_term - 2 * sphere.threshold)
        self.support_fraction_ = support_fraction(rows, sphere)
        outside, is_outlier = sphere.outside, rows.is_outlier
        self.frac_error_ = np.array(
            [rows.share(outside, ~is_outlier), rows.share(~outside, is_outlier)]
        )

    def _warn_unless_solved(self, solution: Solution) -> None:
        softer = "raise frac_error" if self.C is None else "lower C"
        self._warn_unless_converged(solution, softer)

    def _set_radius(self, squared_radius: float) -> None:
        self.radius_ = math.sqrt(max(squared_radius, 0.0))
        if self.radius_**2 < squared_radius:
            self.radius_ = math.nextafter(self.radius_, math.inf)
        self.offset_ = -(self.radius_**2)


def _pair(name: str, value: Any) -> tuple[Any, Any]:
    values = list(value) if np.iterable(value) and not isinstance(value, str) else [value, value]
    if len(values) != 2:
        raise ValueError(f"{name} takes two values at most, but got {value!r}.")
    return values[0], values[1]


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
