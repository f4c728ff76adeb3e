"""The compiled loop for dense rows: a matrix product in registers, fused with the kernel.

The rows z of the matrix's columns are packed into *panels*, with one z in each SIMD lane. GROUP
rows x at a time pass by a panel, each with its own accumulator, so every vector that is loaded
feeds GROUP multiply-adds. A *tile* of results stays in the first-level cache while the profile
turns it into kernel values. The same code runs in float64 and in float32.

Squared distances are |x|^2 + |z|^2 - 2 x.z, with both rows measured from a typical one. Where that
cancels in float64, the pair is done again by direct differences. Very narrow rows always are.
"""

from typing import NamedTuple

import numpy as np

from svdd.kernels.profiles import BYTES, Profile, apply_profile
from svdd.kernels.tiles import CANCELLATION, scratch
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.jit import compiled, reduction, subroutine
from svdd.runtime.simd import any_lane, full, is_single, lane_sum, load, store

GROUP = 4  # eight registers of sums keep the multipliers busy, and AVX2 spills none
BAND = 12 * GROUP  # rows that use a stretch of panels while it is in the second-level cache
STRETCH_BYTES = 2**18
TILE_PANELS = 32
DEPTH = 64  # terms that are added in one chain, which limits the rounding
MAX_DIRECT_FEATURES = 4  # so few columns cancel often, and their differences cost little


class Panels(NamedTuple):
    """The rows ``Z[columns] - origin``, in float32 or float64. Spare lanes repeat the last."""

    Z: Floats
    columns: Indices
    origin: Floats
    values: np.ndarray  # flattened from (n_panels, n_features, lanes)
    norms: np.ndarray
    weights: np.ndarray  # empty for a block, and zero in the spare lanes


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
        out[i] = _centre(X, rows[i], origin, row, 0)


@compiled
def fill_panels(panels: Panels, first: int, stop: int) -> None:
    """Pack the panels ``first .. stop``."""
    Z, columns, origin, values, norms, _ = panels
    lanes, n = BYTES // values.itemsize, len(origin)
    row = scratch(n, values)
    for place in range(first * lanes, stop * lanes):
        norms[place] = _centre(Z, columns[min(place, len(columns) - 1)], origin, row, 0)
        at = place // lanes * n * lanes + place % lanes
        for k in range(n):
            values[np.uintp(at + k * lanes)] = row[np.uintp(k)]


@subroutine
def _measure_group(
    x: np.ndarray,
    at: int,
    z: np.ndarray,
    panel: int,
    n: int,
    direct: bool,
    tile: np.ndarray,
    place: int,
    width: int,
) -> None:
    """The dot products, or if ``direct`` squared distances, of four rows of ``x`` with a panel."""
    lanes, step = BYTES // z.itemsize, np.uintp(n)
    for shallow in range(0, n, DEPTH):
        a = b = c = d = full(z.dtype.type(0), BYTES)
        for k in range(shallow, min(shallow + DEPTH, n)):
            v, i = load(z, (panel * n + k) * lanes, BYTES), np.uintp(at + k)
            xa, xb, xc, xd = x[i], x[i + step], x[i + step + step], x[i + step + step + step]
            if direct:
                p, q, r, s = v - xa, v - xb, v - xc, v - xd
                a, b, c, d = a + p * p, b + q * q, c + r * r, d + s * s
            else:
                a, b, c, d = a + v * xa, b + v * xb, c + v * xc, d + v * xd
        to = place
        for total in (a, b, c, d):
            store(tile, to, total + load(tile, to, BYTES) if shallow else total)
            to += width


@subroutine
def _to_distances(
    X: Floats,
    row: int,
    norm: float,
    panels: Panels,
    left: int,
    tile: np.ndarray,
    at: int,
    width: int,
) -> None:
    """Turn one row's dot products with the columns from ``left`` on into squared distances."""
    lanes = BYTES // tile.itemsize
    suspect = 2 * CANCELLATION * norm  # rows that close have nearly equal norms
    for j in range(0, width, lanes):
        squares = load(panels.norms, left + j, BYTES) + norm - 2.0 * load(tile, at + j, BYTES)
        store(tile, at + j, squares)
        if not is_single(tile) and any_lane(squares < suspect):
            for lane in range(j, j + lanes):
                if tile[at + lane] < suspect:
                    column, total = panels.columns[min(left + lane, len(panels.columns) - 1)], 0.0
                    for k in range(X.shape[1]):
                        step = X[row, k] - panels.Z[column, k]
                        total += step * step
                    tile[at + lane] = total


@subroutine
def _deliver(
    tile: np.ndarray, at: int, width: int, weights: np.ndarray, left: int, out: Floats, row: int
) -> None:
    """Send one row's values for the columns from ``left`` on to a block, or into its sum."""
    if len(weights) == 0:
        for j in range(min(width, out.shape[1] - left)):
            out[np.uintp(row), np.uintp(left + j)] = tile[np.uintp(at + j)]
        return
    total = full(tile.dtype.type(0), BYTES)
    for j in range(0, width, BYTES // tile.itemsize):
        total = total + load(weights, left + j, BYTES) * load(tile, at + j, BYTES)
    out[0, row] += lane_sum(total)


@compiled
def sweep_dense(
    X: Floats, rows: Indices, panels: Panels, profile: Profile, out: Floats, first: int, stop: int
) -> None:
    """For the bands ``first .. stop`` of ``rows``: a block, or weighted sums in ``out[0]``."""
    z, weights = panels.values, panels.weights
    n, lanes = X.shape[1], BYTES // z.itemsize
    n_panels, stretch = len(panels.norms) // lanes, STRETCH_BYTES // (n * BYTES)
    stretch = min(max(stretch, 1), TILE_PANELS)
    direct = profile.radial and n <= MAX_DIRECT_FEATURES and not is_single(z)
    x, norms, tile = scratch(BAND * n, z), scratch(BAND, z), scratch(GROUP * stretch * lanes, z)
    for band in range(first * BAND, min(stop * BAND, len(rows)), BAND):
        n_rows = min(BAND, len(rows) - band)
        for i in range(n_rows + -n_rows % GROUP):
            norms[i] = _centre(X, rows[band + min(i, n_rows - 1)], panels.origin, x, i * n)
        for begin in range(0, n_panels, stretch):
            left, width = begin * lanes, min(stretch, n_panels - begin) * lanes
            for group in range(0, n_rows, GROUP):
                size = min(GROUP, n_rows - group)
                for j in range(0, width, lanes):
                    _measure_group(x, group * n, z, begin + j // lanes, n, direct, tile, j, width)
                for i in range(size if profile.radial and not direct else 0):
                    row, norm = rows[band + group + i], norms[group + i]
                    _to_distances(X, row, norm, panels, left, tile, i * width, width)
                apply_profile(profile, tile, size * width)
                for i in range(size):
                    _deliver(tile, i * width, width, weights, left, out, band + group + i)
