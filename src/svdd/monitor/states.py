"""Each column on its own: the states that it rests in, and how far a reading is from them.

A *state* is a range of values that a wide gap cuts off from the column's others, such as a pump's
flow when it is off. Most columns have one. This check needs no other column, so neither their
number nor their tails can hide a sensor that leaves its range.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.plain import Plain

MAX_STATES = 8
MIN_STATE_ROWS = 5  # fewer are the tail of the nearest state
LARGE_STATE_ROWS = 50  # the edges of a smaller state say little about the column's tails
MIN_GAP = 0.7  # of the wider neighbour's range; about four standard deviations
JITTER = 1e-13  # a column that varies by less than this share of its value is constant
CONSTANT_UNIT = 1e-6  # of the value: well above the rounding of float32
GAUSSIAN_IQR, GAUSSIAN_REACH = 1.349, 5.0  # in standard deviations
JUMP_UNITS = 3.0  # a change of state never counts for more standard deviations than this


class ColumnStates(NamedTuple):
    lows: list[float]
    highs: list[float]
    units: list[float]
    jump: float  # the widest gap between states, or the step of a quantised column


@dataclass(frozen=True)
class States(Plain):
    """Arrays of shape (n_states, n_columns). A column with fewer states repeats its last."""

    lows: Floats
    highs: Floats
    units: Floats
    jumps: Floats  # one for each column; 0 for a constant one

    @classmethod
    def learn(cls, values: Floats) -> Self:
        spans = np.fmax.reduce(values, axis=0) - np.fmin.reduce(values, axis=0)
        smallest = float(spans[spans > 0].min(initial=1.0))
        columns = [_states(np.sort(column[~np.isnan(column)]), smallest) for column in values.T]
        places = np.arange(max(len(column.lows) for column in columns))
        lows, highs, units = (
            np.stack([np.take(column[field], places, mode="clip") for column in columns], axis=1)
            for field in range(3)
        )
        return cls(lows, highs, units, np.array([column.jump for column in columns]))

    @property
    def varies(self) -> Mask:
        return self.jumps > 0

    def take(self, columns: Indices) -> "States":
        return States(*(array[..., columns] for array in vars(self).values()))

    def ignoring(self, columns: Indices) -> Self:
        """The same states, but with any value normal in these columns."""
        lows, highs = self.lows.copy(), self.highs.copy()
        lows[:, columns], highs[:, columns] = -np.inf, np.inf
        return replace(self, lows=lows, highs=highs)

    def excess(self, values: Floats) -> Floats:
        """How many units each cell lies outside its column's nearest state; 0 if it is missing."""
        least = np.inf
        for low, high, unit in zip(self.lows, self.highs, self.units, strict=True):
            least = np.minimum(least, np.maximum(low - values, values - high) / unit)
        return np.fmax(least, 0.0)

    def as_seen_by(self, values: Floats) -> Self:
        """The same states, with large ones' outer edges drawn in to the range of fewer rows."""
        large = min(LARGE_STATE_ROWS, len(values) / 2)
        is_low, is_high = values <= self.highs[0], values >= self.lows[-1]
        is_low, is_high = is_low & np.isfinite(self.lows[0]), is_high & np.isfinite(self.highs[-1])
        lows = np.where(is_low.sum(axis=0) >= large, np.fmin.reduce(values), -np.inf)
        highs = np.where(is_high.sum(axis=0) >= large, np.fmax.reduce(values), np.inf)
        return replace(self, lows=np.maximum(self.lows, lows), highs=np.minimum(self.highs, highs))


def _states(readings: Floats, smallest_span: float) -> ColumnStates:
    """The states of a column's sorted readings."""
    if len(readings) == 0:  # every reading was set aside, so any value is as good as another
        return ColumnStates([-np.inf], [np.inf], [1.0], 0.0)
    gaps = np.diff(readings)
    steps = gaps[gaps > JITTER * np.abs(readings[1:])]
    step = float(steps.min()) if len(steps) else 0.0
    is_switch = len(steps) == 1
    cuts = [int(gaps.argmax()) + 1] if is_switch else _cuts(readings, gaps, step) if step else []
    found = ColumnStates([], [], [], max([step, *(float(gaps[cut - 1]) for cut in cuts)]))
    for state in np.split(readings, cuts):
        low, high = float(state[0]), float(state[-1])
        if high - low > JITTER * abs(high):
            unit, margin = max(_tail_unit(state), step), 0.0
        elif len(steps) > 1:
            unit, margin = max(step, _tail_unit(readings) / 10), 0.0
        else:
            unit = _constant_unit(high, smallest_span)
            margin = unit / 2
        found.lows.append(low - margin)
        found.highs.append(high + margin)
        found.units.append(unit)
    return found


def _cuts(readings: Floats, gaps: Floats, step: float) -> list[int]:
    """Where states begin: start from the widest gaps, and close those that part no two states."""
    widest = np.argpartition(gaps, -min(2 * MAX_STATES, len(gaps)))[-2 * MAX_STATES :]
    cuts = sorted(int(place) + 1 for place in widest if gaps[place] > 2.5 * step)
    while cuts:
        edges = np.array([0, *cuts, len(readings)])
        sizes, widths = np.diff(edges), readings[edges[1:] - 1] - readings[edges[:-1]]
        between = gaps[edges[1:-1] - 1]
        is_false = (between < MIN_GAP * np.maximum(widths[:-1], widths[1:])) | (
            np.minimum(sizes[:-1], sizes[1:]) < MIN_STATE_ROWS
        )
        if not is_false.any() and len(cuts) < MAX_STATES:
            break
        del cuts[int(np.where(is_false | ~is_false.any(), between, np.inf).argmin())]
    return cuts


def _tail_unit(state: Floats) -> float:
    """The standard deviation, or how much farther the tails reach than a Gaussian's would."""
    first, middle, third = state[[len(state) // 4, len(state) // 2, 3 * len(state) // 4]]
    reach = max(state[-1] - middle, middle - state[0])
    return float(max(state.std(), reach - GAUSSIAN_REACH * (third - first) / GAUSSIAN_IQR))


def _constant_unit(value: float, smallest_span: float) -> float:
    unit = CONSTANT_UNIT * (abs(value) or smallest_span)
    is_exact_in_float32 = abs(value) < 1e38 and value == round(value) == float(np.float32(value))
    return min(unit, 0.1) if is_exact_in_float32 and abs(value) < 1e12 else unit
