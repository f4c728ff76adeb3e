"""A kernel as scikit-learn's SVMs name it, with a gamma that may depend on the data."""

from dataclasses import dataclass

from svdd.inputs.moments import column_moments
from svdd.inputs.structure import without_empty_columns
from svdd.inputs.validation import check_number, check_option
from svdd.kernels.kernel import SHAPES, Kernel, KernelFunction
from svdd.kernels.origins import typical_row
from svdd.kernels.widths import total_variance
from svdd.runtime.arrays import Floats, Indices, Matrix

LARGEST_GAMMA = 1e240  # leaves room below float64's largest number


@dataclass(frozen=True)
class KernelParameters:
    """An estimator's kernel parameters, checked but not yet fitted to any data."""

    function: str | KernelFunction
    gamma: float | str
    degree: int
    coef0: float

    def __post_init__(self) -> None:
        if not callable(self.function):
            check_option("kernel", self.function, SHAPES, "a callable")
        if isinstance(self.gamma, str):
            check_option("gamma", self.gamma, ("variance", "scale", "auto"), "a positive number")
        else:
            check_number("gamma", self.gamma, 0, LARGEST_GAMMA, "[)")

    def fitted(self, X: Matrix, rows: Indices, weights: Floats) -> Kernel:
        """The kernel for the training rows ``X[rows]``."""
        if self.function == "linear":
            return Kernel("linear", origin=typical_row(X, rows))
        if self.function == "precomputed":
            return Kernel("precomputed", precomputed=True)
        if callable(self.function):
            return Kernel(self.function)
        gamma = self._fitted_gamma(X, rows, weights)
        return Kernel(self.function, gamma, self.degree, self.coef0)

    def _fitted_gamma(self, X: Matrix, rows: Indices, weights: Floats) -> float:
        if self.gamma == "auto":
            return 1 / X.shape[1]
        # The variance ignores the columns' means, which would then saturate a sigmoid.
        if self.gamma == "variance" and self.function != "sigmoid":
            return 1 / total_variance(X, rows, weights)
        if self.gamma in ("scale", "variance"):
            spread = pooled_spread(X, rows, weights)
            return 1 / spread if spread else 1.0
        return float(self.gamma)


def pooled_spread(X: Matrix, rows: Indices, weights: Floats) -> float:
    """The number of columns times the variance of all their values together."""
    n_features = X.shape[1]
    means, variances = column_moments(without_empty_columns(X), rows, weights)
    n_empty = n_features - len(means)
    overall_mean = means.sum() / n_features
    within_columns = variances.sum()
    between_columns = ((means - overall_mean) ** 2).sum() + n_empty * overall_mean**2
    return float(within_columns + between_columns)
