"""Reconstruction-based contributions, in the caller's columns, through any preprocessing.

Changing column j moves a preprocessed row along some direction a. Column j's contribution is how
much of the squared residual r that change alone could remove: (a . r)**2 / (a . a). Affine steps
have the same directions at every row. For others, a direction is found by swapping in a value that
the column had in training, which works for encoded categories too.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from svdd.inputs.containers import Rows, with_columns
from svdd.inputs.numbers import REAL_KINDS, as_matrix, is_absent
from svdd.inputs.snapshots import Snapshot
from svdd.kernels.linear_map import LinearMap
from svdd.kernels.origins import typical_row
from svdd.monitor.detectors.transforms import unit_rows
from svdd.monitor.pipeline.steps import all_columns
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix, dense

type Preprocess = Callable[[Rows], Matrix]


def choose_examples(X: Rows) -> Snapshot:
    """Two made-up rows: each column's middle value, and another of its values if it has one."""
    if isinstance(X, sparse.sparray | sparse.spmatrix):
        largest = X.max(axis=0).reshape(1, -1)
        return Snapshot.of(sparse.csr_array(sparse.vstack([typical_row(X), largest])))
    snapshot = Snapshot.of(X)
    if isinstance(snapshot.matrix, np.ndarray):
        pairs = [_two_values(column) for column in snapshot.matrix.T]
        return Snapshot.of(np.stack(pairs, axis=1))
    two_rows = snapshot.take(np.zeros(2, np.intp))
    columns = [replace(column, values=_two_values(column.values)) for column in snapshot.columns]
    return replace(two_rows, columns=columns)


def _two_values(column: np.ndarray) -> np.ndarray:
    """The median of the values that are present, and one near their upper quartile."""
    present = column[~_is_gap(column)]
    if len(present) == 0:
        return column[[0, 0]]
    keys = present.astype(str) if present.dtype == object else present
    ordered = present[np.argsort(keys)]
    # From the median upwards, and then round from the least, in case nothing is above it.
    from_median = np.roll(ordered, -(len(ordered) // 2))
    different = np.flatnonzero(from_median != from_median[0])
    if len(different) == 0:
        return from_median[[0, 0]]
    return from_median[[0, different[len(different) // 4]]]


def _is_gap(column: np.ndarray) -> Mask:
    if column.dtype == object:
        return np.array([is_absent(cell) for cell in column])
    if column.dtype.kind in "fmM":  # floats and times
        return np.isnan(column)
    return np.zeros(len(column), bool)


AFFINE_ERROR = 1e-6  # relative; more than rounding leaves


@dataclass(frozen=True)
class AffineSteps:
    """The map ``x -> image + forward(x - start)``, which the steps are if they are affine."""

    start: Floats
    image: Floats
    forward: LinearMap
    along_unit_directions: LinearMap

    @classmethod
    def probe(cls, examples: Snapshot, preprocess: Preprocess) -> Self | None:
        """Move each column of the typical row in turn, all in one batch."""
        try:
            start, other = dense(as_matrix(examples.restore()))
            any_move = np.maximum(np.abs(start), 1.0)  # for a column that never varied
            moves = np.where(other != start, other - start, any_move)
            probes = np.vstack([start, start + np.diag(moves)])
            images = dense(preprocess(_in_container_of(examples, probes)))
        except ValueError:  # a column that is no number, or a value that a step refuses
            return None
        directions = (images[1:] - images[0]) / moves[:, None]
        return cls(start, images[0], LinearMap(directions.T), LinearMap(unit_rows(directions)))

    def explains(self, X: Rows, Z: Floats) -> Mask:
        """Which rows the map takes to their preprocessed values ``Z``."""
        try:
            predicted_moves = self.forward(dense(as_matrix(X)) - self.start)
        except ValueError:  # a gap, or a cell that is no number
            return np.zeros(len(Z), bool)
        moves = Z - self.image
        errors = np.abs(predicted_moves - moves).max(axis=1)
        return errors <= AFFINE_ERROR * np.abs(moves).max(axis=1)

    def contributions(self, residuals: Floats) -> Floats:
        return self.along_unit_directions(residuals) ** 2


def _in_container_of(examples: Snapshot, values: Floats) -> Rows:
    """``values`` as a frame with the examples' columns, if the examples are a frame."""
    copies = examples.take(np.zeros(len(values), np.intp)).restore()
    if isinstance(copies, nw.DataFrame):
        return with_columns(copies, dict(enumerate(values.T)))
    return values


def swapped_contributions(
    X: Rows, preprocess: Preprocess, residuals: Floats, examples: Snapshot
) -> Floats:
    """The contribution of each column of ``X`` to the ``residuals`` of ``preprocess(X)``."""
    library = X.implementation if isinstance(X, nw.DataFrame) else None
    pair = dense(examples.restore(library))
    are_frames = isinstance(X, nw.DataFrame) and isinstance(pair, nw.DataFrame)
    unchanged = dense(preprocess(X))
    contributions = np.zeros(X.shape)
    for position, (column, two_values) in enumerate(
        zip(all_columns(X), all_columns(pair), strict=True)
    ):
        choice = _choose_other_value(column, two_values)
        # A frame's own column keeps its type, such as its categories or its time zone.
        swapped_in = pair[choice][:, position] if are_frames else two_values[choice]
        changed = dense(preprocess(with_columns(X, {position: swapped_in})))
        directions = unit_rows(changed - unchanged)
        contributions[:, position] = np.einsum("ij,ij->i", directions, residuals) ** 2
    return contributions


def _choose_other_value(column: np.ndarray, two_values: np.ndarray) -> Indices:
    """For each cell, which of the two values to swap in: 0 or 1."""
    if column.dtype.kind == "f" and two_values.dtype.kind in REAL_KINDS:
        # The farther value gives the more accurate direction.
        is_like_first = np.abs(column - two_values[0]) < np.abs(column - two_values[1])
    else:
        is_like_first = column.astype(str) == two_values.astype(str)[0]
    return is_like_first.astype(np.intp)
