"""Keep the distances or dot products of wide rows, which are dearer to compute than to look up.

What is kept does not depend on gamma, so one cache serves a whole search for sigma. Keeping a row
means computing all of it, so unless much reuse is expected, it must first prove its worth. None is
evicted: the solver sweeps the same rows over and over, and under that pattern the least recently
used row is the very next one needed.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from svdd.inputs.batches import batches
from svdd.kernels.backends.base import Columns, ProfileBackend
from svdd.kernels.backends.stored import StoredBackend
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Floats, Indices, Matrix
from svdd.runtime.jit import compiled

MIN_SECONDS_PER_VALUE = 4e-9  # cheaper values are recomputed about as fast as memory is read
PATIENCE = 3  # a row is admitted once parts of it have cost this many times the whole
STRIP = 32


@dataclass(frozen=True)
class CachedBackend(ProfileBackend[None, Columns]):
    """The symmetric matrix among the rows ``index`` of ``source``."""

    source: ProfileBackend
    index: Indices
    store: Floats
    slots: Indices  # where each row is in ``store``, or -1
    spent: Floats  # the float64 values, or their worth, that have been computed in each row

    @classmethod
    def empty(cls, source: ProfileBackend, index: Indices, megabytes: float) -> Self:
        n = len(index)
        store = np.empty((int(min(n, megabytes * 2**20 / (8 * n))), n))
        return cls(source.profile, source, index, store, np.full(n, -1), np.zeros(n))

    def expect_reuse(self) -> None:
        """Admit rows at once. If most fit, that also leaves nothing for float32 to do."""
        self.spent[:] = np.inf

    def with_profile(self, profile: Profile) -> Self:
        return replace(self, profile=profile, source=self.source.with_profile(profile))

    @property
    def own(self) -> None:
        return None

    @property
    def n_roundings(self) -> int | None:
        is_eager = np.isinf(self.spent[0]) and len(self.store) > len(self.index) / 2
        return None if is_eager else self.source.n_roundings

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
        self._admit(columns[self.spent[columns] >= PATIENCE * len(self.index)])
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
        if len(new) == 0:
            return
        measures, space = self.source.with_profile(Profile(self.profile.radial)), self.store[used:]
        kept, others = np.flatnonzero(self.slots >= 0), np.flatnonzero(self.slots < 0)
        for some in batches(space[: len(new)]):
            pack, lines = measures.pack(self.index[new[some]]), space[some]
            _scatter(measures.block(measures.own, self.index[others], pack), others, lines)
            # The matrix is symmetric, so the rows that are kept already hold the rest.
            _scatter(self.store[:used].take(new[some], axis=1)[self.slots[kept]], kept, lines)
        self.slots[new] = used + np.arange(len(new))


@compiled
def _scatter(block: Floats, columns: Indices, out: Floats) -> None:
    """``out[:, columns] = block.T``, in strips that stay in the processor's cache."""
    for top in range(0, len(columns), STRIP):
        for j in range(len(out)):
            for i in range(top, min(top + STRIP, len(columns))):
                out[j, np.uintp(columns[np.uintp(i)])] = block[np.uintp(i), j]
