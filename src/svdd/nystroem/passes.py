"""What each pass over the data asks of a batch. Every answer has a bounded size, and adds up."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from svdd.inputs.blocks import Batch
from svdd.nystroem.reservoir import Reservoir
from svdd.nystroem.span import Centre
from svdd.runtime.arrays import Floats, Mask

BINS_PER_E_FOLD, N_BINS = 256, 2**14


def _is_outlier(batch: Batch, outlier_label: Any) -> Mask:
    if batch.labels is None:
        return np.zeros(len(batch.weights), bool)
    return np.asarray(batch.labels == outlier_label)


@dataclass(frozen=True)
class Survey:
    """The first pass: an even sample, and up to two of the labels."""

    sample: Reservoir
    labels: frozenset[Any]

    @classmethod
    def of(cls, batch: Batch, outlier_label: Any, size: int, seed: int) -> "Survey":
        y = batch.labels
        labels = () if y is None else (y[0], y[np.argmax(y != y[0])])
        is_outlier = _is_outlier(batch, outlier_label)
        if is_outlier.any():
            labels = (outlier_label,)
        return cls(Reservoir.draw(batch, is_outlier, 1.0, size, seed), frozenset(labels))

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(self.sample + other.sample, self.labels | other.labels)


@dataclass(frozen=True)
class Boundary:
    """Where the sphere is thought to be, in squared distance from a centre."""

    centre: Centre
    level: float
    doubt: float  # how far off that may be
    cutoff: float  # targets beyond this are surely outside


@dataclass(frozen=True)
class Refinement:
    """A sum over the targets that are surely outside, and a sample of the rest near the boundary."""

    outside_sums: Floats  # sum of weight * k(landmark, row)
    outside_weight: float
    sample: Reservoir

    @classmethod
    def of(
        cls, batch: Batch, boundary: Boundary, outlier_label: Any, size: int, seed: int
    ) -> "Refinement":
        centre, is_outlier = boundary.centre, _is_outlier(batch, outlier_label)
        distances = centre.squared_distances(batch.X)
        is_summed = (distances > boundary.cutoff) & ~is_outlier
        summed = np.flatnonzero(is_summed)
        weights, sums = batch.weights[summed], np.zeros(len(centre.coefficients))
        if len(summed):
            sums = centre.kernel.sums(centre.landmarks, batch.X[summed], weights)

        # Rows matter more the further they are on the wrong side for their class.
        error = np.where(is_outlier, -1, 1) * (distances - boundary.level)
        error = np.clip(error, -1e6 * boundary.doubt, 1e6 * boundary.doubt) / boundary.doubt
        importance = np.where(error > 0, 1 + error**2, 1 / (1 + error**2)) * ~is_summed
        return cls(sums, weights.sum(), Reservoir.draw(batch, is_outlier, importance, size, seed))

    def __add__(self, other: "Refinement") -> "Refinement":
        return Refinement(
            self.outside_sums + other.outside_sums,
            self.outside_weight + other.outside_weight,
            self.sample + other.sample,
        )


@dataclass(frozen=True)
class Census:
    """The last pass: a histogram of all squared distances, finest at the boundary."""

    weights: Floats  # of shape (2, N_BINS), for targets and outliers
    farthest: Floats  # the largest squared distance in each bin

    @classmethod
    def of(cls, batch: Batch, boundary: Boundary, outlier_label: Any) -> "Census":
        distances = boundary.centre.squared_distances(batch.X)
        with np.errstate(over="ignore"):
            steps = BINS_PER_E_FOLD * np.arcsinh(
                (distances - boundary.level) / boundary.doubt * 1e4
            )
        bins = np.clip(steps + N_BINS // 2, 0, N_BINS - 1).astype(np.intp)
        cells = bins + N_BINS * _is_outlier(batch, outlier_label)
        farthest = np.zeros(N_BINS)
        np.maximum.at(farthest, bins, distances * (batch.weights > 0))
        return cls(np.bincount(cells, batch.weights, 2 * N_BINS).reshape(2, N_BINS), farthest)

    def __add__(self, other: "Census") -> "Census":
        return Census(self.weights + other.weights, np.maximum(self.farthest, other.farthest))

    def cut(self, share: float) -> tuple[float, Floats]:
        """The least squared radius that rejects at most this share of targets, and both error rates."""
        targets, outliers = self.weights
        from_outside = np.cumsum(targets[::-1])
        n_rejected = np.searchsorted(from_outside, share * from_outside[-1], side="right")
        edge = N_BINS - int(n_rejected)
        errors = targets[edge:].sum() / targets.sum(), outliers[:edge].sum() / (outliers.sum() or 1)
        return float(self.farthest[:edge].max(initial=0.0)), np.array(errors)
