"""The detectors that look at each column alone, so that no number of others can hide it."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np

from svdd.inputs.numbers import LARGEST_VALUE
from svdd.monitor.calibration.scale import Scaling
from svdd.monitor.calibration.threshold import CERTAIN
from svdd.monitor.detectors.base import Detector
from svdd.runtime.arrays import Floats, Mask

ROUNDING = 1e-6  # of a constant: well above that of float32
# A value that was never seen has a statistic from 1 to 2. It scores from 2 to 5, unless such values
# are common in held-out rows.
UNSEEN = Scaling(least_spread=1 / 3, is_check=True)


class CellDetector(Detector):
    """A detector whose statistic is that of a row's worst cell."""

    def cells(self, X: Floats) -> Floats:
        """Each cell's statistic, which is 0 for a gap."""
        raise NotImplementedError

    def statistic(self, X: Floats) -> Floats:
        return self.cells(X).max(axis=1)

    def explain(self, X: Floats) -> tuple[Floats, Floats]:
        cells = self.cells(X)
        return cells.max(axis=1), np.minimum(cells, LARGEST_VALUE) ** 2


@dataclass(frozen=True)
class Departures(CellDetector, tag="departures"):
    """How far a sensor is from its expected value, which the baseline gives over its limit."""

    # The limits were learned from the held-out rows, so new rows go somewhat further beyond them.
    scaling = Scaling(least_spread=0.1, least_limit=1.0, headroom=1.15, has_margin=False)

    def cells(self, X: Floats) -> Floats:
        return X


@dataclass(frozen=True)
class Ranges(CellDetector, tag="ranges"):
    """How far a reading lies outside its column's nearest state, in units of that state's tail."""

    edges: Floats  # as in `States`
    units: Floats

    scaling = Scaling(least_spread=1.0, is_check=True)  # so it takes two units to score 1

    def cells(self, X: Floats) -> Floats:
        excesses = (
            np.maximum((low - X) / unit_below, (X - high) / unit_above)
            for low, high, unit_below, unit_above in self._states
        )
        return np.fmax(reduce(np.minimum, excesses), 0.0)

    @cached_property
    def _states(self) -> list[tuple[Floats, ...]]:
        return list(zip(*self.edges, *self.units, strict=True))


LARGE_CHANGE = 10  # times the other columns' median range; its statistic is 1.5
FLOAT32_LIMIT = 1e38


@dataclass(frozen=True)
class Constants(CellDetector, tag="constants"):
    """A new value in a column that had one or two. With no scale to go by, it counts for little."""

    values: Floats  # of shape (2, n_columns)
    slack: Floats
    large: float

    scaling = UNSEEN

    @classmethod
    def learn(cls, values: Floats, usual_range: float) -> Self:
        # Large whole numbers may be labels, so they keep their last digit if float32 would.
        in_float32 = np.clip(values, -FLOAT32_LIMIT, FLOAT32_LIMIT).astype(np.float32)
        last_digit = np.maximum(0.5, np.abs(values - in_float32))
        slack = np.minimum(last_digit, ROUNDING * np.abs(values))
        return cls("constants", values, slack, LARGE_CHANGE * usual_range)

    def cells(self, X: Floats) -> Floats:
        distances = np.abs(X - self.values[:, None]) - self.slack[:, None]
        changes = distances.min(axis=0)
        from_one_to_two = 2 - self.large / (np.abs(changes) + self.large)
        return np.where(changes > 0, from_one_to_two, 0.0)


@dataclass(frozen=True)
class Zeros(CellDetector, tag="zeros"):
    """Exactly 0, in a column that always kept to one side of it: a stop, or a dead signal.

    When a machine stops, its sensors may keep their relations, and stay near their ranges.
    """

    scaling = UNSEEN

    def cells(self, X: Floats) -> Floats:
        return (X == 0).astype(np.float64)


@dataclass(frozen=True)
class Modes(CellDetector, tag="modes"):
    """A value of a mode that was never seen. Each column holds one mode's labels."""

    is_new: Mask  # of shape (n_labels, n_columns); the last row stands for a gap

    scaling = UNSEEN

    @classmethod
    def learn(cls, labels: Floats, most_values: int) -> Self:
        is_new = np.ones((most_values + 2, labels.shape[1]), bool)
        is_new[cls._places(labels)] = False
        is_new[-1] = False
        return cls("modes", is_new)

    def cells(self, X: Floats) -> Floats:
        return self.is_new[self._places(X)].astype(np.float64)

    @staticmethod
    def _places(labels: Floats) -> tuple[np.ndarray, np.ndarray]:
        rows = np.fmax(labels, -1).astype(np.intp)  # NaN becomes -1
        return rows, np.arange(labels.shape[1])


FAR = 50  # ranges from the middle of a column's range


@dataclass(frozen=True)
class Impossible(CellDetector, tag="impossible"):
    """What alarms under any threshold: a far reading, a known sentinel, or an empty row."""

    middles: Floats
    reaches: Floats  # a reading farther than this from the middle is far
    sentinels: Floats  # each column's, in rows that are padded with NaN
    may_be_empty: bool
    least: float = CERTAIN + 1  # the statistic of any impossible cell

    scaling = Scaling(least_spread=1.0, most_spread=1.0, is_check=True)

    @classmethod
    def learn(cls, ends: Floats, is_bounded: Mask, sentinels: Floats, may_be_empty: bool) -> Self:
        reaches = np.where(is_bounded, FAR * (ends[1] - ends[0]), np.inf)
        return cls("impossible", ends.mean(axis=0), reaches, sentinels, may_be_empty)

    def statistic(self, X: Floats) -> Floats:
        if len(self.sentinels) == 0 and (np.abs(X - self.middles) <= self.reaches).all():
            return np.zeros(len(X))  # the usual case, in fewer steps
        return super().statistic(X)

    def cells(self, X: Floats) -> Floats:
        sizes = np.fmax(np.abs(X - self.middles) / self.reaches, 1.0)
        is_impossible = sizes > 1
        if not self.may_be_empty:
            is_impossible |= np.isnan(X).all(axis=1, keepdims=True)
        for sentinels in self.sentinels:
            is_impossible |= sentinels == X
        return is_impossible * (sizes + (self.least - 1))
