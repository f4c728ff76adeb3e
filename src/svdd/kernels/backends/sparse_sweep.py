"""The compiled loops for sparse rows.

A line of rows is spread out into a dense *panel*, which has one vector for each feature that any
of those rows uses. A source's dot products with the whole line then cost one multiply-add of
vectors for each of its entries.
"""

from typing import NamedTuple

import numpy as np

from svdd.kernels.backends.lines import LINE_BYTES, TILE_SOURCES, finish_tile
from svdd.kernels.backends.tiles import CANCELLATION
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.jit import compiled, subroutine
from svdd.runtime.simd import aligned_empty, any_lane, full, is_single, load, store


class SparseTable(NamedTuple):
    """CSR arrays with sorted indices, and each row's squared norm."""

    values: Floats
    features: Indices
    starts: Indices
    norms: Floats
    left_out_norms: Floats  # the part of each that lies in columns that Z does not use
    n_features: int


@compiled
def compress(X: Floats, origin: Floats, table: SparseTable) -> None:
    """Fill ``table`` with ``X - origin``. Its arrays need one spare entry."""
    n_entries = 0
    for i in range(X.shape[0]):
        for k in range(X.shape[1]):
            # Always writing, and moving on only after a non-zero, avoids an erratic branch.
            table.values[np.uintp(n_entries)] = X[i, k] - origin[k]
            table.features[np.uintp(n_entries)] = k
            n_entries += X[i, k] != origin[k]
        table.starts[i + 1] = n_entries
        norm = 0.0
        for entry in range(table.starts[i], n_entries):
            norm += table.values[entry] * table.values[entry]
        table.norms[i] = norm


@subroutine
def _direct_distance(X: SparseTable, row: int, Z: SparseTable, source: int) -> float:
    """``sum_k (X[row, k] - Z[source, k])**2``, by merging the two rows' entries."""
    i = X.starts[row]
    j = Z.starts[source]
    x_stop = X.starts[row + 1]
    z_stop = Z.starts[source + 1]
    total = X.left_out_norms[row] + Z.left_out_norms[source]
    while i < x_stop or j < z_stop:
        # A row that has run out stands past the last feature.
        x_feature = X.features[i] if i < x_stop else X.n_features
        z_feature = Z.features[j] if j < z_stop else X.n_features
        difference = 0.0
        if x_feature <= z_feature:
            difference += X.values[i]
            i += 1
        if z_feature <= x_feature:
            difference -= Z.values[j]
            j += 1
        total += difference * difference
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
    first_line: int,
    stop_line: int,
) -> None:
    """Fill some lines of ``out``, as `finish_tile` does, in the precision of ``weights``.

    For the rows x in a line and a source z,

        x.z = sum over the entries k of z of z[k] * panel[slots[k]]
        |x - z|**2 = |x|**2 + |z|**2 - 2 x.z.

    Slot 0 of the panel holds zeros, for all the features that the line does not use. Where the
    second sum cancels in float64, the pair is done again by direct differences.
    """
    lanes = LINE_BYTES // weights.itemsize
    longest_row = 0
    for i in range(first_line * lanes, min(stop_line * lanes, len(rows))):
        longest_row = max(longest_row, X.starts[rows[i] + 1] - X.starts[rows[i]])
    max_slots = min(longest_row * lanes, X.n_features) + 1
    panel = aligned_empty(max_slots * lanes, weights.dtype)
    tile = aligned_empty(TILE_SOURCES * lanes, weights.dtype)
    norms = aligned_empty(lanes, weights.dtype)
    slots = np.zeros(X.n_features, np.uint32)
    zeros = full(weights.dtype.type(0), LINE_BYTES)
    store(panel, 0, zeros)

    for first_row in range(first_line * lanes, stop_line * lanes, lanes):
        # Spread the line's rows over the panel, giving each new feature the next slot.
        n_rows = min(lanes, len(rows) - first_row)
        n_slots = 1
        store(norms, 0, zeros)
        for lane in range(n_rows):
            row = rows[first_row + lane]
            norms[lane] = X.norms[row]
            for entry in range(np.uintp(X.starts[row]), np.uintp(X.starts[row + 1])):
                feature = np.uintp(X.features[entry])
                if slots[feature] == 0:
                    slots[feature] = n_slots
                    store(panel, n_slots * lanes, zeros)
                    n_slots += 1
                panel[np.uintp(slots[feature] * lanes + lane)] = X.values[entry]

        # Pass the sources by it, a tile at a time.
        for first_source in range(0, len(sources), TILE_SOURCES):
            stop_source = min(first_source + TILE_SOURCES, len(sources))
            for s in range(first_source, stop_source):
                source = sources[s]
                line = zeros
                for entry in range(np.uintp(Z.starts[source]), np.uintp(Z.starts[source + 1])):
                    slot = np.intp(slots[np.uintp(Z.features[entry])])
                    line = line + Z.values[entry] * load(panel, slot * lanes, LINE_BYTES)
                if profile.radial:
                    line = load(norms, 0, LINE_BYTES) + Z.norms[source] - 2.0 * line
                place = (s - first_source) * lanes
                store(tile, place, line)

                least_trusted = 2.0 * CANCELLATION * Z.norms[source]
                if profile.radial and not is_single(tile) and any_lane(line < least_trusted):
                    for lane in range(n_rows):
                        if tile[place + lane] < least_trusted:
                            row = rows[first_row + lane]
                            tile[place + lane] = _direct_distance(X, row, Z, source)
            finish_tile(profile, tile, first_source, stop_source, weights, out, first_row)

        # Free the slots that this line took, which is cheaper than clearing them all.
        for lane in range(n_rows):
            row = rows[first_row + lane]
            for entry in range(X.starts[row], X.starts[row + 1]):
                slots[np.uintp(X.features[entry])] = 0
