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
from typing import NamedTuple, Protocol, Self

import numpy as np
from narwhals.dependencies import is_dask_dataframe
from sklearn.base import BaseEstimator

from svdd.inputs.batches import batches
from svdd.inputs.containers import DaskCollection, Rows, as_dask, as_rows, example_row
from svdd.inputs.header import Header
from svdd.inputs.labels import as_labels
from svdd.inputs.numbers import as_matrix, counting_from
from svdd.inputs.validation import validate_weights
from svdd.runtime.arrays import Column, Data, Floats, Matrix
from svdd.runtime.threads import threads

FAN_IN = 8  # the summaries that one task adds up, and so holds in memory together


class Summable(Protocol):
    def __add__(self, other: Self) -> Self: ...


# Some rows with their labels and weights, in memory or as Dask's promises of them.
type Piece = tuple[Rows | DaskCollection, np.ndarray | None, np.ndarray | None]


class Batch(NamedTuple):
    X: Matrix
    labels: np.ndarray | None
    weights: Floats
    first_row: int


@dataclass(frozen=True)
class Blocks:
    """``X``, ``y`` and the weights, cut at the same rows."""

    header: Header
    pieces: list[Piece]
    starts: list[int]
    is_lazy: bool

    @classmethod
    def of(cls, owner: type[BaseEstimator], X: Data, y: Column, sample_weight: Column) -> Self:
        lazy = as_dask(X)
        is_lazy = lazy is not None
        if is_lazy:
            pieces, lengths = _dask_pieces(lazy)
            head = as_rows(example_row(lazy))
        else:
            rows = as_rows(X)
            pieces = [rows]
            lengths = list(rows.shape[:1])
            head = rows[:1] if len(rows.shape) == 2 else rows
        as_matrix(head)  # refuses a wrong shape before any pass
        labels = _align("y", y, lengths, is_lazy)
        weights = _align("sample_weight", sample_weight, lengths, is_lazy)
        starts = np.cumsum([0, *lengths]).tolist()
        aligned = list(zip(pieces, labels, weights, strict=True))
        return cls(Header.of(owner, head), aligned, starts, is_lazy)

    @property
    def n_rows(self) -> int:
        return self.starts[-1]

    def summarise[Summary: Summable](
        self, function: Callable[[Batch], Summary], report: Callable[[float], None]
    ) -> Summary:
        """The sum of ``function`` over all batches. ``report`` gets the share that is done."""
        if not self.is_lazy:
            return _summarise_block(function, self.header, self.pieces[0], 0, report)
        import dask

        # As tasks of their own, these travel to each worker once, not with every block.
        shared_function = dask.delayed(function, traverse=False)
        shared_header = dask.delayed(self.header, traverse=False)
        level = [
            dask.delayed(_summarise_in_task)(shared_function, shared_header, piece, start)
            for piece, start, stop in zip(self.pieces, self.starts, self.starts[1:], strict=False)
            if stop > start
        ]
        while len(level) > 1:
            groups = (level[i : i + FAN_IN] for i in range(0, len(level), FAN_IN))
            level = [dask.delayed(reduce)(operator.add, group) for group in groups]
        summary = level[0].compute()
        report(1.0)
        return summary


def _summarise_block[Summary: Summable](
    function: Callable[[Batch], Summary],
    header: Header,
    piece: Piece,
    start: int,
    report: Callable[[float], None],
) -> Summary:
    block, y, weights = piece
    X = as_rows(block)

    def summarise(rows: slice) -> Summary:
        n_rows = rows.stop - rows.start
        first = start + rows.start
        try:
            with counting_from(first):
                values = header.read(X[rows])
            labels = None if y is None else as_labels(y[rows], n_rows)
            given = None if weights is None else weights[rows]
            batch = Batch(values, labels, validate_weights(given, n_rows, partial=True), first)
        except ValueError as error:
            raise ValueError(f"In rows {first:,} to {first + n_rows - 1:,}: {error}") from error
        summary = function(batch)
        report(rows.stop / X.shape[0])
        return summary

    return reduce(operator.add, map(summarise, batches(X)))


def _summarise_in_task[Summary: Summable](
    function: Callable[[Batch], Summary], header: Header, piece: Piece, start: int
) -> Summary:
    with threads(1):  # Dask already runs one task on each core
        return _summarise_block(function, header, piece, start, lambda done: None)


def _dask_pieces(X: DaskCollection) -> tuple[list[DaskCollection], list[int]]:
    """Delayed blocks of whole rows, and their lengths."""
    if is_dask_dataframe(X):
        import dask

        # Dask may fuse partitions, so the lengths must come from the very same pieces.
        pieces = X.to_delayed()
        lengths = dask.compute(*map(dask.delayed(len), pieces))
    elif X.ndim == 2:
        X = _with_known_chunks(X).rechunk({1: -1})
        pieces = X.to_delayed().ravel()
        lengths = X.chunks[0]
    else:
        raise ValueError(f"X must have two dimensions, but this Dask collection has {X.ndim}.")
    if sum(lengths) == 0:
        raise ValueError("X has no rows.")
    return list(pieces), list(lengths)


def _with_known_chunks(values: DaskCollection) -> DaskCollection:
    if hasattr(values, "to_dask_array"):
        values = values.optimize().to_dask_array()
    if np.isnan(values.shape).any():
        return values.copy().compute_chunk_sizes()  # it works in place
    return values


def _align(name: str, values: Column, lengths: list[int], lazily: bool) -> list[np.ndarray | None]:
    """One value for each row, cut into pieces of these lengths."""
    if values is None:
        return [None] * len(lengths)
    if isinstance(values, Real):
        values = np.broadcast_to(np.asarray(values), sum(lengths))
    stays_lazy = lazily and as_dask(values) is not None
    column: DaskCollection = _with_known_chunks(values) if stays_lazy else np.asarray(values)
    if column.shape[:1] != (sum(lengths),):
        raise ValueError(f"{name} has shape {column.shape}, but X has {sum(lengths)} rows.")
    if not stays_lazy:
        return list(np.split(column, np.cumsum(lengths)[:-1]))
    chunks = tuple(lengths), *column.shape[1:]
    return list(column.rechunk(chunks).to_delayed().ravel())
