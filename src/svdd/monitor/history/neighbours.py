"""How far each row is from its neighbours, in units that far rows do not inflate."""

from functools import partial

import numpy as np

from svdd.inputs.batches import batches
from svdd.inputs.sampling import thin
from svdd.kernels.distances import Distances
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.jit import compiled
from svdd.runtime.threads import SECONDS_PER_SCANNED_VALUE, spread

N_REFERENCES = 1000  # neighbours are sought among so many rows, which keeps the cost linear
GAUSSIAN_MAD = 0.6745  # the median absolute deviation of a standard normal variable


def neighbour_distances(Z: Floats, share: float, places: Indices, reach: int = 0) -> Floats:
    """The radius around each row that holds a ``share`` of the rows.

    Rows whose ``places`` are within ``reach`` of its own do not count.
    """
    references = thin(np.arange(len(Z)), N_REFERENCES)
    distances = Distances(Z, references)
    rank = max(1, round(share * len(references)))
    squared_radii = np.empty(len(Z))
    for rows in batches(Z, width=len(references)):
        squares = distances.of(Z[rows])
        out = squared_radii[rows]
        task = partial(_kth_smallest, squares, places[rows], places[references], reach, rank, out)
        spread(task, len(squares), squares.size * SECONDS_PER_SCANNED_VALUE)
    return np.sqrt(squared_radii)


@compiled
def _kth_smallest(
    squares: Floats,
    places: Indices,
    reference_places: Indices,
    reach: int,
    rank: int,
    out: Floats,
    first: int,
    stop: int,
) -> None:
    """out[i] is the ``rank``-th smallest squares[i, j], over the j that are out of reach of i."""
    smallest = np.empty(rank)  # kept in rising order, by insertion
    for i in range(first, stop):
        for k in range(rank):
            smallest[k] = np.inf
        for j in range(squares.shape[1]):
            square = squares[i, j]
            if square < smallest[rank - 1] and abs(places[i] - reference_places[j]) > reach:
                k = rank - 1
                while k > 0 and smallest[k - 1] > square:
                    smallest[k] = smallest[k - 1]
                    k -= 1
                smallest[k] = square
        out[i] = smallest[rank - 1]


def robust_scales(values: Floats) -> Floats:
    """Each column's standard deviation, as its middle values show it; 0 for a constant one."""
    return np.array([_robust_scale(column[~np.isnan(column)]) for column in values.T])


def _robust_scale(readings: Floats) -> float:
    if len(readings) == 0:
        return 0.0
    # One value may fill most of the column, so the different values get a say too.
    deviation = max(_median_deviation(readings), _median_deviation(np.unique(readings)))
    return deviation / GAUSSIAN_MAD


def _median_deviation(values: Floats) -> float:
    return float(np.median(np.abs(values - np.median(values))))
