"""The back end for stored measures."""

from dataclasses import dataclass
from typing import Any

from svdd.kernels.backends import stored_sweep
from svdd.kernels.backends.base import Columns, LineBackend
from svdd.kernels.backends.stored_sweep import StoredTable
from svdd.runtime.arrays import Floats, Indices, Matrix, dense, read_only


@dataclass(frozen=True)
class StoredBackend(LineBackend[StoredTable]):
    """Each row holds its own measures to all of Z. With ``needs_squaring``, they are distances."""

    needs_squaring: bool
    square: Floats | None = None  # the measures among Z, which only training has

    @property
    def own(self) -> StoredTable:
        assert self.square is not None
        return self.read(self.square)

    def read(self, X: Matrix) -> StoredTable:
        return StoredTable(read_only(dense(X)).ravel(), X.shape[1], self.needs_squaring)

    def block(self, table: StoredTable, rows: Indices, pack: Columns) -> Floats:
        along = table._replace(stride=1)
        return self._lines(along, pack.columns, table, read_only(rows), pack.weights)

    def product(self, table: StoredTable, rows: Indices, pack: Columns) -> Floats:
        return self._lines(table, rows, table._replace(stride=1), *pack)[0]

    def mirrored_product(self, table: StoredTable, columns: Indices, pack: Columns) -> Floats:
        """The weighted sum of the table's rows ``pack.columns``, which reads along memory."""
        return self._lines(table._replace(stride=1), columns, table, *pack)[0]

    def _sweep(self, *arguments: Any) -> None:
        stored_sweep.sweep_stored(*arguments)
