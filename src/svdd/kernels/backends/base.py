"""The ways to evaluate a kernel between any rows and a fixed set Z.

Every use has three steps. `read` puts rows in the back end's own form, a *table*. `pack` prepares
some rows of Z as the columns of a matrix. `block` and `product` then give that matrix, or its
weighted sums, for some rows of a table.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from scipy import sparse

from svdd.inputs.structure import narrowed, used_columns
from svdd.kernels.backends import dense_sweep, sparse_sweep, stored_sweep
from svdd.kernels.backends.dense_sweep import BAND, DEPTH, Panels
from svdd.kernels.backends.sparse_sweep import SparseTable
from svdd.kernels.backends.stored_sweep import StoredTable
from svdd.kernels.backends.tiles import (
    LINE_BYTES,
    PACKING_COST,
    SECONDS_PER_ENTRY,
    SECONDS_PER_TERM,
    SECONDS_PER_VALUE,
    round_up,
)
from svdd.kernels.origins import row_sums, squared_norms, subtract_row
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Floats, Indices, Matrix, dense, read_only
from svdd.runtime.threads import spread

Table = TypeVar("Table")
Pack = TypeVar("Pack")


class Backend[Table, Pack](ABC):
    @property
    @abstractmethod
    def own(self) -> Table:
        """Z itself, as a table."""

    @abstractmethod
    def read(self, X: Matrix) -> Table: ...

    @abstractmethod
    def pack(self, columns: Indices, weights: Floats | None = None) -> Pack:
        """With ``weights`` for `product`, and without for `block`."""

    @abstractmethod
    def block(self, table: Table, rows: Indices, pack: Pack) -> Floats: ...

    @abstractmethod
    def product(self, table: Table, rows: Indices, pack: Pack) -> Floats: ...


@dataclass(frozen=True)
class ProfileBackend(Backend[Table, Pack]):
    """A back end that applies a compiled profile to squared distances or dot products."""

    profile: Profile
    precision: type[np.floating] = field(default=np.float64, kw_only=True)

    def with_profile(self, profile: Profile) -> Self:
        """Another function of the same measures."""
        return replace(self, profile=profile)

    @property
    def seconds_per_value(self) -> float:
        return SECONDS_PER_VALUE

    def in_float32(self) -> Self:
        return replace(self, precision=np.float32)

    @property
    def n_roundings(self) -> int | None:
        """The longest chain of additions in a dot product, or None if it computes none."""
        return None

    def squared_norms(self, table: Table, rows: Indices) -> Floats:
        """Of some rows, as its dot products see them."""
        raise NotImplementedError


class Columns(NamedTuple):
    """The pack of a back end that needs no preparation."""

    columns: Indices
    weights: np.ndarray

    @classmethod
    def of(cls, columns: Indices, weights: Floats | None, precision: type) -> Self:
        return cls(read_only(columns), np.array(() if weights is None else weights, precision))


@dataclass(frozen=True)
class DenseBackend(ProfileBackend[Floats, Panels]):
    Z: Floats
    origin: Floats

    @property
    def own(self) -> Floats:
        return self.Z

    @property
    def seconds_per_value(self) -> float:
        return SECONDS_PER_VALUE + SECONDS_PER_TERM * self.Z.shape[1]

    @property
    def n_roundings(self) -> int:
        return min(self.Z.shape[1], DEPTH) + self.Z.shape[1] // DEPTH

    def squared_norms(self, table: Floats, rows: Indices) -> Floats:
        norms = np.empty(len(rows))
        dense_sweep.centred_norms(table, read_only(rows), self.origin, norms)
        return norms

    def read(self, X: Matrix) -> Floats:
        return read_only(dense(X))

    def pack(self, columns: Indices, weights: Floats | None = None) -> Panels:
        return dense_sweep.pack(self.Z, columns, self.origin, self.precision, weights)

    def block(self, table: Floats, rows: Indices, pack: Panels) -> Floats:
        out = np.empty((len(rows), len(pack.columns)))
        self._sweep(table, rows, pack, out)
        return out

    def product(self, table: Floats, rows: Indices, pack: Panels) -> Floats:
        out = np.zeros((1, len(rows)))
        self._sweep(table, rows, pack, out)
        return out[0]

    def _sweep(self, X: Floats, rows: Indices, panels: Panels, out: Floats) -> None:
        arguments = X, read_only(rows), panels, self.profile, out
        seconds = len(rows) * (len(panels.norms) + PACKING_COST) * self.seconds_per_value
        n_bands = round_up(len(rows), BAND) // BAND
        spread(partial(dense_sweep.sweep_dense, *arguments), n_bands, seconds)


@dataclass(frozen=True)
class LineBackend(ProfileBackend[Table, Columns]):
    """A back end whose sweep holds one side's rows in a line of lanes, and passes the other's."""

    @abstractmethod
    def _sweep(self, *arguments: Any) -> None: ...

    def pack(self, columns: Indices, weights: Floats | None = None) -> Columns:
        return Columns.of(columns, weights, self.precision)

    def block(self, table: Table, rows: Indices, pack: Columns) -> Floats:
        if len(rows) <= LINE_BYTES // 8 < len(pack.columns):  # filling lanes is the dear part
            return np.ascontiguousarray(self._lines(table, rows, self.own, *pack).T)
        return self._lines(self.own, pack.columns, table, read_only(rows), pack.weights)

    def product(self, table: Table, rows: Indices, pack: Columns) -> Floats:
        return self._lines(table, rows, self.own, *pack)[0]

    def _lines(
        self, lane_table: Table, rows: Indices, table: Table, sources: Indices, weights: np.ndarray
    ) -> Floats:
        lanes = LINE_BYTES // weights.itemsize
        width = round_up(len(rows), lanes)
        out = np.zeros((1, width)) if len(weights) else np.empty((len(sources), width))
        arguments = lane_table, read_only(rows), table, sources, self.profile, weights, out
        seconds = len(rows) * (len(sources) + PACKING_COST) * self.seconds_per_value
        spread(lambda *lines: self._sweep(*arguments, *lines), width // lanes, seconds)
        return np.ascontiguousarray(out[:, : len(rows)])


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
