"""The compiled loop for dense rows: a matrix product in registers, fused with the kernel.

The rows z of the matrix's columns are packed into *panels*, with one z in each SIMD lane. GROUP
rows x at a time pass by a panel, each with its own accumulator, so every vector that is loaded
feeds GROUP multiply-adds. A *tile* of results stays in the first-level cache while the profile
turns it into kernel values. The same code runs in float64 and in float32.

Squared distances are |x|^2 + |z|^2 - 2 x.z, with both rows measured from a typical one. Where that
cancels in float64, the pair is done again by direct differences. Very narrow rows always are.
"""

from functools import partial
from typing import NamedTuple, cast

import numpy as np

from svdd.kernels.backends.costs import PACKING_COST, SECONDS_PER_TERM, SECONDS_PER_VALUE
from svdd.kernels.backends.tiles import CANCELLATION, round_up, scratch
from svdd.kernels.profiles import BYTES, Profile, apply_profile
from svdd.runtime.arrays import Floats, Indices, aligned, read_only
from svdd.runtime.jit import compiled, reduction, subroutine
from svdd.runtime.simd import (
    Vector,
    any_lane,
    full,
    is_single,
    lane_sum,
    largest,
    load,
    store,
    where,
)
from svdd.runtime.threads import spread

GROUP = 4  # eight registers of sums keep the multipliers busy, and AVX2 spills none
BAND = 12 * GROUP  # rows that use a stretch of panels while it is in the second-level cache
STRETCH_BYTES = 2**18
TILE_PANELS = 32
DEPTH = 64  # terms that are added in one chain, which limits the rounding
MAX_DIRECT_FEATURES = 4  # so few columns cancel often, and their differences cost little
ZERO = cast(int, np.intp(0))  # for a literal argument, numba would compile the callee again


class Panels(NamedTuple):
    """The rows ``Z[columns] - origin``, in float32 or float64. Spare lanes repeat the last."""

    Z: Floats
    columns: Indices
    origin: Floats
    values: np.ndarray  # flattened from (n_panels, n_features, lanes)
    norms: np.ndarray
    weights: np.ndarray  # empty for a block, and zero in the spare lanes

    def __reduce__(self) -> tuple[object, ...]:
        """The number of lanes depends on the processor, so another process packs its own."""
        weights = self.weights[: len(self.columns)] if len(self.weights) else None
        return pack, (self.Z, self.columns, self.origin, self.values.dtype.type, weights)


def pack(
    Z: Floats, columns: Indices, origin: Floats, precision: type, weights: Floats | None
) -> Panels:
    """Panels for this processor: with ``weights`` for sums, and without for a block."""
    lanes, n_features = BYTES // precision().itemsize, Z.shape[1]
    width = round_up(len(columns), lanes)
    space: np.ndarray = aligned(width * (n_features + 2), precision)
    norms, padded, values = space[:width], space[width : 2 * width], space[2 * width :]
    if weights is None:
        padded = padded[:0]
    else:
        padded[: len(weights)], padded[len(weights) :] = weights, 0.0
    is_direct = n_features <= MAX_DIRECT_FEATURES and precision is np.float64
    origin = np.zeros(n_features) if is_direct else np.array(origin)  # differences need none
    panels = Panels(read_only(Z), read_only(columns), origin, values, norms, padded)
    seconds = width * PACKING_COST * (SECONDS_PER_VALUE + SECONDS_PER_TERM * n_features)
    spread(partial(fill_panels, panels), width // lanes, seconds)
    return panels


@reduction
def _squared_norm(values: np.ndarray, start: int, stop: int) -> float:
    total = 0.0
    for k in range(np.uintp(start), np.uintp(stop)):
        total += np.float64(values[k]) * values[k]
    return total


@subroutine
def _centre(X: Floats, row: int, origin: Floats, out: np.ndarray, at: int) -> float:
    """Write ``X[row] - origin`` to ``out`` from ``at`` on, and return its squared norm."""
    for k in range(np.uintp(len(origin))):
        out[np.uintp(at) + k] = X[np.uintp(row), k] - origin[k]
    return _squared_norm(out, at, at + len(origin))


@compiled
def centred_norms(X: Floats, rows: Indices, origin: Floats, out: Floats) -> None:
    """Write the squared norms of ``X[rows] - origin``."""
    row = scratch(len(origin), out)
    for i in range(len(rows)):
        out[i] = _centre(X, rows[i], origin, row, ZERO)


@compiled
def fill_panels(panels: Panels, first: int, stop: int) -> None:
    """Pack the panels ``first .. stop``."""
    Z, columns, origin, values, norms, _ = panels
    lanes, n = BYTES // values.itemsize, len(origin)
    row = scratch(n, values)
    for place in range(first * lanes, stop * lanes):
        norms[place] = _centre(Z, columns[min(place, len(columns) - 1)], origin, row, ZERO)
        at = place // lanes * n * lanes + place % lanes
        for k in range(n):
            values[np.uintp(at + k * lanes)] = row[np.uintp(k)]


@subroutine
def _chains(
    x: np.ndarray, at: int, n: int, z: np.ndarray, panel: int, shallow: int, direct: bool
) -> tuple[Vector, Vector, Vector, Vector]:
    """DEPTH terms of the dot products, or ``direct`` distances, of four rows with a panel."""
    lanes, step = BYTES // z.itemsize, np.uintp(n)
    a = b = c = d = full(z.dtype.type(0), BYTES)
    for k in range(shallow, min(shallow + DEPTH, n)):
        v, i = load(z, (panel * n + k) * lanes, BYTES), np.uintp(at + k)
        xa, xb, xc, xd = x[i], x[i + step], x[i + step + step], x[i + step + step + step]
        if direct:
            p, q, r, s = v - xa, v - xb, v - xc, v - xd
            a, b, c, d = a + p * p, b + q * q, c + r * r, d + s * s
        else:
            a, b, c, d = a + v * xa, b + v * xb, c + v * xc, d + v * xd
    return a, b, c, d


@subroutine
def _measure_group(
    x: np.ndarray,
    norms: np.ndarray,
    group: int,
    panels: Panels,
    left: int,
    width: int,
    radial: bool,
    tile: np.ndarray,
) -> float:
    """Fill the tile for four rows and the columns from ``left`` on. Return its least measure."""
    z, n, lanes = panels.values, len(panels.origin), BYTES // tile.itemsize
    direct = radial and n <= MAX_DIRECT_FEATURES and not is_single(z)
    least = full(z.dtype.type(np.inf), BYTES)
    for j in range(0, width, lanes):
        panel = (left + j) // lanes
        a, b, c, d = _chains(x, group * n, n, z, panel, ZERO, direct)
        for shallow in range(DEPTH, n, DEPTH):
            p, q, r, s = _chains(x, group * n, n, z, panel, shallow, direct)
            a, b, c, d = a + p, b + q, c + r, d + s
        if radial and not direct:
            own, i = load(panels.norms, left + j, BYTES), np.uintp(group)
            a, b = own + norms[i] - 2.0 * a, own + norms[i + np.uintp(1)] - 2.0 * b
            c, d = own + norms[i + np.uintp(2)] - 2.0 * c, own + norms[i + np.uintp(3)] - 2.0 * d
            if not is_single(z):
                p, q = where(a < b, a, b), where(c < d, c, d)
                p = where(p < q, p, q)
                least = where(p < least, p, least)
        store(tile, j, a)
        store(tile, j + width, b)
        store(tile, j + 2 * width, c)
        store(tile, j + 3 * width, d)
    return -largest(0.0 - least)


@subroutine
def _mend_cancelled(
    X: Floats, row: int, suspect: float, panels: Panels, left: int, width: int, line: np.ndarray
) -> None:
    """Compute again, by direct differences, each of a row's distances that is below ``suspect``."""
    lanes = BYTES // line.itemsize
    for start in range(0, width, lanes):
        if any_lane(load(line, start, BYTES) < suspect):
            for j in range(start, start + lanes):
                if line[j] < suspect:
                    column, total = panels.columns[min(left + j, len(panels.columns) - 1)], 0.0
                    for k in range(X.shape[1]):
                        step = X[row, k] - panels.Z[column, k]
                        total += step * step
                    line[j] = total


@subroutine
def _deliver(
    tile: np.ndarray, width: int, weights: np.ndarray, left: int, out: Floats, row: int, size: int
) -> None:
    """Send the tile's first ``size`` rows to a block, or into their sums."""
    if len(weights) == 0:
        for i in range(size):
            for j in range(min(width, out.shape[1] - left)):
                out[np.uintp(row + i), np.uintp(left + j)] = tile[np.uintp(i * width + j)]
        return
    a = b = c = d = full(tile.dtype.type(0), BYTES)
    for j in range(0, width, BYTES // tile.itemsize):
        w = load(weights, left + j, BYTES)
        a, b = a + w * load(tile, j, BYTES), b + w * load(tile, j + width, BYTES)
        c, d = c + w * load(tile, j + 2 * width, BYTES), d + w * load(tile, j + 3 * width, BYTES)
    sums = lane_sum(a), lane_sum(b), lane_sum(c), lane_sum(d)
    for i in range(size):
        out[0, row + i] += sums[i]


@compiled
def sweep_dense(
    X: Floats, rows: Indices, panels: Panels, profile: Profile, out: Floats, first: int, stop: int
) -> None:
    """For the bands ``first .. stop`` of ``rows``: a block, or weighted sums in ``out[0]``."""
    z, weights = panels.values, panels.weights
    n, lanes = X.shape[1], BYTES // z.itemsize
    stretch = min(max(STRETCH_BYTES // (n * BYTES), 1), TILE_PANELS) * lanes
    x, norms, tile = scratch(BAND * n, z), scratch(BAND, z), scratch(GROUP * stretch, z)
    for band in range(first * BAND, min(stop * BAND, len(rows)), BAND):
        n_rows = min(BAND, len(rows) - band)
        for i in range(n_rows + -n_rows % GROUP):
            norms[i] = _centre(X, rows[band + min(i, n_rows - 1)], panels.origin, x, i * n)
        for left in range(0, len(panels.norms), stretch):
            width = min(stretch, len(panels.norms) - left)
            for group in range(0, n_rows, GROUP):
                size = min(GROUP, n_rows - group)
                least = _measure_group(x, norms, group, panels, left, width, profile.radial, tile)
                for i in range(0 if is_single(z) else size):
                    suspect = 2 * CANCELLATION * norms[group + i]  # close rows have like norms
                    if least < suspect:
                        row, line = rows[band + group + i], tile[i * width :]
                        _mend_cancelled(X, row, suspect, panels, left, width, line)
                apply_profile(profile, tile, size * width)
                _deliver(tile, width, weights, left, out, band + group, size)
