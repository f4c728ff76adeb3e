"""Keep the distances or dot products of wide rows, which are dearer to compute than to look up.

What is kept does not depend on gamma, so one cache serves a whole search for sigma. Rows are
admitted until it is full and never evicted: the solver sweeps the same rows over and over, and
under that pattern the least recently used row is the very next one needed.
"""

from dataclasses import dataclass, replace

import numpy as np

from svdd.kernels.matrices import CompiledMatrix, KernelMatrix, padded
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Floats, Indices

MIN_TERMS = 64  # narrower rows are recomputed about as fast as memory is read


@dataclass(frozen=True)
class CachedMatrix(KernelMatrix):
    """The symmetric matrix among the rows ``index`` of ``source``."""

    source: CompiledMatrix
    index: Indices
    store: Floats
    slots: Indices  # where each row is in ``store``, or -1

    @classmethod
    def empty(cls, source: CompiledMatrix, index: Indices, megabytes: float) -> "CachedMatrix":
        width = padded(len(index))
        capacity = int(min(len(index), megabytes * 2**20 / (8 * width)))
        return cls(source, index, np.empty((capacity, width)), np.full(len(index), -1))

    def with_profile(self, profile: Profile) -> "CachedMatrix":
        return replace(self, source=self.source.with_profile(profile))

    @property
    def _stored(self) -> CompiledMatrix:
        return CompiledMatrix.stored(self.store, self.source.profile, needs_squaring=False)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        out, hit = np.empty((len(rows), len(columns))), self.slots[rows] >= 0
        out[hit] = self._stored.block(self.slots[rows[hit]], columns)
        out[~hit] = self.source.block(self.index[rows[~hit]], self.index[columns])
        return out

    def product(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        self._admit(columns)
        hit, stored = self.slots[columns] >= 0, self._stored
        transposed = replace(stored, left=stored.right, right=stored.left)
        out = transposed.product(rows, self.slots[columns[hit]], weights[:, hit])
        if not hit.all():
            out += self.source.product(
                self.index[rows], self.index[columns[~hit]], weights[:, ~hit]
            )
        return out

    def _admit(self, rows: Indices) -> None:
        used = int(self.slots.max()) + 1
        new = rows[self.slots[rows] < 0][: len(self.store) - used]
        if len(new):
            measures = self.source.with_profile(Profile(self.source.profile.radial))
            measures.block(self.index[new], self.index, out=self.store[used : used + len(new)])
            self.slots[new] = used + np.arange(len(new))
