"""Sums of a narrow Gaussian kernel, to three digits of their own size however small they are.

A solver that stops early needs no more, and such sums save work in three ways. They run in float32.
A k-d tree groups the rows into leaves, and sources that are too far from a leaf are left out. And
among the rows themselves, each kernel value serves both of its rows.

These are sums of the textbook kernel, without the shift by 1, which would swamp them in float32.
With weights w, a sum is off by at most

    ROUNDING * sum |w| k  +  negligible * sum |w|.

A pair's kernel value has the same error in every `Leaves.product`. So when a series of those is
added up, only the net weights count.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from svdd.inputs.sampling import evenly
from svdd.kernels.backends.base import ProfileBackend
from svdd.kernels.backends.costs import seconds_per_dense_value
from svdd.kernels.backends.leaf_sweep import (
    BATCH,
    LANES,
    LEAF_ROWS,
    PackedLeaves,
    sweep_leaves,
)
from svdd.kernels.backends.tiles import round_up
from svdd.kernels.gram import Gram
from svdd.kernels.profiles import LOG2_E
from svdd.runtime.arrays import Floats, Indices, Mask, dense
from svdd.runtime.simd import aligned_empty
from svdd.runtime.threads import spread, take_rows

ROUNDING = 5e-4  # the series for the power of two takes 2e-4 of it, and the exponent the rest
EXPONENT_ROUNDING = 3e-4
# Sources in one sweep. They stay in the second-level cache, and end where a leaf and a batch do.
STRIPE = math.lcm(LEAF_ROWS, BATCH)


# Takes the share of a long product that is done.
type Tick = Callable[[float], None]


def leaves_pay(gram: Gram) -> bool:
    """Whether the kernel is Gaussian, and the rows are not so sparse that their own sweep wins."""
    if gram.kernel.function != "rbf" or gram.kernel.precomputed:
        return False
    backend = gram.uncached.backend
    assert isinstance(backend, ProfileBackend)
    # Leaves halve the cost of a value, and then need half as many.
    return seconds_per_dense_value(gram.X.shape[1]) < 4 * backend.seconds_per_value


def _no_tick(done: float) -> None:
    """Report nothing."""


@dataclass(frozen=True)
class Leaves:
    """Some rows of a Gram matrix. All their sums come in the order of ``rows``."""

    gram: Gram
    rows: Indices
    packed: PackedLeaves
    is_stray: Mask  # too far from its leaf's centre for float32, so its sums are taken exactly

    @classmethod
    def of(cls, gram: Gram, rows: Indices, negligible: float) -> Self:
        """Group ``rows`` for sums that may leave out kernel values below ``negligible``."""
        gram = gram.uncached
        X = dense(take_rows(gram.X, gram.index[rows]))
        order = _tree_order(X)
        scale = math.sqrt(gram.kernel.gamma * LOG2_E)
        packed, is_stray = _pack(X, order, scale, -math.log2(negligible))
        return cls(gram, rows[order], packed, is_stray)

    def __len__(self) -> int:
        return len(self.rows)

    def product(self, columns: Indices, weights: Floats, tick: Tick = _no_tick) -> Floats:
        """``K[rows][:, columns] @ weights``."""
        sums = self._zeros()
        self._add_sources(sums, columns, weights, tick)
        return self._finish(sums, columns, weights)

    def own_product(self, weights: Floats, tick: Tick = _no_tick) -> Floats:
        """``K[rows][:, rows] @ weights`` from half the kernel values."""
        sums = self._zeros()
        regular_weights = np.where(self.is_stray, 0.0, weights)
        self.packed.weights[: len(self)] = regular_weights
        for start in range(0, len(self), STRIPE):
            tick((start / len(self)) ** 2)
            # A stripe meets its own leaves, and the earlier ones in both directions.
            stripe = slice(start, min(start + STRIPE, len(self)))
            mirrored = np.zeros((start // LEAF_ROWS, STRIPE), np.float32)
            n_leaves = math.ceil(stripe.stop / LEAF_ROWS)
            self._sweep(sums, self.rows[stripe], regular_weights[stripe], mirrored, n_leaves)
            sums[stripe] += mirrored.sum(axis=0, dtype=np.float64)[: stripe.stop - start]
        self._add_sources(sums, self.rows[self.is_stray], weights[self.is_stray], _no_tick)
        return self._finish(sums, self.rows, weights)

    def _zeros(self) -> Floats:
        return np.zeros(len(self.packed.weights))

    def _add_sources(self, sums: Floats, columns: Indices, weights: Floats, tick: Tick) -> None:
        no_mirror = np.empty((0, STRIPE), np.float32)
        for start in range(0, len(columns), STRIPE):
            tick(start / len(columns))
            stripe = slice(start, start + STRIPE)
            self._sweep(sums, columns[stripe], weights[stripe], no_mirror, len(self.packed.centres))

    def _sweep(
        self, sums: Floats, columns: Indices, weights: Floats, mirrored: np.ndarray, n_leaves: int
    ) -> None:
        """Pass these columns by the first ``n_leaves`` leaves."""
        n_features = self.gram.X.shape[1]
        n_padded = round_up(len(columns), BATCH)
        sources = np.full((n_padded, n_features), np.inf)  # the padding is out of every reach
        sources[: len(columns)] = dense(self.gram.X[self.gram.index[columns]])
        batches = sources.reshape(-1, BATCH, n_features).transpose(0, 2, 1).copy()
        padded_weights = np.zeros(n_padded, np.float32)
        padded_weights[: len(columns)] = weights

        task = partial(sweep_leaves, self.packed, batches, padded_weights, sums, mirrored)
        n_values = n_leaves * LEAF_ROWS * len(columns)
        spread(task, n_leaves, n_values * seconds_per_dense_value(n_features) / 2)

    def _finish(self, sums: Floats, columns: Indices, weights: Floats) -> Floats:
        """Drop the padding, and put in the strays' exact sums."""
        strays = self.is_stray.nonzero()[0]
        sums[strays] = self.gram.product(self.rows[strays], columns, weights) + weights.sum()
        return sums[: len(self)]


def _tree_order(X: Floats) -> Indices:
    """An order of the rows in which each run of LEAF_ROWS is a leaf of a k-d tree."""
    order = np.arange(len(X))
    nodes = [order]  # views, which are rearranged in place
    while nodes:
        node = nodes.pop()
        n_leaves = math.ceil(len(node) / LEAF_ROWS)
        if n_leaves < 2:
            continue
        sample = X[evenly(node, LEAF_ROWS // 4)]
        widest = np.abs(sample - sample.mean(axis=0)).sum(axis=0).argmax()
        middle = n_leaves // 2 * LEAF_ROWS
        node[:] = node[np.argpartition(X[node, widest], middle)]
        nodes += [node[:middle], node[middle:]]
    return order


def _pack(
    X: Floats, rows: Indices, scale: float, squared_reach: float
) -> tuple[PackedLeaves, Mask]:
    """The rows ``X[rows]`` as the sweep reads them, and which of them are strays."""
    n_features = X.shape[1]
    padded = np.pad(rows, (0, -len(rows) % LEAF_ROWS), mode="edge")
    offsets = X[padded].reshape(-1, LEAF_ROWS, n_features)
    centres = np.median(offsets[:, :: LEAF_ROWS // 15], axis=1)
    offsets -= centres[:, None]
    offsets *= scale
    squared_norms = np.einsum("lrk,lrk->lr", offsets, offsets)

    # An exponent's terms add up to (|x| + |z|)**2 in size, and within reach |z| <= |x| + reach.
    # Their roundings add up like a random walk.
    largest_size = EXPONENT_ROUNDING / (np.finfo(np.float32).epsneg * math.sqrt(n_features + 4))
    largest_norm = max(math.sqrt(largest_size) - math.sqrt(squared_reach), 0.0) / 2
    is_stray = ~(squared_norms < largest_norm**2)
    offsets[is_stray] = 0.0
    squared_norms[is_stray] = 0.0

    panels = aligned_empty(len(padded) * (n_features + 1), np.float32)
    vectors = panels.reshape(-1, n_features + 1, LANES)
    np.multiply(2, offsets.reshape(-1, LANES, n_features).transpose(0, 2, 1), out=vectors[:, :-1])
    vectors[:, -1] = -squared_norms.reshape(-1, LANES)
    by_leaf = vectors.reshape(len(centres), -1, n_features + 1, LANES)[:, :, :-1]
    packed = PackedLeaves(
        centres,
        box_lows=by_leaf.min(axis=1).min(axis=2) / 2,
        box_highs=by_leaf.max(axis=1).max(axis=2) / 2,
        panels=panels.reshape(len(vectors), -1),
        weights=np.zeros(len(padded), np.float32),
        scale=scale,
        squared_reach=squared_reach,
    )
    return packed, is_stray.ravel()[: len(rows)]
