"""Merge identical rows into weights, in an order that depends on the rows alone.

That makes weights equal repeats, and row order irrelevant, by construction. Rows are sorted by
their projection on a fixed direction, an order that survives shifting and scaling the data.
"""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from svdd.inputs.sampling import approximate_order
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix, is_numeric, read_only
from svdd.runtime.jit import compiled, subroutine
from svdd.runtime.threads import SECONDS_PER_SCANNED_VALUE, spread

LONGEST_DIRECTION = 2**16  # it repeats after this many columns, since sparse rows may have billions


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
        n_copies = self.starts[support + 1] - self.starts[support]
        # From here on there is one column for each copy of a supporting row.
        distinct = np.repeat(support, n_copies)
        places = self.starts[distinct]
        values = b[:, distinct]
        if len(distinct) > len(support):
            firsts = np.cumsum(n_copies) - n_copies
            places += np.arange(len(distinct)) - np.repeat(firsts, n_copies)
            capacities = self.copy_weights[places] / self.weights[distinct]
            values *= _fill_in_order(np.abs(values) / bounds[distinct], capacities, n_copies)

        used = np.flatnonzero(values.any(axis=0))
        used = used[np.argsort(self.copies[places[used]])]
        return self.copies[places[used]], distinct[used], np.ascontiguousarray(values[:, used])


def _fill_in_order(amounts: Floats, capacities: Floats, n_copies: Indices) -> Floats:
    """The share of a row's amount that each of its copies takes, if each is filled before the next.

    A row's copies are adjacent, and their capacities sum to 1. Each repeats the row's amount.
    """
    firsts = np.cumsum(n_copies) - n_copies
    earlier_capacity = np.cumsum(capacities) - capacities
    earlier_capacity -= np.repeat(earlier_capacity[firsts], n_copies)

    amounts = np.maximum(amounts, np.finfo(float).tiny)  # so that no total below is 0
    held = np.clip(amounts - earlier_capacity, 0.0, capacities)
    held[held < 1e-9 * np.minimum(amounts, capacities)] = 0.0  # mere rounding
    totals = np.add.reduceat(held, firsts, axis=1)
    return held / np.repeat(totals, n_copies, axis=1)


def merge_rows(X: Matrix, labels: Indices, weights: Floats) -> MergedRows:
    """Drop the rows without weight, and merge those with equal values and labels."""
    if not is_numeric(X):  # objects that only a user's kernel can read count as all different
        X = np.arange(len(X), dtype=float)[:, None]
    order, is_edge = _sort_copies_together(X)
    if not weights.all() or labels.min() < labels.max():
        order, is_edge = _split_by_label(order, is_edge, labels, weights)
    starts = np.flatnonzero(is_edge)

    # Equal weights and rows without copies are the usual case, and need no gathering.
    copy_weights = weights
    if weights.min() < weights.max():
        copy_weights = weights.take(order)
    index = order
    totals = copy_weights
    if len(starts) - 1 < len(order):
        index = order[starts[:-1]]
        totals = np.add.reduceat(copy_weights, starts[:-1])
    return MergedRows(index, labels.take(index), totals, order, copy_weights, starts)


def _sort_copies_together(X: Matrix) -> tuple[Indices, Mask]:
    """The rows in order, and the edges between different ones: one before each, and one after."""
    projections, prints = _summarise(X)
    order, is_tied = approximate_order(projections)
    ties = np.flatnonzero(is_tied)  # each is between a place in the order and the next

    def differ_at_ties() -> Mask:
        return prints[order[ties]] != prints[order[ties + 1]]

    differs = differ_at_ties()
    if differs.any():
        # Most runs of ties hold the copies of one row. Only the others need an exact sort.
        runs = np.cumsum(np.diff(ties, prepend=-2) > 1)
        in_mixed_runs = ties[np.isin(runs, runs[differs])]
        places = np.union1d(in_mixed_runs, in_mixed_runs + 1)
        rows = order[places]
        order[places] = rows[np.lexsort((rows, prints[rows], projections[rows]))]
        differs = differ_at_ties()

    is_edge = np.ones(len(order) + 1, bool)
    is_edge[ties + 1] = differs
    return order, is_edge


def _split_by_label(
    order: Indices, is_edge: Mask, labels: Indices, weights: Floats
) -> tuple[Indices, Mask]:
    """The same for the rows that have weight, sorted by label first."""
    places = np.flatnonzero(weights[order])
    places = places[np.argsort(labels[order[places]], kind="stable")]
    distinct = np.cumsum(is_edge)[places]
    order = order[places]
    is_edge = np.ones(len(order) + 1, bool)
    is_edge[1:-1] = (distinct[1:] != distinct[:-1]) | (np.diff(labels[order]) != 0)
    return order, is_edge


def fingerprints(X: Matrix) -> Indices:
    """A number for each row, which is equal for equal rows and all but never for others."""
    return _summarise(X)[1].view(np.intp)


def _summarise(X: Matrix) -> tuple[Floats, np.ndarray]:
    """Each row's projection and fingerprint."""
    projections = np.zeros(X.shape[0])
    prints = np.zeros(X.shape[0], np.uint64)
    direction = _direction(min(X.shape[1], LONGEST_DIRECTION))
    if isinstance(X, np.ndarray):
        task = partial(_summarise_dense, read_only(X), direction, projections, prints)
        spread(task, len(X), X.size * SECONDS_PER_SCANNED_VALUE)
    else:
        features = X.indices.astype(np.intp)
        starts = X.indptr.astype(np.intp)
        _summarise_sparse(read_only(X.data), features, starts, direction, projections, prints)
    return projections, prints


@lru_cache(maxsize=1)
def _direction(n_features: int) -> Floats:
    return np.random.default_rng(0).uniform(-1.0, 1.0, n_features)


@subroutine
def _scramble(value: float, feature: int) -> np.uint64:
    """64 well-mixed bits for one entry, and none for a zero, which sparse rows leave out.

    Each shift folds high bits into low ones, and each large odd factor spreads low ones upwards.
    """
    bits = np.float64(value).view(np.uint64) + np.uint64(feature) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return (bits ^ (bits >> np.uint64(32))) * np.uint64(value != 0.0)


@compiled
def _summarise_dense(
    X: Floats, direction: Floats, projections: Floats, prints: np.ndarray, first: int, stop: int
) -> None:
    """projections[i] = X[i] . direction, and prints[i] = sum_k scramble(X[i, k], k) mod 2^64."""
    for i in range(first, stop):
        projection = 0.0
        fingerprint = np.uint64(0)
        for k in range(X.shape[1]):
            projection += X[i, k] * direction[k % LONGEST_DIRECTION]
            fingerprint += _scramble(X[i, k], k)
        projections[i] = projection
        prints[i] = fingerprint


@compiled
def _summarise_sparse(
    values: Floats,
    features: Indices,
    starts: Indices,
    direction: Floats,
    projections: Floats,
    prints: np.ndarray,
) -> None:
    """The same sums, over the entries of CSR rows."""
    for i in range(len(projections)):
        for entry in range(starts[i], starts[i + 1]):
            projections[i] += values[entry] * direction[features[entry] % LONGEST_DIRECTION]
            prints[i] += _scramble(values[entry], features[entry])
