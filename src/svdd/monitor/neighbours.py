"""How far each row is from company, and where such distances stop being a natural tail."""

from functools import partial

import numpy as np

from svdd.inputs.batches import batches
from svdd.kernels.distances import Distances
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.jit import compiled
from svdd.runtime.threads import spread

N_REFERENCES = 1000
TAIL_BAND = 1.5
MAX_FAR_SHARE = 0.25


def thin(rows: Indices, size: int) -> Indices:
    """At most ``size`` of ``rows``, one from each of as many even stretches, so none is missed."""
    if len(rows) <= size:
        return rows
    edges = len(rows) * np.arange(size + 1) // size
    return rows[np.random.default_rng(0).integers(edges[:-1], edges[1:])]


def company_distances(
    Z: Floats, among: Indices, share: float, places: Indices, reach: int = 0
) -> Floats:
    """How far each row must look to find company: a ``share`` of the rows ``among``.

    Rows whose ``places`` are within ``reach`` of its own do not count.
    """
    references = thin(among, N_REFERENCES)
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


def end_of_tail(distances: Floats, least: float) -> float:
    """The distance, at least ``least``, beyond which rows are no tail of the others.

    However heavy, a natural tail thins out: the band just below any distance holds at least half as
    many rows as lie beyond it. Junk piles up beyond a nearly empty band.
    """
    ordered = np.sort(distances)
    n_beyond = len(ordered) - np.arange(len(ordered))
    n_in_band = np.searchsorted(ordered, ordered) - np.searchsorted(ordered, ordered / TAIL_BAND)
    is_end = (2 * n_in_band < n_beyond) & (n_beyond <= MAX_FAR_SHARE * len(ordered))
    is_end &= (ordered > least) & (ordered > np.roll(ordered, 1))
    return float(ordered[is_end.argmax() - 1]) if is_end.any() else np.inf
