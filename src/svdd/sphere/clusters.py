"""Tell whether rows lie in separate clusters, between which a wide sphere would be blind."""

import numpy as np

from svdd.inputs.sampling import systematic_sample
from svdd.kernels.distances import Distances
from svdd.runtime.arrays import Floats, Indices, Matrix

N_ROWS = 400  # enough to tell a share of 0.3 from one of 0.5, or of 0
GAP_SHARE = 0.3  # two equal clusters put half of all midpoints in the gap between them


def has_separate_clusters(X: Matrix, rows: Indices, weights: Floats, precomputed: bool) -> bool:
    """Whether many midpoints of two rows are farther from the data than nearly any row is.

    For any z, ``|(x + y) / 2 - z|**2 = (|x - z|**2 + |y - z|**2) / 2 - |x - y|**2 / 4``.
    """
    sample, _ = systematic_sample(weights, N_ROWS)
    squares = Distances(X, rows[sample], precomputed).among()
    own = np.arange(len(sample))
    partners = np.random.default_rng(0).permutation(len(sample))
    from_midpoints = (squares + squares[partners]) / 2 - squares[own, partners, None] / 4

    # No row is its own neighbour, nor that of its midpoint.
    squares[own, own] = np.inf
    from_midpoints[own, own] = np.inf
    from_midpoints[own, partners] = np.inf
    loneliest = np.quantile(squares.min(axis=1), 0.98, method="higher")
    is_in_gap = from_midpoints.min(axis=1) > loneliest
    return bool(is_in_gap.mean() > GAP_SHARE)
