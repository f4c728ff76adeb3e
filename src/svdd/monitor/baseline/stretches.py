"""Figures for each column of a history, from even stretches of its rows. Gaps are skipped."""

import numpy as np

from svdd.inputs.sampling import thin
from svdd.runtime.arrays import Floats

N_STRETCHES = 5
REGIME = 0.025  # of the rows; values that fill more are normal even if they came only once
QUANTILE_ROWS = 10_000


def stretch_means(X: Floats, n_stretches: int) -> Floats:
    """A row for each stretch. One that has no reading gets its column's mean."""
    firsts = np.arange(n_stretches) * len(X) // n_stretches
    is_read = ~np.isnan(X)
    sums = np.add.reduceat(np.where(is_read, X, 0.0), firsts)
    counts = np.add.reduceat(is_read, firsts)
    overall = sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    return np.where(counts > 0, sums / np.maximum(counts, 1), overall)


def usual_ends(X: Floats) -> Floats:
    """Each column's lowest and highest value, less the excursions that were short and rare.

    An excursion counts if most stretches have its like, or if it is a regime.
    """
    stretches = np.array_split(X, min(N_STRETCHES, len(X)))
    [lows] = quantiles(np.array([np.fmin.reduce(rows) for rows in stretches]), 0.5)
    [highs] = quantiles(np.array([np.fmax.reduce(rows) for rows in stretches]), 0.5)
    lasting_lows, lasting_highs = quantiles(X, REGIME, 1 - REGIME)
    return np.array([np.fmin(lows, lasting_lows), np.fmax(highs, lasting_highs)])


def quantiles(X: Floats, *shares: float) -> Floats:
    """A row for each share, with NaN for an empty column. `np.nanquantile` is far slower."""
    sample = thin(X, QUANTILE_ROWS)
    if np.isnan(sample).all(axis=0).any():  # it missed a column that is read seldom
        sample = X
    ordered = np.sort(sample.T, axis=1)  # gaps come last
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
    ranks = np.round(np.outer(shares, last)).astype(np.intp)
    return ordered[np.arange(len(ordered)), ranks]
