"""Names for the types that the package passes around, and conversions between them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn import get_config

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Sparse = sparse.csr_array | sparse.csr_matrix
# Validated rows: a C-ordered float64 array, or a float64 CSR matrix in canonical form.
type Matrix = Floats | Sparse

# What users pass, before any check. Frames, their columns and Dask collections are array-like.
type Data = ArrayLike | sparse.sparray | sparse.spmatrix
type Column = ArrayLike | None
type Seed = int | np.random.RandomState | None
# One result for each row, in the container that suits the input: an array, a frame, or Dask's.
type Results = Any


def read_only[Scalar: np.generic](array: NDArray[Scalar]) -> NDArray[Scalar]:
    """Return a read-only view, so that writable and mapped input share one compiled loop."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def dense(X: Matrix) -> Floats:
    """``X`` as an array, which is ``X`` itself unless that is sparse."""
    return X.toarray() if isinstance(X, sparse.sparray | sparse.spmatrix) else X


def is_numeric(X: Matrix) -> bool:
    """False for the texts or other objects that a callable kernel may take as rows."""
    return X.ndim == 2 and X.dtype == np.float64


def like_rows(values: Matrix, rows: Matrix) -> Matrix:
    """``values`` as an array, or if ``rows`` are sparse, as scikit-learn's choice of CSR."""
    if isinstance(rows, np.ndarray):
        return dense(values)
    if get_config()["sparse_interface"] == "sparray":
        return sparse.csr_array(values)
    return sparse.csr_matrix(values)
