"""Kernel matrices that are never held whole: they give blocks and products on request."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from svdd.kernels import sweeps
from svdd.kernels.profiles import Profile
from svdd.kernels.sweeps import LANES, DenseTable, SparseTable, StoredTable
from svdd.kernels.tables import as_tables
from svdd.runtime.arrays import Floats, Indices, Matrix, read_only
from svdd.runtime.threads import spread

Table = DenseTable | SparseTable | StoredTable
SWEEPS: dict[type, Callable[..., None]] = {
    DenseTable: sweeps.sweep_dense,
    SparseTable: sweeps.sweep_sparse,
    StoredTable: sweeps.sweep_stored,
}
NO_WEIGHTS = np.empty((0, 0))
# Rough costs on one core. They only decide how work is cut into pieces.
SECONDS_PER_VALUE, SECONDS_PER_TERM = 1e-9, 6e-11
PACKING_COST = 10  # moving a row into its lane, in kernel values


def padded(n_rows: int) -> int:
    """The next whole number of panels, in rows."""
    return n_rows + -n_rows % LANES


class KernelMatrix(ABC):
    """The kernel values between the rows of two sets."""

    @abstractmethod
    def block(self, rows: Indices, columns: Indices) -> Floats:
        """``K[rows][:, columns]``."""

    @abstractmethod
    def product(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        """``weights @ K[rows][:, columns].T``, with one row of ``weights`` for each sum."""


@dataclass(frozen=True)
class CompiledMatrix(KernelMatrix):
    """A built-in or precomputed kernel, evaluated by the threaded sweeps."""

    left: Table
    right: Table
    profile: Profile

    @classmethod
    def between(cls, X: Matrix, Z: Matrix, profile: Profile) -> "CompiledMatrix":
        """The profile applied to the measures between two sets of rows."""
        left, right = as_tables(X, Z, profile.radial)
        return cls(left, right, profile)

    @classmethod
    def stored(cls, values: Floats, profile: Profile, needs_squaring: bool) -> "CompiledMatrix":
        """The profile applied to a matrix of ready measures."""
        flat = read_only(values).ravel()
        left = StoredTable(flat, values.shape[1], needs_squaring)
        return cls(left, StoredTable(flat, 1, needs_squaring), profile)

    @property
    def n_terms(self) -> float:
        """The multiply-adds that one distance or dot product takes."""
        if isinstance(self.right, SparseTable):
            return len(self.right.values) / len(self.right.norms)
        return self.right.values.shape[1] if isinstance(self.right, DenseTable) else 1

    def with_profile(self, profile: Profile) -> "CompiledMatrix":
        """Another function of the same measures."""
        return replace(self, profile=profile)

    def block(self, rows: Indices, columns: Indices, out: Floats | None = None) -> Floats:
        """``out``, if given, is as wide as `padded` makes the columns."""
        out = np.empty((len(rows), padded(len(columns)))) if out is None else out
        self._sweep(self.right, columns, self.left, rows, NO_WEIGHTS, out)
        return out[:, : len(columns)]

    def product(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        if len(rows) <= LANES // 8:  # so few rows would leave most lanes idle
            return np.einsum("js,is->ji", weights, self.block(rows, columns))
        out = np.zeros((len(weights), padded(len(rows))))
        self._sweep(self.left, rows, self.right, columns, np.array(weights, order="C"), out)
        return out[:, : len(rows)]

    def _sweep(
        self,
        lanes: Table,
        rows: Indices,
        table: Table,
        sources: Indices,
        weights: Floats,
        out: Floats,
    ) -> None:
        sweep = SWEEPS[type(table)]
        arguments = lanes, read_only(rows), table, read_only(sources), self.profile, weights, out
        each = SECONDS_PER_VALUE + SECONDS_PER_TERM * (self.n_terms + len(weights))
        seconds = len(rows) * (len(sources) + PACKING_COST) * each
        spread(lambda first, stop: sweep(*arguments, first, stop), out.shape[1] // LANES, seconds)


@dataclass(frozen=True)
class LinearMatrix(KernelMatrix):
    """The linear kernel, whose weighted columns collapse into a single row."""

    X: Matrix
    Z: Matrix
    dot_products: CompiledMatrix

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return self.dot_products.block(rows, columns)

    def product(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        normals = _dots(weights, self.Z[columns].T)
        if 4 * len(rows) > self.X.shape[0]:  # cheaper than copying the rows out
            return _dots(normals, self.X)[:, rows]
        return _dots(normals, self.X[rows])


def _dots(vectors: Floats, X: Matrix) -> Floats:
    """``vectors @ X.T`` without BLAS, whose threads would ignore ``n_jobs``."""
    return (X @ vectors.T).T if sparse.issparse(X) else np.einsum("jk,ik->ji", vectors, X)


@dataclass(frozen=True)
class CallableMatrix(KernelMatrix):
    """A user's ``kernel(X, Z)``, called on tiles from the calling thread alone."""

    function: Callable[[Any, Any], Any]
    X: Matrix
    Z: Matrix
    TILE = 1024

    def block(self, rows: Indices, columns: Indices) -> Floats:
        values = self.function(self.X[rows], self.Z[columns])
        values = np.asarray(values.toarray() if sparse.issparse(values) else values, np.float64)
        if values.shape != (len(rows), len(columns)):
            raise ValueError(
                "A callable kernel(X, Z) must return a matrix of shape (len(X), len(Z)) = "
                f"{(len(rows), len(columns))}, but it returned shape {values.shape}."
            )
        if not np.isfinite(values).all():
            raise ValueError("The callable kernel returned NaN or infinity; it must be finite.")
        return values

    def product(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        out = np.zeros((len(weights), len(rows)))
        for i in range(0, len(rows), self.TILE):
            for j in range(0, len(columns), self.TILE):
                tile = self.block(rows[i : i + self.TILE], columns[j : j + self.TILE])
                out[:, i : i + self.TILE] += weights[:, j : j + self.TILE] @ tile.T
        return out
