"""The back end for rows that are mostly zeros, once they are measured from an origin."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from svdd.inputs.structure import narrowed, used_columns
from svdd.kernels.backends.base import PlainPack
from svdd.kernels.backends.costs import SECONDS_PER_ENTRY, SECONDS_PER_VALUE
from svdd.kernels.backends.lines import LINE_BYTES, LineBackend
from svdd.kernels.backends.sparse_sweep import SparseTable, compress, sweep_sparse
from svdd.kernels.origins import row_sums, squared_norms, subtract_row
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Floats, Indices, Matrix, dense, read_only


@dataclass(frozen=True)
class SparseBackend(LineBackend[SparseTable]):
    """Reads dense and sparse rows alike, and keeps only where they differ from the origin."""

    origin: Matrix | None
    used: Indices | None  # the columns that Z uses, if it leaves most of them empty
    table: SparseTable  # Z

    @classmethod
    def of(cls, profile: Profile, Z: Matrix, origin: Matrix | None) -> Self:
        used = None if isinstance(Z, np.ndarray) else used_columns(Z)
        return cls(profile, origin, used, _as_table(Z, origin, used))

    @property
    def own(self) -> SparseTable:
        return self.table

    @property
    def seconds_per_value(self) -> float:
        entries_per_row = len(self.table.values) / len(self.table.norms)
        return SECONDS_PER_VALUE + SECONDS_PER_ENTRY * entries_per_row

    @cached_property
    def n_roundings(self) -> int:
        row_lengths = np.diff(self.table.starts)
        return int(row_lengths.max())

    def squared_norms(self, table: SparseTable, rows: Indices) -> Floats:
        return table.norms[rows]

    def read(self, X: Matrix) -> SparseTable:
        return _as_table(X, self.origin, self.used)

    def block(self, table: SparseTable, rows: Indices, pack: PlainPack) -> Floats:
        # The columns go in the lanes, so that the block needs no transposing. But filling lanes
        # is the dear part, so rows that fit in a single line go there instead.
        lanes = LINE_BYTES // np.dtype(np.float64).itemsize
        if len(rows) <= lanes < len(pack.columns):
            transposed = self._run(table, rows, self.table, pack.columns, pack.weights)
            return np.ascontiguousarray(transposed.T)
        return self._run(self.table, pack.columns, table, rows, pack.weights)

    def product(self, table: SparseTable, rows: Indices, pack: PlainPack) -> Floats:
        return self._run(table, rows, self.table, pack.columns, pack.weights)[0]

    @property
    def _sweep(self) -> Callable[..., None]:
        return sweep_sparse


def _as_table(X: Matrix, origin: Matrix | None, used: Indices | None) -> SparseTable:
    """``X - origin``, in the columns that are ``used``."""
    if isinstance(X, np.ndarray):
        if used is None:
            return _compressed(X, origin)
        X = sparse.csr_array(X)
    if origin is not None:
        X = subtract_row(X, origin)
    assert not isinstance(X, np.ndarray)
    norms = squared_norms(X)
    left_out_norms = np.zeros(X.shape[0])
    if used is not None:
        kept, is_kept = narrowed(X, used)
        left_out_squares = np.where(is_kept, 0.0, X.data**2)
        left_out_norms = row_sums(left_out_squares, X.indptr)
        X = kept
    # Copies, in one type of index, so that all input shares one compiled loop.
    return SparseTable(
        values=np.array(X.data),
        features=X.indices.astype(np.intp),
        starts=X.indptr.astype(np.intp),
        norms=norms,
        left_out_norms=left_out_norms,
        n_features=X.shape[1],
    )


def _compressed(X: Floats, origin: Matrix | None) -> SparseTable:
    """The dense ``X - origin``, without a dense copy."""
    n_rows, n_features = X.shape
    centre = np.zeros(n_features) if origin is None else dense(origin).flatten()
    size = np.count_nonzero(centre != X) + 1  # `compress` needs a spare entry
    table = SparseTable(
        values=np.empty(size),
        features=np.empty(size, np.intp),
        starts=np.zeros(n_rows + 1, np.intp),
        norms=np.zeros(n_rows),
        left_out_norms=np.zeros(n_rows),
        n_features=n_features,
    )
    compress(read_only(X), centre, table)
    return table
