"""How far a data set spreads: the lengths from which default kernel widths are taken.

Each function reads the distinct ``rows`` of ``X``, in the order that merging gives them. A
``precomputed`` ``X`` holds the distances between the rows.
"""

import math

import numpy as np

from svdd.inputs.moments import column_moments
from svdd.inputs.sampling import evenly, systematic_sample, weighted_quantile
from svdd.inputs.structure import without_empty_columns
from svdd.kernels.distances import Distances
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix

# Squares of smaller lengths leave no room to be divided by, or summed.
SMALLEST_SPREAD = 1e-100
# Rows this many times farther out than the upper quartile hold a code for "missing".
SENTINEL_RATIO = 1e5


def ordinary_rows(X: Matrix, rows: Indices, precomputed: bool = False) -> Mask:
    """All rows but those with sentinels such as 999999999, which would swamp any variance."""
    middle_row = rows[[len(rows) // 2]]
    squares = Distances(X, middle_row, precomputed).weighted_sums(X, rows, np.ones(1))
    position = 3 * (len(rows) - 1) // 4
    upper_quartile = np.partition(squares, position)[position]
    if upper_quartile == 0:
        return np.ones(len(rows), bool)
    return squares <= SENTINEL_RATIO**2 * upper_quartile


def total_variance(X: Matrix, rows: Indices, weights: Floats, precomputed: bool = False) -> float:
    """The sum of the column variances, or 1 where the rows are all alike."""
    is_ordinary = ordinary_rows(X, rows, precomputed)
    rows = rows[is_ordinary]
    shares = weights[is_ordinary] / weights[is_ordinary].sum()
    if precomputed:
        # The total variance is half the mean squared distance between two rows.
        mean_squares = Distances(X, rows, precomputed).weighted_sums(X, rows, shares)
        variance = float(np.sum(shares * mean_squares) / 2)
    else:
        _, variances = column_moments(without_empty_columns(X), rows, shares)
        variance = float(variances.sum())
    if variance < SMALLEST_SPREAD**2 and _differ(X, rows):
        raise ValueError(
            f"The rows of X differ by less than {SMALLEST_SPREAD:g}, so their squared distances "
            "would underflow. Rescale the columns."
        )
    return variance or 1.0


def _differ(X: Matrix, rows: Indices) -> bool:
    first_repeated = np.full(len(rows), rows[0])
    return bool((X[rows] != X[first_repeated]).sum())


def median_distance(
    X: Matrix, rows: Indices, weights: Floats, precomputed: bool = False, n_sampled: int = 1000
) -> float:
    """The median distance between two different rows of an even sample, or 1 if there is none."""
    sample, weights = systematic_sample(weights / weights.sum(), n_sampled)
    squares = Distances(X, rows[sample], precomputed).among()
    first, second = np.nonzero(np.triu(squares, 1) > SMALLEST_SPREAD**2)
    if len(first) == 0:
        return math.sqrt(total_variance(X, rows, np.ones(len(rows)), precomputed))
    distances = np.sqrt(squares[first, second])
    return weighted_quantile(distances, weights[first] * weights[second], 0.5)


# A kernel of this share of the whole spread ranks novelties best on public tables.
NARROW_SHARE = 0.35
# Neighbourhoods are measured in a sample, for so many of its rows as give a quartile of the radii.
N_SAMPLED = 4000
N_MEASURED = 250
# The smallest cluster that is told from its surroundings: so many rows of that sample.
SMALLEST_CLUSTER = 12


def narrow_width(X: Matrix, rows: Indices, weights: Floats, precomputed: bool = False) -> float:
    """A small share of the whole spread, or of the local spread where that is less.

    Far rows and the gaps between clusters inflate the first, but not the second.
    """
    spread = math.sqrt(total_variance(X, rows, weights, precomputed))
    return NARROW_SHARE * min(spread, _local_spread(X, rows, weights, precomputed))


def _local_spread(X: Matrix, rows: Indices, weights: Floats, precomputed: bool) -> float:
    """The radius that would hold an eighth of the rows, if they all lay in one cluster.

    It is extrapolated from the radii within which three rows in four find a 32nd and a 128th of
    the rows, since those stay within a cluster.
    """
    sample = evenly(np.arange(len(rows)), N_SAMPLED)
    measured = evenly(sample, N_MEASURED)
    squares = Distances(X, rows[sample], precomputed).of(X[rows[measured]])
    squares.sort(axis=1)  # each row's own distance of 0 comes first

    def radius_holding(n_rows: int) -> float:
        column = squares[:, min(n_rows, len(sample) - 1)]
        # Far rows can be many of the distinct rows, or hold much of the weight, but hardly both.
        by_count = np.quantile(column, 0.75, method="lower")
        by_weight = weighted_quantile(column, weights[measured], 0.75)
        return math.sqrt(min(by_count, by_weight))

    # Small tables take larger shares than those: 8 rows, or else a 16th of them.
    few = max(len(sample) // 128, min(len(sample) // 16, 8), 1)
    inner = radius_holding(few)
    fewest = min(few, SMALLEST_CLUSTER)
    if radius_holding(fewest) < SMALLEST_SPREAD:
        return math.inf
    growth = radius_holding(4 * few) / inner
    # Within a cluster, a radius grows no faster than the number of rows that it holds. Where it
    # does, it has reached across to another cluster.
    fastest = 16 * min(inner, radius_holding(fewest) * few / fewest)
    return min(inner * growth**2, fastest)
