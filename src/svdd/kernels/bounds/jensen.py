"""A few terms whose sum is below that of a Gaussian expansion everywhere, by Jensen's inequality.

Measure lengths in units of sigma, from any origin, and let ``w[j] = b[j] exp(-|z[j]|**2)`` for
positive coefficients b. Take any *cell* of the vectors, whose mean under the weights w is u. The
exponential is convex, so

    sum_j b[j] k(x, z[j]) = exp(-|x|**2) sum_j w[j] exp(2 x.z[j]) >= sum(w) exp(|u|**2) k(x, u).

The two sides are close if ``x.z`` varies little within a cell, for the rows x that are scored.
"""

import math

import numpy as np
from scipy import sparse

from svdd.inputs.sampling import evenly
from svdd.kernels.backends.costs import PACKING_COST, SECONDS_PER_TERM, SECONDS_PER_VALUE
from svdd.kernels.backends.dense import DenseBackend
from svdd.kernels.bounds.float32 import Float32Backend
from svdd.kernels.origins import squared_norms, typical_row
from svdd.kernels.profiles import GAUSSIAN, Profile
from svdd.runtime.arrays import Floats, Indices, Matrix, dense, read_only
from svdd.runtime.blas import serial_blas
from svdd.runtime.threads import in_parts

MAX_CELLS = 256
N_SHAPING_ROWS = 16  # for each cell, which move its centre before all vectors are dealt out
FARTHEST = 400.0  # a squared length; beyond it w would underflow, and the term is left out
NEAR_SHARE = 0.9  # of the typical rows; the rest would pull the origin away from the data
MAX_FEATURES = 2048  # sparse rows are made dense, FLOOR_ROWS at a time
FLOOR_ROWS = 4096
MOST_COST = 0.3  # as a share of the true sums'
BUILDING_COST = 3  # for each vector, in rows scored
SECONDS_TO_BUILD, SECONDS_PER_SCORE, SECONDS_PER_FLOOR = 1e-3, 1e-9, 1e-7


class Floor:
    """For any row, a number that is at most ``sum_j b[j] (k(x, Z[j]) - 1)``.

    It is closest for rows like the ``typical`` ones.
    """

    def __init__(self, Z: Matrix, b: Floats, gamma: float, typical: Matrix) -> None:
        terms, weights = _lower_terms(dense(Z), b, gamma, dense(typical))
        profile = Profile(True, GAUSSIAN, gamma, shift=0.0)
        backend = DenseBackend(profile, read_only(terms), typical_row(terms)).in_float32()
        self.float32, self.mass = (
            Float32Backend(backend, backend.n_roundings),
            np.abs(weights).sum(),
        )
        # The cells' means are rounded to the columns' offsets, and a kernel's slope is below 1.
        rounding = np.spacing(np.abs(backend.origin).sum()) * math.sqrt(gamma)
        self.total = b.sum() + 2 * rounding * self.mass
        self.pack = backend.pack(np.arange(len(terms)), weights / self.mass)

    def __call__(self, X: Matrix, rows: Indices) -> Floats:
        if not isinstance(X, np.ndarray):
            X, rows = dense(X[rows]), np.arange(len(rows))
        sums = self.float32.backend.product(table := read_only(X), rows, self.pack)
        with np.errstate(invalid="ignore"):  # far rows give anything, and have no error bound
            return self.mass * np.fmax(sums - self.float32.errors(table, rows), -1.0) - self.total


def could_pay(b: Floats, n_features: int, n_rows: int, seconds_per_value: float) -> bool:
    """Whether a floor for these coefficients costs little beside their sums on so many rows."""
    n_terms = _count_cells(len(b)) + int(np.sum(b < 0))
    one_row = (n_terms + PACKING_COST) * (SECONDS_PER_VALUE + SECONDS_PER_TERM * n_features)
    total = one_row * (n_rows + BUILDING_COST * len(b)) + SECONDS_TO_BUILD
    return n_features <= MAX_FEATURES and total < MOST_COST * n_rows * len(b) * seconds_per_value


def pays(floor: Floor, X: Matrix, rows: Indices, levels: Floats | float) -> bool:
    """Whether it puts enough of a trial's ``rows`` above their levels."""
    return bool(np.mean(floor(X, rows) > levels) > MOST_COST)


def _count_cells(n_vectors: int) -> int:
    """More cells prove more rows, and cost more for each."""
    return min(int(2 * math.sqrt(n_vectors)), MAX_CELLS)


def _lower_terms(Z: Floats, b: Floats, gamma: float, typical: Floats) -> tuple[Floats, Floats]:
    """The vectors and the weights of the lower sum. Negative terms stay as they are."""
    near = typical[np.argsort(squared_norms(typical - typical_row(typical)))]
    near = near[: math.ceil(NEAR_SHARE * len(near))]
    origin, unit = near.mean(axis=0), math.sqrt(gamma)
    scaled = (Z - origin) * unit
    squares = squared_norms(scaled)
    kept = np.flatnonzero((b > 0) & (squares < FARTHEST))
    if len(kept) == 0:
        return Z, b
    scaled, w = scaled[kept], b[kept] * np.exp(-squares[kept])
    near = ((near - origin) * unit).clip(-FARTHEST, FARTHEST)
    with serial_blas():  # cells are cut by the vectors' dot products with these typical rows
        directions = np.asarray(np.linalg.qr(near, "r"))
        cells = _cells((scaled @ directions.T).astype(np.float32), w, _count_cells(len(kept)))
    means, masses = _means(scaled, w, cells)
    weights = np.exp(np.log(masses) + squared_norms(means))
    return np.concatenate([origin + means / unit, Z[b < 0]]), np.concatenate([weights, b[b < 0]])


def _cells(Y: np.ndarray, w: Floats, n_cells: int) -> Indices:
    """Each row's cell, after one step of k-means on a sample."""
    sample = slice(None, None, max(len(Y) // (N_SHAPING_ROWS * n_cells), 1))
    seeds = evenly(Y, n_cells)
    return _nearest(Y, _means(Y[sample], w[sample], _nearest(Y[sample], seeds))[0])


def _nearest(Y: np.ndarray, centres: np.ndarray) -> Indices:
    # The nearest centre c has the largest y.c - |c|**2 / 2.
    terms = np.vstack([centres.T, -squared_norms(centres) / 2]).astype(np.float32)
    padded = np.hstack([Y, np.ones((len(Y), 1), np.float32)])
    seconds = len(centres) * SECONDS_PER_SCORE
    return in_parts(lambda some: (padded[some] @ terms).argmax(axis=1), len(Y), seconds, 512)


def _means(Y: np.ndarray, w: Floats, cells: Indices) -> tuple[Floats, Floats]:
    """The weighted mean and the mass of each cell that has any."""
    masses = np.bincount(cells, w).astype(np.float64)
    totals = sparse.csc_array((w, cells, np.arange(len(w) + 1)), (len(masses), len(w))) @ Y
    return totals[masses > 0] / masses[masses > 0, None], masses[masses > 0]
