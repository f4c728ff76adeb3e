"""Sensors that are stuck or missing for far longer than they ever were.

Each number has a *track* for being stuck, and after all those, one for being missing. A *hit* is a
row in which it is so, and a *spell* is enough hits in a row. Pickled streams name `Sensors` here.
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

FAR_LONGER = 5  # times the most hits in a row that the history had
MIN_HITS = 10
FAR_STILLER = 10  # times the stillest stretch of so many readings
NEVER = 2**62
HITS, START, LAST, OPEN = range(4)  # the rows of the tracks' counts


class Spell(NamedTuple):
    track: int
    start: int
    end: int
    peak: float


@dataclass(frozen=True)
class SpellLimits(Plain, tag="habits"):
    """How long a history's readings may stay flat or absent."""

    needed_hits: Indices  # that raise an event, on each track
    flat_moves: Floats  # a reading that moves no more than this has stayed flat
    strides: Indices  # nine readings in ten come within this many rows of the last

    @classmethod
    def none(cls) -> Self:
        """For rows whose readings are not followed."""
        return cls(np.empty(0, np.intp), np.empty(0), np.empty(0, np.intp))

    @classmethod
    def learn(cls, values: Floats, is_label: Mask, is_judged: Mask) -> Self:
        n_numbers = values.shape[1]
        until_stuck, until_missing = np.full((2, n_numbers), NEVER)
        flat_moves = np.zeros(n_numbers)
        strides = np.ones(n_numbers, np.intp)
        may_rest = is_label | has_two_values(values)
        for j in np.flatnonzero(is_judged):
            is_gap = np.isnan(values[:, j])
            rows = np.flatnonzero(~is_gap)
            moves = np.abs(np.diff(values[rows, j]))
            if len(moves) == 0:
                continue
            until_missing[j] = _needed_hits(is_gap)
            strides[j] = np.sort(np.diff(rows))[9 * (len(moves) - 1) // 10]
            if not may_rest[j]:
                stillest = maximum_filter1d(moves, MIN_HITS, mode="wrap").min()
                flat_moves[j] = stillest / FAR_STILLER
                until_stuck[j] = _needed_hits(moves <= flat_moves[j])
        return cls(np.concatenate([until_stuck, until_missing]), flat_moves, strides)


def _needed_hits(is_hit: Mask) -> int:
    most_in_a_row = int(ages(~is_hit, 1).max())
    return max(FAR_LONGER * most_in_a_row, MIN_HITS)


class Sensors:
    """The state of every track, which does not grow with the rows that it has seen."""

    def __init__(self, limits: SpellLimits) -> None:
        self.use(limits)
        self.counts = np.zeros((4, len(self.needed_hits)), np.intp)
        self.peaks = np.zeros(len(self.needed_hits))
        self.previous = np.full((2, len(self.flat_moves)), np.nan)  # each last reading, and its row

    def use(self, limits: SpellLimits) -> None:
        self.needed_hits = np.array(limits.needed_hits)
        self.flat_moves = np.array(limits.flat_moves)

    def advance(
        self,
        values: Floats,
        abnormality: Floats,
        breaks: Mask,
        is_urgent: Mask,
        first_row: int,
        urgent_hits: int,
    ) -> list[Spell]:
        """The spells that these rows close. In urgent rows, ``urgent_hits`` gaps are enough."""
        state = (self.needed_hits, self.flat_moves, self.counts, self.peaks, self.previous)
        n = values.shape[1]
        if [array.shape for array in state] != [(2 * n,), (n,), (4, 2 * n), (2 * n,), (2, n)]:
            raise ValueError("The model is damaged: its limits do not match its columns.")
        rows = (read_only(values), abnormality, breaks, is_urgent, first_row, urgent_hits)
        return [Spell(*spell) for spell in _track(*rows, *state)]

    def open_spells(self) -> list[Spell]:
        return [
            Spell(t, int(self.counts[START, t]), int(self.counts[LAST, t]), float(self.peaks[t]))
            for t in self.counts[OPEN].nonzero()[0].tolist()
        ]

    def rows_in_use(self) -> set[int]:
        """Those at which a spell may yet turn out to begin or end."""
        last_read = self.previous[1][~np.isnan(self.previous[1])].astype(np.intp)
        return {*self.counts[START].tolist(), *self.counts[LAST].tolist(), *last_read.tolist()}


@compiled
def _track(
    values: Floats,
    abnormality: Floats,
    breaks: Mask,
    is_urgent: Mask,
    first_row: int,
    urgent_hits: int,
    needed_hits: Indices,
    flat_moves: Floats,
    counts: Indices,
    peaks: Floats,
    previous: Floats,
) -> list[tuple[int, int, int, float]]:
    """Count each track's hits in a row. A row that is no hit, or a break, closes its spell."""
    closed = [(0, 0, 0, 0.0) for _ in range(0)]  # an empty list whose type numba can tell
    n_numbers = len(flat_moves)
    for i in range(len(values)):
        row = first_row + i
        for t in range(2 * n_numbers):
            start = row
            needed = needed_hits[t]
            if t >= n_numbers:
                is_hit = np.isnan(values[i, t - n_numbers])
                if is_urgent[i] and needed != NEVER:
                    needed = min(needed, urgent_hits)
            elif np.isnan(values[i, t]) and not breaks[i]:
                continue  # a gap says nothing of being stuck
            else:
                is_hit = abs(values[i, t] - previous[0, t]) <= flat_moves[t] and not breaks[i]
                if is_hit:  # the reading froze in the row before it first repeated
                    start = int(previous[1, t])
                previous[0, t] = values[i, t]
                previous[1, t] = row

            if breaks[i] or not is_hit:
                if counts[OPEN, t]:
                    closed.append((t, counts[START, t], counts[LAST, t], peaks[t]))
                counts[HITS, t] = 0
                counts[OPEN, t] = 0
            if is_hit:
                if counts[HITS, t] == 0:
                    counts[START, t] = start
                    peaks[t] = -np.inf
                counts[HITS, t] += 1
                counts[LAST, t] = row
                peaks[t] = max(peaks[t], abnormality[i])
                counts[OPEN, t] |= counts[HITS, t] >= needed
    return closed
