"""Measure rows from a typical one. Sums then do not cancel, and one-hot columns stay sparse."""

import math

import numpy as np
from scipy import sparse

from svdd.runtime.arrays import Floats, Indices, Matrix, Sparse, dense

N_PROBED_ROWS = 63  # enough for a median or a share to within about a tenth, and cheap to sort


def trial_rows(n_rows: int) -> slice:
    """A few evenly spaced rows, from which to estimate a median, or whether a shortcut pays."""
    step = math.ceil(n_rows / N_PROBED_ROWS)
    return slice(None, None, max(step, 1))


def typical_row(X: Matrix, rows: Indices | None = None) -> Matrix:
    """Each column's median over a few ``rows``: its commonest value, if one fills half of it.

    It is a vector for dense ``X``, and a sparse matrix of one row for sparse ``X``.
    """
    n_rows = X.shape[0] if rows is None else len(rows)
    trial = trial_rows(n_rows)
    sample = X[trial] if rows is None else X[rows[trial]]
    if isinstance(sample, np.ndarray):
        return _upper_medians(sample)
    return _sparse_upper_medians(sample)


def _upper_medians(X: Floats) -> Floats:
    """Each column's middle value. Unlike a mean of two, it is one that the column holds."""
    return np.sort(X, axis=0)[len(X) // 2].copy()


def _sparse_upper_medians(X: Sparse) -> Sparse:
    """The same, at a cost that follows the entries. A column that is half empty gets zero."""
    n_rows, n_features = X.shape
    features, counts = np.unique(X.indices, return_counts=True)
    filled = features[counts > n_rows // 2]

    # X[:, filled] as a dense array. scipy's own indexing takes memory for every column.
    entries = X.tocoo()
    is_wanted = np.isin(entries.col, filled)
    places = np.searchsorted(filled, entries.col[is_wanted])
    values = np.zeros((n_rows, len(filled)))
    values[entries.row[is_wanted], places] = entries.data[is_wanted]

    starts = [0, len(filled)]
    return type(X)((_upper_medians(values), filled, starts), shape=(1, n_features))


def subtract_row(X: Matrix, row: Matrix) -> Matrix:
    """``X - row``, still sparse if ``X`` is."""
    row_values = row if isinstance(row, np.ndarray) else row.data
    if not row_values.any():
        return X
    if isinstance(X, np.ndarray):
        return X - dense(row)
    # scipy does not broadcast a sparse row, so repeat it.
    once = sparse.csr_array(row.reshape(1, -1))
    n_rows = X.shape[0]
    values = np.tile(once.data, n_rows)
    features = np.tile(once.indices, n_rows)
    starts = once.nnz * np.arange(n_rows + 1)
    return X - sparse.csr_array((values, features, starts), X.shape)


def squared_norms(X: Matrix) -> Floats:
    """Each row's squared length."""
    if isinstance(X, np.ndarray):
        return np.einsum("ij,ij->i", X, X)
    return row_sums(X.data**2, X.indptr)


def row_sums(entries: Floats, starts: Indices) -> Floats:
    """The sum of each CSR row's ``entries``."""
    # For an empty row, `reduceat` gives the next entry. So there must be one, and it is cleared.
    sums = np.add.reduceat(np.append(entries, 0.0), starts[:-1])
    has_entries = starts[1:] > starts[:-1]
    return np.where(has_entries, sums, 0.0)
