"""How widely each sensor scatters about its expected value, which may depend on that value."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from svdd.monitor.baseline.regression import Prediction
from svdd.monitor.baseline.stretches import quantiles
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.plain import Plain

MOST_COMPLETE = 1 / 3  # of the rows
N_LEVELS = 16
MIN_LEVEL_ROWS = 30
GAUSSIAN_DECILE = 1.645  # nine Gaussian errors in ten are smaller than so many deviations
# A level has a spread of its own only where that is this many times below the sensor's overall one.
# Following smaller differences raises false alarms on real logs.
QUIETER = 2.0
NARROWEST = 0.05  # of the overall spread
# The error that a gap adds lasts from row to row, so smoothing does not remove it as it does noise.
GAP_WEIGHT = 1.5


@dataclass(frozen=True)
class Spread(Plain, tag="spread"):
    """Each sensor's range of expected values is cut into even levels, each with a deviation."""

    lowest: Floats
    level_widths: Floats
    deviations: Floats  # a row for each sensor, and a column for each level

    @classmethod
    def learn(cls, differences: Floats, prediction: Prediction, least: Floats) -> Self:
        """From held-out rows. No sensor's deviation is below its ``least``."""
        expected = prediction.means
        # What gaps add is counted apart, so take the rows where they add least, as most do nothing.
        gap_errors = np.where(np.isnan(differences), np.nan, prediction.gap_errors)
        is_usable = gap_errors <= quantiles(gap_errors, MOST_COMPLETE)
        lowest = expected.min(axis=0)
        level_widths = np.maximum(expected.max(axis=0) - lowest, least) / N_LEVELS
        spread = cls(lowest, level_widths, np.empty((len(least), N_LEVELS)))
        all_levels = spread._levels(expected)
        for t, deviations in enumerate(spread.deviations):
            sizes = np.abs(differences[is_usable[:, t], t])
            levels = all_levels[is_usable[:, t], t]
            overall = _deviation(sizes)
            deviations[:] = overall
            for level in np.flatnonzero(np.bincount(levels) >= MIN_LEVEL_ROWS):
                own = QUIETER * _deviation(sizes[levels == level])
                deviations[level] = min(max(own, NARROWEST * overall), overall)
            np.maximum(deviations, least[t], out=deviations)
        return spread

    def around(self, prediction: Prediction) -> Floats:
        """The deviation of each cell, with the error that gaps in other columns add."""
        usual = self.deviations.take(self._levels(prediction.means) + self._row_starts)
        if not prediction.gap_errors.any():
            return usual
        return np.hypot(usual, GAP_WEIGHT * prediction.gap_errors)

    @cached_property
    def _row_starts(self) -> Indices:
        return self.deviations.shape[1] * np.arange(len(self.deviations))

    def _levels(self, expected: Floats) -> Indices:
        places = (expected - self.lowest) / self.level_widths
        return np.minimum(np.maximum(places, 0), self.deviations.shape[1] - 1).astype(np.intp)


def _deviation(sizes: Floats) -> float:
    rank = 9 * (len(sizes) - 1) // 10
    return float(np.partition(sizes, rank)[rank]) / GAUSSIAN_DECILE
