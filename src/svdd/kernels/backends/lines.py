"""What the sparse and the stored back ends share: sweeps that work on one line of rows at a time.

A *line* is one long vector, with a row of one table in each lane. The rows of another table, the
*sources*, pass by it one at a time, and each gives a whole line of kernel values. So a tile is a
few sources by one line.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from svdd.kernels.backends.base import PlainPack, ProfileBackend
from svdd.kernels.backends.costs import PACKING_COST
from svdd.kernels.backends.tiles import round_up
from svdd.kernels.profiles import Profile, apply_profile
from svdd.runtime.arrays import Floats, Indices, read_only
from svdd.runtime.jit import subroutine
from svdd.runtime.simd import full, load, store
from svdd.runtime.threads import spread

LINE_BYTES = 256  # a whole number of the profile's steps, on any processor
TILE_SOURCES = 48  # which makes a tile 12 kB


@dataclass(frozen=True)
class LineBackend[Table](ProfileBackend[Table, PlainPack]):
    """A back end whose sweep passes sources by lines of rows."""

    @property
    @abstractmethod
    def _sweep(self) -> Callable[..., None]:
        """The compiled loop."""

    def pack(self, columns: Indices, weights: Floats | None = None) -> PlainPack:
        return PlainPack.of(columns, weights, self.precision)

    def _run(
        self,
        lane_table: Table,
        rows: Indices,
        source_table: Table,
        sources: Indices,
        weights: np.ndarray,
    ) -> Floats:
        """Kernel values of shape (sources, rows), or with weights, their sums in a single row."""
        lanes = LINE_BYTES // weights.itemsize
        width = round_up(len(rows), lanes)
        out = np.zeros((1, width)) if len(weights) else np.empty((len(sources), width))
        rows = read_only(rows)
        sources = read_only(sources)
        task = partial(
            self._sweep, lane_table, rows, source_table, sources, self.profile, weights, out
        )
        seconds = len(rows) * (len(sources) + PACKING_COST) * self.seconds_per_value
        spread(task, width // lanes, seconds)
        return np.ascontiguousarray(out[:, : len(rows)])  # without the spare lanes


@subroutine
def finish_tile(
    profile: Profile,
    tile: np.ndarray,
    first_source: int,
    stop_source: int,
    weights: np.ndarray,
    out: Floats,
    first_row: int,
) -> None:
    """Apply the profile to a tile, and send it to ``out``. For each row i in the line,

    without weights:  out[s, i]  = k(row i, source s)
    with weights:     out[0, i] += sum_s weights[s] * k(row i, source s)
    """
    lanes = LINE_BYTES // tile.itemsize
    apply_profile(profile, tile, (stop_source - first_source) * lanes)
    if len(weights) == 0:
        for s in range(first_source, stop_source):
            line = load(tile, (s - first_source) * lanes, LINE_BYTES)
            store(out, (s, first_row), line)
        return
    sums = full(tile.dtype.type(0), LINE_BYTES)
    for s in range(first_source, stop_source):
        line = load(tile, (s - first_source) * lanes, LINE_BYTES)
        sums = sums + weights[s] * line
    # The tiles add up in float64, even if each one's sums are float32.
    store(tile, 0, sums)
    for lane in range(lanes):
        out[0, np.uintp(first_row + lane)] += tile[np.uintp(lane)]
