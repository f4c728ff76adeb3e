"""A sparse matrix's index arrays, which scipy and our compiled loops follow blindly."""

import numpy as np
from scipy import sparse

from svdd.runtime.arrays import Indices, Mask, Matrix, Sparse

# With fewer columns, or with a larger share of entries, dense loops are faster than sparse ones.
MIN_SPARSE_COLUMNS = 24
MAX_DENSITY = 0.35


def as_csr(X: sparse.sparray | sparse.spmatrix) -> Sparse:
    """``X`` in CSR form. It is checked first, because scipy's conversions trust it too."""
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array, but the sparse X has shape {X.shape}.")
    if X.format == "coo":
        for axis, positions in enumerate(X.coords):
            _check_positions(positions, len(X.data), X.shape[axis])
    elif X.format in ("csr", "csc", "bsr"):
        n_lines, line_length = _compressed_shape(X)
        _check_starts(X.indptr, n_lines, min(len(X.indices), len(X.data)))
        n_entries = X.indptr[-1]
        _check_positions(X.indices[:n_entries], n_entries, line_length)
    else:
        return as_csr(X.tocsr())
    return X.tocsr()


def refuse_sparse[Dense](X: Dense | Sparse, remedy: str) -> Dense:
    """``X``, unless it is sparse."""
    if isinstance(X, sparse.sparray | sparse.spmatrix):
        raise TypeError(remedy)
    return X


def canonical(X: Sparse) -> Sparse:
    """A checked matrix as float64, with each row's entries in order and none repeated."""
    n_entries = X.indptr[-1]
    values = X.data[:n_entries].astype(np.float64, copy=False)
    # A new matrix, because the old one may hold a stale answer to the question below.
    X = type(X)((values, X.indices[:n_entries], X.indptr), shape=X.shape)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def dense_if_full(X: Matrix) -> Matrix:
    """Short or well filled sparse rows are faster dense, and then round as dense ones do."""
    if isinstance(X, np.ndarray):
        return X
    n_rows, n_columns = X.shape
    is_full = n_columns < MIN_SPARSE_COLUMNS or X.nnz > MAX_DENSITY * n_rows * n_columns
    return X.toarray() if is_full else X


def used_columns(X: Sparse) -> Indices | None:
    """The columns with entries, if there are so many others that a dense row would be a burden."""
    return np.unique(X.indices).astype(np.intp) if X.shape[1] > X.nnz else None


def narrowed(X: Sparse, used: Indices) -> tuple[Sparse, Mask]:
    """``X[:, used]``, at a cost that follows the entries, and which entries it keeps."""
    places = np.searchsorted(used, X.indices)
    is_kept = np.append(used, -1)[places] == X.indices  # -1 is for columns beyond the last used
    n_kept_before = np.append(0, np.cumsum(is_kept))
    arrays = X.data[is_kept], places[is_kept], n_kept_before[X.indptr]
    shape = X.shape[0], max(len(used), 1)
    return sparse.csr_array(arrays, shape=shape), is_kept


def without_empty_columns(X: Matrix) -> Matrix:
    """``X``, with its empty columns dropped if they are a burden."""
    if isinstance(X, np.ndarray):
        return X
    used = used_columns(X)
    return X if used is None else narrowed(X, used)[0]


def _compressed_shape(X: sparse.sparray | sparse.spmatrix) -> tuple[int, int]:
    """The number of lines that ``indptr`` counts, and the length of one."""
    n_rows, n_columns = X.shape
    if X.format == "csc":
        return n_columns, n_rows
    if X.format == "bsr":
        block_rows, block_columns = X.blocksize
        return n_rows // block_rows, n_columns // block_columns
    return n_rows, n_columns


def _check_starts(starts: np.ndarray, n_lines: int, n_entries: int) -> None:
    is_sound = (
        starts.shape == (n_lines + 1,)
        and starts.dtype.kind in "iu"
        and starts[0] == 0
        and starts[-1] <= n_entries
        and (starts[1:] >= starts[:-1]).all()
    )
    if not is_sound:
        raise ValueError(
            f"The sparse matrix is malformed: its indptr must be {n_lines + 1} integers that start "
            f"at 0, never fall, and end within its {n_entries} entries."
        )


def _check_positions(positions: np.ndarray, n_entries: int, length: int) -> None:
    if positions.shape != (n_entries,) or positions.dtype.kind not in "iu":
        raise ValueError("The sparse matrix is malformed: each entry needs one integer index.")
    if n_entries and (positions.min() < 0 or positions.max() >= length):
        raise ValueError(
            f"The sparse matrix is malformed: its indices run from {positions.min()} to "
            f"{positions.max()}, but its shape allows 0 to {length - 1}. If they count from 1, "
            "subtract 1."
        )
