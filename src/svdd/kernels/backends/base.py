"""What every way to evaluate a kernel offers, between any rows and a fixed set of rows Z.

Every use has three steps:

1. `read` puts rows in the back end's own form, a *table*.
2. `pack` prepares some rows of Z as the columns of a kernel matrix, a *pack*.
3. `block` gives that matrix for some rows of a table, and `product` gives its weighted sums.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from svdd.kernels.backends.costs import SECONDS_PER_VALUE
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Floats, Indices, Matrix, read_only


class Backend[Table, Pack](ABC):
    """One way to evaluate a kernel against the rows Z."""

    @property
    @abstractmethod
    def own(self) -> Table:
        """Z itself, as a table."""

    @abstractmethod
    def read(self, X: Matrix) -> Table:
        """Any rows, as a table."""

    @abstractmethod
    def pack(self, columns: Indices, weights: Floats | None = None) -> Pack:
        """The rows ``Z[columns]``: with ``weights`` for `product`, and without for `block`."""

    @abstractmethod
    def block(self, table: Table, rows: Indices, pack: Pack) -> Floats:
        """``out[i, j] = k(table[rows[i]], Z[columns[j]])``."""

    @abstractmethod
    def product(self, table: Table, rows: Indices, pack: Pack) -> Floats:
        """``block @ weights``, without holding the block."""


@dataclass(frozen=True)
class ProfileBackend[Table, Pack](Backend[Table, Pack]):
    """A back end that applies a compiled profile to squared distances or dot products."""

    profile: Profile
    precision: type[np.floating] = field(default=np.float64, kw_only=True)

    def with_profile(self, profile: Profile) -> Self:
        """Another function of the same distances or dot products."""
        return replace(self, profile=profile)

    def in_float32(self) -> Self:
        """The same back end, which computes in float32 but still returns float64 arrays."""
        return replace(self, precision=np.float32)

    @property
    def seconds_per_value(self) -> float:
        return SECONDS_PER_VALUE

    @property
    def n_roundings(self) -> int | None:
        """The longest chain of additions in a dot product, or None if it computes none."""
        return None

    def squared_norms(self, table: Table, rows: Indices) -> Floats:
        """Of some rows, as its dot products see them. Only a back end that has any knows these."""
        raise NotImplementedError


class PlainPack(NamedTuple):
    """The pack of a back end that needs no preparation."""

    columns: Indices
    weights: np.ndarray  # empty for a block; its dtype tells compiled code the precision

    @classmethod
    def of(cls, columns: Indices, weights: Floats | None, precision: type) -> Self:
        if weights is None:
            return cls(read_only(columns), np.empty(0, precision))
        return cls(read_only(columns), np.array(weights, precision))
