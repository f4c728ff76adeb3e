"""Samples and quantiles of weighted rows."""

import numpy as np

from svdd.runtime.arrays import Floats, Indices, Mask, Sparse

ROUNDING = 1e-12  # relative; sums of weights that agree so closely are equal


def systematic_sample(weights: Floats, size: int, phase: float = 0.5) -> tuple[Indices, Floats]:
    """About ``size`` rows at even steps of cumulative weight, reweighted to the same total.

    A heavy row is always taken, as some of its copies would be. ``phase`` is in [0, 1).
    """
    if np.count_nonzero(weights != 0) <= size:
        rows = np.flatnonzero(weights)
        return rows, weights[rows]
    cumulative = np.cumsum(weights)
    step = cumulative[-1] / size
    hits = np.searchsorted(cumulative, (np.arange(size) + phase) * step, side="right")
    hits = np.minimum(hits, len(weights) - 1)
    # A row that is hit several times is taken once, with the weight of all its hits.
    edges = np.concatenate([[True], hits[1:] != hits[:-1], [True]]).nonzero()[0]
    n_hits = edges[1:] - edges[:-1]
    return hits[edges[:-1]], n_hits * step


def approximate_order(values: Floats) -> tuple[Indices, Mask]:
    """An ``argsort`` on the leading bits, and which neighbours tie in those.

    The position fills the other bits, so that one plain sort of integers does it, which is faster.
    """
    n_position_bits = len(values).bit_length()
    position_mask = (1 << n_position_bits) - 1
    # Centred, the values differ in their leading bits. Adding 0 turns a -0 into 0.
    keys = (values - values[len(values) // 2] + 0.0).view(np.int64)
    keys ^= (keys >> 63) & np.iinfo(np.int64).max  # the bits of a negative number run backwards
    keys &= ~position_mask
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & position_mask
    keys >>= n_position_bits
    return order, keys[1:] == keys[:-1]


def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    """The quantile of ``values`` repeated ``weights`` times, averaged where two values tie."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    targets = share * cumulative[-1] * np.array([1 - ROUNDING, 1 + ROUNDING])
    either_side = np.minimum(np.searchsorted(cumulative, targets), len(values) - 1)
    return float(values[order[either_side]].mean())


def cut(share: float, values: Floats, weights: Floats) -> tuple[int, int]:
    """The last of the lowest values that hold at most this share of the weight, and the next."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    allowed = share * cumulative[-1] * (1 + ROUNDING)
    n_below = int(np.searchsorted(cumulative[:-1], allowed, side="right"))
    return int(order[max(n_below - 1, 0)]), int(order[n_below])


def near_cut(share: float, values: Floats, errors: Floats, weights: Floats) -> Mask:
    """The values that could be at the `cut`, given their errors."""
    low = values - errors
    high = values + errors
    last_below, _ = cut(share, low, weights)
    _, first_above = cut(share, high, weights)
    return (high >= low[last_below]) & (low <= high[first_above])


def thin[Table: (np.ndarray, Sparse)](rows: Table, size: int) -> Table:
    """At most ``size`` of ``rows``: one at random from each of as many even stretches.

    No stretch is missed, and no cycle in the rows can fall into step with the sample.
    """
    n_rows = rows.shape[0]
    if n_rows <= size:
        return rows
    edges = n_rows * np.arange(size + 1) // size
    return rows[np.random.default_rng(0).integers(edges[:-1], edges[1:])]


def evenly(rows: np.ndarray, size: int) -> np.ndarray:
    """At most ``size`` of ``rows``, at even steps."""
    if len(rows) <= size:
        return rows
    return rows[np.arange(size) * len(rows) // size]
