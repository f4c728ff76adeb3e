"""The compiled loop for measures that are looked up: in a precomputed matrix, or in the cache."""

from typing import NamedTuple

import numpy as np

from svdd.kernels.backends.tiles import LINE_BYTES, TILE_SOURCES, finish_tile, scratch
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.jit import compiled
from svdd.runtime.simd import load, store


class StoredTable(NamedTuple):
    """One axis of a flattened matrix of ready measures."""

    values: Floats
    stride: int
    needs_squaring: bool


@compiled
def sweep_stored(
    lane_table: StoredTable,
    rows: Indices,
    source_table: StoredTable,
    sources: Indices,
    profile: Profile,
    weights: Floats,
    out: Floats,
    first: int,
    stop: int,
) -> None:
    """For the lines ``first .. stop`` of ``rows``, what `finish_tile` gives."""
    values, lanes = lane_table.values, LINE_BYTES // weights.itemsize
    tile, offsets = scratch(TILE_SOURCES * lanes, weights), np.empty(lanes, np.intp)
    for begin in range(0, len(sources), TILE_SOURCES):
        end = min(begin + TILE_SOURCES, len(sources))
        for at in range(first * lanes, stop * lanes, lanes):
            for lane in range(lanes):
                offsets[lane] = rows[min(at + lane, len(rows) - 1)] * lane_table.stride
            for s in range(begin, end):
                base, place = sources[s] * source_table.stride, (s - begin) * lanes
                for lane in range(lanes):
                    tile[np.uintp(place + lane)] = values[np.uintp(base + offsets[lane])]
                if lane_table.needs_squaring:
                    distance = load(tile, place, LINE_BYTES)
                    store(tile, place, distance * distance)
            finish_tile(profile, tile, begin, end, weights, out, at)
