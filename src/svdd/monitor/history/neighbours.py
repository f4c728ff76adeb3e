"""How far each row is from company: a nearest-neighbour distance, in robust units."""

from functools import partial

import numpy as np

from svdd.inputs.batches import batches
from svdd.inputs.sampling import thin
from svdd.kernels.distances import Distances
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.jit import compiled
from svdd.runtime.threads import spread

N_REFERENCES = 1000
GAUSSIAN_MAD = 0.6745


def company_distances(Z: Floats, share: float, places: Indices, reach: int = 0) -> Floats:
    """How far each row must look to find company: a ``share`` of the rows.

    Rows whose ``places`` are within ``reach`` of its own do not count.
    """
    references = thin(np.arange(len(Z)), N_REFERENCES)
    distances, out = Distances(Z, references), np.empty(len(Z))
    rank = max(1, round(share * len(references)))
    for rows in batches(Z, width=len(references)):
        squares = distances.of(Z[rows])
        task = partial(_ranked, squares, places[rows], places[references], reach, rank, out[rows])
        spread(task, len(squares), squares.size * 1e-9)
    return np.sqrt(out)


@compiled
def _ranked(
    squares: Floats,
    places: Indices,
    reference_places: Indices,
    reach: int,
    rank: int,
    out: Floats,
    first: int,
    stop: int,
) -> None:
    least = np.empty(rank)  # in rising order
    for i in range(first, stop):
        for k in range(rank):
            least[k] = np.inf
        for j in range(squares.shape[1]):
            if squares[i, j] < least[rank - 1] and abs(places[i] - reference_places[j]) > reach:
                k = rank - 1
                while k > 0 and least[k - 1] > squares[i, j]:
                    least[k] = least[k - 1]
                    k -= 1
                least[k] = squares[i, j]
        out[i] = least[rank - 1]


def robust_scales(values: Floats) -> Floats:
    """Each column's usual spread, which far rows do not inflate; 0 for a constant one."""
    return np.array([_robust_scale(column[~np.isnan(column)]) for column in values.T])


def _robust_scale(readings: Floats) -> float:
    """By the different values too, since one of them may fill most of the column."""
    if len(readings) == 0:
        return 0.0
    spreads = [np.median(np.abs(x - np.median(x))) for x in (readings, np.unique(readings))]
    return float(max(spreads) / GAUSSIAN_MAD)
