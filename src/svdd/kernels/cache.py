"""Keep the distances or dot products of wide rows, which are dearer to compute than to look up.

What is kept does not depend on gamma, so one cache serves a whole search for sigma. Keeping a row
means computing all of it, so it is admitted once that much work has gone into parts of it. None is
evicted: the solver sweeps the same rows over and over, and under that pattern the least recently
used row is the very next one needed.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from svdd.inputs.batches import batches
from svdd.kernels.backends import Columns, ProfileBackend, StoredBackend
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Floats, Indices, Matrix

MIN_SECONDS_PER_VALUE = 4e-9  # cheaper values are recomputed about as fast as memory is read


@dataclass(frozen=True)
class CachedBackend(ProfileBackend[None, Columns]):
    """The symmetric matrix among the rows ``index`` of ``source``."""

    source: ProfileBackend
    index: Indices
    store: Floats
    slots: Indices  # where each row is in ``store``, or -1
    spent: Floats  # the float64 values, or their worth, that have been computed in each row
    packs: dict[str, object]  # all rows, packed when the first is admitted

    @classmethod
    def empty(
        cls, source: ProfileBackend, index: Indices, megabytes: float, is_reused: bool
    ) -> Self:
        """If it ``is_reused`` by many solves, rows are admitted at once."""
        n = len(index)
        store = np.empty((int(min(n, megabytes * 2**20 / (8 * n))), n))
        spent = np.full(n, np.inf if is_reused else 0.0)
        return cls(source.profile, source, index, store, np.full(n, -1), spent, {})

    def with_profile(self, profile: Profile) -> Self:
        return replace(self, profile=profile, source=self.source.with_profile(profile))

    @property
    def own(self) -> None:
        return None

    @property
    def n_roundings(self) -> int | None:
        return None if np.isinf(self.spent[0]) else self.source.n_roundings

    def squared_norms(self, table: None, rows: Indices) -> Floats:
        return self.source.squared_norms(self.source.own, self.index[rows])

    def read(self, X: Matrix) -> None:
        raise NotImplementedError("A cache knows its own rows alone.")

    def pack(self, columns: Indices, weights: Floats | None = None) -> Columns:
        return Columns.of(columns, weights, np.float64)

    def block(self, table: None, rows: Indices, pack: Columns) -> Floats:
        self._charge(rows, len(pack.columns))
        out, hit = np.empty((len(rows), len(pack.columns))), self.slots[rows] >= 0
        source, stored = self._source, self._stored
        out[hit] = stored.block(stored.own, self.slots[rows[hit]], pack)
        if not hit.all():
            packed = source.pack(self.index[pack.columns])
            out[~hit] = source.block(source.own, self.index[rows[~hit]], packed)
        return out

    def product(self, table: None, rows: Indices, pack: Columns) -> Floats:
        columns, weights = pack
        self._admit(columns[self.spent[columns] >= len(self.index)])
        self._charge(columns, len(rows))
        hit, source, stored = self.slots[columns] >= 0, self._source, self._stored
        out = np.zeros(len(rows))
        if hit.any():
            packed = stored.pack(self.slots[columns[hit]], weights[hit])
            out += stored.mirrored_product(stored.own, rows, packed)
        if not hit.all():
            missed = source.pack(self.index[columns[~hit]], weights[~hit])
            out += source.product(source.own, self.index[rows], missed)
        return out

    @property
    def _stored(self) -> StoredBackend:
        return StoredBackend(self.profile, needs_squaring=False, square=self.store)

    @property
    def _source(self) -> ProfileBackend:
        return self.source if self.precision is np.float64 else self.source.in_float32()

    def _charge(self, rows: Indices, n_values: int) -> None:
        self.spent[rows] += n_values * self.precision().itemsize / 8

    def _admit(self, rows: Indices) -> None:
        used = int(self.slots.max()) + 1
        new = rows[self.slots[rows] < 0][: len(self.store) - used]
        if len(new):
            measures = self.source.with_profile(Profile(self.profile.radial))
            if not self.packs:
                self.packs["all"] = measures.pack(self.index)
            everything, space = self.packs["all"], self.store[used : used + len(new)]
            for some in batches(space):
                space[some] = measures.block(measures.own, self.index[new[some]], everything)
            self.slots[new] = used + np.arange(len(new))
