"""The compiled loop for sparse rows.

It spreads some rows of one table over the lanes of a dense panel, and passes the *source* rows of
another table by them. A pair of rows then costs one multiply-add for each entry of its source.
"""

from typing import NamedTuple

import numpy as np

from svdd.kernels.backends.tiles import CANCELLATION, LINE_BYTES, TILE_SOURCES, finish_tile, scratch
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.jit import compiled, subroutine
from svdd.runtime.simd import any_lane, full, is_single, load, store


class SparseTable(NamedTuple):
    """CSR arrays with sorted indices, and each row's squared norm."""

    values: Floats
    features: Indices
    starts: Indices
    norms: Floats
    unshared: Floats  # the part of each norm from left-out columns, which the other table lacks
    n_features: int


@compiled
def compress(X: Floats, origin: Floats, table: SparseTable) -> None:
    """Fill ``table`` with ``X - origin``. Its arrays need one spare entry."""
    count = 0
    for i in range(X.shape[0]):
        for k in range(X.shape[1]):
            # Always writing, and moving on only after a non-zero, avoids an erratic branch.
            table.values[np.uintp(count)] = X[i, k] - origin[k]
            table.features[np.uintp(count)] = k
            count += X[i, k] != origin[k]
        table.starts[i + 1], norm = count, 0.0
        for entry in range(table.starts[i], count):
            norm += table.values[entry] * table.values[entry]
        table.norms[i] = norm


@subroutine
def _direct_distance(X: SparseTable, row: int, Z: SparseTable, source: int) -> float:
    """The squared distance between two sparse rows, by merging their entries."""
    i, j, total = X.starts[row], Z.starts[source], X.unshared[row] + Z.unshared[source]
    while i < X.starts[row + 1] or j < Z.starts[source + 1]:
        left = X.features[i] if i < X.starts[row + 1] else X.n_features
        right = Z.features[j] if j < Z.starts[source + 1] else X.n_features
        step = 0.0
        if left <= right:
            step += X.values[i]
            i += 1
        if right <= left:
            step -= Z.values[j]
            j += 1
        total += step * step
    return total


@compiled
def sweep_sparse(
    X: SparseTable,
    rows: Indices,
    Z: SparseTable,
    sources: Indices,
    profile: Profile,
    weights: np.ndarray,
    out: Floats,
    first: int,
    stop: int,
) -> None:
    """For the lines ``first .. stop`` of ``rows``, what `finish_tile` gives, as precise as weights.

    The panel holds only the features that its rows use; ``slots`` sends the rest to a line of
    zeros. Distances come from the norm expansion, and directly wherever that cancels in float64.
    """
    lanes, longest = LINE_BYTES // weights.itemsize, 0
    for i in range(first * lanes, min(stop * lanes, len(rows))):
        longest = max(longest, X.starts[rows[i] + 1] - X.starts[rows[i]])
    panel = scratch((min(longest * lanes, X.n_features) + 1) * lanes, weights)
    tile, norms = scratch(TILE_SOURCES * lanes, weights), scratch(lanes, weights)
    slots = np.zeros(X.n_features, np.uint32)
    zeros = full(weights.dtype.type(0), LINE_BYTES)
    store(panel, 0, zeros)
    for at in range(first * lanes, stop * lanes, lanes):
        n_lanes, n_slots = min(lanes, len(rows) - at), 1
        store(norms, 0, zeros)
        for lane in range(n_lanes):
            row = rows[at + lane]
            norms[lane] = X.norms[row]
            for entry in range(np.uintp(X.starts[row]), np.uintp(X.starts[row + 1])):
                feature = np.uintp(X.features[entry])
                if slots[feature] == 0:
                    slots[feature] = n_slots
                    store(panel, n_slots * lanes, zeros)
                    n_slots += 1
                panel[np.uintp(slots[feature] * lanes + lane)] = X.values[entry]
        for begin in range(0, len(sources), TILE_SOURCES):
            end = min(begin + TILE_SOURCES, len(sources))
            for s in range(begin, end):
                source, place, total = sources[s], (s - begin) * lanes, zeros
                for entry in range(np.uintp(Z.starts[source]), np.uintp(Z.starts[source + 1])):
                    slot = np.intp(slots[np.uintp(Z.features[entry])])
                    total = total + Z.values[entry] * load(panel, slot * lanes, LINE_BYTES)
                if profile.radial:
                    total = load(norms, 0, LINE_BYTES) + Z.norms[source] - 2.0 * total
                store(tile, place, total)
                suspect = 2.0 * CANCELLATION * Z.norms[source]  # close rows have like norms
                if profile.radial and not is_single(tile) and any_lane(total < suspect):
                    for lane in range(n_lanes):
                        if tile[place + lane] < suspect:
                            tile[place + lane] = _direct_distance(X, rows[at + lane], Z, source)
            finish_tile(profile, tile, begin, end, weights, out, at)
        for lane in range(n_lanes):
            for entry in range(X.starts[rows[at + lane]], X.starts[rows[at + lane] + 1]):
                slots[np.uintp(X.features[entry])] = 0
