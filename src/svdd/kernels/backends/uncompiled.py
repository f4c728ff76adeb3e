"""The back ends that need no sweep of their own: the linear kernel, and a user's function."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svdd.inputs.structure import dense_if_full, narrowed, used_columns
from svdd.kernels.backends.base import Backend, Columns, ProfileBackend
from svdd.kernels.kernel import KernelFunction
from svdd.kernels.origins import subtract_row
from svdd.runtime.arrays import Floats, Indices, Matrix, dense

TILE = 1024  # the most rows on each side of one call to a user's function
FEW_ROWS = 0.25  # below this share, copying rows out is cheaper than a product with all of them


class LinearTable:
    """Rows measured from the origin, in each form only once it is needed."""

    def __init__(self, X: Matrix, backend: LinearBackend) -> None:
        self.X, self.dots, self.used = X, backend.dots, backend.used

    @cached_property
    def for_blocks(self) -> object:
        return self.dots.read(self.X)

    @cached_property
    def for_products(self) -> Matrix:
        if self.used is None:
            return self.X
        return narrowed(sparse.csr_array(self.X), self.used)[0]


class Normal(NamedTuple):
    """The weighted sum of some rows."""

    values: Floats


@dataclass(frozen=True)
class LinearBackend(Backend[LinearTable, object]):
    """The linear kernel, whose weighted columns collapse into a single row."""

    Z: Matrix  # measured from the origin
    origin: Matrix | None
    dots: ProfileBackend

    @cached_property
    def used(self) -> Indices | None:
        return None if isinstance(self.Z, np.ndarray) else used_columns(self.Z)

    @cached_property
    def own(self) -> LinearTable:
        table = LinearTable(self.Z, self)
        table.for_blocks = self.dots.own
        return table

    def read(self, X: Matrix) -> LinearTable:
        X = dense_if_full(X)
        return LinearTable(X if self.origin is None else subtract_row(X, self.origin), self)

    def pack(self, columns: Indices, weights: Floats | None = None) -> object:
        if weights is None:
            return self.dots.pack(columns)
        return Normal(_times(self.own.for_products[columns].T, weights))

    def block(self, table: LinearTable, rows: Indices, pack: object) -> Floats:
        return self.dots.block(table.for_blocks, rows, pack)

    def product(self, table: LinearTable, rows: Indices, pack: object) -> Floats:
        assert isinstance(pack, Normal)
        X = table.for_products
        if len(rows) < FEW_ROWS * X.shape[0]:
            return _times(X[rows], pack.values)
        return _times(X, pack.values)[rows]


def _times(X: Matrix, vector: Floats) -> Floats:
    """``X @ vector`` without BLAS, whose threads would ignore ``n_jobs``."""
    return np.einsum("ik,k->i", X, vector) if isinstance(X, np.ndarray) else X @ vector


def _given(rows: Matrix) -> Matrix:
    """Objects go back to the user's function as the list that they came in."""
    return rows.tolist() if rows.dtype == object else rows


@dataclass(frozen=True)
class CallableBackend(Backend[Matrix, Columns]):
    """A user's ``kernel(X, Z)``, called on tiles from the calling thread alone."""

    function: KernelFunction
    Z: Matrix

    @property
    def own(self) -> Matrix:
        return self.Z

    def read(self, X: Matrix) -> Matrix:
        return X

    def pack(self, columns: Indices, weights: Floats | None = None) -> Columns:
        return Columns.of(columns, weights, np.float64)

    def block(self, table: Matrix, rows: Indices, pack: Columns) -> Floats:
        values = np.asarray(
            dense(self.function(_given(table[rows]), _given(self.Z[pack.columns]))), np.float64
        )
        if values.shape != (expected := (len(rows), len(pack.columns))):
            raise ValueError(
                "A callable kernel(X, Z) must return a matrix of shape (len(X), len(Z)) = "
                f"{expected}, but it returned shape {values.shape}."
            )
        if not np.isfinite(values).all():
            raise ValueError("The callable kernel returned NaN or infinity; it must be finite.")
        return np.ascontiguousarray(values)

    def product(self, table: Matrix, rows: Indices, pack: Columns) -> Floats:
        out = np.zeros(len(rows))
        for i in range(0, len(rows), TILE):
            for j in range(0, len(pack.columns), TILE):
                tile = self.block(table, rows[i : i + TILE], self.pack(pack.columns[j : j + TILE]))
                out[i : i + TILE] += tile @ pack.weights[j : j + TILE]
        return out
