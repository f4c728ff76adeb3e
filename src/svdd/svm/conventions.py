"""What scikit-learn's SVMs do in their own way, and the classes here copy."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from svdd.inputs.validation import check_flag, check_option, validate_weights
from svdd.kernels.parameters import KernelParameters, pooled_spread
from svdd.runtime.arrays import Column, Floats, Matrix, like_rows


class ConverterAttributes:
    """Attributes that are private in scikit-learn, but that converters to other formats read."""

    model_: Any
    support_vectors_: Matrix
    dual_coef_: Matrix
    intercept_: Floats

    @property
    def _gamma(self) -> float:
        """The number that ``gamma="scale"`` or ``"auto"`` came to."""
        return self.model_.basis.kernel.gamma

    @property
    def _sparse(self) -> bool:
        return sparse.issparse(self.support_vectors_)

    @property
    def _dual_coef_(self) -> Matrix:
        return self._libsvm_sign * self.dual_coef_

    @property
    def _intercept_(self) -> Floats:
        return self._libsvm_sign * self.intercept_

    @property
    def _libsvm_sign(self) -> int:
        """LIBSVM's decision between just two classes is the negative of scikit-learn's."""
        return -1 if len(getattr(self, "classes_", ())) == 2 else 1


def kernel_parameters(estimator: Any, X: Matrix) -> KernelParameters:
    """The estimator's kernel. Its ``gamma="scale"`` counts every row once, whatever its weight."""
    check_flag("shrinking", estimator.shrinking)
    kernel = KernelParameters(estimator.kernel, estimator.gamma, estimator.degree, estimator.coef0)
    if not isinstance(kernel.gamma, str):
        return kernel
    check_option("gamma", kernel.gamma, ("scale", "auto"), "a number")
    has_gamma = not callable(kernel.function) and kernel.function not in ("linear", "precomputed")
    if kernel.gamma == "scale" and has_gamma:
        n_rows = X.shape[0]
        spread = pooled_spread(X, np.arange(n_rows), np.ones(n_rows))
        return replace(kernel, gamma=1 / (spread or 1.0))
    return kernel


def positive_weights(sample_weight: Column, n_rows: int) -> Floats:
    """One weight for each row. A negative weight leaves its row out."""
    if sample_weight is not None:
        sample_weight = np.maximum(np.asarray(sample_weight, np.float64), 0.0)
    return validate_weights(sample_weight, n_rows)


def read_only_like(values: Matrix, rows: Matrix) -> Matrix:
    """``values`` for ``coef_``, which is worked out on each use, so that an edit would be lost."""
    result = like_rows(values, rows)
    array = result if isinstance(result, np.ndarray) else result.data
    array.flags.writeable = False
    return result
