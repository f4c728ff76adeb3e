"""Score any number of rows in a fixed buffer, and lazily if they are in Dask."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from narwhals.dependencies import is_dask_dataframe
from scipy import sparse

from svdd.inputs.containers import DaskCollection, Rows, as_dask, as_rows, example_row
from svdd.inputs.numbers import counting_from
from svdd.runtime.arrays import Data, Results
from svdd.runtime.threads import threads

BATCH_VALUES = 2**21  # 16 MB of float64
MIN_BATCH_ROWS = 32  # however wide the rows, or the work for each call would dominate
MAX_BATCH_ROWS = 2**17  # however narrow, since scoring keeps several vectors of this length

# Checks a batch of the caller's rows, and returns one result for each.
type RowFunction = Callable[[Rows], np.ndarray]


def batches(X: Rows, width: int = 1) -> Iterator[slice]:
    """Row ranges small enough that neither they nor ``width`` results a row fill the buffer."""
    n_rows, n_values = X.shape
    if isinstance(X, sparse.sparray | sparse.spmatrix):
        n_values = X.nnz // max(n_rows, 1)
    n_fitting = BATCH_VALUES // max(n_values, width, 1)
    size = min(max(n_fitting, MIN_BATCH_ROWS), MAX_BATCH_ROWS)
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def map_rows(
    function: RowFunction,
    X: Data | Rows,
    n_jobs: int | None = None,
    width: int = 1,
    example: Callable[[DaskCollection], Data] = example_row,
) -> Results:
    """Apply ``function`` batch by batch, on ``n_jobs`` threads, or lazily to a Dask collection.

    ``example`` makes up a row that shows whether the collection's columns are the right ones.
    """
    lazy = as_dask(X)
    if lazy is not None:
        return _map_blocks(function, lazy, width, example)
    X = as_rows(X)
    # Rows of a wrong shape go to the function whole, so that it can refuse them.
    is_long = len(X.shape) == 2 and X.shape[0] > MIN_BATCH_ROWS
    ranges = list(batches(X, width)) if is_long else []
    with threads(n_jobs):
        if len(ranges) <= 1:
            return function(X)
        out = None
        for rows in ranges:
            with counting_from(rows.start):
                result = function(X[rows])
            if out is None:
                out = np.empty((X.shape[0], *result.shape[1:]), result.dtype)
            out[rows] = result
        return out


def _map_blocks(
    function: RowFunction, X: DaskCollection, width: int, example: Callable[[DaskCollection], Data]
) -> DaskCollection:
    """A lazy array with one chunk for each block of ``X``."""
    import dask
    import dask.array as da

    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, but this Dask collection has {X.ndim}.")
    shared = dask.delayed(function, traverse=False)  # so that it travels to each worker once
    empty = map_rows(function, example(X))[:0]  # checks the columns now, and finds the dtype
    task = partial(_map_block, width=width, empty=empty)
    if is_dask_dataframe(X):
        shape = (np.nan, *empty.shape[1:])
        blocks = (dask.delayed(task)(block, shared) for block in X.to_delayed())
        parts = [da.from_delayed(block, shape, meta=empty) for block in blocks]
        return da.concatenate(parts, allow_unknown_chunksizes=True)
    X = X.rechunk({1: -1})
    if empty.ndim == 1:
        return X.map_blocks(task, shared, drop_axis=1, meta=empty)
    return X.map_blocks(task, shared, chunks=(X.chunks[0], empty.shape[1:]), meta=empty)


def _map_block(X: Rows, function: RowFunction, width: int, empty: np.ndarray) -> np.ndarray:
    with threads(1):  # Dask already runs one task on each core
        return map_rows(function, X, width=width) if X.shape[0] else empty
