"""Each row's nearest neighbours, and which of those are near copies of it."""

from dataclasses import dataclass

import numpy as np

from svdd.kernels.backends.costs import SECONDS_PER_VALUE
from svdd.kernels.distances import Distances
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix
from svdd.runtime.threads import spread

# The row itself is one of them. A tight group of this many rows is a cluster, and not copies.
N_NEIGHBOURS = 13
# Near copies end at a gap, beyond which the next row is at least this many times farther away.
COPY_GAP = 3
# Merging sorts the rows along a line, on which close rows stay close. So the neighbours of a slab
# of that order are sought in the slab and within this margin of it, which keeps the time linear.
SLAB_ROWS = 256
MARGIN_ROWS = 2048


@dataclass(frozen=True)
class Neighbours:
    """One line for each row, which starts with that row and goes on from near to far."""

    positions: Indices  # among the distinct rows
    squares: Floats  # the squared distances

    @classmethod
    def find(cls, X: Matrix, index: Indices, rows: Indices, precomputed: bool) -> Neighbours:
        """Those of ``rows``, which are increasing positions in the merged rows ``X[index]``."""
        shape = len(rows), min(N_NEIGHBOURS, len(index))
        positions = np.empty(shape, np.intp)
        squares = np.empty(shape)
        # Where few rows are wanted, longer slabs share the work of packing the candidates.
        slab_rows = np.clip(SLAB_ROWS * len(index) // (4 * len(rows)), SLAB_ROWS, MARGIN_ROWS)
        # Each slab starts at a row that is wanted, so none is empty.
        _, starts = np.unique(rows // slab_rows, return_index=True)
        slabs = np.split(np.arange(len(rows)), starts[1:])

        def search(first_slab: int, stop_slab: int) -> None:
            for slab in slabs[first_slab:stop_slab]:
                own = rows[slab]
                start = max(own[0] - MARGIN_ROWS, 0)
                candidates = index[start : own[-1] + MARGIN_ROWS]
                block = Distances(X, candidates, precomputed).of(X[index[own]])
                nearest, squares[slab] = _nearest(block, own - start, shape[1])
                positions[slab] = start + nearest

        n_values = len(rows) * min(len(index), 2 * MARGIN_ROWS)
        spread(search, len(slabs), n_values * SECONDS_PER_VALUE)
        return cls(positions, squares)

    @property
    def is_copy(self) -> Mask:
        """The row itself, and all its neighbours before the last gap."""
        is_gap = self.squares[:, 1:] > COPY_GAP**2 * self.squares[:, :-1]
        is_copy = np.zeros(self.squares.shape, bool)
        is_copy[:, :-1] = np.logical_or.accumulate(is_gap[:, ::-1], axis=1)[:, ::-1]
        is_copy[:, 0] = True
        return is_copy


def _nearest(squares: Floats, own_columns: Indices, count: int) -> tuple[Indices, Floats]:
    """The columns and values of the smallest ``count`` in each line, with its own column first."""
    squares[np.arange(len(squares)), own_columns] = -1.0
    columns = np.argpartition(squares, count - 1, axis=1)[:, :count]
    smallest = np.take_along_axis(squares, columns, axis=1)
    order = np.argsort(smallest, axis=1)
    smallest = np.take_along_axis(smallest, order, axis=1)
    return np.take_along_axis(columns, order, axis=1), np.maximum(smallest, 0.0)
