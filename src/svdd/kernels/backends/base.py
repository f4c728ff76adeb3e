"""The interface of every back end."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from svdd.kernels.backends.costs import (
    PACKING_COST,
    SECONDS_PER_VALUE,
)
from svdd.kernels.backends.tiles import LINE_BYTES, round_up
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Floats, Indices, Matrix, read_only
from svdd.runtime.threads import spread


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
class ProfileBackend[Table, Pack](Backend[Table, Pack]):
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
class LineBackend[Table](ProfileBackend[Table, Columns]):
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
