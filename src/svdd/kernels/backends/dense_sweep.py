"""The compiled loop for dense rows: a matrix product in registers, fused with the kernel.

It is blocked for each level of memory, as the matrix product of a BLAS is:

- A *group* of four rows x passes by a panel of rows z, with its sums in registers. So each vector
  that is loaded feeds four multiply-adds.
- A *tile* is a group's results against a *stretch* of panels. It stays in the first-level cache
  while the profile turns it into kernel values.
- A *band* of groups uses each stretch while that is in the second-level cache.

Squared distances are ``|x|**2 + |z|**2 - 2 x.z``, with both rows measured from a typical one.
Where that cancels in float64, the pair is done again by *direct* differences. The same code runs
in float64 and in float32.
"""

import numpy as np

from svdd.kernels.backends.panels import (
    MAX_DIRECT_FEATURES,
    VECTOR_BYTES,
    ZERO,
    Panels,
    centre_row,
)
from svdd.kernels.backends.tiles import CANCELLATION
from svdd.kernels.profiles import Profile, apply_profile
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.jit import compiled, subroutine
from svdd.runtime.simd import (
    Vector,
    aligned_empty,
    any_lane,
    full,
    is_single,
    lane_sum,
    largest,
    load,
    store,
    where,
)

# Eight registers of sums keep the multipliers busy, and AVX2 has room for them. The loops below
# spell the four rows out, as numba cannot keep an array of vectors in registers.
GROUP_ROWS = 4
BAND_ROWS = 12 * GROUP_ROWS  # enough to repay fetching a stretch from memory
MAX_STRETCH_BYTES = 2**18  # a small second-level cache
MAX_STRETCH_PANELS = 32  # which makes a tile 16 kB at most


@compiled
def sweep_dense(
    X: Floats,
    rows: Indices,
    panels: Panels,
    profile: Profile,
    out: Floats,
    first_band: int,
    stop_band: int,
) -> None:
    """For each i in some bands of ``rows``, with x = X[rows[i]] and the panels' rows z[j],

    without weights:  out[i, j]  = k(x, z[j])
    with weights:     out[0, i] += sum_j weights[j] * k(x, z[j])
    """
    n_features = X.shape[1]
    n_columns = len(panels.norms)
    dtype = panels.values.dtype
    lanes = VECTOR_BYTES // panels.values.itemsize
    n_fitting_panels = max(MAX_STRETCH_BYTES // (n_features * VECTOR_BYTES), 1)
    stretch = min(n_fitting_panels, MAX_STRETCH_PANELS) * lanes
    band = aligned_empty(BAND_ROWS * n_features, dtype)
    norms = aligned_empty(BAND_ROWS, dtype)
    tile = aligned_empty(GROUP_ROWS * stretch, dtype)

    for top in range(first_band * BAND_ROWS, min(stop_band * BAND_ROWS, len(rows)), BAND_ROWS):
        n_rows = min(BAND_ROWS, len(rows) - top)
        n_spare = -n_rows % GROUP_ROWS  # copies of the last row fill up its group
        for i in range(n_rows + n_spare):
            row = rows[top + min(i, n_rows - 1)]
            norms[i] = centre_row(X, row, panels.origin, band, i * n_features)

        for left in range(0, n_columns, stretch):
            width = min(stretch, n_columns - left)
            for group in range(0, n_rows, GROUP_ROWS):
                height = min(GROUP_ROWS, n_rows - group)
                least = _fill_tile(band, norms, group, panels, left, width, profile.radial, tile)
                if not is_single(tile):  # in float32, the bound on the error covers cancellation
                    for i in range(height):
                        least_trusted = 2 * CANCELLATION * norms[group + i]
                        if least < least_trusted:
                            row = rows[top + group + i]
                            squares = tile[i * width :]
                            _redo_cancelled(X, row, least_trusted, panels, left, width, squares)
                apply_profile(profile, tile, height * width)
                _deliver_tile(tile, height, width, panels.weights, out, top + group, left)


# A dot product is added up in chains of this many terms, since its rounding grows with a chain.
CHAIN_TERMS = 64


@subroutine
def _fill_tile(
    band: np.ndarray,
    norms: np.ndarray,
    group: int,
    panels: Panels,
    left: int,
    width: int,
    radial: bool,
    tile: np.ndarray,
) -> float:
    """``tile[i, j]`` = the profile's argument for the band's row group + i and column left + j.

    Return the least squared distance that may have cancelled, or else infinity.
    """
    z = panels.values
    n_features = len(panels.origin)
    lanes = VECTOR_BYTES // tile.itemsize
    direct = radial and n_features <= MAX_DIRECT_FEATURES and not is_single(z)
    least = full(z.dtype.type(np.inf), VECTOR_BYTES)
    for j in range(0, width, lanes):
        panel = (left + j) // lanes
        sum0, sum1, sum2, sum3 = _sum_chain(band, group, z, panel, n_features, ZERO, direct)
        for start in range(CHAIN_TERMS, n_features, CHAIN_TERMS):
            more0, more1, more2, more3 = _sum_chain(
                band, group, z, panel, n_features, start, direct
            )
            sum0 = sum0 + more0
            sum1 = sum1 + more1
            sum2 = sum2 + more2
            sum3 = sum3 + more3
        if radial and not direct:  # from dot products to squared distances
            z_norms = load(panels.norms, left + j, VECTOR_BYTES)
            sum0 = z_norms + norms[np.uintp(group)] - 2.0 * sum0
            sum1 = z_norms + norms[np.uintp(group + 1)] - 2.0 * sum1
            sum2 = z_norms + norms[np.uintp(group + 2)] - 2.0 * sum2
            sum3 = z_norms + norms[np.uintp(group + 3)] - 2.0 * sum3
            if not is_single(z):
                least01 = where(sum0 < sum1, sum0, sum1)
                least23 = where(sum2 < sum3, sum2, sum3)
                least_here = where(least01 < least23, least01, least23)
                least = where(least_here < least, least_here, least)
        store(tile, j, sum0)
        store(tile, j + width, sum1)
        store(tile, j + 2 * width, sum2)
        store(tile, j + 3 * width, sum3)
    return -largest(0.0 - least)  # the smallest lane


@subroutine
def _sum_chain(
    band: np.ndarray,
    group: int,
    z: np.ndarray,
    panel: int,
    n_features: int,
    start: int,
    direct: bool,
) -> tuple[Vector, Vector, Vector, Vector]:
    """For each of a group's rows x, and a panel's rows z, a sum over one chain of features k:

    direct:     sum_k (z[k] - x[k])**2
    otherwise:  sum_k z[k] * x[k]
    """
    lanes = VECTOR_BYTES // z.itemsize
    stride = np.uintp(n_features)
    sum0 = sum1 = sum2 = sum3 = full(z.dtype.type(0), VECTOR_BYTES)
    for k in range(start, min(start + CHAIN_TERMS, n_features)):
        z_k = load(z, (panel * n_features + k) * lanes, VECTOR_BYTES)
        place = np.uintp(group * n_features + k)
        x0 = band[place]
        x1 = band[place + stride]
        x2 = band[place + stride + stride]
        x3 = band[place + stride + stride + stride]
        if direct:
            difference0 = z_k - x0
            difference1 = z_k - x1
            difference2 = z_k - x2
            difference3 = z_k - x3
            sum0 = sum0 + difference0 * difference0
            sum1 = sum1 + difference1 * difference1
            sum2 = sum2 + difference2 * difference2
            sum3 = sum3 + difference3 * difference3
        else:
            sum0 = sum0 + z_k * x0
            sum1 = sum1 + z_k * x1
            sum2 = sum2 + z_k * x2
            sum3 = sum3 + z_k * x3
    return sum0, sum1, sum2, sum3


@subroutine
def _redo_cancelled(
    X: Floats,
    row: int,
    least_trusted: float,
    panels: Panels,
    left: int,
    width: int,
    squares: np.ndarray,
) -> None:
    """Replace each of a row's ``squares`` that is too small to trust by sum_k (x[k] - z[k])**2."""
    lanes = VECTOR_BYTES // squares.itemsize
    for start in range(0, width, lanes):
        if not any_lane(load(squares, start, VECTOR_BYTES) < least_trusted):
            continue
        for j in range(start, start + lanes):
            if squares[j] < least_trusted:
                column = panels.columns[min(left + j, len(panels.columns) - 1)]
                total = 0.0
                for k in range(X.shape[1]):
                    difference = X[row, k] - panels.Z[column, k]
                    total += difference * difference
                squares[j] = total


@subroutine
def _deliver_tile(
    tile: np.ndarray, height: int, width: int, weights: np.ndarray, out: Floats, top: int, left: int
) -> None:
    """Copy the tile into a block at (top, left), or add its weighted sums to those rows' sums."""
    if len(weights) == 0:
        for i in range(height):
            for j in range(min(width, out.shape[1] - left)):  # without the spare lanes
                out[np.uintp(top + i), np.uintp(left + j)] = tile[np.uintp(i * width + j)]
        return
    lanes = VECTOR_BYTES // tile.itemsize
    sum0 = sum1 = sum2 = sum3 = full(tile.dtype.type(0), VECTOR_BYTES)
    for j in range(0, width, lanes):
        weight = load(weights, left + j, VECTOR_BYTES)
        sum0 = sum0 + weight * load(tile, j, VECTOR_BYTES)
        sum1 = sum1 + weight * load(tile, j + width, VECTOR_BYTES)
        sum2 = sum2 + weight * load(tile, j + 2 * width, VECTOR_BYTES)
        sum3 = sum3 + weight * load(tile, j + 3 * width, VECTOR_BYTES)
    sums = (lane_sum(sum0), lane_sum(sum1), lane_sum(sum2), lane_sum(sum3))
    for i in range(height):
        out[0, top + i] += sums[i]
