"""Samples and quantiles of weighted rows."""

import numpy as np

from svdd.runtime.arrays import Floats, Indices


def systematic_sample(weights: Floats, size: int, phase: float = 0.5) -> tuple[Indices, Floats]:
    """About ``size`` rows at even steps of cumulative weight, reweighted to the same total.

    A heavy row is always taken, as some of its copies would be. ``phase`` is in [0, 1).
    """
    if np.count_nonzero(weights) <= size:
        rows = np.flatnonzero(weights)
        return rows, weights[rows]
    cumulative = np.cumsum(weights)
    step = cumulative[-1] / size
    hits = np.searchsorted(cumulative, (np.arange(size) + phase) * step, side="right")
    counts = np.bincount(np.minimum(hits, len(weights) - 1))
    rows = counts.nonzero()[0]
    return rows, counts[rows] * step


def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    """The quantile of ``values`` repeated ``weights`` times, averaged where two values tie."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    ends = np.searchsorted(cumulative, share * cumulative[-1] * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[np.minimum(ends, len(values) - 1)]].mean())


def thin(rows: Indices, size: int) -> Indices:
    """At most ``size`` of ``rows``, one from each of as many even stretches, so none is missed."""
    if len(rows) <= size:
        return rows
    edges = len(rows) * np.arange(size + 1) // size
    return rows[np.random.default_rng(0).integers(edges[:-1], edges[1:])]


def thinned(X: Floats, size: int) -> Floats:
    return X if len(X) <= size else X[thin(np.arange(len(X)), size)]
