"""The back end for sparse rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from svdd.inputs.structure import narrowed, used_columns
from svdd.kernels.backends import sparse_sweep
from svdd.kernels.backends.base import LineBackend
from svdd.kernels.backends.costs import SECONDS_PER_ENTRY, SECONDS_PER_VALUE
from svdd.kernels.backends.sparse_sweep import SparseTable
from svdd.kernels.origins import row_sums, squared_norms, subtract_row
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Floats, Indices, Matrix, dense, read_only


@dataclass(frozen=True)
class SparseBackend(LineBackend[SparseTable]):
    origin: Matrix | None
    used: Indices | None  # the columns that Z uses, if it leaves most empty
    table: SparseTable

    @classmethod
    def of(cls, profile: Profile, Z: Matrix, origin: Matrix | None) -> Self:
        used = None if isinstance(Z, np.ndarray) else used_columns(Z)
        return cls(profile, origin, used, _sparse_table(Z, origin, used))

    @property
    def own(self) -> SparseTable:
        return self.table

    @property
    def seconds_per_value(self) -> float:
        n_entries = len(self.table.values) / len(self.table.norms)
        return SECONDS_PER_VALUE + SECONDS_PER_ENTRY * n_entries

    @cached_property
    def n_roundings(self) -> int:
        return int(np.diff(self.table.starts).max())

    def squared_norms(self, table: SparseTable, rows: Indices) -> Floats:
        return table.norms[rows]

    def read(self, X: Matrix) -> SparseTable:
        return _sparse_table(X, self.origin, self.used)

    def _sweep(self, *arguments: Any) -> None:
        sparse_sweep.sweep_sparse(*arguments)


def _sparse_table(X: Matrix, origin: Matrix | None, used: Indices | None) -> SparseTable:
    n_rows, n_features = X.shape
    if isinstance(X, np.ndarray) and used is None:
        centre = np.zeros(n_features) if origin is None else np.array(dense(origin)).ravel()
        size, (norms, unshared) = np.count_nonzero(centre != X) + 1, np.zeros((2, n_rows))
        entries = np.empty(size), np.empty(size, np.intp), np.zeros(n_rows + 1, np.intp)
        table = SparseTable(*entries, norms, unshared, n_features)
        sparse_sweep.compress(read_only(X), centre, table)
        return table
    rows = sparse.csr_array(X) if isinstance(X, np.ndarray) else X
    rows = rows if origin is None else subtract_row(rows, origin)
    assert not isinstance(rows, np.ndarray)
    norms, unshared = squared_norms(rows), np.zeros(n_rows)
    if used is not None:
        kept, is_kept = narrowed(rows, used)
        rows, unshared = kept, row_sums(np.where(is_kept, 0.0, rows.data**2), rows.indptr)
    features, starts = rows.indices.astype(np.intp), rows.indptr.astype(np.intp)
    return SparseTable(np.array(rows.data), features, starts, norms, unshared, rows.shape[1])
