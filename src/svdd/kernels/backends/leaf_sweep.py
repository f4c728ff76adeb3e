"""The compiled loop for a narrow Gaussian kernel, on rows that are grouped by where they lie.

A *leaf* holds rows x that are close together. The *sources* z pass by each leaf, and those that
are out of reach of its bounding box are skipped. For the others, with both rows measured from the
leaf's centre and in units that suit a power of two,

    k(x, z) = 2 ** (2 x.z - |x|**2 - |z|**2).

The leaf's rows lie in *panels*, with one row in each SIMD lane. Four sources at a time pass by a
panel, and their kernel values never leave the registers.
"""

from typing import NamedTuple

import numpy as np

from svdd.kernels.profiles import coarse_exp2
from svdd.runtime.arrays import Floats
from svdd.runtime.jit import compiled, subroutine
from svdd.runtime.simd import (
    REGISTER_BYTES,
    Vector,
    aligned_empty,
    full,
    lane_sum,
    load,
    store,
    where,
)

LEAF_ROWS = 256  # smaller leaves skip more, but each source pays for looking at every leaf
BYTES = 2 * REGISTER_BYTES  # of one vector; two registers hide each other's latency
WIDE_BYTES = 2 * BYTES  # of as many lanes in float64
LANES = BYTES // 4
GROUP = 4  # sources; their eight registers of sums keep the multipliers busy
BATCH = 96  # sources that are measured together, and stay in the first-level cache


class PackedLeaves(NamedTuple):
    """Rows in float32, leaf by leaf."""

    centres: Floats
    box_lows: np.ndarray  # the corners of each bounding box, measured as the rows are
    box_highs: np.ndarray
    panels: np.ndarray  # one line for each: a vector for each feature of 2 x, and one for -|x|**2
    weights: np.ndarray  # the rows' own, for the mirrored sums
    scale: float  # from the data's units to those above
    squared_reach: float


@compiled
def sweep_leaves(
    leaves: PackedLeaves,
    sources: Floats,
    weights: np.ndarray,
    sums: Floats,
    mirrored: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Add the terms of the ``sources`` to the ``sums`` of the leaves ``first .. stop``.

    The sources come in whole batches, with the shape (n_batches, n_features, BATCH). Each leaf
    that has a line in ``mirrored`` uses its kernel values the other way round too:
    ``mirrored[leaf, z]`` becomes the sum of k(x, z) over its rows x, by their weights.
    """
    n_features = sources.shape[1]
    batch = aligned_empty((n_features + 2) * BATCH, np.float32)
    lane_totals = aligned_empty(BATCH * LANES, np.float32)
    near = np.empty(BATCH + GROUP, np.uintp)
    near_weights = np.empty(BATCH + GROUP, np.float32)
    squared_gaps = (n_features + 1) * BATCH  # where that line of `batch` starts
    for leaf in range(first, stop):
        is_mirrored = leaf < len(mirrored)
        for number in range(len(sources)):
            _measure(leaves, leaf, sources, number, batch)
            # Every source is written down, but only a near one is kept. That needs no branch.
            n_near = 0
            for z in range(BATCH):
                near[n_near] = z
                near_weights[n_near] = weights[number * BATCH + z]
                n_near += batch[squared_gaps + z] < leaves.squared_reach
            if n_near == 0:
                continue
            for spare in range(n_near, n_near + GROUP):  # these fill the last group
                near[spare] = near[0]
                near_weights[spare] = 0.0

            if is_mirrored:
                for place in range(len(lane_totals)):
                    lane_totals[place] = 0.0
            _add_terms(
                leaves, leaf, batch, near, near_weights, n_near, sums, is_mirrored, lane_totals
            )
            if is_mirrored:
                for i in range(n_near):
                    total = lane_sum(load(lane_totals, i * LANES, BYTES))
                    mirrored[leaf, number * BATCH + np.intp(near[i])] = total


@subroutine
def _measure(
    leaves: PackedLeaves, leaf: int, sources: Floats, number: int, batch: np.ndarray
) -> None:
    """Fill the lines of ``batch``: z by feature, -|z|**2, and the squared distance to the box."""
    n_features = sources.shape[1]
    norms = n_features * BATCH
    gaps = norms + BATCH
    zeros = full(np.float32(0), BYTES)
    for start in range(norms, gaps + BATCH, LANES):
        store(batch, start, zeros)
    for k in range(n_features):
        centre = leaves.centres[leaf, k]
        line = np.uintp(k * BATCH)
        for z in range(np.uintp(BATCH)):  # in float64, since the centre may be far from zero
            batch[line + z] = (sources[number, k, z] - centre) * leaves.scale
        low = leaves.box_lows[leaf, k]
        high = leaves.box_highs[leaf, k]
        for start in range(0, BATCH, LANES):
            offsets = load(batch, k * BATCH + start, BYTES)
            in_box = where(offsets > low, offsets, low)
            in_box = where(in_box < high, in_box, high)
            gap = offsets - in_box
            store(batch, norms + start, load(batch, norms + start, BYTES) - offsets * offsets)
            store(batch, gaps + start, load(batch, gaps + start, BYTES) + gap * gap)


@subroutine
def _add_terms(
    leaves: PackedLeaves,
    leaf: int,
    batch: np.ndarray,
    near: np.ndarray,
    near_weights: np.ndarray,
    n_near: int,
    sums: Floats,
    is_mirrored: bool,
    lane_totals: np.ndarray,
) -> None:
    """Pass the ``near`` sources of a batch by each panel of a leaf."""
    for row in range(leaf * LEAF_ROWS, (leaf + 1) * LEAF_ROWS, LANES):
        total = full(np.float32(0), BYTES)
        for group in range(0, n_near, GROUP):
            exponents = _exponents(leaves.panels, row // LANES, batch, near, group)
            for i in range(GROUP):
                values = coarse_exp2(exponents[i])
                total = total + near_weights[np.uintp(group + i)] * values
                if is_mirrored:
                    at = (group + i) * LANES
                    terms = load(leaves.weights, row, BYTES) * values
                    store(lane_totals, at, load(lane_totals, at, BYTES) + terms)
        _add_widened(sums, row, total)


@subroutine
def _add_widened(totals: Floats, at: int, terms: Vector) -> None:
    """Add a float32 vector to float64 ``totals``."""
    earlier = load(totals, at, WIDE_BYTES)
    store(totals, at, terms)  # which widens it
    store(totals, at, earlier + load(totals, at, WIDE_BYTES))


@subroutine
def _exponents(
    panels: np.ndarray, panel: int, batch: np.ndarray, near: np.ndarray, group: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """``2 x.z - |x|**2 - |z|**2`` for a panel, and the four sources from ``near[group]`` on."""
    first = near[np.uintp(group)]
    second = near[np.uintp(group + 1)]
    third = near[np.uintp(group + 2)]
    fourth = near[np.uintp(group + 3)]

    n_features = panels.shape[1] // LANES - 1
    norms = load(panels, (panel, n_features * LANES), BYTES)
    line = np.uintp(n_features * BATCH)
    a = norms + batch[line + first]
    b = norms + batch[line + second]
    c = norms + batch[line + third]
    d = norms + batch[line + fourth]
    for k in range(n_features):
        x = load(panels, (panel, k * LANES), BYTES)
        line = np.uintp(k * BATCH)
        a = a + x * batch[line + first]
        b = b + x * batch[line + second]
        c = c + x * batch[line + third]
        d = d + x * batch[line + fourth]
    return a, b, c, d
