"""A few terms whose sum is below that of a Gaussian expansion everywhere, by Jensen's inequality.

Measure lengths in units of sigma, from any origin, and let ``w[j] = b[j] exp(-|z[j]|**2)`` for
positive coefficients b. Take any *cell* of the vectors, whose mean under the weights w is u. The
exponential is convex, so

    sum_j b[j] k(x, z[j]) = exp(-|x|**2) sum_j w[j] exp(2 x.z[j]) >= sum(w) exp(|u|**2) k(x, u).

The two sides are close if ``x.z`` varies little within a cell, for the rows x that are scored.
The *floor* has one such term for each cell.
"""

import math

import numpy as np
from scipy import sparse

from svdd.inputs.sampling import evenly
from svdd.kernels.backends.costs import PACKING_COST, seconds_per_dense_value
from svdd.kernels.backends.dense import DenseBackend
from svdd.kernels.bounds.float32 import Float32Backend
from svdd.kernels.origins import squared_norms, typical_row
from svdd.kernels.profiles import GAUSSIAN, Profile
from svdd.runtime.arrays import Floats, Indices, Matrix, dense, read_only
from svdd.runtime.blas import serial_blas
from svdd.runtime.threads import in_parts

# Callers take the floor of this many rows at a time, so that each part stays in the cache.
FLOOR_ROWS = 4096
SECONDS_PER_FLOOR = 1e-7  # for one row


class Floor:
    """For any row, a number that is at most ``sum_j b[j] (k(x, Z[j]) - 1)``.

    It is closest for rows like the ``typical`` ones, and is computed in float32.
    """

    def __init__(self, Z: Matrix, b: Floats, gamma: float, typical: Matrix) -> None:
        vectors, weights = _lower_terms(dense(Z), b, gamma, dense(typical))
        profile = Profile(radial=True, shape=GAUSSIAN, gamma=gamma, shift=0.0)
        origin = typical_row(vectors)
        backend = DenseBackend(profile, read_only(vectors), origin).in_float32()
        self.float32 = Float32Backend(backend, backend.n_roundings)
        self.mass = np.abs(weights).sum()
        self.pack = backend.pack(np.arange(len(vectors)), weights / self.mass)
        # The cells' means are rounded to the columns' offsets, and a kernel's slope is below 1.
        rounding = np.spacing(np.abs(origin).sum()) * math.sqrt(gamma)
        self.offset = b.sum() + 2 * rounding * self.mass

    def __call__(self, X: Matrix, rows: Indices) -> Floats:
        """The floor of each of ``X[rows]``."""
        if not isinstance(X, np.ndarray):
            X = dense(X[rows])
            rows = np.arange(len(rows))
        table = read_only(X)
        sums = self.float32.backend.product(table, rows, self.pack)
        errors = self.float32.errors(table, rows)
        # Far rows give anything, and have no error bound. But no sum of these weights is below -1.
        with np.errstate(invalid="ignore"):
            least_sums = np.fmax(sums - errors, -1.0)
        return self.mass * least_sums - self.offset


# Whether a floor pays

# A floor may cost this share of the true sums' time, and must then spare that share of the rows.
BREAK_EVEN_SHARE = 0.3
MAX_FEATURES = 2048  # sparse rows are made dense, FLOOR_ROWS at a time, which is then 64 MB
BUILDING_COST = 3  # dealing one vector into its cell takes as long as the floors of so many rows
SECONDS_TO_BUILD = 1e-3  # for even the smallest floor


def could_pay(b: Floats, n_features: int, n_rows: int, seconds_per_value: float) -> bool:
    """Whether a floor for these coefficients costs little beside their sums on so many rows."""
    if n_features > MAX_FEATURES:
        return False
    n_terms = _count_cells(len(b)) + int(np.sum(b < 0))
    seconds_per_row = (n_terms + PACKING_COST) * seconds_per_dense_value(n_features)
    floor_seconds = seconds_per_row * (n_rows + BUILDING_COST * len(b)) + SECONDS_TO_BUILD
    sum_seconds = n_rows * len(b) * seconds_per_value
    return floor_seconds < BREAK_EVEN_SHARE * sum_seconds


def pays(floor: Floor, X: Matrix, rows: Indices, levels: Floats | float) -> bool:
    """Whether it puts enough of a trial's ``rows`` above their levels."""
    is_proven = floor(X, rows) > levels
    return bool(np.mean(is_proven) > BREAK_EVEN_SHARE)


# Building a floor

MAX_CELLS = 256  # more cells prove more rows, but each costs a kernel value for every row


def _count_cells(n_vectors: int) -> int:
    return min(int(2 * math.sqrt(n_vectors)), MAX_CELLS)


NEAR_SHARE = 0.9  # of the typical rows; the farthest would pull the origin away from the data
FARTHEST = 400.0  # a squared length; beyond it w would underflow, and the term is left out


def _lower_terms(Z: Floats, b: Floats, gamma: float, typical: Floats) -> tuple[Floats, Floats]:
    """The vectors and the weights of the lower sum. Negative terms stay as they are."""
    nearest_first = np.argsort(squared_norms(typical - typical_row(typical)))
    n_near = math.ceil(NEAR_SHARE * len(typical))
    near = typical[nearest_first[:n_near]]
    origin = near.mean(axis=0)
    inverse_sigma = math.sqrt(gamma)

    z = (Z - origin) * inverse_sigma
    squares = squared_norms(z)
    kept = np.flatnonzero((b > 0) & (squares < FARTHEST))
    if len(kept) == 0:
        return Z, b
    z = z[kept]
    w = b[kept] * np.exp(-squares[kept])

    # The vectors in a cell should have like dot products with the typical rows x. With x = Q R,
    # distances between the vectors' ``R z`` are those between their dot products.
    x = (near - origin) * inverse_sigma
    x = x.clip(-FARTHEST, FARTHEST)  # so that float32 does not overflow
    with serial_blas():
        R = np.asarray(np.linalg.qr(x, mode="r"))
        points = (z @ R.T).astype(np.float32)
        cells = _cluster(points, w, _count_cells(len(kept)))

    u, masses = _cell_means(z, w, cells)
    cell_vectors = origin + u / inverse_sigma
    cell_weights = np.exp(np.log(masses) + squared_norms(u))  # the factors alone are far from 1
    is_negative = b < 0
    vectors = np.concatenate([cell_vectors, Z[is_negative]])
    weights = np.concatenate([cell_weights, b[is_negative]])
    return vectors, weights


SAMPLED_PER_CELL = 16  # enough points to place a cell's centre


def _cluster(points: np.ndarray, w: Floats, n_cells: int) -> Indices:
    """Each point's cell, after one step of k-means on a sample."""
    step = max(len(points) // (SAMPLED_PER_CELL * n_cells), 1)
    sample = points[::step]
    seeds = evenly(points, n_cells)
    centres, _ = _cell_means(sample, w[::step], _nearest_centres(sample, seeds))
    return _nearest_centres(points, centres)


SECONDS_PER_SCORE = 1e-9  # of one point against one centre
SCORED_POINTS = 512  # at a time, so that their scores stay in the cache


def _nearest_centres(points: np.ndarray, centres: np.ndarray) -> Indices:
    """For each point y, the centre c with the largest score ``y.c - |c|**2 / 2``."""
    # With a column of ones, a single product gives the scores.
    left = np.hstack([points, np.ones((len(points), 1), np.float32)])
    right = np.vstack([centres.T, -squared_norms(centres) / 2]).astype(np.float32)

    def nearest(part: slice) -> Indices:
        scores = left[part] @ right
        return scores.argmax(axis=1)

    return in_parts(nearest, len(points), len(centres) * SECONDS_PER_SCORE, SCORED_POINTS)


def _cell_means(points: np.ndarray, w: Floats, cells: Indices) -> tuple[Floats, Floats]:
    """The weighted mean and the total weight of each cell that has any."""
    masses = np.bincount(cells, w).astype(np.float64)
    # Column j of this matrix holds w[j], in the row of point j's cell.
    membership = sparse.csc_array((w, cells, np.arange(len(w) + 1)), (len(masses), len(w)))
    totals = membership @ points
    is_filled = masses > 0
    return totals[is_filled] / masses[is_filled, None], masses[is_filled]
