"""Weighted means and variances of columns, for dense and sparse rows."""

import numpy as np

from svdd.inputs.batches import batches
from svdd.inputs.structure import dense_if_full
from svdd.runtime.arrays import Floats, Indices, Matrix, Sparse


def column_moments(X: Matrix, rows: Indices, weights: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of each column of ``X[rows]``. A constant column's variance is 0."""
    shares = weights / weights.sum()
    if not isinstance(X := dense_if_full(X), np.ndarray):
        return _sparse_moments(X[rows], shares)
    first, ranges = X[rows[0]], list(batches(X[: len(rows)]))
    mean = sum(np.einsum("i,ij->j", shares[r], X[rows[r]] - first) for r in ranges)
    variance = sum(
        np.einsum("i,ij->j", shares[r], (X[rows[r]] - first - mean) ** 2) for r in ranges
    )
    return first + mean, np.asarray(variance)


def _sparse_moments(X: Sparse, shares: Floats) -> tuple[Floats, Floats]:
    n_rows, n_features = X.shape
    entry_shares = np.repeat(shares, np.diff(X.indptr))

    def column_sums(values: Floats | float) -> Floats:
        return np.bincount(X.indices, entry_shares * values, n_features).astype(np.float64)

    is_full = np.bincount(X.indices, minlength=n_features) == n_rows
    zeros_share = np.where(is_full, 0.0, np.maximum(1.0 - column_sums(1.0), 0.0))
    first = X[[0]].toarray()[0] * is_full
    values = X.data - first[X.indices]
    mean = column_sums(values)
    return first + mean, column_sums((values - mean[X.indices]) ** 2) + zeros_share * mean**2
