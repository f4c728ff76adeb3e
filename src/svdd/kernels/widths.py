"""How far a data set spreads: the lengths from which default kernel widths are taken.

Each function reads the distinct ``rows`` of ``X``, in the order that merging gives them.
"""

import numpy as np

from svdd.inputs.moments import column_moments
from svdd.inputs.sampling import systematic_sample, weighted_quantile
from svdd.inputs.structure import without_empty_columns
from svdd.kernels.distances import Distances
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix

SMALLEST_SPREAD = 1e-100
# Rows this many times farther out than the upper quartile are codes for "missing", not data.
SENTINEL_RATIO = 1e5


def ordinary_rows(X: Matrix, rows: Indices, precomputed: bool = False) -> Mask:
    """All rows but sentinels such as 999999999, a few of which would swamp any variance."""
    squares = Distances(X, rows[[len(rows) // 2]], precomputed).weighted_sums(X, rows, np.ones(1))
    quartile = 3 * (len(rows) - 1) // 4
    limit = SENTINEL_RATIO**2 * np.partition(squares, quartile)[quartile]
    return squares <= (limit or np.inf)


def total_variance(X: Matrix, rows: Indices, weights: Floats, precomputed: bool = False) -> float:
    """The sum of the column variances, or 1 where the rows are all alike."""
    keep = ordinary_rows(X, rows, precomputed)
    rows, shares = rows[keep], weights[keep] / weights[keep].sum()
    if precomputed:  # half the mean squared distance between two rows
        means = Distances(X, rows, precomputed).weighted_sums(X, rows, shares)
        variance = float(np.sum(shares * means) / 2)
    else:
        variance = float(column_moments(without_empty_columns(X), rows, shares)[1].sum())
    if variance < SMALLEST_SPREAD**2 and (X[rows] != X[rows[:1].repeat(len(rows))]).sum():
        raise ValueError(
            f"The rows of X differ by less than {SMALLEST_SPREAD:g}, so their squared distances "
            "would underflow. Rescale the columns."
        )
    return variance or 1.0


def median_distance(
    X: Matrix, rows: Indices, weights: Floats, precomputed: bool = False, n_sampled: int = 1000
) -> float:
    """The median distance between two different rows of an even sample, or 1 if there is none."""
    sample, weights = systematic_sample(weights / weights.sum(), n_sampled)
    squares = np.triu(Distances(X, rows[sample], precomputed).among(), 1)
    i, j = np.nonzero(squares > SMALLEST_SPREAD**2)
    if len(i) == 0:
        return total_variance(X, rows, np.ones(len(rows)), precomputed) ** 0.5
    return weighted_quantile(np.sqrt(squares[i, j]), weights[i] * weights[j], 0.5)
