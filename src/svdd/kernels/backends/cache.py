"""Keep the distances or dot products of wide rows, which are dearer to compute than to look up.

What is kept does not depend on gamma, so one cache serves a whole search for sigma. Keeping a row
of the matrix means computing all of it, so unless much reuse is expected, it must first prove its
worth. None is evicted: the solver sweeps the same rows over and over, and under that pattern the
least recently used row is the very next one needed.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from svdd.inputs.batches import batches
from svdd.kernels.backends.base import PlainPack, ProfileBackend
from svdd.kernels.backends.stored import StoredBackend
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Floats, Indices, Matrix

MIN_SECONDS_PER_VALUE = 4e-9  # cheaper values are recomputed about as fast as memory is read
# A row is admitted once parts of it have cost this many times the whole. So a row that is never
# used again adds a third at most to what it had cost.
ADMISSION_COST = 3


@dataclass(frozen=True)
class CachedBackend(ProfileBackend[None, PlainPack]):
    """The symmetric matrix among the rows ``index`` of ``source``. It needs no tables."""

    source: ProfileBackend
    index: Indices
    store: Floats  # whole rows of the matrix, in the order of their admission
    slots: Indices  # where each row is in ``store``, or -1
    spent: Floats  # the float64 values, or their worth, that have been computed in each row

    @classmethod
    def empty(cls, source: ProfileBackend, index: Indices, megabytes: float) -> Self:
        n_rows = len(index)
        bytes_per_row = 8 * n_rows
        capacity = int(min(n_rows, megabytes * 2**20 / bytes_per_row))
        store = np.empty((capacity, n_rows))
        slots = np.full(n_rows, -1)
        return cls(source.profile, source, index, store, slots, spent=np.zeros(n_rows))

    def expect_reuse(self) -> None:
        """Admit rows on their first use."""
        self.spent[:] = np.inf

    def with_profile(self, profile: Profile) -> Self:
        return replace(self, profile=profile, source=self.source.with_profile(profile))

    @property
    def own(self) -> None:
        return None

    @property
    def n_roundings(self) -> int | None:
        """None if most rows will be looked up, which leaves nothing for float32 to do."""
        expects_reuse = np.isinf(self.spent[0])
        holds_most_rows = len(self.store) > len(self.index) / 2
        if expects_reuse and holds_most_rows:
            return None
        return self.source.n_roundings

    def squared_norms(self, table: None, rows: Indices) -> Floats:
        return self.source.squared_norms(self.source.own, self.index[rows])

    def read(self, X: Matrix) -> None:
        raise NotImplementedError("A cache knows its own rows alone.")

    def pack(self, columns: Indices, weights: Floats | None = None) -> PlainPack:
        return PlainPack.of(columns, weights, np.float64)

    def block(self, table: None, rows: Indices, pack: PlainPack) -> Floats:
        self._charge(rows, len(pack.columns))
        is_hit = self.slots[rows] >= 0
        out = np.empty((len(rows), len(pack.columns)))
        stored = self._for_hits
        out[is_hit] = stored.block(stored.own, self.slots[rows[is_hit]], pack)
        if not is_hit.all():
            source = self._for_misses
            columns = source.pack(self.index[pack.columns])
            out[~is_hit] = source.block(source.own, self.index[rows[~is_hit]], columns)
        return out

    def product(self, table: None, rows: Indices, pack: PlainPack) -> Floats:
        """The matrix is symmetric, so it looks the *columns* up among the stored rows."""
        columns, weights = pack
        has_proved_worth = self.spent[columns] >= ADMISSION_COST * len(self.index)
        self._admit(columns[has_proved_worth])
        self._charge(columns, len(rows))
        is_hit = self.slots[columns] >= 0
        sums = np.zeros(len(rows))
        if is_hit.any():
            stored = self._for_hits
            hits = stored.pack(self.slots[columns[is_hit]], weights[is_hit])
            sums += stored.transposed_product(stored.own, rows, hits)
        if not is_hit.all():
            source = self._for_misses
            misses = source.pack(self.index[columns[~is_hit]], weights[~is_hit])
            sums += source.product(source.own, self.index[rows], misses)
        return sums

    @property
    def _for_hits(self) -> StoredBackend:
        return StoredBackend(self.profile, needs_squaring=False, matrix=self.store)

    @property
    def _for_misses(self) -> ProfileBackend:
        return self.source if self.precision is np.float64 else self.source.in_float32()

    def _charge(self, rows: Indices, n_values: int) -> None:
        """Record that so many values are asked for in each of these rows."""
        price = 1.0 if self.precision is np.float64 else 0.5
        self.spent[rows] += price * n_values

    def _admit(self, rows: Indices) -> None:
        """Compute and store those of ``rows`` that are not stored yet, while there is room."""
        n_used = int(self.slots.max()) + 1
        n_free = len(self.store) - n_used
        new = rows[self.slots[rows] < 0][:n_free]
        if len(new) == 0:
            return
        arguments = self.source.with_profile(Profile(self.profile.radial))  # the identity
        kept = np.flatnonzero(self.slots >= 0)
        others = np.flatnonzero(self.slots < 0)
        space = self.store[n_used : n_used + len(new)]
        for batch in batches(space):
            pack = arguments.pack(self.index[new[batch]])
            computed = arguments.block(arguments.own, self.index[others], pack)
            space[batch, others] = computed.T
            # The matrix is symmetric, so the rows that are kept already hold the rest.
            known = self.store[:n_used].take(new[batch], axis=1)
            space[batch, kept] = known[self.slots[kept]].T
        self.slots[new] = n_used + np.arange(len(new))
