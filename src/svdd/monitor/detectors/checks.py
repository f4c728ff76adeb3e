"""The parts that look at each column alone, so that no number of other columns can hide it."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np

from svdd.inputs.numbers import LARGEST_VALUE
from svdd.monitor.calibration.scale import Gauge
from svdd.monitor.calibration.threshold import CERTAIN
from svdd.monitor.detectors.model import Part
from svdd.runtime.arrays import Floats, Mask

LEAST_EXCESS = 2.0  # in units of a tail: what scores 1, unless held-out rows go farther
FAR = 50  # ranges
ROUNDING = 1e-6  # of a constant: well above that of float32
# A value that was never seen measures from 1 to 2. It scores from 2 to 5, unless that is common.
UNSEEN = Gauge(1 / 3, is_check=True)
LARGE_CHANGE = 10  # times the other columns' median range; it measures 1.5


class Check(Part):
    """A part whose measure is that of a row's worst cell."""

    def cells(self, X: Floats) -> Floats:
        """Each cell's measure, which is 0 for a gap."""
        raise NotImplementedError

    def measure(self, X: Floats) -> Floats:
        return self.cells(X).max(axis=1)

    def explain(self, X: Floats) -> tuple[Floats, Floats]:
        cells = self.cells(X)
        return cells.max(axis=1), np.minimum(cells, LARGEST_VALUE) ** 2


@dataclass(frozen=True)
class Ranges(Check, tag="ranges"):
    """How far a reading lies outside its column's nearest state, in units of that state's tail."""

    edges: Floats  # as in `States`
    units: Floats

    gauge = Gauge(LEAST_EXCESS / 2, is_check=True)

    def cells(self, X: Floats) -> Floats:
        each = (
            np.maximum((low - X) / below, (X - high) / up) for low, high, below, up in self._states
        )
        return np.fmax(reduce(np.minimum, each), 0.0)

    @cached_property
    def _states(self) -> list[tuple[Floats, ...]]:
        return list(zip(*self.edges, *self.units, strict=True))


@dataclass(frozen=True)
class Constants(Check, tag="constants"):
    """A new value in a column that had one or two. With no scale to go by, it counts for little."""

    values: Floats  # of shape (2, n_columns)
    slack: Floats
    large: float

    gauge = UNSEEN

    @classmethod
    def learn(cls, values: Floats, usual_range: float) -> Self:
        # Large whole numbers may be labels, so they keep their last digit if float32 would.
        rounded = np.clip(values, -1e38, 1e38).astype(np.float32)
        slack = np.clip(np.maximum(0.5, np.abs(values - rounded)), 0, ROUNDING * np.abs(values))
        return cls("constants", values, slack, LARGE_CHANGE * usual_range)

    def cells(self, X: Floats) -> Floats:
        changes = (np.abs(X - self.values[:, None]) - self.slack[:, None]).min(axis=0)
        return np.where(changes > 0, 2 - self.large / (np.abs(changes) + self.large), 0.0)


@dataclass(frozen=True)
class Modes(Check, tag="modes"):
    """A mode that was never seen. Each column holds the positions of a mode's values."""

    is_new: Mask  # of shape (n_positions, n_columns); the last row stands for a gap

    gauge = UNSEEN

    @classmethod
    def learn(cls, positions: Floats, most_values: int) -> Self:
        is_new = np.ones((most_values + 2, positions.shape[1]), bool)
        is_new[cls._places(positions)] = is_new[-1] = False
        return cls("modes", is_new)

    def cells(self, X: Floats) -> Floats:
        return self.is_new[self._places(X)].astype(np.float64)

    @staticmethod
    def _places(X: Floats) -> tuple[np.ndarray, np.ndarray]:
        return np.fmax(X, -1).astype(np.intp), np.arange(X.shape[1])


@dataclass(frozen=True)
class Impossible(Check, tag="impossible"):
    """What alarms under any threshold: a far reading, a known code, or a row with no reading."""

    middles: Floats
    reaches: Floats  # a reading farther than this from the middle is far
    codes: Floats  # each column's, in rows that are padded with NaN
    may_be_empty: bool
    least: float = CERTAIN + 1

    gauge = Gauge(1.0, 1.0, is_check=True)

    @classmethod
    def learn(cls, ends: Floats, is_bounded: Mask, codes: Floats, may_be_empty: bool) -> Self:
        reaches = np.where(is_bounded, FAR * (ends[1] - ends[0]), np.inf)
        return cls("impossible", ends.mean(axis=0), reaches, codes, may_be_empty)

    def measure(self, X: Floats) -> Floats:
        is_plain = not len(self.codes) and (np.abs(X - self.middles) <= self.reaches).all()
        return np.zeros(len(X)) if is_plain else super().measure(X)

    def cells(self, X: Floats) -> Floats:
        sizes = np.fmax(np.abs(X - self.middles) / self.reaches, 1.0)
        is_impossible = sizes > 1
        if not self.may_be_empty:
            is_impossible |= np.isnan(X).all(axis=1, keepdims=True)
        for codes in self.codes:
            is_impossible |= codes == X
        return is_impossible * (sizes + (self.least - 1))
