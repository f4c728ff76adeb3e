"""The parameters that describe a sphere, checked once."""

import math
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from svdd.inputs.validation import check_flag, check_number, check_option
from svdd.kernels import RADIAL, KernelFunction
from svdd.runtime.arrays import Seed
from svdd.sphere.fitting import Costs

METRICS = ("euclidean", "mahalanobis", "precomputed")
SIGMA_RULES = ("auto", "scale", "median", "narrow")
SIGMA_RANGE = 1e-120, 1e120  # 1 / sigma**2 stays finite and non-zero
USUAL_ERROR = 0.05  # frac_error="auto"
# The same with contamination: a centre that is spread over most rows cannot be pulled around an
# outlier.
SPREAD_ERROR = 0.9
FEWEST_ERRORS = 1e-200  # fewer allowed errors than this are a hard margin

EXACT_TOL = 1e-6  # tol="auto", unless the fit stops early

# One value for both classes, or one for the targets and one for the outliers.
type PerClass = float | tuple[float, float]


@dataclass(frozen=True)
class SphereParameters:
    """`SVDD` documents each of them."""

    frac_error: PerClass | str = "auto"
    novelty: bool = False
    sigma: float | str = "auto"
    frac_sv: float = 0.05
    C: PerClass | None = None
    contamination: float | None = None
    kernel: str | KernelFunction = "rbf"
    metric: str = "euclidean"
    degree: int = 3
    coef0: float = 1.0
    sigma_bounds: tuple[float, float] | None = None
    max_tuning_samples: int | None = 5000
    random_state: Seed = 0
    tol: float | str = EXACT_TOL

    @classmethod
    def of(cls, estimator: object) -> Self:
        """Those that ``estimator`` has, with defaults for the rest."""
        names = {field.name for field in fields(cls)}
        return cls(**{name: value for name, value in vars(estimator).items() if name in names})

    def __post_init__(self) -> None:
        self._check_shares()
        self._check_sigma()
        self._check_kernel()

    def _check_shares(self) -> None:
        check_flag("novelty", self.novelty)
        if isinstance(self.frac_error, str):
            check_option("frac_error", self.frac_error, ("auto",), "one or two numbers")
        for share in self.error_shares:
            check_number("frac_error", share, 0, 1, "[)")
        check_number("frac_sv", self.frac_sv, 0, 1, "[]")
        if self.contamination is not None:
            check_number("contamination", self.contamination, 0, 1, "[)")
        if self.C is not None:
            for cost in _pair("C", self.C):
                check_number("C", cost, ends="(]")

    def _check_sigma(self) -> None:
        if isinstance(self.sigma, str):
            check_option("sigma", self.sigma, SIGMA_RULES, "a positive number")
        else:
            check_number("sigma", self.sigma, *SIGMA_RANGE)
        if self.sigma_bounds is not None:
            low, high = _pair("sigma_bounds", self.sigma_bounds)
            check_number("sigma_bounds[0]", low, *SIGMA_RANGE)
            check_number("sigma_bounds[1]", high, low, SIGMA_RANGE[1])
        if self.max_tuning_samples is not None:
            check_number("max_tuning_samples", self.max_tuning_samples, 1, integer=True)

    def _check_kernel(self) -> None:
        check_option("metric", self.metric, METRICS)
        if not callable(self.kernel):
            also = "a callable (SVDD takes ready distances through metric='precomputed')"
            check_option("kernel", self.kernel, (*RADIAL, "linear", "poly"), also)
        if self.metric != "euclidean" and self.kernel not in RADIAL:
            raise ValueError(f"metric={self.metric!r} needs kernel='rbf' or kernel='laplacian'.")
        if self.novelty and self.kernel not in RADIAL:
            raise ValueError("novelty=True needs kernel='rbf' or kernel='laplacian'.")
        if self.metric == "mahalanobis" and not self.novelty and self.contamination is None:
            raise ValueError(
                "metric='mahalanobis' needs novelty=True or contamination. Whitening pulls in the "
                "training rows, so the textbook sphere around them would reject unseen rows."
            )
        if self.kernel == "poly":  # with a negative one there is no feature space, so no sphere
            check_number("coef0", self.coef0, ends="[)")

    @property
    def precomputed(self) -> bool:
        return self.metric == "precomputed"

    @property
    def error_shares(self) -> tuple[float, float]:
        """``frac_error``, for the targets and for the outliers."""
        if not isinstance(self.frac_error, str):
            return _pair("frac_error", self.frac_error)
        if self.contamination is not None:
            return SPREAD_ERROR, USUAL_ERROR
        return USUAL_ERROR, USUAL_ERROR

    @property
    def stops_early(self) -> bool:
        """Whether the solver may stop once more digits would change hardly any label."""
        return bool(self.novelty) and self.tol == "auto"

    @property
    def novelty_rate(self) -> float:
        """The share of unseen normal rows that ``novelty`` is to reject."""
        if self.contamination is not None:
            return self.contamination
        return self.error_shares[0]

    @property
    def sigma_rule(self) -> float | str:
        """``sigma``, with "auto" replaced by what it stands for here. That may be "tuned"."""
        if self.sigma != "auto":
            return self.sigma
        if self.kernel not in RADIAL:
            return "scale"
        if self.sigma_bounds is not None:
            return "tuned"
        if self.novelty:
            return "narrow"
        if self.contamination is not None:
            return "scale"
        return "tuned"

    @property
    def easing_advice(self) -> str:
        """What makes an ill-conditioned problem easier."""
        return "raise frac_error" if self.C is None else "lower C"

    def costs(self, target_weight: float, outlier_weight: float) -> Costs:
        """The bounds on the coefficients, for classes of these total weights."""
        if target_weight == 0:
            raise ValueError(
                "Every row with a weight is labelled as outlier_label, but a sphere needs at "
                "least one normal row."
            )
        if self.C is None:
            target_share, outlier_share = self.error_shares
            return Costs(
                target=_cost_of_allowing(target_share * target_weight),
                outlier=_cost_of_allowing(outlier_share * outlier_weight),
                promise=float(target_share),
            )
        target, outlier = map(float, _pair("C", self.C))
        if target * target_weight < 1 - 1e-12:
            raise ValueError(
                f"C must be at least 1/{target_weight:g}, one over the number (or total weight) "
                f"of targets, for their coefficients to sum to 1, but got {target:g}."
            )
        return Costs(target, outlier, None)


def _cost_of_allowing(n_errors: float) -> float:
    """The bound at which so many coefficients sum to 1."""
    if n_errors <= FEWEST_ERRORS:
        return math.inf
    return 1 / float(n_errors)


def _pair(name: str, value: Any) -> tuple[float, float]:
    """Two values as they are, or one twice."""
    is_single = isinstance(value, str) or not np.iterable(value)
    values = [value, value] if is_single else list(value)
    if len(values) != 2:
        raise ValueError(f"{name} takes two values at most, but got {value!r}.")
    return values[0], values[1]
