"""Sensors that are stuck or missing for far longer than they ever were.

Each reading has a *track* for being stuck, and after all those, one for being missing.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import maximum_filter1d

from svdd.runtime.arrays import Floats, Indices, Mask, read_only
from svdd.runtime.jit import compiled
from svdd.runtime.plain import Plain
from svdd.tables.cells import has_two_values
from svdd.tables.runs import ages

FAR_LONGER, MIN_PATIENCE = 5, 10  # times the longest spell in training, and rows at least
FAR_STILLER = 10  # times the stillest spell of that many rows
NEVER = 2**62
HITS, START, LAST, OPEN = range(4)  # the rows of the tracks' counts


class Spell(NamedTuple):
    track: int
    start: int
    end: int
    peak: float


@dataclass(frozen=True)
class Habits(Plain, tag="habits"):
    """How long a history's readings may stay still or absent."""

    patience: Indices  # the hits that raise an event, on each track
    stillness: Floats  # a reading that moves no more than this has stood still
    strides: Indices  # nine readings in ten come within this many rows of the last

    @classmethod
    def none(cls) -> Self:
        """For rows whose readings are not followed."""
        return cls(np.empty(0, np.intp), np.empty(0), np.empty(0, np.intp))

    @classmethod
    def learn(cls, values: Floats, is_label: Mask) -> Self:
        patience, stillness = np.full((2, values.shape[1]), NEVER), np.zeros(values.shape[1])
        may_rest, strides = is_label | has_two_values(values), np.ones(values.shape[1], np.intp)
        for j, column in enumerate(values.T):
            rows = np.flatnonzero(column == column)
            moves = np.abs(np.diff(column[rows]))
            if len(moves) and not may_rest[j]:
                stillness[j] = (
                    maximum_filter1d(moves, MIN_PATIENCE, mode="wrap").min() / FAR_STILLER
                )
                patience[0, j] = _patience(moves <= stillness[j])
            if len(moves):
                patience[1, j] = _patience(column != column)
                strides[j] = np.sort(np.diff(rows))[9 * (len(moves) - 1) // 10]
        return cls(patience.ravel(), stillness, strides)


def _patience(hits: Mask) -> int:
    return max(FAR_LONGER * int(ages(~hits, 1).max()), MIN_PATIENCE)


class Sensors:
    """The state of every track, which does not grow with the rows that it has seen."""

    def __init__(self, habits: Habits) -> None:
        self.patience, self.stillness = np.array(habits.patience), np.array(habits.stillness)
        self.counts = np.zeros((4, len(self.patience)), np.intp)
        self.peaks = np.zeros(len(self.patience))
        self.previous = np.full((2, len(self.stillness)), np.nan)  # each last reading, and its row

    def advance(
        self,
        values: Floats,
        abnormality: Floats,
        breaks: Mask,
        urgent: Mask,
        first_row: int,
        urgency: int,
    ) -> list[Spell]:
        """The spells that these rows close. In ``urgent`` rows, ``urgency`` gaps are enough."""
        state = (self.patience, self.stillness, self.counts, self.peaks, self.previous)
        n = values.shape[1]
        if [array.shape for array in state] != [(2 * n,), (n,), (4, 2 * n), (2 * n,), (2, n)]:
            raise ValueError("The model is damaged: its habits do not match its columns.")
        closed = _track(read_only(values), abnormality, breaks, urgent, first_row, urgency, *state)
        return [Spell(*spell) for spell in closed]

    def open_spells(self) -> list[Spell]:
        return [
            Spell(t, int(self.counts[START, t]), int(self.counts[LAST, t]), float(self.peaks[t]))
            for t in self.counts[OPEN].nonzero()[0].tolist()
        ]


@compiled
def _track(
    values: Floats,
    abnormality: Floats,
    breaks: Mask,
    urgent: Mask,
    first_row: int,
    urgency: int,
    patience: Indices,
    stillness: Floats,
    counts: Indices,
    peaks: Floats,
    previous: Floats,
) -> list[tuple[int, int, int, float]]:
    closed, n = [(0, 0, 0, 0.0) for _ in range(0)], len(stillness)
    for i in range(len(values)):
        for t in range(2 * n):
            reading, start, needed = values[i, t if t < n else t - n], first_row + i, patience[t]
            if t >= n:
                hit = np.isnan(reading)
                needed = min(needed, urgency) if urgent[i] and needed != NEVER else needed
            elif np.isnan(reading) and not breaks[i]:
                continue
            else:  # a reading froze in the row before it first repeated
                hit = abs(reading - previous[0, t]) <= stillness[t] and not breaks[i]
                start = int(previous[1, t]) if hit else start
                previous[0, t], previous[1, t] = reading, first_row + i
            if breaks[i] or not hit:
                if counts[OPEN, t]:
                    closed.append((t, counts[START, t], counts[LAST, t], peaks[t]))
                counts[HITS, t] = counts[OPEN, t] = 0
            if hit:
                if counts[HITS, t] == 0:
                    counts[START, t], peaks[t] = start, -np.inf
                counts[HITS, t] += 1
                counts[LAST, t], peaks[t] = first_row + i, max(peaks[t], abnormality[i])
                counts[OPEN, t] |= counts[HITS, t] >= needed
    return closed
