"""A weighted sum of kernel functions, and the quickest ways to tell its side of a level."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from svdd.inputs.structure import dense_if_full
from svdd.kernels.backends.base import Backend
from svdd.kernels.backends.costs import SECONDS_PER_VALUE
from svdd.kernels.backends.dense import DenseBackend
from svdd.kernels.backends.sparse import SparseBackend
from svdd.kernels.basis import MIN_FLOAT32_VALUES, Basis
from svdd.kernels.bounds.jensen import FLOOR_ROWS, SECONDS_PER_FLOOR, Floor, could_pay, pays
from svdd.kernels.kernel import Kernel
from svdd.kernels.origins import squared_norms, subtract_row, trial_rows, typical_row
from svdd.runtime.arrays import Floats, Indices, Matrix, dense, read_only
from svdd.runtime.threads import in_parts, take_rows

# The sparse sweep takes as long for one row as for a whole line of them. So a single row is faster
# in the dense sweep, if the vectors have at least this share of their cells filled.
MIN_DENSITY_FOR_ONE_ROW = 0.15


@dataclass
class Expansion:
    """The function ``sum_j weights[j] * k(x, z[j])``."""

    basis: Basis
    weights: Floats
    # A lower bound on it. The first large batch shapes it, and later ones reuse it.
    _floor: Floor | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        self.basis.check_weights(self.weights)

    def merged(self) -> Expansion:
        """The same function, with one term for all the copies of a vector."""
        repeats = self.basis.repeats(self.weights > 0)
        if repeats is None:
            return self
        return Expansion(self.basis.take(repeats.index), repeats.add_up(self.weights))

    def sums(self, X: Matrix) -> Floats:
        """Its value at each row."""
        if len(self.weights) == 0:
            return np.zeros(X.shape[0])
        if X.shape[0] == 1 and self._for_one_row is not None:
            self.basis.check(X)
            backend, pack = self._for_one_row
            return backend.product(backend.read(X), np.arange(1), pack)
        table, rows = self.basis.read(X)
        return self._exact_sums(table, rows)

    def as_textbook(self, sums: Floats) -> Floats:
        """What these `sums` would be with the textbook's radial kernel."""
        return sums + self.basis.kernel.shift * self.weights.sum()

    def sums_beside(self, X: Matrix, level: float, margin: float | None = None) -> Floats:
        """Values that may be far from `sums`, but lie on the same side of ``level``.

        With a ``margin``, they are exact that close to the level, and the same in any batch.
        """
        is_single_row = X.shape[0] == 1 and margin is None  # it is soonest done exactly
        if is_single_row or not self.weights.any():
            return self.sums(X)
        if margin is not None:
            return self._settled_sums(X, level, margin)
        floor = self._floor_that_pays(X, level)
        if floor is None:
            return self._settled_sums(X, level, margin=None)
        rows = np.arange(X.shape[0])

        def floors_or_sums(part: slice) -> Floats:
            """Where the floor is above the level, so is the sum. The other rows need theirs."""
            values = floor(X, rows[part])
            unproven = np.flatnonzero(values <= level)
            if len(unproven):
                rest = take_rows(X, part.start + unproven)
                values[unproven] = self._settled_sums(rest, level, margin=0.0)
            return values

        seconds_per_row = SECONDS_PER_FLOOR + len(self.weights) * SECONDS_PER_VALUE
        return in_parts(floors_or_sums, len(rows), seconds_per_row, FLOOR_ROWS)

    def _floor_that_pays(self, X: Matrix, level: float) -> Floor | None:
        """A lower bound on the sums, if it is cheap and puts enough of ``X`` above the level."""
        basis = self.basis
        n_rows = X.shape[0]
        if n_rows * len(basis) < MIN_FLOAT32_VALUES or basis.float32 is None:
            return None
        basis.check(X)
        seconds_per_value = basis.float32.backend.seconds_per_value
        if not could_pay(self.weights, X.shape[1], n_rows, seconds_per_value):
            return None
        trial = np.arange(n_rows)[trial_rows(n_rows)]
        if self._floor is None:
            self._floor = Floor(basis.vectors, self.weights, basis.kernel.gamma, X[trial])
        return self._floor if pays(self._floor, X, trial, level) else None

    def _settled_sums(self, X: Matrix, level: float, margin: float | None) -> Floats:
        """Sums in float32, but exact wherever they could be within the margin of the level."""

        def in_float32(table: object, rows: Indices) -> tuple[Floats, Floats]:
            backend, pack, mass = self._in_float32
            with np.errstate(all="ignore"):  # far rows give anything, and have no error bound
                sums = mass * backend.product(table, rows, pack)
                slack = (np.abs(sums - level) - (margin or 0.0)) / mass
            return sums, slack

        same_in_any_batch = margin is not None
        return self.basis.settle(X, in_float32, self._exact_sums, same_in_any_batch)

    def _exact_sums(self, table: object, rows: Indices) -> Floats:
        return self.basis.backend.product(table, rows, self._pack)

    @cached_property
    def _pack(self) -> object:
        return self.basis.backend.pack(self.basis.columns, np.asarray(self.weights, np.float64))

    @cached_property
    def _in_float32(self) -> tuple[Backend, object, float]:
        """The back end, its pack of ``weights / mass``, and the mass: the sum of their sizes."""
        assert self.basis.float32 is not None
        backend = self.basis.float32.backend
        mass = float(np.abs(self.weights).sum())
        pack = backend.pack(self.basis.columns, self.weights / mass)
        return backend, pack, mass

    @cached_property
    def _for_one_row(self) -> tuple[Backend, object] | None:
        """A dense back end and its pack, if those beat a sparse back end on a single row."""
        usual = self.basis.backend
        if not isinstance(usual, SparseBackend):
            return None
        Z = self.basis.vectors
        if len(usual.table.values) < MIN_DENSITY_FOR_ONE_ROW * math.prod(Z.shape):
            return None
        origin = dense(typical_row(Z)).ravel() if usual.profile.radial else np.zeros(Z.shape[1])
        backend = DenseBackend(usual.profile, read_only(dense(Z)), origin)
        pack = backend.pack(self.basis.columns, np.asarray(self.weights, np.float64))
        return backend, pack


# A user's kernel gives only whole blocks. These are small, yet repay the cost of a call.
DIAGONAL_TILE_ROWS = 32


def diagonal(kernel: Kernel, X: Matrix) -> Floats:
    """``k(x, x)`` for each row."""
    if kernel.radial:
        return np.zeros(X.shape[0])
    if kernel.precomputed:
        return np.array(X.diagonal())
    if callable(kernel.function):
        parts = []
        for start in range(0, X.shape[0], DIAGONAL_TILE_ROWS):
            rows = X[start : start + DIAGONAL_TILE_ROWS]
            parts.append(Basis(kernel, rows).values(rows).diagonal())
        return np.concatenate(parts)
    X = dense_if_full(X)
    if kernel.origin is not None:
        X = subtract_row(X, kernel.origin)
    norms = squared_norms(X)
    if kernel.function == "linear":
        return norms
    # The other kernels depend on x . x alone, so k(x, x) = k([x . x], [1]).
    against_one = Expansion(Basis(kernel, np.ones((1, 1))), np.ones(1))
    return against_one.sums(norms[:, None])
