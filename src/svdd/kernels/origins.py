"""Measure rows from a typical one. Sums then do not cancel, and one-hot columns stay sparse."""

import numpy as np
from scipy import sparse

from svdd.runtime.arrays import Floats, Indices, Matrix, dense

N_PROBED_ROWS = 63


def probe(X: Matrix, rows: Indices | None = None) -> Matrix:
    """A few evenly spaced rows of ``X``, or of ``X[rows]``."""
    step = -(-(X.shape[0] if rows is None else len(rows)) // N_PROBED_ROWS)
    return X[::step] if rows is None else X[rows[::step]]


def trial_rows(n_rows: int) -> slice:
    """A few evenly spaced rows, on which to try whether a shortcut pays."""
    return slice(None, None, n_rows // N_PROBED_ROWS + 1)


def typical_row(X: Matrix, rows: Indices | None = None) -> Matrix:
    """Each column's median over a few ``rows``: its commonest value, if one fills half of it.

    It is a vector for dense ``X``, and a sparse matrix of one row for sparse ``X``.
    """
    probed = probe(X, rows)
    middle = probed.shape[0] // 2
    if isinstance(probed, np.ndarray):
        return np.sort(probed, axis=0)[middle].copy()
    features, counts = np.unique(probed.indices, return_counts=True)
    filled, is_filled = (
        features[counts > middle],
        np.isin(probed.indices, features[counts > middle]),
    )
    values = np.zeros((probed.shape[0], len(filled)))
    owners = np.repeat(np.arange(probed.shape[0]), np.diff(probed.indptr))
    places = np.searchsorted(filled, probed.indices[is_filled])
    values[owners[is_filled], places] = probed.data[is_filled]
    parts = np.sort(values, axis=0)[middle], filled, [0, len(filled)]
    return type(probed)(parts, shape=(1, probed.shape[1]))


def subtract_row(X: Matrix, row: Matrix) -> Matrix:
    """``X - row``, still sparse if ``X`` is."""
    if not (row if isinstance(row, np.ndarray) else row.data).any():
        return X
    if isinstance(X, np.ndarray):
        return X - dense(row)
    once, n_rows = sparse.csr_array(row.reshape(1, -1)), X.shape[0]
    parts = np.tile(once.data, n_rows), np.tile(once.indices, n_rows)
    return X - sparse.csr_array((*parts, once.nnz * np.arange(n_rows + 1)), X.shape)


def squared_norms(X: Matrix) -> Floats:
    """Each row's squared length."""
    if isinstance(X, np.ndarray):
        return np.einsum("ij,ij->i", X, X)
    return row_sums(X.data**2, X.indptr)


def row_sums(entries: Floats, starts: Indices) -> Floats:
    """The sum of each CSR row's ``entries``."""
    sums = np.add.reduceat(np.append(entries, 0.0), starts[:-1])
    return np.where(starts[1:] > starts[:-1], sums, 0.0)
