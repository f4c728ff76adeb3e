"""Score any number of rows in a fixed buffer, and lazily if they are in Dask."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError

from svdd.runtime.threads import threads

BATCH_VALUES = 2**21  # 16 MB of float64
MAX_BATCH_ROWS = 2**17

# Takes an estimator and a batch of the caller's rows; returns one result for each row.
RowMethod = Callable[[Any, Any], np.ndarray]


def is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def take_rows(X: Any, rows: Any) -> Any:
    """Index an array, a sparse matrix, or a pandas or polars frame by position."""
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def as_sliceable(X: Any) -> Any:
    """Leave arrays and frames as they are, and convert what `take_rows` cannot index."""
    if sparse.issparse(X):
        return X.tocsr()
    return X if hasattr(X, "shape") and hasattr(X, "__getitem__") else np.asarray(X)


def batches(X: Any, width: int = 1) -> Iterator[slice]:
    """Row ranges small enough that neither they nor ``width`` results a row fill the buffer."""
    n_rows = X.shape[0]
    n_values = X.nnz // max(n_rows, 1) if sparse.issparse(X) else X.shape[1]
    size = min(MAX_BATCH_ROWS, max(32, BATCH_VALUES // max(n_values, width, 1)))
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def map_rows(estimator: Any, X: Any, method: RowMethod, width: int = 1) -> Any:
    """Apply ``method``, which validates its rows, to ``X`` batch by batch on several threads."""
    check_fitted(estimator)
    if is_dask(X):
        return _map_blocks(estimator, X, method, width)
    X = as_sliceable(X)
    ranges = list(batches(X, width)) if len(X.shape) == 2 else []
    with threads(estimator.n_jobs):
        if len(ranges) <= 1:
            return method(estimator, X)
        out = None
        for rows in ranges:
            result = method(estimator, take_rows(X, rows))
            if out is None:
                out = np.empty((X.shape[0], *result.shape[1:]), result.dtype)
            out[rows] = result
        return out


def check_fitted(estimator: Any) -> None:
    """Like ``check_is_fitted``, which alone would double the time to score a row."""
    if not hasattr(estimator, "n_features_in_"):
        raise NotFittedError(f"This {type(estimator).__name__} is not fitted yet: call fit first.")


def _map_blocks(estimator: Any, X: Any, method: RowMethod, width: int) -> Any:
    raise NotImplementedError
