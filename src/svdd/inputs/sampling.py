"""Samples and quantiles of weighted rows."""

import numpy as np

from svdd.runtime.arrays import Floats, Indices, Mask, Sparse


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
    is_new = np.concatenate([[True], hits[1:] != hits[:-1], [True]])
    starts = is_new.nonzero()[0]
    return hits[starts[:-1]], (starts[1:] - starts[:-1]) * step


def approximate_order(values: Floats) -> tuple[Indices, Mask]:
    """An ``argsort`` on the leading bits, and which neighbours tie in those.

    The position fills the other bits, so that one plain sort of integers does it, which is faster.
    """
    shift = len(values).bit_length()
    keys = (values - values[len(values) // 2] + 0.0).view(np.int64)  # adding 0 clears a -0
    keys ^= (keys >> 63) & np.iinfo(np.int64).max  # the bits of a negative number run backwards
    keys &= -1 << shift
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & ~(-1 << shift)
    keys >>= shift
    return order, keys[1:] == keys[:-1]


def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    """The quantile of ``values`` repeated ``weights`` times, averaged where two values tie."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    ends = np.searchsorted(cumulative, share * cumulative[-1] * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[np.minimum(ends, len(values) - 1)]].mean())


def cut(share: float, values: Floats, weights: Floats) -> tuple[int, int]:
    """The last of the lowest values that hold at most this share of the weight, and the next."""
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    count = int(np.searchsorted(below[:-1], share * below[-1] * (1 + 1e-12), side="right"))
    return int(order[max(count - 1, 0)]), int(order[count])


def near_cut(share: float, values: Floats, errors: Floats, weights: Floats) -> Mask:
    """The values that could be at the `cut`, given their errors."""
    low, high = values - errors, values + errors
    return (high >= low[cut(share, low, weights)[0]]) & (low <= high[cut(share, high, weights)[1]])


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
    return rows[np.arange(size) * len(rows) // size] if len(rows) > size else rows
