"""What a sphere can still say about rows so far out that every kernel value underflows."""

import numpy as np
from scipy import sparse

from svdd.kernels import Kernel
from svdd.kernels.logarithms import log_sums, scaled_terms
from svdd.runtime.arrays import Floats, Matrix
from svdd.runtime.blas import serial_blas

FAINT = 1e-5  # a smaller share of the coefficients' sum has lost digits to the kernel's shift


def damping(b: Floats) -> float:
    """How much of the negative sum counts in `log_similarity`: a mass of 1 at most.

    Large coefficients of both signs mostly cancel, and would otherwise hide what is left.
    """
    return 1.0 / max(1.0, -float(b[b < 0].sum()))


def log_similarity(kernel: Kernel, X: Matrix, Z: Matrix, b: Floats, margin: float) -> Floats:
    """The log of a radial kernel sum against the sphere's threshold, which is ``sum(b) + margin``.

    With P and N the sums over the positive and the negative coefficients, a row is inside when
    P - N >= threshold. The score is ``log(P / (threshold + N))``: it has the same sign, exists
    where P - N is negative, and falls like ``-(distance / sigma)**2`` however far out the row is.
    P and N are first moved towards the positive and negative parts of P - N by `damping`.
    """
    parts = np.array([np.maximum(b, 0), np.maximum(-b, 0)])
    masses, kept, threshold = parts.sum(axis=1), damping(b), b.sum() + margin
    shifted = kernel.matrix(X, Z).product(np.arange(X.shape[0]), np.arange(len(b)), parts)
    P, N = shifted + masses[:, None]
    below = threshold + kept * N + (1 - kept) * np.maximum(N - P, 0)
    is_far = FAINT * masses[0] > P
    scores = np.log1p(np.where(is_far, 0.0, shifted[0] - shifted[1] - margin) / below)

    far = np.flatnonzero(is_far)
    if len(far):
        positive, negative = np.flatnonzero(b > 0), np.flatnonzero(b < 0)
        log_P = log_sums(kernel, X[far], Z[positive], b[positive])
        if kept < 1:
            log_N = log_sums(kernel, X[far], Z[negative], -b[negative])
            log_P += np.log(kept - (1 - kept) * np.expm1(np.minimum(log_N - log_P, 0)))
        scores[far] = log_P - np.log(below[far])
    return scores


def residuals(kernel: Kernel, X: Matrix, Z: Matrix, b: Floats) -> Floats:
    """Each row less the kernel-weighted mean of the normal support vectors, in units of sigma."""
    Z, b = Z[np.flatnonzero(b > 0)], b[b > 0]
    out = X.toarray() if sparse.issparse(X) else X.copy()
    if not kernel.radial:
        return (out - (b / b.sum()) @ Z) * np.sqrt(kernel.gamma)
    for rows, terms, _ in scaled_terms(kernel, X, Z, b):
        with serial_blas():
            out[rows] -= terms / terms.sum(axis=1, keepdims=True) @ Z
    return out * np.sqrt(kernel.gamma)
