"""Choose how the compiled loops store rows: dense, or sparse around their commonest values."""

import numpy as np
from scipy import sparse

from svdd.kernels.sweeps import DenseTable, SparseTable
from svdd.runtime.arrays import Floats, Indices, Matrix, read_only
from svdd.runtime.jit import compiled

N_PROBED_ROWS = 63
# Dense rows are compressed when that skips most of their features, and there are enough of them
# on both sides to repay the conversion.
MIN_FEATURES, MAX_DENSITY, MIN_ROWS = 24, 0.4, 400


def _probe(X: Matrix, rows: Indices | None = None) -> Matrix:
    if rows is None:
        return X[:: -(-X.shape[0] // N_PROBED_ROWS)]
    return X[_probe(rows)]


def typical_row(X: Matrix, rows: Indices | None = None) -> Floats:
    """Each column's median over a few ``rows``: its commonest value, if one fills half of it."""
    probed = _probe(X, rows)
    middle = probed.shape[0] // 2
    if not sparse.issparse(X):
        return np.sort(probed, axis=0)[middle].copy()
    row = np.zeros(X.shape[1])
    features, counts = np.unique(probed.indices, return_counts=True)
    filled = features[counts > middle]
    if len(filled):
        row[filled] = np.sort(probed[:, filled].toarray(), axis=0)[middle]
    return row


def subtract_row(X: Matrix, row: Floats) -> Matrix:
    """``X - row``, still sparse if ``X`` is."""
    if not row.any():
        return X
    if not sparse.issparse(X):
        return X - row
    shifted = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(row[None])
    shifted.sort_indices()
    return shifted


def squared_norms(X: Matrix) -> Floats:
    """Each row's squared length."""
    if sparse.issparse(X):
        return np.asarray(X.multiply(X).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", X, X)


@compiled
def _compress(X: Floats, origin: Floats, table: SparseTable) -> None:
    """Fill ``table`` with ``X - origin``. Its arrays need one spare entry."""
    count = 0
    for i in range(X.shape[0]):
        for k in range(X.shape[1]):
            # Always writing, and moving on only after a non-zero, avoids an erratic branch.
            table.values[count] = X[i, k] - origin[k]
            table.features[count] = k
            count += X[i, k] != origin[k]
        table.starts[i + 1] = count
        for entry in range(table.starts[i], count):
            table.norms[i] += table.values[entry] * table.values[entry]


def _sparse_table(X: Matrix, origin: Floats) -> SparseTable:
    n_rows, n_features = X.shape
    if sparse.issparse(X):
        X = subtract_row(X, origin)
        features, starts = X.indices.astype(np.intp), X.indptr.astype(np.intp)
        return SparseTable(X.data.copy(), features, starts, squared_norms(X), n_features)
    size = np.count_nonzero(origin != X) + 1
    starts = np.zeros(n_rows + 1, np.intp)
    table = SparseTable(
        np.empty(size), np.empty(size, np.intp), starts, np.zeros(n_rows), n_features
    )
    _compress(read_only(X), origin, table)
    return table


def as_tables(
    X: Matrix, Z: Matrix, radial: bool
) -> tuple[DenseTable, DenseTable] | tuple[SparseTable, SparseTable]:
    """Store both sets of rows in the same way.

    Distances ignore a shift, so for radial kernels each column's commonest value counts as its
    zero. That makes one-hot columns sparse again after a scaler has moved them.
    """
    is_sparse = sparse.issparse(X) or sparse.issparse(Z)
    if is_sparse or (X.shape[1] >= MIN_FEATURES and min(len(X), len(Z)) >= MIN_ROWS):
        origin = typical_row(Z) if radial else np.zeros(Z.shape[1])
        if is_sparse or np.mean(_probe(Z) != origin) <= MAX_DENSITY:
            table = _sparse_table(X, origin)
            return table, table if Z is X else _sparse_table(Z, origin)
    return DenseTable(read_only(X)), DenseTable(read_only(Z))
