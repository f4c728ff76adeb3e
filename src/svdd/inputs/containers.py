"""Tell the containers of rows apart, and index them alike. Frames go through narwhals."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import (
    is_dask_dataframe,
    is_into_dataframe,
    is_into_series,
    is_polars_lazyframe,
)
from scipy import sparse

from svdd.inputs.structure import as_csr
from svdd.runtime.arrays import Data, Matrix, Results

type Frame = nw.DataFrame[Any]
# The caller's rows, in a container that can be indexed by position. Its values are unchecked.
type Rows = np.ndarray | Matrix | Frame
# Dask is optional, and has no annotations.
type DaskCollection = Any


def as_dask(X: object) -> DaskCollection | None:
    """``X`` if it is a Dask collection."""
    return X if hasattr(X, "__dask_graph__") else None


def as_frame(X: object) -> Frame | None:
    """``X`` through narwhals, if it is a frame in memory."""
    if isinstance(X, np.ndarray):
        return None
    if is_polars_lazyframe(X):
        raise TypeError("X is a polars LazyFrame, which holds no rows yet. Pass X.collect().")
    if type(X).__name__ == "RecordBatch":  # narwhals takes pyarrow's tables, but not their parts
        return nw.from_arrow(X, backend="pyarrow")  # type: ignore[arg-type]
    is_eager = as_dask(X) is None and is_into_dataframe(X)
    return nw.from_native(X, eager_only=True) if is_eager else None


def as_rows(X: Data | Rows) -> Rows:
    """Wrap frames, load Dask collections, and convert whatever else cannot be indexed."""
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise ValueError("X has masked values. Fill them in, or drop their rows.")
    if isinstance(X, np.ndarray | nw.DataFrame):
        return X
    lazy = as_dask(X)
    if lazy is not None:
        return as_rows(lazy.compute())
    if isinstance(X, sparse.sparray | sparse.spmatrix):
        return as_csr(X)
    frame = as_frame(X)
    return np.asarray(X) if frame is None else frame


def as_table(X: Data | Rows) -> Data | Rows:
    """A Series as a frame of one column, and anything else as it is."""
    return X.to_frame() if is_into_series(X) and hasattr(X, "to_frame") else X


def column_names(X: Rows) -> list[Any]:
    """A frame's labels, or else the positions."""
    return list(X.columns if isinstance(X, nw.DataFrame) else range(X.shape[1]))


def library_of(X: Rows) -> nw.Implementation:
    """The library in which a table about ``X`` is returned."""
    return X.implementation if isinstance(X, nw.DataFrame) else nw.Implementation.PANDAS


def column_values(series: nw.Series[Any]) -> np.ndarray:
    """A column as an array, with its gaps. Times are in UTC."""
    dtype = series.dtype
    is_pandas = series.implementation.is_pandas_like()
    if isinstance(dtype, nw.Categorical | nw.Enum) and not is_pandas:  # to_numpy loses the nulls
        return np.array(series.to_list(), object)
    if isinstance(dtype, nw.Int128 | nw.UInt128):
        return series.cast(nw.Float64).to_numpy()
    return series.to_numpy()


def without_time_categories(series: nw.Series[Any]) -> nw.Series[Any]:
    """A pandas categorical of times as plain times, and any other column as it is."""
    column: Any = series.to_native()
    categories: Any = getattr(getattr(column, "dtype", None), "categories", None)
    if not series.implementation.is_pandas_like() or categories is None:
        return series
    if categories.dtype.kind not in "mM":
        return series
    return nw.from_native(column.astype(categories.dtype), series_only=True)


def as_items(X: Data, always: bool = False) -> Any:
    """An array of texts, graphs or whatever else is no table of numbers.

    For such a table it is None, or if ``always``, an array that holds each row as one object.
    """
    if _is_table(X):
        if not always:
            return None
    elif isinstance(X, np.ndarray):
        return X
    return np.fromiter(X, object)  # type: ignore[arg-type]


def _is_table(X: Data) -> bool:
    if not isinstance(X, list | tuple | np.ndarray) and getattr(X, "ndim", 2) == 2:
        return True  # a frame or a sparse matrix
    try:
        array = np.asarray(X)
    except ValueError:  # the rows differ in length
        return False
    return array.ndim == 2 and array.dtype.kind not in "US"


def native(X: Rows) -> Data:
    """The rows in the caller's own container."""
    return X.to_native() if isinstance(X, nw.DataFrame) else X


def with_columns(X: Rows, columns: Mapping[int, np.ndarray | nw.Series[Any]]) -> Rows:
    """A frame or dense array with the columns at some positions replaced."""
    if not columns:
        return X
    if not isinstance(X, nw.DataFrame):
        out = np.array(X, np.result_type(X, *map(np.asarray, columns.values())))
        for position, values in columns.items():
            out[:, position] = values
        return out
    names = X.columns
    replacements = []
    for position, values in columns.items():
        if not isinstance(values, nw.Series):
            values = nw.new_series("new", values, backend=X.implementation)  # type: ignore[arg-type]
        replacements.append(values.alias(names[position]))
    return X.with_columns(replacements)


def shaped_like(X: Data | Rows, values: np.ndarray) -> Results:
    """``values`` with the library, column names and index of ``X``, if it is a frame in memory."""
    frame = X if isinstance(X, nw.DataFrame) else as_frame(X)
    if frame is None or not isinstance(values, np.ndarray):
        return values
    if frame.implementation.is_pandas_like():  # narwhals would build it column by column
        model = frame.to_native()
        return type(model)(values, index=model.index, columns=model.columns)
    return nw.from_numpy(values, frame.columns, backend=frame.implementation).to_native()


def example_row(X: DaskCollection) -> Data:
    """One row of zeros with the columns of a Dask collection."""
    if not is_dask_dataframe(X):
        return np.zeros((1, X.shape[1]))
    import pandas as pd

    return pd.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)
