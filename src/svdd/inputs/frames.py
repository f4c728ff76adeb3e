"""The few things done to pandas and polars frames, without importing either library."""

from typing import Any

import numpy as np
from scipy import sparse


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def is_polars(X: Any) -> bool:
    return is_frame(X) and hasattr(X, "with_columns")


def like(X: Any, values: np.ndarray, rows: slice = slice(None)) -> Any:
    """``values`` with the column names and index of ``X[rows]``, if ``X`` is a frame in memory."""
    if not is_frame(X) or not isinstance(values, np.ndarray):
        return values
    if hasattr(X, "iloc"):
        return type(X)(values, index=X.index[rows], columns=X.columns)
    return type(X)(values, schema=X.columns, orient="row")


def get_column(X: Any, position: int) -> np.ndarray:
    column = X.iloc[:, position] if hasattr(X, "iloc") else X[:, position : position + 1]
    return (column.toarray() if sparse.issparse(column) else np.asarray(column)).ravel()


def with_column(X: Any, position: int, values: np.ndarray) -> Any:
    """A copy of a frame or dense array with one column replaced."""
    if hasattr(X, "iloc"):
        X = X.copy()
        X.isetitem(position, values)
        return X
    if is_polars(X):
        name = X.columns[position]
        return X.with_columns(type(X)({name: values.tolist()})[name])
    X = X.astype(np.result_type(X, values))
    X[:, position] = values
    return X
