"""A kernel against fixed rows z[j], which are packed once and then score any number of rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from svdd.inputs.merging import MergedRows, merge_rows
from svdd.inputs.numbers import as_matrix
from svdd.inputs.structure import as_csr, dense_if_full
from svdd.kernels.backends import Backend, DenseBackend, SparseBackend
from svdd.kernels.chooser import kernel_backend
from svdd.kernels.jensen import FLOOR_ROWS, SECONDS_PER_FLOOR, Floor, could_pay, pays
from svdd.kernels.kernel import Kernel
from svdd.kernels.origins import squared_norms, subtract_row, trial_rows, typical_row
from svdd.kernels.rough import Rough
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix, dense, read_only
from svdd.runtime.threads import in_parts, take_rows

DIAGONAL_TILE = 32  # rows whose whole block is computed for the sake of its diagonal
MIN_MERGED_VECTORS = 256
FULL = 0.15  # the share of filled cells from which a single row is scored densely
# Float32 pays for a batch this large, if it settles this share of a few of its rows.
MIN_ROUGH_BATCH, MIN_ROUGH_VALUES, MIN_SETTLED_SHARE = 256, 500_000, 0.6


@dataclass(frozen=True)
class Basis:
    """The functions ``k(x, z[j])``."""

    kernel: Kernel
    vectors: Matrix  # the rows z[j]; none for a precomputed kernel
    positions: Indices | None = None  # for a precomputed kernel, their columns in its input

    @classmethod
    def among(cls, kernel: Kernel, X: Matrix, rows: Indices) -> "Basis":
        """A copy of some training rows."""
        return (
            cls(kernel, np.empty((0, 0)), rows)
            if kernel.precomputed
            else cls(kernel, take_rows(X, rows))
        )

    @classmethod
    def checked(cls, kernel: Kernel, vectors: Matrix, positions: ArrayLike) -> "Basis":
        """A basis from an estimator's attributes, which anyone may have changed."""
        if kernel.precomputed:
            return cls(kernel, np.empty((0, 0)), np.array(positions, np.intp).ravel())
        if callable(kernel.function) or vectors.shape[0] == 0:
            return cls(kernel, vectors)
        if kernel.origin is not None and kernel.origin.shape[-1] != vectors.shape[-1]:
            raise ValueError("The model is damaged: its support vectors lack some columns.")
        return cls(
            kernel, as_matrix(vectors if isinstance(vectors, np.ndarray) else as_csr(vectors))
        )

    def __len__(self) -> int:
        return self.vectors.shape[0] if self.positions is None else len(self.positions)

    def take(self, rows: Indices | Mask) -> "Basis":
        if self.positions is None:
            return Basis(self.kernel, self.vectors[rows])
        return Basis(self.kernel, self.vectors, self.positions[rows])

    def repeats(self, labels: Indices | Mask) -> MergedRows | None:
        """The vectors that are equal and have one label, if merging them would save time."""
        if len(self) < MIN_MERGED_VECTORS or self.positions is not None:
            return None
        merged = merge_rows(self.vectors, labels.astype(np.intp), np.ones(len(self)))
        return merged if len(merged.index) < len(self) else None

    @cached_property
    def backend(self) -> Backend:
        return kernel_backend(self.kernel, self.vectors)

    @cached_property
    def columns(self) -> Indices:
        return np.arange(len(self)) if self.positions is None else self.positions

    @property
    def row_width(self) -> int:
        """How many values a row takes while it is scored, even if it came sparse."""
        return self.vectors.shape[1] if len(self) and isinstance(self.backend, DenseBackend) else 1

    def check(self, X: Matrix) -> None:
        """The compiled loops trust the shapes, so rows that do not fit stop here."""
        if self.positions is not None:
            fits = self.positions.min(initial=0) >= 0 and self.positions.max(initial=0) < X.shape[1]
        else:
            fits = callable(self.kernel.function) or X.shape[1:] == self.vectors.shape[1:]
        if not fits:
            raise ValueError("The model is damaged: its support vectors do not match its columns.")

    def read(self, X: Matrix) -> tuple[object, Indices]:
        """A table of ``X``, and all its rows."""
        self.check(X)
        return self.backend.read(X), np.arange(X.shape[0])

    def values(self, X: Matrix) -> Floats:
        """``k(x, z[j])`` for each row ``x`` and each ``j``."""
        return self.block(*self.read(X))

    def settle(
        self,
        X: Matrix,
        roughly: Callable[[object, Indices], tuple[np.ndarray, Floats]],
        exactly: Callable[[object, Indices], np.ndarray],
        is_steady: bool = False,
    ) -> np.ndarray:
        """The results of ``exactly``, or those of ``roughly`` where float32 cannot have misled it.

        Both take a table and some of its rows. ``roughly`` also returns each row's slack: how far
        its kernel values could be off without changing what is decided. Unless it ``is_steady``,
        the choice between them also depends on the batch.
        """
        table, rows = self.read(X)
        is_small = len(rows) < MIN_ROUGH_BATCH or len(rows) * len(self) < MIN_ROUGH_VALUES
        if (is_small and not is_steady) or self.rough is None:
            return exactly(table, rows)
        errors, trial = self.rough.errors(table, rows), rows[trial_rows(len(rows))]
        if not is_steady and np.mean(roughly(table, trial)[1] > errors[trial]) < MIN_SETTLED_SHARE:
            return exactly(table, rows)
        results, slack = roughly(table, rows)
        if len(unsure := np.flatnonzero(~(slack > errors))):
            results[unsure] = exactly(table, unsure)
        return results

    def block(self, table: object, rows: Indices) -> Floats:
        return self.backend.block(table, rows, self._pack)

    def rough_block(self, table: object, rows: Indices) -> Floats:
        assert self.rough is not None
        return self.rough.backend.block(table, rows, self._rough_pack)

    @cached_property
    def rough(self) -> Rough | None:
        """However far out the vectors lie, since the bound depends on the scored rows alone."""
        return (
            Rough.of(self.backend, self.columns, np.inf)
            if len(self) and self.positions is None
            else None
        )

    @cached_property
    def _pack(self) -> object:
        return self.backend.pack(self.columns)

    @cached_property
    def _rough_pack(self) -> object:
        assert self.rough is not None
        return self.rough.backend.pack(self.columns)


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

    def merged(self) -> "Expansion":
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
        if not self.weights.any():
            return self.sums(X)
        if margin is not None or (floor := self._floor_for(X, level)) is None:
            return self._rough_sums(X, level, margin)
        rows = np.arange(X.shape[0])
        sums = in_parts(lambda some: floor(X, rows[some]), len(rows), SECONDS_PER_FLOOR, FLOOR_ROWS)
        if len(left := np.flatnonzero(sums <= level)):
            sums[left] = self._rough_sums(take_rows(X, left), level, None)
        return sums

    def _floor_for(self, X: Matrix, level: float) -> Floor | None:
        """A lower bound on the sums, if it pays. The first large batch shapes it for all."""
        basis, n_rows = self.basis, X.shape[0]
        if n_rows < MIN_ROUGH_BATCH or basis.rough is None:
            return None
        basis.check(X)
        if not could_pay(self.weights, X.shape[1], n_rows, basis.rough.backend.seconds_per_value):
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
        assert self.basis.rough is not None
        backend, mass = self.basis.rough.backend, float(np.abs(self.weights).sum())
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
