"""Pass over labelled rows that need not fit in memory, wherever they are.

A pass is a function that summarises a batch, and summaries that add up with ``+``. With Dask input
each block is a task that runs the very loop that in-memory input does, and the summaries are added
in a tree on the workers.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np

from svdd.inputs.batches import as_sliceable, batches, example_row, is_dask, take_rows
from svdd.inputs.frames import is_frame
from svdd.inputs.labels import as_labels
from svdd.inputs.validation import validate_rows, validate_weights
from svdd.runtime.arrays import Floats, Matrix
from svdd.runtime.threads import threads

Summary = TypeVar("Summary")
FAN_IN = 8


class Batch(NamedTuple):
    X: Matrix
    labels: np.ndarray | None
    weights: Floats
    first_row: int


@dataclass(frozen=True)
class Blocks:
    """``X``, ``y`` and the weights, cut at the same rows."""

    template: Any  # an estimator that knows the columns of X, to validate each batch against
    pieces: list[tuple[Any, Any, Any]]
    starts: list[int]
    n_rows: int

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, sample_weight: Any) -> "Blocks":
        """Also records the columns of ``X`` on ``estimator``."""
        if is_dask(X):
            pieces, lengths, head = _dask_pieces(X)
        else:
            X = as_sliceable(X)
            pieces, lengths = [X], list(X.shape[:1])
            head = take_rows(X, slice(1)) if len(X.shape) == 2 else X
        template = type(estimator)()  # its parameters and any old model need not travel
        for recorder in estimator, template:
            validate_rows(recorder, head, reset=True)
        labels = _align("y", y, lengths, is_dask(X))
        weights = _align("sample_weight", sample_weight, lengths, is_dask(X))
        starts = np.cumsum([0, *lengths]).tolist()
        return cls(template, list(zip(pieces, labels, weights, strict=True)), starts, starts[-1])

    def summarise(
        self, function: Callable[[Batch], Summary], report: Callable[[float], None]
    ) -> Summary:
        """The sum of ``function`` over all batches. ``report`` gets the share that is done."""
        if not is_dask(self.pieces[0][0]):
            return _summarise_block(function, self.template, *self.pieces[0], 0, report)
        import dask

        # As tasks of their own, these travel to each worker once, not with every block.
        shared = dask.delayed(function, traverse=False), dask.delayed(self.template, traverse=False)
        level = [
            dask.delayed(_summarise_in_task)(*shared, *piece, start)
            for piece, start, stop in zip(self.pieces, self.starts, self.starts[1:], strict=False)
            if stop > start
        ]
        while len(level) > 1:
            groups = (level[i : i + FAN_IN] for i in range(0, len(level), FAN_IN))
            level = [dask.delayed(reduce)(operator.add, group) for group in groups]
        summary = level[0].compute()
        report(1.0)
        return summary


def _summarise_block(
    function: Callable[[Batch], Any],
    template: Any,
    X: Any,
    y: Any,
    weights: Any,
    start: int,
    report: Callable[[float], None] = lambda done: None,
) -> Any:
    total = None
    for rows in batches(X):
        n_rows = rows.stop - rows.start
        try:
            batch = Batch(
                validate_rows(template, take_rows(X, rows), reset=False),
                None if y is None else as_labels(y[rows], n_rows),
                validate_weights(None if weights is None else weights[rows], n_rows, partial=True),
                start + rows.start,
            )
        except ValueError as error:
            where = f"In rows {start + rows.start:,} to {start + rows.stop - 1:,}"
            raise ValueError(f"{where}: {error}") from error
        total = function(batch) if total is None else total + function(batch)
        report(rows.stop / X.shape[0])
    return total


def _summarise_in_task(*arguments: Any) -> Any:
    with threads(1):  # Dask already runs one task on each core
        return _summarise_block(*arguments)


def _dask_pieces(X: Any) -> tuple[list[Any], list[int], Any]:
    """Delayed blocks of whole rows, their lengths, and one made-up row with the same columns."""
    if is_frame(X):
        pieces, lengths = X.to_delayed(), X.map_partitions(len).compute().tolist()
    elif X.ndim == 2:
        X = _with_known_chunks(X).rechunk({1: -1})
        pieces, lengths = X.to_delayed().ravel(), X.chunks[0]
    else:
        raise ValueError(f"X must have two dimensions, but this Dask collection has {X.ndim}.")
    if sum(lengths) == 0:
        raise ValueError("X has no rows.")
    return list(pieces), list(lengths), example_row(X)


def _with_known_chunks(values: Any) -> Any:
    if hasattr(values, "to_dask_array"):
        return values.to_dask_array(lengths=True)
    return values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values


def _align(name: str, values: Any, lengths: list[int], lazily: bool) -> list[Any]:
    """One value for each row, cut into pieces of these lengths."""
    if values is None:
        return [None] * len(lengths)
    if isinstance(values, Real):
        values = np.broadcast_to(np.asarray(values), sum(lengths))
    values = _with_known_chunks(values) if is_dask(values) and lazily else np.asarray(values)
    if values.shape[:1] != (sum(lengths),):
        raise ValueError(f"{name} has shape {values.shape}, but X has {sum(lengths)} rows.")
    if not lazily:
        return [values]
    if not is_dask(values):
        return np.split(values, np.cumsum(lengths)[:-1])
    return list(values.rechunk((tuple(lengths), *values.shape[1:])).to_delayed().ravel())
