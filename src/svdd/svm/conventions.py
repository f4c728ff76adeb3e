"""What scikit-learn's SVMs do in their own way."""

from dataclasses import replace

import numpy as np

from svdd.inputs.validation import check_flag, check_option, validate_weights
from svdd.kernels.parameters import KernelParameters, pooled_spread
from svdd.runtime.arrays import Column, Floats, Matrix, like_rows


def kernel_parameters(estimator: object, X: Matrix) -> KernelParameters:
    """There, ``gamma="scale"`` counts every row once, whatever its weight."""
    given = vars(estimator)
    check_flag("shrinking", given["shrinking"])
    kernel = KernelParameters(given["kernel"], given["gamma"], given["degree"], given["coef0"])
    if not isinstance(kernel.gamma, str):
        return kernel
    check_option("gamma", kernel.gamma, ("scale", "auto"), "a number")
    if (
        kernel.gamma == "auto"
        or callable(kernel.function)
        or kernel.function in ("linear", "precomputed")
    ):
        return kernel
    spread = pooled_spread(X, np.arange(X.shape[0]), np.ones(X.shape[0]))
    return replace(kernel, gamma=1 / (spread or 1.0))


def positive_weights(sample_weight: Column, n_rows: int) -> Floats:
    """There, a row with a negative weight is left out."""
    if sample_weight is not None:
        sample_weight = np.maximum(np.asarray(sample_weight, np.float64), 0.0)[()]
    return validate_weights(sample_weight, n_rows)


def read_only_like(values: Matrix, rows: Matrix) -> Matrix:
    """``coef_`` is worked out on each use, so an assignment to it would be lost."""
    result = like_rows(values, rows)
    (result if isinstance(result, np.ndarray) else result.data).flags.writeable = False
    return result
