"""A weighted sum of kernel functions, and the quickest ways to tell its side of a level."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from svdd.inputs.structure import dense_if_full
from svdd.kernels.backends.base import Backend
from svdd.kernels.backends.costs import SECONDS_PER_VALUE
from svdd.kernels.backends.dense import DenseBackend
from svdd.kernels.backends.sparse import SparseBackend
from svdd.kernels.basis import MIN_FLOAT32_BATCH, Basis
from svdd.kernels.bounds.jensen import FLOOR_ROWS, SECONDS_PER_FLOOR, Floor, could_pay, pays
from svdd.kernels.kernel import Kernel
from svdd.kernels.origins import squared_norms, subtract_row, trial_rows, typical_row
from svdd.runtime.arrays import Floats, Indices, Matrix, dense, read_only
from svdd.runtime.threads import in_parts, take_rows

DIAGONAL_TILE = 32  # rows whose whole block is computed for the sake of its diagonal
FULL = 0.15  # the share of filled cells from which a single row is scored densely


@dataclass(frozen=True)
class Expansion:
    """The function ``sum_j weights[j] * k(x, z[j])``."""

    basis: Basis
    weights: Floats

    def __post_init__(self) -> None:
        if self.weights.shape != (len(self.basis),):
            raise ValueError(
                f"The model is damaged: it has {len(self.basis)} support vectors, but "
                f"coefficients of shape {self.weights.shape}."
            )

    def merged(self) -> Expansion:
        """The same function, with one term for all the copies of a vector."""
        if (found := self.basis.repeats(self.weights > 0)) is None:
            return self
        return Expansion(self.basis.take(found.index), found.add_up(self.weights))

    def sums(self, X: Matrix) -> Floats:
        """Its value at each row."""
        if len(self.weights) == 0:
            return np.zeros(X.shape[0])
        if X.shape[0] == 1 and self._for_one_row is not None:
            self.basis.check(X)
            backend, pack = self._for_one_row
            return backend.product(backend.read(X), np.arange(1), pack)
        return self.basis.backend.product(*self.basis.read(X), self._pack)

    @cached_property
    def _for_one_row(self) -> tuple[Backend, object] | None:
        """The sparse loop takes as long for one row as for a line of them, so dense may win."""
        own, Z = self.basis.backend, self.basis.vectors
        if not isinstance(own, SparseBackend) or len(own.table.values) < FULL * math.prod(Z.shape):
            return None
        origin = dense(typical_row(Z)).ravel() * own.profile.radial
        backend = DenseBackend(own.profile, read_only(dense(Z)), origin)
        return backend, backend.pack(self.basis.columns, np.asarray(self.weights, np.float64))

    def sums_beside(self, X: Matrix, level: float, margin: float | None = None) -> Floats:
        """Values that may be rough, but lie on the same side of ``level`` as `sums`.

        With a ``margin``, they are exact that close to it, and the same in any batch.
        """
        if (X.shape[0] == 1 and margin is None) or not self.weights.any():
            return self.sums(X)
        if margin is not None or (floor := self._floor_for(X, level)) is None:
            return self._rough_sums(X, level, margin)
        rows = np.arange(X.shape[0])

        def beside(some: slice) -> Floats:
            sums = floor(X, rows[some])
            if len(left := np.flatnonzero(sums <= level)):
                sums[left] = self._rough_sums(take_rows(X, left + some.start), level, 0.0)
            return sums

        seconds = SECONDS_PER_FLOOR + len(self.weights) * SECONDS_PER_VALUE
        return in_parts(beside, len(rows), seconds, FLOOR_ROWS)

    def _floor_for(self, X: Matrix, level: float) -> Floor | None:
        """A lower bound on the sums, if it pays. The first large batch shapes it for all."""
        basis, n_rows = self.basis, X.shape[0]
        if n_rows < MIN_FLOAT32_BATCH or basis.float32 is None:
            return None
        basis.check(X)
        if not could_pay(self.weights, X.shape[1], n_rows, basis.float32.backend.seconds_per_value):
            return None
        trial = np.arange(n_rows)[trial_rows(n_rows)]
        if not self._floors:
            self._floors.append(Floor(basis.vectors, self.weights, basis.kernel.gamma, X[trial]))
        return self._floors[0] if pays(self._floors[0], X, trial, level) else None

    @cached_property
    def _floors(self) -> list[Floor]:
        return []

    def _rough_sums(self, X: Matrix, level: float, margin: float | None) -> Floats:
        def roughly(table: object, rows: Indices) -> tuple[Floats, Floats]:
            backend, pack, mass = self._rough
            with np.errstate(all="ignore"):  # far rows give anything, and have no error bound
                sums = mass * backend.product(table, rows, pack)
                return sums, (np.abs(sums - level) - (margin or 0.0)) / mass

        exactly = partial(self.basis.backend.product, pack=self._pack)
        return self.basis.settle(X, roughly, exactly, is_steady=margin is not None)

    @cached_property
    def _rough(self) -> tuple[Backend, object, float]:
        assert self.basis.float32 is not None
        backend, mass = self.basis.float32.backend, float(np.abs(self.weights).sum())
        return backend, backend.pack(self.basis.columns, self.weights / mass), mass

    def as_textbook(self, sums: Floats) -> Floats:
        """What these `sums` would be with the textbook's radial kernel."""
        return sums + self.basis.kernel.shift * self.weights.sum()

    @cached_property
    def _pack(self) -> object:
        return self.basis.backend.pack(self.basis.columns, np.asarray(self.weights, np.float64))


def diagonal(kernel: Kernel, X: Matrix) -> Floats:
    """``k(x, x)`` for each row."""
    if kernel.radial:
        return np.zeros(X.shape[0])
    if kernel.precomputed:
        return np.array(X.diagonal())
    if callable(kernel.function):
        tiles = (X[start : start + DIAGONAL_TILE] for start in range(0, X.shape[0], DIAGONAL_TILE))
        return np.concatenate([Basis(kernel, rows).values(rows).diagonal() for rows in tiles])
    X = dense_if_full(X)
    norms = squared_norms(X if kernel.origin is None else subtract_row(X, kernel.origin))
    if kernel.function == "linear":
        return norms
    # The other kernels see x . x alone, which is the product of these one-column rows with 1.
    return Expansion(Basis(kernel, np.ones((1, 1))), np.ones(1)).sums(norms[:, None])
