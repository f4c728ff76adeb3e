"""A weighted sample of bounded size that can be drawn from each block apart, and merged.

Each row gets the priority ``weight * importance / u``, with ``u`` uniform, and the highest are
kept. Raising a kept row's weight to ``lowest priority / importance`` then makes every weighted sum
unbiased. A row's ``u`` depends on its position alone, so how the data is cut does not matter.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from svdd.inputs.blocks import Batch
from svdd.runtime.arrays import Floats, Indices, Matrix

N_GROUPS = 4
RECORD = np.dtype(
    [
        ("position", np.intp),
        ("group", np.int8),
        ("weight", float),
        ("importance", float),
        ("priority", float),
    ]
)


@dataclass(frozen=True)
class Reservoir:
    """Up to ``size`` rows of each group, in the order of the data."""

    X: Matrix
    records: np.ndarray
    totals: Floats  # the weight of all the rows offered, in each group
    counts: Indices  # and their numbers
    size: int

    @classmethod
    def draw(
        cls, batch: Batch, groups: Indices, importance: Floats | float, size: int, seed: int
    ) -> Reservoir:
        """Sample a batch. Rows of no weight are not offered."""
        n_rows = len(groups)
        u = 1 - np.random.Generator(np.random.PCG64(seed).advance(batch.first_row)).random(n_rows)
        priority = batch.weights * importance / u
        kept = _highest(priority, groups, size)
        records = np.empty(len(kept), RECORD)
        records["position"], records["group"] = batch.first_row + kept, groups[kept]
        records["weight"], records["priority"] = batch.weights[kept], priority[kept]
        records["importance"] = np.broadcast_to(importance, n_rows)[kept]
        offered = priority > 0
        totals = np.bincount(groups, batch.weights, N_GROUPS).astype(np.float64)
        return cls(
            batch.X[kept], records, totals, np.bincount(groups[offered], None, N_GROUPS), size
        )

    def __add__(self, other: Reservoir) -> Reservoir:
        records = np.concatenate([self.records, other.records])
        kept = _highest(records["priority"], records["group"], self.size)
        stack = sparse.vstack if sparse.issparse(self.X) else np.vstack
        totals, counts = self.totals + other.totals, self.counts + other.counts
        return Reservoir(stack([self.X, other.X])[kept], records[kept], totals, counts, self.size)

    @property
    def groups(self) -> Indices:
        return self.records["group"]

    @property
    def is_complete(self) -> bool:
        return bool(self.counts.max() <= self.size)

    @property
    def weights(self) -> Floats:
        """Weights under which the sample stands for all that was offered."""
        weights = self.records["weight"].copy()
        for group in np.flatnonzero(self.counts > self.size):
            rows = self.groups == group
            own = self.records[rows]
            raised = np.maximum(own["weight"], own["priority"].min() / own["importance"])
            weights[rows] = raised * (self.totals[group] / raised.sum())
        return weights


def _highest(priority: Floats, groups: Indices, size: int) -> Indices:
    kept = []
    for group in range(N_GROUPS):
        rows = np.flatnonzero((groups == group) & (priority > 0))
        kept.append(
            rows[np.argpartition(-priority[rows], size)[:size]] if len(rows) > size else rows
        )
    return np.sort(np.concatenate(kept))
