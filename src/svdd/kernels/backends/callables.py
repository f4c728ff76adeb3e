"""The back end for a kernel that the user gives as a function."""

from dataclasses import dataclass

import numpy as np

from svdd.kernels.backends.base import Backend, PlainPack
from svdd.kernels.kernel import KernelFunction
from svdd.runtime.arrays import Floats, Indices, Matrix, dense

TILE_ROWS = 1024  # on each side of a call in a product, so that its result is 8 MB at most


@dataclass(frozen=True)
class CallableBackend(Backend[Matrix, PlainPack]):
    """A user's ``kernel(X, Z)``, called on tiles from the calling thread alone."""

    function: KernelFunction
    Z: Matrix

    @property
    def own(self) -> Matrix:
        return self.Z

    def read(self, X: Matrix) -> Matrix:
        return X

    def pack(self, columns: Indices, weights: Floats | None = None) -> PlainPack:
        return PlainPack.of(columns, weights, np.float64)

    def block(self, table: Matrix, rows: Indices, pack: PlainPack) -> Floats:
        returned = self.function(_as_given(table[rows]), _as_given(self.Z[pack.columns]))
        values = np.asarray(dense(returned), np.float64)
        expected_shape = (len(rows), len(pack.columns))
        if values.shape != expected_shape:
            raise ValueError(
                "A callable kernel(X, Z) must return a matrix of shape (len(X), len(Z)) = "
                f"{expected_shape}, but it returned shape {values.shape}."
            )
        if not np.isfinite(values).all():
            raise ValueError("The callable kernel returned NaN or infinity; it must be finite.")
        return np.ascontiguousarray(values)

    def product(self, table: Matrix, rows: Indices, pack: PlainPack) -> Floats:
        sums = np.zeros(len(rows))
        for top in range(0, len(rows), TILE_ROWS):
            down = slice(top, top + TILE_ROWS)
            for left in range(0, len(pack.columns), TILE_ROWS):
                across = slice(left, left + TILE_ROWS)
                tile = self.block(table, rows[down], self.pack(pack.columns[across]))
                sums[down] += tile @ pack.weights[across]
        return sums


def _as_given(rows: Matrix) -> Matrix:
    """Objects go back to the user's function as the list that they came in."""
    return rows.tolist() if rows.dtype == object else rows
