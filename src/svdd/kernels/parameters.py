"""A kernel as scikit-learn's SVMs name it, with a gamma that may depend on the data."""

from dataclasses import dataclass

from svdd.inputs.moments import column_moments
from svdd.inputs.structure import without_empty_columns
from svdd.inputs.validation import check_number, check_option
from svdd.kernels.kernel import SHAPES, Kernel, KernelFunction
from svdd.kernels.origins import typical_row
from svdd.kernels.widths import total_variance
from svdd.runtime.arrays import Floats, Indices, Matrix

LARGEST_GAMMA = 1e240


@dataclass(frozen=True)
class KernelParameters:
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
        if self.function == "precomputed" or callable(self.function):
            return Kernel(self.function, precomputed=self.function == "precomputed")
        if self.gamma == "variance" and self.function != "sigmoid":
            gamma = 1 / total_variance(X, rows, weights)
        elif self.gamma in ("scale", "variance"):
            gamma = 1 / (pooled_spread(X, rows, weights) or 1.0)
        else:
            gamma = 1 / X.shape[1] if self.gamma == "auto" else float(self.gamma)
        return Kernel(self.function, gamma, self.degree, self.coef0)


def pooled_spread(X: Matrix, rows: Indices, weights: Floats) -> float:
    """The number of columns times the variance of all their values together."""
    means, variances = column_moments(without_empty_columns(X), rows, weights)
    mean, n_empty = means.sum() / X.shape[1], X.shape[1] - len(means)
    return float(variances.sum() + ((means - mean) ** 2).sum() + n_empty * mean**2)
