"""Weighted means and variances of columns, for dense and sparse rows."""

import numpy as np

from svdd.inputs.structure import dense_if_full
from svdd.runtime.arrays import Floats, Indices, Matrix, Sparse, read_only
from svdd.runtime.jit import compiled


def column_moments(X: Matrix, rows: Indices, weights: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of each column of ``X[rows]``. A constant column's variance is 0."""
    shares = weights / weights.sum()
    if not isinstance(X := dense_if_full(X), np.ndarray):
        return _sparse_moments(X[rows], shares)
    means, variances = np.zeros((2, X.shape[1]))
    _add_moments(read_only(X), read_only(rows), shares, means, variances)
    return X[rows[0]] + means, variances


@compiled
def _add_moments(X: Floats, rows: Indices, shares: Floats, means: Floats, squares: Floats) -> None:
    """The means are of the differences from the first row."""
    first = X[rows[0]]
    for i in range(len(rows)):
        row, share = X[rows[i]], shares[i]
        for k in range(len(first)):
            means[k] += share * (row[k] - first[k])
    for i in range(len(rows)):
        row, share = X[rows[i]], shares[i]
        for k in range(len(first)):
            deviation = row[k] - first[k] - means[k]
            squares[k] += share * deviation * deviation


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
