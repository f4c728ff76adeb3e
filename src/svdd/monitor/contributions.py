"""Reconstruction-based contributions, in the caller's columns, through any preprocessing.

Changing column j moves a preprocessed row along some direction a. Column j's contribution is how
much of the squared residual r that change alone could remove: (a . r)**2 / (a . a). The direction
is found by swapping in a value that the column had in training, which is exact for affine steps
and works for encoded categories too.
"""

from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from svdd.inputs.containers import as_frame
from svdd.runtime.arrays import Floats, dense


def reference_values(X: Any) -> list[list[Any]]:
    """Two of each column's values, different unless it is constant."""
    references = []
    for position in range(X.shape[1]):
        column = get_column(X, position)
        if column.dtype.kind in "fiu":
            column = np.sort(column[column == column])  # NaN may be left for an imputer
            column = np.roll(column, len(column) // 2)
        other = column[column != column[:1]]
        pair = [
            *column[:1].tolist(),
            *(other if len(other) else column)[len(other) // 4 :][:1].tolist(),
        ]
        references.append(pair or [np.nan, np.nan])
    return references


def column_contributions(
    X: Any, preprocess: Callable[[Any], Any], residuals: Floats, references: list[list[Any]]
) -> Floats:
    """The contribution of each column of ``X`` to the ``residuals`` of ``preprocess(X)``."""
    X = _dense(X) if sparse.issparse(X) else X
    unchanged = _dense(preprocess(X))
    contributions = np.zeros(X.shape)
    for position, (first, second) in enumerate(references):
        column = get_column(X, position)
        if column.dtype.kind == "f":  # the farther value gives the more accurate direction
            use_second = np.abs(column - first) < np.abs(column - second)
        else:
            use_second = column == first
        swapped = with_column(X, position, np.where(use_second, second, first))
        direction = _dense(preprocess(swapped)) - unchanged
        lengths = np.linalg.norm(direction, axis=1, keepdims=True)
        direction /= np.where(lengths > 0, lengths, 1.0)
        contributions[:, position] = np.einsum("ij,ij->i", direction, residuals) ** 2
    return contributions


def _dense(X: Any) -> Floats:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)


def get_column(X: Any, position: int) -> np.ndarray:
    if (frame := as_frame(X)) is not None:
        return frame[:, position].to_numpy()
    return dense(X[:, position : position + 1]).ravel()


def with_column(X: Any, position: int, values: np.ndarray) -> Any:
    """A copy of a frame or dense array with one column replaced."""
    if (frame := as_frame(X)) is not None:
        column = nw.new_series(
            frame.columns[position], values.tolist(), backend=frame.implementation
        )
        return frame.with_columns(column).to_native()
    X = X.astype(np.result_type(X, values))
    X[:, position] = values
    return X
