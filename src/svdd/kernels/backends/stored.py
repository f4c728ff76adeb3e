"""The back end that looks its profile's arguments up: in a precomputed matrix, or in the cache."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svdd.kernels.backends.base import PlainPack
from svdd.kernels.backends.lines import LINE_BYTES, TILE_SOURCES, LineBackend, finish_tile
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Floats, Indices, Matrix, dense, read_only
from svdd.runtime.jit import compiled
from svdd.runtime.simd import aligned_empty, load, store


class StoredTable(NamedTuple):
    """The rows of a flattened matrix. Row i starts at ``values[i * stride]``."""

    values: Floats
    stride: int
    needs_squaring: bool

    def transposed(self) -> StoredTable:
        """The columns of the same matrix."""
        return StoredTable(self.values, 1, self.needs_squaring)


@dataclass(frozen=True)
class StoredBackend(LineBackend[StoredTable]):
    """Each row comes as its own arguments against all of Z, so nothing is computed from Z."""

    needs_squaring: bool  # whether the matrix holds distances, and not their squares
    matrix: Floats | None = None  # among the rows of Z, which only training has

    @property
    def own(self) -> StoredTable:
        assert self.matrix is not None
        return self.read(self.matrix)

    def read(self, X: Matrix) -> StoredTable:
        values = read_only(dense(X)).ravel()
        return StoredTable(values, X.shape[1], self.needs_squaring)

    def block(self, table: StoredTable, rows: Indices, pack: PlainPack) -> Floats:
        return self._run(table.transposed(), pack.columns, table, rows, pack.weights)

    def product(self, table: StoredTable, rows: Indices, pack: PlainPack) -> Floats:
        return self._run(table, rows, table.transposed(), pack.columns, pack.weights)[0]

    def transposed_product(self, table: StoredTable, columns: Indices, pack: PlainPack) -> Floats:
        """The weighted sum of the table's rows ``pack.columns``, which reads along memory."""
        return self._run(table.transposed(), columns, table, pack.columns, pack.weights)[0]

    @property
    def _sweep(self) -> Callable[..., None]:
        return sweep_stored


@compiled
def sweep_stored(
    lane_table: StoredTable,
    rows: Indices,
    source_table: StoredTable,
    sources: Indices,
    profile: Profile,
    weights: Floats,
    out: Floats,
    first_line: int,
    stop_line: int,
) -> None:
    """Fill some lines of ``out``, as `finish_tile` does.

    The tables are the two axes of one matrix, so the argument for a row and a source is

        values[row * lane_table.stride + source * source_table.stride].
    """
    values = lane_table.values
    lanes = LINE_BYTES // weights.itemsize
    tile = aligned_empty(TILE_SOURCES * lanes, weights.dtype)
    lane_offsets = np.empty(lanes, np.intp)
    for first_source in range(0, len(sources), TILE_SOURCES):
        stop_source = min(first_source + TILE_SOURCES, len(sources))
        for first_row in range(first_line * lanes, stop_line * lanes, lanes):
            for lane in range(lanes):
                row = rows[min(first_row + lane, len(rows) - 1)]  # spare lanes repeat the last
                lane_offsets[lane] = row * lane_table.stride
            for s in range(first_source, stop_source):
                offset = sources[s] * source_table.stride
                place = (s - first_source) * lanes
                for lane in range(lanes):
                    tile[np.uintp(place + lane)] = values[np.uintp(offset + lane_offsets[lane])]
                if lane_table.needs_squaring:
                    distances = load(tile, place, LINE_BYTES)
                    store(tile, place, distances * distances)
            finish_tile(profile, tile, first_source, stop_source, weights, out, first_row)
