"""Logarithms of a radial kernel's textbook values, for rows so far apart that those underflow."""

from collections.abc import Iterator

import numpy as np

from svdd.inputs.batches import batches
from svdd.kernels.kernel import Kernel
from svdd.kernels.matrices import CompiledMatrix
from svdd.runtime.arrays import Floats, Matrix

SMALLEST_SUM = 1e-240  # far above the floor that the compiled exponential stops at


def log_sums(kernel: Kernel, X: Matrix, Z: Matrix, weights: Floats) -> Floats:
    """``log(sum_j weights[j] * k(x, Z[j]))`` for each row ``x``, with positive weights."""
    unshifted = CompiledMatrix.between(X, Z, kernel.profile._replace(shift=0.0))
    sums = unshifted.product(np.arange(X.shape[0]), np.arange(len(weights)), weights[None])[0]
    logs, tiny = np.log(np.maximum(sums, SMALLEST_SUM)), np.flatnonzero(sums < SMALLEST_SUM)
    for rows, terms, log_scale in scaled_terms(kernel, X[tiny], Z, weights):
        logs[tiny[rows]] = np.log(terms.sum(axis=1)) + log_scale
    return logs


def scaled_terms(
    kernel: Kernel, X: Matrix, Z: Matrix, weights: Floats
) -> Iterator[tuple[slice, Floats, Floats]]:
    """Batches of ``weights[j] * k(x, Z[j])`` over each row's largest ``k``, and the log of that."""
    for rows in batches(X, width=Z.shape[0]):
        terms = Kernel("squared_distance").block(X[rows], Z)
        rate = kernel.gamma
        if kernel.function == "laplacian":
            terms, rate = np.sqrt(terms), np.sqrt(rate)
        nearest = terms.min(axis=1)
        terms -= nearest[:, None]
        with np.errstate(over="ignore"):
            terms *= -rate
            log_scale = np.maximum(-rate * nearest, -1e300)
        np.exp(terms, out=terms)
        terms *= weights
        yield rows, terms, log_scale
