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

N_GROUPS = 4  # targets and outliers, each on the right or the wrong side of a boundary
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
        # Skipping ahead gives each row the same number, whichever batch it comes in.
        rng = np.random.Generator(np.random.PCG64(seed).advance(batch.first_row))
        uniform = 1 - rng.random(n_rows)  # never 0
        priority = batch.weights * importance / uniform
        kept = _highest(priority, groups, size)

        records = np.empty(len(kept), RECORD)
        records["position"] = batch.first_row + kept
        records["group"] = groups[kept]
        records["weight"] = batch.weights[kept]
        records["importance"] = np.broadcast_to(importance, n_rows)[kept]
        records["priority"] = priority[kept]
        totals = np.bincount(groups, batch.weights, minlength=N_GROUPS).astype(np.float64)
        counts = np.bincount(groups[priority > 0], minlength=N_GROUPS)
        return cls(batch.X[kept], records, totals, counts, size)

    def __add__(self, other: Reservoir) -> Reservoir:
        stack = sparse.vstack if sparse.issparse(self.X) else np.vstack
        records = np.concatenate([self.records, other.records])
        kept = _highest(records["priority"], records["group"], self.size)
        return Reservoir(
            X=stack([self.X, other.X])[kept],
            records=records[kept],
            totals=self.totals + other.totals,
            counts=self.counts + other.counts,
            size=self.size,
        )

    @property
    def positions(self) -> Indices:
        """Where its rows stand in the data."""
        return self.records["position"]

    @property
    def groups(self) -> Indices:
        return self.records["group"]

    @property
    def is_complete(self) -> bool:
        """Whether it holds every row that was offered."""
        return bool(self.counts.max() <= self.size)

    @property
    def weights(self) -> Floats:
        """Weights under which the sample stands for all that was offered."""
        weights = self.records["weight"].copy()
        for group in np.flatnonzero(self.counts > self.size):
            is_in_group = self.groups == group
            own = self.records[is_in_group]
            raised = np.maximum(own["weight"], own["priority"].min() / own["importance"])
            weights[is_in_group] = raised * (self.totals[group] / raised.sum())
        return weights


def _highest(priority: Floats, groups: Indices, size: int) -> Indices:
    """The rows with the ``size`` highest positive priorities in each group, in their own order."""
    kept = []
    for group in range(N_GROUPS):
        rows = np.flatnonzero((groups == group) & (priority > 0))
        if len(rows) > size:
            rows = rows[np.argpartition(-priority[rows], size)[:size]]
        kept.append(rows)
    return np.sort(np.concatenate(kept))
