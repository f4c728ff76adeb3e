"""Tell which support vectors are far training rows, and so no example of what is normal."""

import numpy as np

from svdd.inputs.sampling import systematic_sample
from svdd.kernels.distances import Distances
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix

# A row is among others if the third nearest of 128 typical rows is close: about 2% of the data.
N_TYPICAL, N_NEAR = 128, 3
# A stray is this many times farther from that row than nine typical rows in ten.
STRAY_RATIO = 3


def typical_rows(X: Matrix, index: Indices, weights: Floats) -> Matrix:
    """A small sample of the distinct rows ``X[index]``, in which heavy rows are repeated."""
    sample, sample_weights = systematic_sample(weights, N_TYPICAL)
    n_repeats = np.rint(sample_weights / np.median(sample_weights)).clip(1, N_NEAR)
    return X[index[sample].repeat(n_repeats.astype(np.intp))]


def are_strays(vectors: Matrix, typical: Matrix) -> Mask:
    """Which of ``vectors`` lie far from all but a few of the ``typical`` rows."""
    n_typical = typical.shape[0]
    distances = Distances(typical, np.arange(n_typical))
    rank = min(N_NEAR, n_typical) - 1

    def squared_reach(rows: Matrix) -> Floats:
        return np.partition(distances.of(rows), rank, axis=1)[:, rank]

    usual = np.quantile(squared_reach(typical), 0.9, method="lower")
    return squared_reach(vectors) > STRAY_RATIO**2 * usual
