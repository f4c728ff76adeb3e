"""Judge the columns that wander against their own recent level."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.jit import compiled
from svdd.runtime.plain import Plain

N_BLOCKS, WANDERING_SHARE = 5, 0.22  # a column drifts if its blocks' means hold this much variance
MIN_ROWS = 50
PACE = 0.1  # the weight of the newest reading in a level
STEP = 8.0  # standard deviations about the level
LEVEL, BEFORE_STEP, IN_STEP, N_SEEN = range(4)  # the rows of the levels' state


@dataclass(frozen=True)
class Drift(Plain):
    columns: Indices
    steps: Floats  # a larger departure from the level is a step

    @classmethod
    def learn(cls, values: Floats, starts: Mask, columns: Indices) -> Self:
        plain = cls(columns, np.full(len(columns), np.inf))
        departures = plain.remove(values, starts, plain.no_levels())[:, columns]
        return cls(columns, STEP * np.sqrt(np.nansum(departures**2, axis=0) / len(values)))

    def no_levels(self) -> Floats:
        return np.zeros((4, len(self.columns)))

    def remove(self, values: Floats, starts: Mask, levels: Floats) -> Floats:
        """The rows with each drifting column less its level, which moves on in ``levels``."""
        if len(self.columns) == 0:
            return values
        values = values.copy()
        _subtract_levels(values, starts, np.array(self.columns), np.array(self.steps), levels)
        return values


def wandering_columns(values: Floats, jumps: Mask) -> Indices:
    """The columns whose level moves across the whole history, other than at ``jumps``."""
    blocks, pieces = (
        np.arange(len(values)) * N_BLOCKS // len(values),
        np.cumsum(jumps, dtype=np.intp),
    )
    found = []
    for position, column in enumerate(values.T):
        rows = np.flatnonzero(~np.isnan(column))
        if len(rows) >= MIN_ROWS and len(np.unique(column[rows])) > 2:
            readings = column[rows] - column[rows[0]]
            within = readings - _means(readings, pieces[rows])
            # Between jumps a block is shorter, so half the share will do there.
            parts = (readings, blocks[rows], 1.0), (within, (blocks + N_BLOCKS * pieces)[rows], 0.5)
            if all(
                _means(x, cuts).var() > share * WANDERING_SHARE * x.var()
                for x, cuts, share in parts
            ):
                found.append(position)
    return np.array(found, np.intp)


def _means(readings: Floats, parts: Indices) -> Floats:
    """For each reading, the mean of its part."""
    return (np.bincount(parts, readings) / np.maximum(np.bincount(parts), 1))[parts]


@compiled
def _subtract_levels(
    values: Floats, starts: Mask, columns: Indices, steps: Floats, state: Floats
) -> None:
    """A level is the running mean at first, and then a moving one.

    The level before a step is remembered, so a reading that comes back is at once normal again.
    """
    for i in range(len(values)):
        for j in range(len(columns)):
            reading = values[i, columns[j]]
            if starts[i]:
                state[N_SEEN, j] = 0
            if np.isnan(reading):
                continue
            if state[N_SEEN, j] == 0:
                state[LEVEL, j], state[BEFORE_STEP, j], state[IN_STEP, j] = reading, np.nan, 0
            if abs(reading - state[LEVEL, j]) > steps[j]:
                if abs(reading - state[BEFORE_STEP, j]) < steps[j] / 2:
                    state[LEVEL, j], state[BEFORE_STEP, j] = state[BEFORE_STEP, j], np.nan
                elif not state[IN_STEP, j]:
                    state[BEFORE_STEP, j] = state[LEVEL, j]
            state[N_SEEN, j] += 1
            values[i, columns[j]] = departure = reading - state[LEVEL, j]
            state[IN_STEP, j] = abs(departure) > steps[j]
            state[LEVEL, j] += max(PACE, 1 / state[N_SEEN, j]) * departure
