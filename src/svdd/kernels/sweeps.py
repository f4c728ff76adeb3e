"""The compiled loops that evaluate kernels, one for each way of storing rows.

A sweep takes LANES rows of one table at a time, one in each SIMD lane, and passes the *source*
rows of another table by them. Each source gives one vector of squared distances or dot products.
A tile of such vectors stays in the first-level cache while `_finish` applies the kernel's profile
and either stores it or adds it into weighted sums:

    no weights:  out[s, i]  = k(lane row i, source s)
    weights:     out[j, i] += sum_s weights[j, s] * k(lane row i, source s)

Sweeps cover the panels ``first .. stop`` of LANES rows, so threads write to separate columns.
"""

from typing import NamedTuple

import numpy as np

from svdd.kernels.profiles import Profile, apply_profile
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.jit import compiled, subroutine
from svdd.runtime.simd import any_lane, full, load, store

LANES = 32
TILE = 48  # sources in a tile
DEPTH = 64  # features that a tile takes in at once; both fit the first-level cache together
# |x|^2 + |z|^2 - 2 x.z has lost four digits once it is this small a share of |x|^2 + |z|^2.
CANCELLATION = 1e-4


class DenseTable(NamedTuple):
    values: Floats


class SparseTable(NamedTuple):
    """CSR arrays with sorted indices, and each row's squared norm."""

    values: Floats
    features: Indices
    starts: Indices
    norms: Floats
    n_features: int


class StoredTable(NamedTuple):
    """One axis of a flattened matrix of ready measures."""

    values: Floats
    stride: int
    needs_squaring: bool


@subroutine
def _aligned(size: int) -> Floats:
    """Scratch space that starts on a cache line; numba guarantees only half of one."""
    space = np.empty(size + 8)
    skip = -np.intp(space.ctypes.data) % 64 // 8
    return space[skip : skip + size]


@subroutine
def _finish(
    profile: Profile, tile: Floats, begin: int, end: int, weights: Floats, out: Floats, at: int
) -> None:
    """Send the measures of sources ``begin .. end`` to the columns of ``out`` from ``at``."""
    apply_profile(profile, tile, (end - begin) * LANES)
    if len(weights) == 0:
        for s in range(begin, end):
            store(out, (s, at), load(tile, (s - begin) * LANES, LANES))
    for j in range(len(weights)):
        total = full(0.0, LANES)
        for s in range(begin, end):
            total = total + weights[j, s] * load(tile, (s - begin) * LANES, LANES)
        store(out, (j, at), load(out, (j, at), LANES) + total)


@compiled
def sweep_dense(
    lane_table: DenseTable,
    rows: Indices,
    source_table: DenseTable,
    sources: Indices,
    profile: Profile,
    weights: Floats,
    out: Floats,
    first: int,
    stop: int,
) -> None:
    """Distances come from direct differences, so offsets and extreme rows cost no accuracy."""
    X, Z = lane_table.values, source_table.values
    n_features = X.shape[1]
    panel, tile = _aligned(n_features * LANES), _aligned(TILE * LANES)
    for at in range(first * LANES, stop * LANES, LANES):
        for lane in range(LANES):
            row = rows[min(at + lane, len(rows) - 1)]
            for k in range(n_features):
                panel[k * LANES + lane] = X[row, k]
        for begin in range(0, len(sources), TILE):
            end = min(begin + TILE, len(sources))
            for shallow in range(0, n_features, DEPTH):
                deep = min(shallow + DEPTH, n_features)
                for s in range(begin, end):
                    source, place = np.uintp(sources[s]), (s - begin) * LANES
                    total = load(tile, place, LANES) if shallow else full(0.0, LANES)
                    if profile.radial:
                        for k in range(shallow, deep):
                            step = Z[source, np.uintp(k)] - load(panel, k * LANES, LANES)
                            total = total + step * step
                    else:
                        for k in range(shallow, deep):
                            total = total + Z[source, np.uintp(k)] * load(panel, k * LANES, LANES)
                    store(tile, place, total)
            _finish(profile, tile, begin, end, weights, out, at)


@subroutine
def _direct_distance(X: SparseTable, row: int, Z: SparseTable, source: int) -> float:
    """The squared distance between two sparse rows, by merging their entries."""
    i, j, total = X.starts[row], Z.starts[source], 0.0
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
    weights: Floats,
    out: Floats,
    first: int,
    stop: int,
) -> None:
    """A pair costs one multiply-add for each entry of its source.

    The panel holds only the features that its rows use; ``slots`` sends the rest to a line of
    zeros. Distances come from the norm expansion, and directly wherever that cancels.
    """
    longest = 0
    for i in range(first * LANES, min(stop * LANES, len(rows))):
        longest = max(longest, X.starts[rows[i] + 1] - X.starts[rows[i]])
    panel = _aligned((min(longest * LANES, X.n_features) + 1) * LANES)
    tile, norms = _aligned(TILE * LANES), np.empty(LANES)
    slots = np.zeros(X.n_features, np.uint32)
    zeros = full(0.0, LANES)
    store(panel, 0, zeros)
    for at in range(first * LANES, stop * LANES, LANES):
        n_lanes, n_slots = min(LANES, len(rows) - at), 1
        store(norms, 0, zeros)
        for lane in range(n_lanes):
            row = rows[at + lane]
            norms[lane] = X.norms[row]
            for entry in range(X.starts[row], X.starts[row + 1]):
                if slots[X.features[entry]] == 0:
                    slots[X.features[entry]] = n_slots * LANES
                    store(panel, n_slots * LANES, zeros)
                    n_slots += 1
                panel[slots[X.features[entry]] + lane] = X.values[entry]
        for begin in range(0, len(sources), TILE):
            end = min(begin + TILE, len(sources))
            for s in range(begin, end):
                source, place = sources[s], (s - begin) * LANES
                total = zeros
                for entry in range(np.uintp(Z.starts[source]), np.uintp(Z.starts[source + 1])):
                    slot = np.intp(slots[np.uintp(Z.features[entry])])
                    total = total + Z.values[entry] * load(panel, slot, LANES)
                if not profile.radial:
                    store(tile, place, total)
                    continue
                total = load(norms, 0, LANES) + Z.norms[source] - 2.0 * total
                store(tile, place, total)
                # Rows that close have nearly equal norms, so one norm stands for both.
                suspect = 2.0 * CANCELLATION * Z.norms[source]
                if any_lane(total < suspect):
                    for lane in range(n_lanes):
                        if tile[place + lane] < suspect:
                            tile[place + lane] = _direct_distance(X, rows[at + lane], Z, source)
            _finish(profile, tile, begin, end, weights, out, at)
        for lane in range(n_lanes):
            for entry in range(X.starts[rows[at + lane]], X.starts[rows[at + lane] + 1]):
                slots[X.features[entry]] = 0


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
    """Measures are looked up: in a precomputed matrix, or in the cache."""
    values, tile, offsets = lane_table.values, _aligned(TILE * LANES), np.empty(LANES, np.intp)
    for begin in range(0, len(sources), TILE):
        end = min(begin + TILE, len(sources))
        for at in range(first * LANES, stop * LANES, LANES):
            for lane in range(LANES):
                offsets[lane] = rows[min(at + lane, len(rows) - 1)] * lane_table.stride
            for s in range(begin, end):
                base, place = sources[s] * source_table.stride, (s - begin) * LANES
                for lane in range(LANES):
                    tile[np.uintp(place + lane)] = values[np.uintp(base + offsets[lane])]
                if lane_table.needs_squaring:
                    distance = load(tile, place, LANES)
                    store(tile, place, distance * distance)
            _finish(profile, tile, begin, end, weights, out, at)
