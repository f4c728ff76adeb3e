"""Project a point in feature space on a few landmark rows."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from svdd.runtime.arrays import Floats
from svdd.runtime.blas import serial_blas

RIDGE = 1e-10


def project(K: Floats, sums: Floats, total: float) -> Floats:
    """The coefficients, summing to ``total``, of the point nearest to c = sum_j b[j] phi(x[j]).

    ``K`` is the kernel among the landmarks, ``sums`` holds <phi(landmark), c>, and ``total`` is
    sum(b). Measuring from the most central landmark removes the constraint, and any shift of the
    kernel.
    """
    anchor = np.argmin(K.diagonal() - 2 * np.median(K, axis=0))
    row = K[anchor] - K[anchor, anchor]
    H = K - K[anchor] - row[:, None]
    typical = np.median(H.diagonal()) or H.diagonal().max() or 1.0
    H[np.diag_indices_from(H)] += RIDGE * np.maximum(H.diagonal(), typical)
    try:
        with serial_blas():
            a = cho_solve(cho_factor(H.T, overwrite_a=True), sums - sums[anchor] - total * row)
    except np.linalg.LinAlgError as error:
        raise ValueError(
            "The kernel is not positive semidefinite on this data, to working precision. "
            "Standardise the columns, or use another kernel."
        ) from error
    a[anchor] += total - a.sum()
    return a
