"""The back end for the linear kernel, whose weighted sums need no kernel values.

sum_j weights[j] * (x . z[j]) = x . sum_j weights[j] * z[j]
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from svdd.inputs.structure import dense_if_full, narrowed, used_columns
from svdd.kernels.backends.base import Backend, ProfileBackend
from svdd.kernels.origins import subtract_row
from svdd.runtime.arrays import Floats, Indices, Matrix


class LinearTable:
    """Rows that are measured from the origin, in each of two forms only once it is needed."""

    def __init__(self, X: Matrix, backend: LinearBackend) -> None:
        self.X = X
        self.dot_products = backend.dot_products
        self.used = backend.used

    @cached_property
    def for_blocks(self) -> object:
        return self.dot_products.read(self.X)

    @cached_property
    def for_products(self) -> Matrix:
        if self.used is None:
            return self.X
        kept, _ = narrowed(sparse.csr_array(self.X), self.used)
        return kept


FEW_ROWS = 0.25  # below this share, copying rows out is cheaper than a product with all of them


@dataclass(frozen=True)
class LinearBackend(Backend[LinearTable, object]):
    """For a product, its pack is the weighted sum of the rows. It passes blocks on."""

    Z: Matrix  # measured from the origin
    origin: Matrix | None
    dot_products: ProfileBackend  # for blocks

    @cached_property
    def used(self) -> Indices | None:
        """The columns that Z uses, if it is sparse and leaves most of them empty."""
        return None if isinstance(self.Z, np.ndarray) else used_columns(self.Z)

    @cached_property
    def own(self) -> LinearTable:
        table = LinearTable(self.Z, self)
        table.for_blocks = self.dot_products.own  # which is read already
        return table

    def read(self, X: Matrix) -> LinearTable:
        X = dense_if_full(X)
        if self.origin is not None:
            X = subtract_row(X, self.origin)
        return LinearTable(X, self)

    def pack(self, columns: Indices, weights: Floats | None = None) -> object:
        if weights is None:
            return self.dot_products.pack(columns)
        vectors = self.own.for_products[columns]
        return _multiply(vectors.T, weights)

    def block(self, table: LinearTable, rows: Indices, pack: object) -> Floats:
        return self.dot_products.block(table.for_blocks, rows, pack)

    def product(self, table: LinearTable, rows: Indices, pack: object) -> Floats:
        assert isinstance(pack, np.ndarray)
        X = table.for_products
        if len(rows) < FEW_ROWS * X.shape[0]:
            return _multiply(X[rows], pack)
        return _multiply(X, pack)[rows]


def _multiply(X: Matrix, vector: Floats) -> Floats:
    """``X @ vector`` without BLAS, whose threads would ignore ``n_jobs``."""
    if isinstance(X, np.ndarray):
        return np.einsum("ik,k->i", X, vector)
    return X @ vector
