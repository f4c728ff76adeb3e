"""Tell whether rows lie in separate clusters, between which a wide sphere would be blind."""

import numpy as np

from svdd.inputs.sampling import systematic_sample
from svdd.kernels.distances import Distances
from svdd.runtime.arrays import Floats, Indices, Matrix

N_ROWS = 400
VOID_SHARE = 0.3  # two equal clusters put half of all midpoints in the void between them


def has_void(X: Matrix, rows: Indices, weights: Floats, precomputed: bool) -> bool:
    """Whether many midpoints of two rows are farther from the data than nearly any row is.

    For any z, ``|(x + y) / 2 - z|**2 = (|x - z|**2 + |y - z|**2) / 2 - |x - y|**2 / 4``.
    """
    squares = Distances(X, rows[systematic_sample(weights, N_ROWS)[0]], precomputed).among()
    own, partners = np.arange(len(squares)), np.random.default_rng(0).permutation(len(squares))
    midpoints = (squares + squares[partners]) / 2 - squares[own, partners, None] / 4
    midpoints[own, own] = midpoints[own, partners] = squares[own, own] = np.inf
    loneliest = np.quantile(squares.min(axis=1), 0.98, method="higher")
    return bool(np.mean(midpoints.min(axis=1) > loneliest) > VOID_SHARE)
