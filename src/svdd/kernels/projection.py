"""Project a point in feature space on a few landmark rows."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from svdd.kernels.origins import probe
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.blas import serial_blas

RIDGE = 1e-10
EXHAUSTED = 1e-14  # a gain this small, relative to the landmarks' spread, is not worth a landmark


def project(K: Floats, sums: Floats, total: float) -> Floats:
    """The coefficients, summing to ``total``, of the point nearest to c = sum_j b[j] phi(x[j]).

    ``K`` is the kernel among the landmarks, ``sums`` holds <phi(landmark), c>, and ``total`` is
    sum(b).
    """
    anchor, H, overlaps = _from_anchor(K, sums, total)
    try:
        with serial_blas():
            a = cho_solve(cho_factor(H.T, overwrite_a=True), overlaps)
    except np.linalg.LinAlgError as error:
        raise ValueError(
            "The kernel is not positive semidefinite on this data, to working precision. "
            "Standardise the columns, or use another kernel."
        ) from error
    a[anchor] += total - a.sum()
    return a


def best_landmarks(K: Floats, sums: Floats, total: float, count: int) -> Indices:
    """Up to ``count`` landmarks, each the one that brings the projection closest to c.

    This is a Cholesky factorisation that pivots on overlap**2 / length**2, where both are what is
    left after projecting out the landmarks chosen so far. The last row of ``K`` is taken for free.
    """
    anchor, H, overlaps = _from_anchor(K, sums, total)
    squares, floor = H.diagonal().copy(), RIDGE * H.diagonal() / 2
    negligible = EXHAUSTED * np.median(squares)
    factor, pivot = np.empty((count + 1, len(K))), len(K) - 1
    chosen = np.arange(len(K)) == anchor
    with serial_blas():
        for step in range(count + 1):
            length = np.sqrt(squares[pivot])
            factor[step] = (H[pivot] - factor[:step, pivot] @ factor[:step]) / length
            overlaps -= factor[step] * (overlaps[pivot] / length)
            squares = np.maximum(squares - factor[step] ** 2, floor)
            chosen[pivot] = True
            gains = np.where(chosen, 0.0, overlaps**2 / squares)
            pivot = int(gains.argmax())
            if chosen[:-1].sum() == count or not gains[pivot] > negligible:
                break
    return np.flatnonzero(chosen[:-1])


def _from_anchor(K: Floats, sums: Floats, total: float) -> tuple[int, Floats, Floats]:
    """Measure from the most central landmark, which removes the constraint and the shift."""
    anchor = int(np.argmin(K.diagonal() - 2 * np.median(probe(K), axis=0)))
    row = K[anchor] - K[anchor, anchor]
    H = K - K[anchor]
    H -= row[:, None]
    typical = np.median(H.diagonal()) or H.diagonal().max() or 1.0
    H[np.diag_indices_from(H)] += RIDGE * np.maximum(H.diagonal(), typical)
    return anchor, H, sums - sums[anchor] - total * row
