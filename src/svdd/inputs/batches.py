"""Score any number of rows in a fixed buffer, and lazily if they are in Dask."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError

from svdd.inputs.frames import is_frame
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
    with threads(getattr(estimator, "n_jobs", None)):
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
    """A lazy array with one chunk for each block of ``X``."""
    import dask

    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, but this Dask collection has {X.ndim}.")
    # A copy, so that fitting the estimator again does not change results yet to be computed.
    frozen = dask.delayed(copy.copy(estimator), traverse=False)
    has_example = hasattr(estimator, "_example_row")
    trial = estimator._example_row(X) if has_example else example_row(X)
    empty = map_rows(estimator, trial, method)[:0]  # checks the columns now, and finds the dtype
    task = partial(_map_block, method=method, width=width, empty=empty)
    if is_frame(X):
        import dask.array as da

        shape = (np.nan, *empty.shape[1:])
        blocks = (dask.delayed(task)(block, frozen) for block in X.to_delayed())
        parts = [da.from_delayed(block, shape, meta=empty) for block in blocks]
        return da.concatenate(parts, allow_unknown_chunksizes=True)
    X = X.rechunk({1: -1})
    if empty.ndim == 1:
        return X.map_blocks(task, frozen, drop_axis=1, meta=empty)
    return X.map_blocks(task, frozen, chunks=(X.chunks[0], empty.shape[1:]), meta=empty)


def _map_block(X: Any, estimator: Any, method: RowMethod, width: int, empty: np.ndarray) -> Any:
    with threads(1):  # Dask already runs one task on each core
        return map_rows(estimator, X, method, width) if X.shape[0] else empty


def example_row(X: Any) -> Any:
    """One row of zeros with the columns of a Dask collection."""
    if not is_frame(X):
        return np.zeros((1, X.shape[1]))
    import pandas as pd

    return pd.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)
