"""Reconstruction-based contributions, in the caller's columns, through any preprocessing.

Changing column j moves a preprocessed row along some direction a. Column j's contribution is how
much of the squared residual r that change alone could remove: (a . r)**2 / (a . a). Affine steps
have the same directions at every row. For others, a direction is found by swapping in a value that
the column had in training, which works for encoded categories too.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from svdd.inputs.containers import Rows, with_columns
from svdd.inputs.numbers import REAL_KINDS, as_matrix
from svdd.inputs.snapshots import Snapshot
from svdd.kernels.linear_map import LinearMap
from svdd.kernels.origins import typical_row
from svdd.monitor.detectors.lenses import unit_rows
from svdd.runtime.arrays import Floats, Mask, Matrix, dense
from svdd.tables.cells import raw_columns

AFFINE_ERROR = 1e-6  # relative; more than rounding leaves

Preprocess = Callable[[Rows], Matrix]


def choose_examples(X: Rows) -> Snapshot:
    """Two made-up rows: each column's middle value, and another of its values if it has one."""
    if isinstance(X, sparse.sparray | sparse.spmatrix):
        return Snapshot.of(
            sparse.csr_array(sparse.vstack([typical_row(X), X.max(axis=0).reshape(1, -1)]))
        )
    kept = Snapshot.of(X)
    if isinstance(kept.matrix, np.ndarray):
        return Snapshot.of(np.stack([_two_values(column) for column in kept.matrix.T], axis=1))
    columns = [replace(column, values=_two_values(column.values)) for column in kept.columns]
    return replace(kept.take(np.zeros(2, np.intp)), columns=columns)


def _two_values(column: np.ndarray) -> np.ndarray:
    present = (
        column[np.array([cell is not None and cell == cell for cell in column])]
        if column.dtype == object
        else column[column == column]
    )
    if len(present) == 0:
        return column[[0, 0]]
    ordered = present[np.argsort(present.astype(str) if column.dtype == object else present)]
    ordered = np.roll(ordered, -(len(ordered) // 2))
    others = np.flatnonzero(ordered != ordered[0])
    return ordered[[0, others[len(others) // 4] if len(others) else 0]]


@dataclass(frozen=True)
class AffineSteps:
    """The affine map that the preprocessing is, if it is one."""

    start: Floats
    image: Floats
    forward: LinearMap
    along_unit_directions: LinearMap

    @classmethod
    def probe(cls, examples: Snapshot, preprocess: Preprocess) -> Self | None:
        """Move each column of the typical row in turn, all in one batch."""
        with suppress(ValueError):  # a column that is no number, or a value that is refused
            start, other = dense(as_matrix(examples.restore()))
            moves = np.where(other != start, other - start, np.maximum(np.abs(start), 1.0))
            probes = np.vstack([start, start + np.diag(moves)])
            rows = examples.take(np.zeros(len(probes), np.intp)).restore()
            rows = (
                with_columns(rows, dict(enumerate(probes.T)))
                if isinstance(rows, nw.DataFrame)
                else probes
            )
            images = dense(preprocess(rows))
            directions = (images[1:] - images[0]) / moves[:, None]
            return cls(start, images[0], LinearMap(directions.T), LinearMap(unit_rows(directions)))
        return None

    def explains(self, X: Rows, Z: Floats) -> Mask:
        """Which rows the map takes to their preprocessed values ``Z``."""
        with suppress(ValueError):
            moved = Z - self.image
            errors = self.forward(dense(as_matrix(X)) - self.start) - moved
            return np.abs(errors).max(axis=1) <= AFFINE_ERROR * np.abs(moved).max(axis=1)
        return np.zeros(len(Z), bool)

    def contributions(self, residuals: Floats) -> Floats:
        return self.along_unit_directions(residuals) ** 2


def swapped_contributions(
    X: Rows, preprocess: Preprocess, residuals: Floats, examples: Snapshot
) -> Floats:
    """The contribution of each column of ``X`` to the ``residuals`` of ``preprocess(X)``."""
    pair = examples.restore(X.implementation if isinstance(X, nw.DataFrame) else None)
    pair, everything = dense(pair) if sparse.issparse(pair) else pair, range(X.shape[1])
    unchanged, contributions = dense(preprocess(X)), np.zeros(X.shape)
    for i, (column, values) in enumerate(
        zip(raw_columns(X, everything), raw_columns(pair, everything), strict=True)
    ):
        if column.dtype.kind == "f" and values.dtype.kind in REAL_KINDS:
            # The farther value gives the more accurate direction.
            use_second = np.abs(column - values[0]) < np.abs(column - values[1])
        else:
            use_second = column.astype(str) == values.astype(str)[0]
        choice = use_second.astype(np.intp)
        is_typed = isinstance(X, nw.DataFrame) and isinstance(pair, nw.DataFrame)
        swapped = with_columns(X, {i: pair[choice][:, i] if is_typed else values[choice]})
        directions = unit_rows(dense(preprocess(swapped)) - unchanged)
        contributions[:, i] = np.einsum("ij,ij->i", directions, residuals) ** 2
    return contributions
