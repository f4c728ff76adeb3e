"""Merge identical rows into weights, in an order that depends on the rows alone.

That makes weights equal repeats, and row order irrelevant, by construction. Rows are sorted by
their projection on a fixed direction, an order that survives shifting and scaling the data.
"""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from svdd.inputs.sampling import approximate_order
from svdd.runtime.arrays import Floats, Indices, Matrix, is_numeric, read_only
from svdd.runtime.jit import compiled, subroutine
from svdd.runtime.threads import SECONDS_PER_SCANNED_VALUE, spread

LONGEST_DIRECTION = 2**16  # it repeats after this many columns


@dataclass(frozen=True)
class MergedRows:
    """The distinct (row, label) pairs that have weight, sorted by label first."""

    index: Indices  # the first copy of each in the caller's X
    labels: Indices
    weights: Floats
    copies: Indices  # the caller's rows, grouped by distinct row
    copy_weights: Floats
    starts: Indices  # where each group begins in ``copies``

    def add_up(self, values: Floats) -> Floats:
        """Each distinct row's total, from one value for each of the caller's rows."""
        return np.add.reduceat(values[self.copies], self.starts[:-1])

    def share_out(self, b: Floats, bounds: Floats) -> tuple[Indices, Indices, Floats]:
        """Give each distinct row's coefficients to as few of its copies as can hold them.

        ``b`` has a column for each distinct row, and ``bounds`` limits its size. Returns the
        caller's rows in increasing order, the distinct row that each is, and their columns.
        """
        support = np.flatnonzero((b != 0).any(axis=0))
        counts = self.starts[support + 1] - self.starts[support]
        distinct = np.repeat(support, counts)
        places, values = self.starts[distinct], b[:, distinct]
        if len(distinct) > len(support):
            firsts = np.cumsum(counts) - counts
            places += np.arange(len(distinct)) - np.repeat(firsts, counts)
            # Each copy holds its share of the bound, and they are filled in order.
            share = self.copy_weights[places] / self.weights[distinct]
            before = np.cumsum(share) - share
            before -= np.repeat(before[firsts], counts)
            filled = np.maximum(np.abs(values) / bounds[distinct], np.finfo(float).tiny)
            held = np.clip(filled - before, 0.0, share)
            held[held < 1e-9 * np.minimum(filled, share)] = 0.0  # mere rounding
            values *= held / np.repeat(np.add.reduceat(held, firsts, axis=1), counts, axis=1)
        used = np.flatnonzero(values.any(axis=0))
        used = used[np.argsort(self.copies[places[used]])]
        return self.copies[places[used]], distinct[used], np.ascontiguousarray(values[:, used])


def merge_rows(X: Matrix, labels: Indices, weights: Floats) -> MergedRows:
    """Drop the rows without weight, and merge those with equal values and labels."""
    # Objects that only a user's kernel can read count as all different.
    projections, prints = _summarise(
        X if is_numeric(X) else np.arange(len(X), dtype=float)[:, None]
    )
    order, is_tied = approximate_order(projections)
    is_first = np.concatenate([[True], ~is_tied, [True]])
    ties = np.flatnonzero(is_tied)
    differs = prints[order[ties]] != prints[order[ties + 1]]
    if differs.any():  # most runs of ties hold the copies of one row, and are in order already
        runs = np.cumsum(np.diff(ties, prepend=-2) > 1)
        mixed = ties[np.isin(runs, runs[differs])]
        rows = order[places := np.union1d(mixed, mixed + 1)]
        order[places] = rows[np.lexsort((rows, prints[rows], projections[rows]))]
        differs = prints[order[ties]] != prints[order[ties + 1]]
    is_first[ties + 1] = differs
    if not weights.all() or labels.min() < labels.max():
        places = np.flatnonzero(weights[order])
        places = places[np.argsort(labels[order[places]], kind="stable")]
        order, distinct = order[places], np.cumsum(is_first)[places]
        is_first = np.ones(len(order) + 1, bool)
        is_first[1:-1] = (distinct[1:] != distinct[:-1]) | (np.diff(labels[order]) != 0)

    starts, is_even = np.flatnonzero(is_first), weights.min() == weights.max()
    copy_weights = weights if is_even else weights.take(order)
    index, totals = order, copy_weights
    if len(starts) <= len(order):
        index, totals = order[starts[:-1]], np.add.reduceat(copy_weights, starts[:-1])
    return MergedRows(index, labels.take(index), totals, order, copy_weights, starts)


def fingerprints(X: Matrix) -> Indices:
    """A number for each row, which is equal for equal rows and all but never for others."""
    return _summarise(X)[1].view(np.intp)


def _summarise(X: Matrix) -> tuple[Floats, np.ndarray]:
    projections, prints = np.zeros(X.shape[0]), np.zeros(X.shape[0], np.uint64)
    direction = _direction(min(X.shape[1], LONGEST_DIRECTION))
    if isinstance(X, np.ndarray):
        task = partial(_summarise_dense, read_only(X), direction, projections, prints)
        spread(task, len(X), X.size * SECONDS_PER_SCANNED_VALUE)
    else:
        features, starts = X.indices.astype(np.intp), X.indptr.astype(np.intp)
        _summarise_sparse(read_only(X.data), features, starts, direction, projections, prints)
    return projections, prints


@lru_cache(maxsize=1)
def _direction(n_features: int) -> Floats:
    return np.random.default_rng(0).uniform(-1.0, 1.0, n_features)


@subroutine
def _scramble(value: float, feature: int) -> np.uint64:
    """64 well-mixed bits for one entry, and none for a zero, which sparse rows leave out."""
    bits = np.float64(value).view(np.uint64) + np.uint64(feature) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return (bits ^ (bits >> np.uint64(32))) * np.uint64(value != 0.0)


@compiled
def _summarise_dense(
    X: Floats, direction: Floats, projections: Floats, prints: np.ndarray, first: int, stop: int
) -> None:
    for i in range(first, stop):
        projection, fingerprint = 0.0, np.uint64(0)
        for k in range(X.shape[1]):
            projection += X[i, k] * direction[k % LONGEST_DIRECTION]
            fingerprint += _scramble(X[i, k], k)
        projections[i], prints[i] = projection, fingerprint


@compiled
def _summarise_sparse(
    values: Floats,
    features: Indices,
    starts: Indices,
    direction: Floats,
    projections: Floats,
    prints: np.ndarray,
) -> None:
    for i in range(len(projections)):
        for entry in range(starts[i], starts[i + 1]):
            projections[i] += values[entry] * direction[features[entry] % LONGEST_DIRECTION]
            prints[i] += _scramble(values[entry], features[entry])
