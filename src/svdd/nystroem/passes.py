"""What each pass over the data asks of a batch. Every answer has a bounded size, and adds up."""

from dataclasses import dataclass

import numpy as np

from svdd.inputs.blocks import Batch
from svdd.kernels import Point
from svdd.kernels.span import Pool
from svdd.nystroem.reservoir import Reservoir
from svdd.runtime.arrays import Floats, Mask

HELD = 2  # added to a row's class, 0 for a target and 1 for an outlier, to give its group
BINS_PER_E_FOLD, N_BINS = 256, 2**14
FINEST = 1e-9  # bins are even within this share of the squared radius, and widen beyond it


def _is_outlier(batch: Batch, outlier_label: object) -> Mask:
    if batch.labels is None:
        return np.zeros(len(batch.weights), bool)
    return np.asarray(batch.labels == outlier_label)


@dataclass(frozen=True)
class Survey:
    """The first pass: an even sample, and enough of the labels to tell if they vary."""

    sample: Reservoir
    labels: frozenset[object]

    @classmethod
    def of(cls, batch: Batch, outlier_label: object, size: int, seed: int) -> Survey:
        y = batch.labels
        labels = [] if y is None else [y[0], y[np.argmax(y != y[0])]]
        is_outlier = _is_outlier(batch, outlier_label)
        if is_outlier.any():
            labels = [outlier_label]
        return cls(
            Reservoir.draw(batch, is_outlier.astype(np.int8), 1.0, size, seed), frozenset(labels)
        )

    def __add__(self, other: Survey) -> Survey:
        return Survey(self.sample + other.sample, self.labels | other.labels)


@dataclass(frozen=True)
class Boundary:
    """Where the sphere is thought to be, in squared distance from a centre."""

    centre: Point
    level: float
    band_width: float  # the distance from that level at which sampling is half as dense
    held_costs: Floats  # the signed bound at which each class is held on the wrong side, or 0


@dataclass(frozen=True)
class Refinement:
    """A sum over the rows on the wrong side, and a sample that is densest near the boundary."""

    held_sums: Floats  # of coefficient * k(candidate, row)
    sample: Reservoir

    @classmethod
    def of(
        cls,
        batch: Batch,
        pool: Pool,
        boundary: Boundary,
        outlier_label: object,
        size: int,
        seed: int,
    ) -> Refinement:
        classes = _is_outlier(batch, outlier_label).astype(np.int8)
        distances = boundary.centre.squared_distances_beside(batch.X, boundary.level, 0.0)
        excess = (1 - 2 * classes) * (distances - boundary.level)
        costs = boundary.held_costs[classes] * (excess > 0)
        sums = pool.sums(batch.X, costs * batch.weights)

        # Wrong rows that are not held are rare ones, of which the farthest matter most.
        remoteness = (
            1 + np.minimum(np.abs(excess), boundary.band_width / FINEST) / boundary.band_width
        )
        importance = np.where((excess > 0) & (costs == 0), remoteness, 1 / remoteness)
        groups = classes + HELD * (costs != 0)
        return cls(sums, Reservoir.draw(batch, groups, importance, size, seed))

    def __add__(self, other: Refinement) -> Refinement:
        return Refinement(self.held_sums + other.held_sums, self.sample + other.sample)


@dataclass(frozen=True)
class Census:
    """The last pass: a histogram of all squared distances, finest at the boundary."""

    weights: Floats  # of shape (2, N_BINS), for targets and outliers
    farthest: Floats  # the largest squared distance in each bin

    @classmethod
    def of(
        cls, batch: Batch, centre: Point, level: float, margin: float, outlier_label: object
    ) -> Census:
        """Distances are exact within ``margin`` of ``level``."""
        distances = centre.squared_distances_beside(batch.X, level, margin)
        with np.errstate(over="ignore"):
            steps = BINS_PER_E_FOLD * np.arcsinh((distances / (level or 1e-100) - 1) / FINEST)
        bins = np.clip(steps + N_BINS // 2, 0, N_BINS - 1).astype(np.intp)
        cells = bins + N_BINS * _is_outlier(batch, outlier_label)
        farthest = np.zeros(N_BINS)
        np.maximum.at(farthest, bins, distances * (batch.weights > 0))
        weights = np.bincount(cells, batch.weights, 2 * N_BINS).astype(np.float64)
        return cls(weights.reshape(2, N_BINS), farthest)

    def __add__(self, other: Census) -> Census:
        return Census(self.weights + other.weights, np.maximum(self.farthest, other.farthest))

    def squared_radius(self, share: float) -> float:
        """The least that rejects at most this share of the targets."""
        from_outside = np.cumsum(self.weights[0, ::-1])
        allowed = share * from_outside[-1] * (1 + 1e-13)  # so that rounding decides no tie
        n_rejected = int(np.searchsorted(from_outside, allowed, side="right"))
        return float(self.farthest[: N_BINS - n_rejected].max(initial=0.0))

    def errors(self, squared_radius: float) -> Floats:
        """The shares of targets rejected and of outliers accepted."""
        (targets, outliers), is_outside = self.weights, self.farthest > squared_radius
        accepted = outliers[~is_outside].sum() / (outliers.sum() or 1)
        return np.array([targets[is_outside].sum() / targets.sum(), accepted])
