"""Tell which support vectors are far training rows, and so no example of what is normal."""

import numpy as np

from svdd.inputs.sampling import systematic_sample
from svdd.kernels.distances import Distances
from svdd.runtime.arrays import Floats, Indices, Matrix

# A row's isolation is its distance to the third nearest of 128 typical rows: 2% of the data.
N_TYPICAL = 128
N_NEAR = 3
# A stray is this many times more isolated than nine typical rows in ten.
STRAY_RATIO = 3


def find_strays(vectors: Matrix, X: Matrix, index: Indices, weights: Floats) -> Indices:
    """Those of ``vectors`` that lie far from all but a few of the distinct rows ``X[index]``."""
    sample, sample_weights = systematic_sample(weights, N_TYPICAL)
    # A heavy row is repeated, since its own copies are its neighbours.
    n_repeats = np.rint(sample_weights / np.median(sample_weights)).clip(1, N_NEAR)
    typical = index[sample].repeat(n_repeats.astype(np.intp))
    distances = Distances(X, typical)
    rank = min(N_NEAR, len(typical)) - 1

    def squared_isolation(squares: Floats) -> Floats:
        squares.partition(rank, axis=1)
        return squares[:, rank]

    usual = np.sort(squared_isolation(distances.among()))[9 * (len(typical) - 1) // 10]
    return np.flatnonzero(squared_isolation(distances.of(vectors)) > STRAY_RATIO**2 * usual)
