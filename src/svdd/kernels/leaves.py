"""Sums of a narrow Gaussian kernel, to three digits of their own size however small they are.

A solver that stops early needs no more, and such sums save work in three ways. They run in float32.
A k-d tree groups the rows into leaves, and columns that are too far from a leaf are left out. And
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
from typing import Self

import numpy as np

from svdd.inputs.sampling import evenly
from svdd.kernels.backends.base import Backend, ProfileBackend
from svdd.kernels.backends.costs import seconds_per_dense_value
from svdd.kernels.backends.leaf_sweep import BATCH, LANES, LEAF_ROWS, PackedLeaves, sweep_leaves
from svdd.kernels.backends.tiles import round_up
from svdd.kernels.gram import Gram
from svdd.kernels.kernel import Kernel
from svdd.kernels.profiles import LOG2_E
from svdd.runtime.arrays import Floats, Indices, Mask, dense
from svdd.runtime.simd import aligned_empty
from svdd.runtime.threads import spread, take_rows

EXPONENT_ROUNDING = 3e-4  # a row whose exponents could be off by more is summed in float64
ROUNDING = EXPONENT_ROUNDING + 2e-4  # with that of the series for the power of two
# Columns in one sweep. They stay in the second-level cache, and end where a leaf and a batch do.
STRIPE = math.lcm(LEAF_ROWS, BATCH)

# Takes the share of a long product that is done.
type Tick = Callable[[float], None]


def leaves_pay(kernel: Kernel, backend: Backend, n_features: int) -> bool:
    """Whether the kernel is Gaussian, and the rows are not so sparse that their back end wins."""
    if kernel.function != "rbf" or kernel.precomputed:
        return False
    assert isinstance(backend, ProfileBackend)
    # Leaves take under half the time for a value, and often need half as many.
    return seconds_per_dense_value(n_features) < 4 * backend.seconds_per_value


@dataclass(frozen=True)
class Leaves:
    """A Gram matrix whose rows have been put in the order of their leaves."""

    order: Indices  # each row's number in the original matrix
    gram: Gram
    packed: PackedLeaves
    is_stray: Mask  # too far from its leaf's centre for float32, so its sums are taken exactly

    @classmethod
    def of(cls, gram: Gram, groups: list[Indices], negligible: float) -> Self:
        """Prepare for sums that may leave out kernel values below ``negligible``.

        The ``groups`` of rows stay apart, and in their order. All but the last fill whole leaves.
        """
        gram = gram.uncached
        X = dense(take_rows(gram.X, gram.index))
        order = np.concatenate([_in_tree_order(X, rows) for rows in groups])
        scale = math.sqrt(gram.kernel.gamma * LOG2_E)
        packed, is_stray = _pack(X, order, scale, squared_reach=-math.log2(negligible))
        return cls(order, gram.take(order), packed, is_stray)

    def product(
        self, rows: slice, columns: Indices, weights: Floats, tick: Tick | None = None
    ) -> Floats:
        """``K[rows][:, columns] @ weights``, for the rows of some neighbouring groups."""
        sums = np.zeros(len(self.packed.weights))
        self._add_columns(sums, rows, columns, weights, tick)
        return self._with_exact_strays(sums, rows, columns, weights)

    def own_product(self, weights: Floats, tick: Tick | None = None) -> Floats:
        """`product` among the first ``len(weights)`` rows, from half the kernel values."""
        n_rows = len(weights)
        rows = slice(0, n_rows)
        columns = np.arange(n_rows)
        is_stray = self.is_stray[rows]
        regular_weights = np.where(is_stray, 0.0, weights)
        self.packed.weights[rows] = regular_weights

        sums = np.zeros(len(self.packed.weights))
        for start in range(0, n_rows, STRIPE):
            if tick:
                tick((start / n_rows) ** 2)
            # A stripe meets its own leaves, and the earlier ones in both directions.
            stop = min(start + STRIPE, n_rows)
            stripe = slice(start, stop)
            mirrored = np.zeros((start // LEAF_ROWS, STRIPE), np.float32)
            self._sweep(sums, slice(0, stop), columns[stripe], regular_weights[stripe], mirrored)
            sums[stripe] += mirrored[:, : stop - start].sum(axis=0, dtype=np.float64)
        self._add_columns(sums, rows, columns[is_stray], weights[is_stray], tick=None)
        return self._with_exact_strays(sums, rows, columns, weights)

    def _add_columns(
        self, sums: Floats, rows: slice, columns: Indices, weights: Floats, tick: Tick | None
    ) -> None:
        no_mirror = np.empty((0, STRIPE), np.float32)
        for start in range(0, len(columns), STRIPE):
            if tick:
                tick(start / len(columns))
            stripe = slice(start, start + STRIPE)
            self._sweep(sums, rows, columns[stripe], weights[stripe], no_mirror)

    def _sweep(
        self, sums: Floats, rows: slice, columns: Indices, weights: Floats, mirrored: np.ndarray
    ) -> None:
        """Pass one stripe of columns by the leaves that hold ``rows``."""
        n_features = self.gram.X.shape[1]
        n_padded = round_up(len(columns), BATCH)
        sources = np.full((n_padded, n_features), np.inf)  # the padding is out of every reach
        sources[: len(columns)] = dense(self.gram.X[self.gram.index[columns]])
        batches = sources.reshape(-1, BATCH, n_features).transpose(0, 2, 1).copy()
        padded_weights = np.zeros(n_padded, np.float32)
        padded_weights[: len(columns)] = weights

        first_leaf = rows.start // LEAF_ROWS
        arguments = (self.packed, batches, padded_weights, sums, mirrored)

        def task(first: int, stop: int) -> None:
            sweep_leaves(*arguments, first_leaf + first, first_leaf + stop)

        n_rows = rows.stop - rows.start
        seconds = n_rows * len(columns) * seconds_per_dense_value(n_features)
        spread(task, math.ceil(n_rows / LEAF_ROWS), seconds)

    def _with_exact_strays(
        self, sums: Floats, rows: slice, columns: Indices, weights: Floats
    ) -> Floats:
        strays = rows.start + self.is_stray[rows].nonzero()[0]
        sums[strays] = self.gram.product(strays, columns, weights) + weights.sum()
        return sums[rows]


def _in_tree_order(X: Floats, rows: Indices) -> Indices:
    """The ``rows`` in an order in which each run of LEAF_ROWS is a leaf of a k-d tree."""
    rows = rows.copy()
    nodes = [rows]  # views, which are rearranged in place
    while nodes:
        node = nodes.pop()
        n_leaves = math.ceil(len(node) / LEAF_ROWS)
        if n_leaves < 2:
            continue
        # Split the column in which a few pairs of rows lie farthest apart.
        sample = X[evenly(node, 48)]
        widest = np.abs(sample - sample[::-1]).sum(axis=0).argmax()
        middle = n_leaves // 2 * LEAF_ROWS
        node[:] = node[np.argpartition(X[node, widest], middle)]
        nodes += [node[:middle], node[middle:]]
    return rows


def _pack(
    X: Floats, rows: Indices, scale: float, squared_reach: float
) -> tuple[PackedLeaves, Mask]:
    """The rows ``X[rows]`` as the sweep reads them, and which of them are strays."""
    n_features = X.shape[1]
    padded = np.pad(rows, (0, -len(rows) % LEAF_ROWS), mode="edge")
    offsets = take_rows(X, padded).reshape(-1, LEAF_ROWS, n_features)
    centres = np.median(offsets[:, ::16], axis=1)  # a median of a few ignores far rows
    offsets -= centres[:, None]
    offsets *= scale

    squared_norms = np.einsum("lrk,lrk->lr", offsets, offsets)
    is_stray = ~(squared_norms < _largest_norm(n_features, squared_reach) ** 2)
    offsets[is_stray] = 0.0
    squared_norms[is_stray] = 0.0

    n_panels = len(padded) // LANES
    panels = aligned_empty(len(padded) * (n_features + 1), np.float32)
    vectors = panels.reshape(n_panels, n_features + 1, LANES)
    vectors[:, :-1] = offsets.reshape(n_panels, LANES, n_features).transpose(0, 2, 1)
    by_leaf = vectors[:, :-1].reshape(len(centres), -1, n_features, LANES)
    box_lows = by_leaf.min(axis=1).min(axis=2)
    box_highs = by_leaf.max(axis=1).max(axis=2)
    vectors[:, :-1] *= 2
    vectors[:, -1] = -squared_norms.reshape(n_panels, LANES)

    weights = np.zeros(len(padded), np.float32)
    lines = panels.reshape(n_panels, -1)
    packed = PackedLeaves(centres, box_lows, box_highs, lines, weights, scale, squared_reach)
    return packed, is_stray.ravel()[: len(rows)]


def _largest_norm(n_features: int, squared_reach: float) -> float:
    """How far a row x may lie from its leaf's centre for float32.

    An exponent's terms have a size of (|x| + |z|)**2 at most, and within reach |z| <= |x| + reach.
    Their roundings are taken to add up as a random walk does.
    """
    unit_roundoff = float(np.finfo(np.float32).epsneg)
    largest_size = EXPONENT_ROUNDING / (unit_roundoff * math.sqrt(n_features + 4))
    return max(math.sqrt(largest_size) - math.sqrt(squared_reach), 0.0) / 2
