"""What each pass over the data asks of a batch. Every answer has a bounded size, and adds up."""

from dataclasses import dataclass

import numpy as np

from svdd.inputs.blocks import Batch
from svdd.kernels import Point
from svdd.kernels.span import Pool
from svdd.nystroem.reservoir import Reservoir
from svdd.runtime.arrays import Floats, Mask
from svdd.sphere.radius import should_reject_ties

HELD = 2  # added to a row's class, 0 for a target and 1 for an outlier, to give its group
FINEST = 1e-9  # the smallest share of the squared radius that a pass tells apart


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
        is_outlier = _is_outlier(batch, outlier_label)
        y = batch.labels
        if y is None:
            labels = []
        elif is_outlier.any():
            labels = [outlier_label]
        else:  # the first label, and one that differs from it if there is any
            labels = [y[0], y[np.argmax(y != y[0])]]
        sample = Reservoir.draw(batch, is_outlier.astype(np.int8), 1.0, size, seed)
        return cls(sample, frozenset(labels))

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
        is_outlier = _is_outlier(batch, outlier_label)
        classes = is_outlier.astype(np.int8)
        distances = boundary.centre.squared_distances_beside(batch.X, boundary.level, 0.0)
        is_wrong = np.where(is_outlier, distances < boundary.level, distances > boundary.level)
        costs = boundary.held_costs[classes] * is_wrong
        is_held = costs != 0
        held_sums = pool.sums(batch.X, costs * batch.weights)

        from_boundary = np.minimum(np.abs(distances - boundary.level), boundary.band_width / FINEST)
        remoteness = 1 + from_boundary / boundary.band_width
        # Wrong rows that are not held are rare ones, of which the farthest matter most.
        importance = np.where(is_wrong & ~is_held, remoteness, 1 / remoteness)
        groups = classes + HELD * is_held
        return cls(held_sums, Reservoir.draw(batch, groups, importance, size, seed))

    def __add__(self, other: Refinement) -> Refinement:
        return Refinement(self.held_sums + other.held_sums, self.sample + other.sample)


# Bins are even within `FINEST` of the expected radius. Beyond, each is 0.4% wider than the last,
# so that they reach from the centre to distances far beyond the sphere.
BINS_PER_E_FOLD = 256
N_BINS = 2**14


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
            relative_excess = distances / (level or 1e-100) - 1
            steps = BINS_PER_E_FOLD * np.arcsinh(relative_excess / FINEST)
        bins = np.clip(steps + N_BINS // 2, 0, N_BINS - 1).astype(np.intp)

        farthest = np.zeros(N_BINS)
        np.maximum.at(farthest, bins, distances * (batch.weights > 0))
        cells = bins + N_BINS * _is_outlier(batch, outlier_label)
        weights = np.bincount(cells, batch.weights, minlength=2 * N_BINS).astype(np.float64)
        return cls(weights.reshape(2, N_BINS), farthest)

    def __add__(self, other: Census) -> Census:
        return Census(self.weights + other.weights, np.maximum(self.farthest, other.farthest))

    def squared_radius(self, share: float) -> float:
        """The least that rejects at most this share of the targets."""
        n_accepted = N_BINS - self._count_rejected_bins(share)
        return float(self.farthest[:n_accepted].max(initial=0.0))

    def share_with_ties(self, share: float) -> float:
        """``share``, or more if a block of equal rows lies across it and is to be rejected."""
        shares = self.weights[0, ::-1] / self.weights[0].sum()
        n_rejected = self._count_rejected_bins(share)
        without_ties = float(shares[:n_rejected].sum())
        with_ties = float(shares[: n_rejected + 1].sum())
        if should_reject_ties(share, without_ties, with_ties):
            return with_ties
        return share

    def errors(self, squared_radius: float) -> Floats:
        """The shares of targets rejected and of outliers accepted."""
        targets, outliers = self.weights
        is_outside = self.farthest > squared_radius
        rejected = targets[is_outside].sum() / targets.sum()
        accepted = outliers[~is_outside].sum() / (outliers.sum() or 1)
        return np.array([rejected, accepted])

    def _count_rejected_bins(self, share: float) -> int:
        """How many of the farthest bins hold at most this share of the targets."""
        from_outside = np.cumsum(self.weights[0, ::-1])
        allowed = share * from_outside[-1] * (1 + 1e-13)  # so that rounding decides no tie
        return int(np.searchsorted(from_outside, allowed, side="right"))
