"""How context, such as the weather, moves each sensor, also beyond the history's range of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.blas import serial_blas
from svdd.runtime.plain import Plain, check_positions

BEND_SHARES = np.array([1 / 3, 2 / 3])  # so the outer thirds of the rows give the slopes beyond
DOUBT = 0.3  # the share of an extrapolated move by which it may be wrong
FARTHEST = 5  # ranges; context beyond that is taken for a failed sensor, and counts as a gap
LEAST_EXPLAINED = 0.1  # of a sensor's variance; less would only blur its levels
RIDGE = 1e-3


@dataclass(frozen=True)
class Context(Plain, tag="context"):
    """A regression of each number on the context alone, with a line for each third of its rows."""

    numbers: Indices
    ends: Floats  # each one's lowest and highest reading
    bends: Floats
    centre: Floats  # of the features
    slopes: Floats  # a row for each feature, and a column for each number
    means: Floats  # of the numbers that it moves

    @classmethod
    def learn(cls, values: Floats, numbers: Indices, sensors: Indices) -> Self:
        """``numbers`` are the context, and must vary. Only the ``sensors`` are moved by it."""
        context = values[:, numbers]
        ends = np.array([np.fmin.reduce(context), np.fmax.reduce(context)])
        bends = np.nanquantile(context, BEND_SHARES, axis=0)
        features = _features(context, ends, bends)
        centre = np.nanmean(features, axis=0)
        centred = np.nan_to_num(features - centre)

        slopes = np.zeros((len(centre), values.shape[1]))
        means = np.zeros(values.shape[1])
        with serial_blas():
            for sensor in sensors:
                is_read = ~np.isnan(values[:, sensor])
                rows = centred[is_read] - centred[is_read].mean(axis=0)
                means[sensor] = values[is_read, sensor].mean()
                readings = values[is_read, sensor] - means[sensor]
                penalty = RIDGE * np.eye(len(centre)) * np.sum(rows**2) / len(centre)
                found = np.linalg.lstsq(rows.T @ rows + penalty, rows.T @ readings)[0]
                if np.var(rows @ found) > LEAST_EXPLAINED * np.var(readings):
                    slopes[:, sensor] = found
        return cls(numbers, ends, bends, centre, slopes, means)

    def check(self, n_numbers: int) -> None:
        check_positions(self.numbers, n_numbers)

    def without_failures(self, values: Floats) -> Floats:
        """The rows, with a gap for any context that is too far out to be believed."""
        context = values[:, self.numbers]
        excess = np.abs(context - np.clip(context, *self.ends))
        has_failed = excess > FARTHEST * (self.ends[1] - self.ends[0])
        believed = values.copy()
        believed[:, self.numbers] = np.where(has_failed, np.nan, context)
        return believed

    def brought_within(self, values: Floats) -> tuple[Floats, Floats]:
        """The rows as they would be at the nearest context that the history had, and the rest."""
        context = values[:, self.numbers]
        nearest = np.clip(context, *self.ends)
        outside = _features(context, self.ends, self.bends)
        outside -= _features(nearest, self.ends, self.bends)
        beyond = self._moves(np.nan_to_num(outside))
        within = values - beyond
        within[:, self.numbers] = nearest
        return within, beyond

    def levels(self, values: Floats) -> Floats:
        """The rows as they would be in an average context. A gap in it leaves that unknown."""
        context = values[:, self.numbers]
        effects = self._moves(
            np.nan_to_num(_features(context, self.ends, self.bends) - self.centre)
        )
        levels = values - effects
        # What the extrapolation may have got wrong is taken off too, towards the usual level.
        doubts = DOUBT * np.abs(self.brought_within(values)[1])
        levels -= np.clip(levels - self.means, -doubts, doubts)
        has_gap = np.isnan(context).any(axis=1, keepdims=True)
        return np.where(has_gap & self.slopes.any(axis=0), np.nan, levels)

    def _moves(self, features: Floats) -> Floats:
        return np.einsum("if,fn->in", features, self.slopes)  # it rounds alike in any batch


def _features(context: Floats, ends: Floats, bends: Floats) -> Floats:
    """How far the context lies below its lower bend, between its bends, and above the upper one."""
    below = np.minimum(context - bends[0], 0.0)
    between = np.clip(context, *bends) - bends[0]
    above = np.maximum(context - bends[1], 0.0)
    return np.hstack([below, between, above]) / np.tile(ends[1] - ends[0], 3)
