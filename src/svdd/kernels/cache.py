"""Keep the distances or dot products of wide rows, which are dearer to compute than to look up.

What is kept does not depend on gamma, so one cache serves a whole search for sigma. Rows are
admitted until it is full and never evicted: the solver sweeps the same rows over and over, and
under that pattern the least recently used row is the very next one needed.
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

    @classmethod
    def empty(cls, source: ProfileBackend, index: Indices, megabytes: float) -> Self:
        capacity = int(min(len(index), megabytes * 2**20 / (8 * len(index))))
        store, slots = np.empty((capacity, len(index))), np.full(len(index), -1)
        return cls(source.profile, source, index, store, slots)

    def with_profile(self, profile: Profile) -> Self:
        return replace(self, profile=profile, source=self.source.with_profile(profile))

    @property
    def own(self) -> None:
        return None

    def read(self, X: Matrix) -> None:
        raise NotImplementedError("A cache knows its own rows alone.")

    def pack(self, columns: Indices, weights: Floats | None = None) -> Columns:
        return Columns.of(columns, weights)

    def block(self, table: None, rows: Indices, pack: Columns) -> Floats:
        out, hit = np.empty((len(rows), len(pack.columns))), self.slots[rows] >= 0
        source, stored = self.source, self._stored
        out[hit] = stored.block(stored.own, self.slots[rows[hit]], pack)
        if not hit.all():
            packed = source.pack(self.index[pack.columns])
            out[~hit] = source.block(source.own, self.index[rows[~hit]], packed)
        return out

    def product(self, table: None, rows: Indices, pack: Columns) -> Floats:
        columns, weights = pack
        self._admit(columns)
        hit, source, stored = self.slots[columns] >= 0, self.source, self._stored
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

    def _admit(self, rows: Indices) -> None:
        used = int(self.slots.max()) + 1
        new = rows[self.slots[rows] < 0][: len(self.store) - used]
        if len(new):
            measures = self.source.with_profile(Profile(self.profile.radial))
            everything, space = measures.pack(self.index), self.store[used : used + len(new)]
            for some in batches(space):
                space[some] = measures.block(measures.own, self.index[new[some]], everything)
            self.slots[new] = used + np.arange(len(new))
