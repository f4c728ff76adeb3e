"""Weighted means and variances of columns, for dense and sparse rows."""

import numpy as np

from svdd.inputs.structure import dense_if_full
from svdd.runtime.arrays import Floats, Indices, Matrix, Sparse, read_only
from svdd.runtime.jit import compiled


def column_moments(X: Matrix, rows: Indices, weights: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of each column of ``X[rows]``. A constant column's variance is 0."""
    shares = weights / weights.sum()
    X = dense_if_full(X)
    if not isinstance(X, np.ndarray):
        return _sparse_moments(X[rows], shares)
    means = np.zeros(X.shape[1])
    variances = np.zeros(X.shape[1])
    _add_moments(read_only(X), read_only(rows), shares, means, variances)
    return X[rows[0]] + means, variances


@compiled
def _add_moments(X: Floats, rows: Indices, shares: Floats, means: Floats, squares: Floats) -> None:
    """means = sum_i share_i (x_i - x_0), and squares = sum_i share_i (x_i - x_0 - means)^2.

    Measured from the first row x_0, a constant column gives exactly 0.
    """
    first = X[rows[0]]
    for i in range(len(rows)):
        row = X[rows[i]]
        share = shares[i]
        for k in range(len(first)):
            means[k] += share * (row[k] - first[k])
    for i in range(len(rows)):
        row = X[rows[i]]
        share = shares[i]
        for k in range(len(first)):
            deviation = row[k] - first[k] - means[k]
            squares[k] += share * deviation * deviation


def _sparse_moments(X: Sparse, shares: Floats) -> tuple[Floats, Floats]:
    n_rows, n_features = X.shape
    entry_shares = np.repeat(shares, np.diff(X.indptr))

    def column_sums(values: Floats | float) -> Floats:
        return np.bincount(X.indices, entry_shares * values, n_features).astype(np.float64)

    # A column without implicit zeros is measured from its first entry, as a dense one is.
    is_full = np.bincount(X.indices, minlength=n_features) == n_rows
    origin = X[[0]].toarray()[0] * is_full
    values = X.data - origin[X.indices]
    means = column_sums(values)

    share_of_zeros = np.where(is_full, 0.0, np.maximum(1.0 - column_sums(1.0), 0.0))
    variances = column_sums((values - means[X.indices]) ** 2) + share_of_zeros * means**2
    return origin + means, variances
