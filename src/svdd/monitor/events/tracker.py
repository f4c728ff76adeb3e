"""From rows to events: a burst of alarms, a sensor that is frozen, or one that is absent.

Each of these has a *track*, and a row is a hit on it or not. An event is raised after enough hits
in a row, and is cleared after enough rows without one. Track 0 is that of the alarms. Then comes
one for each reading being stuck, and one for each being missing.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from svdd.inputs.validation import check_number
from svdd.runtime.arrays import Floats, Indices, Mask, read_only
from svdd.runtime.jit import compiled
from svdd.runtime.plain import Plain
from svdd.tables.cells import has_two_values

FAR_LONGER, MIN_PATIENCE = 5, 10  # times the longest spell in training, and rows at least
NEVER = 2**62
HITS, QUIET, START, LAST, OPEN = range(5)  # the rows of a tracker's counts
MAX_BLAMED, BLAMED_SHARE = 3, 0.4  # of the blame that the first column has


class Event(NamedTuple):
    """``start`` and ``end`` are its first and last rows, and ``peak`` its highest abnormality."""

    start: object
    end: object
    kind: str
    peak: float
    columns: list[object]


class Spell(NamedTuple):
    track: int
    start: int
    end: int
    peak: float


@dataclass(frozen=True)
class Habits(Plain, tag="habits"):
    """How long a history's readings may stay frozen or absent, and its rows apart."""

    patience: Indices  # the hits that raise an event, on each track but the first
    long_gap: float

    @classmethod
    def learn(cls, values: Floats, is_label: Mask, long_gap: float) -> Self:
        rows, patience = np.arange(len(values)), []
        is_frozen = np.vstack([np.zeros(values.shape[1], bool), values[1:] == values[:-1]])
        for hits in np.hstack([is_frozen, np.isnan(values)]).T:
            longest = np.max(rows - np.maximum.accumulate(np.where(hits, -1, rows)))
            patience.append(max(FAR_LONGER * longest, MIN_PATIENCE))
        may_rest = is_label | has_two_values(values)
        return cls(
            np.where(np.append(may_rest, may_rest & False), NEVER, np.array(patience, np.intp)),
            long_gap,
        )


class Tracker:
    """The state of every track, which does not grow with the rows that it has seen."""

    def __init__(self, habits: Habits, raise_after: int, clear_after: int) -> None:
        check_number("raise_after", raise_after, 1, ends="[)", integer=True)
        check_number("clear_after", clear_after, 1, ends="[)", integer=True)
        self.patience, self.clear_after = np.append(raise_after, habits.patience), int(clear_after)
        self.n_readings, self.n_rows = len(habits.patience) // 2, 0
        self.counts, self.peaks = (
            np.zeros((5, len(self.patience)), np.intp),
            np.zeros(len(self.patience)),
        )
        self.previous = np.full(self.n_readings, np.nan)

    def advance(
        self, values: Floats, abnormality: Floats, alarms: Mask, starts: Mask
    ) -> list[Spell]:
        """Take in more rows, and return the spells that they close."""
        state = self.counts, self.peaks, self.previous, self.n_rows
        n_tracks = 1 + 2 * values.shape[1]
        shapes = [np.shape(array) for array in (self.patience, *state[:3])]
        if shapes != [(n_tracks,), (5, n_tracks), (n_tracks,), values.shape[1:]]:
            raise ValueError("The model is damaged: its habits do not match its columns.")
        closed = _track(
            read_only(values), abnormality, alarms, starts, self.patience, self.clear_after, *state
        )
        self.n_rows += len(values)
        return [Spell(*spell) for spell in closed]

    def open_spells(self) -> list[Spell]:
        counts = self.counts
        tracks = counts[OPEN].nonzero()[0].tolist()
        return [
            Spell(t, int(counts[START, t]), int(counts[LAST, t]), float(self.peaks[t]))
            for t in tracks
        ]

    def grouped(self, spells: list[Spell]) -> list[tuple[str, Spell, list[int]]]:
        """Spells of one kind that coincide are one event. Each comes with its readings."""
        found: dict[tuple[int, str, int], tuple[Spell, list[int]]] = {}
        for spell in sorted(spells):
            kind = (
                "alarm"
                if spell.track == 0
                else "stuck"
                if spell.track <= self.n_readings
                else "missing"
            )
            readings = found.setdefault((spell.start, kind, spell.end), (spell, []))[1]
            if spell.track:
                readings.append((spell.track - 1) % self.n_readings)
        return [(key[1], *found[key]) for key in sorted(found)]


@compiled
def _track(
    values: Floats,
    abnormality: Floats,
    alarms: Mask,
    starts: Mask,
    patience: Indices,
    clear_after: int,
    counts: Indices,
    peaks: Floats,
    previous: Floats,
    first_row: int,
) -> list[tuple[int, int, int, float]]:
    closed, n = [(0, 0, 0, 0.0) for _ in range(0)], len(previous)
    for i in range(len(values)):
        for t in range(len(patience)):
            is_stuck_track = 0 < t <= n
            if t == 0:
                hit = alarms[i]
            elif is_stuck_track:
                hit = values[i, t - 1] == previous[t - 1] and not starts[i]
                previous[t - 1] = values[i, t - 1]
            else:
                hit = np.isnan(values[i, t - 1 - n])
            counts[QUIET, t] = 0 if hit else counts[QUIET, t] + 1
            if counts[OPEN, t] and (
                starts[i] or counts[QUIET, t] >= (clear_after if t == 0 else 1)
            ):
                closed.append((t, counts[START, t], counts[LAST, t], peaks[t]))
                counts[OPEN, t] = 0
            counts[HITS, t] = (1 if starts[i] else counts[HITS, t] + 1) if hit else 0
            if hit:
                if counts[HITS, t] == 1 and not counts[OPEN, t]:
                    # A reading froze in the row before it first repeated.
                    counts[START, t], peaks[t] = first_row + i - is_stuck_track, -np.inf
                counts[LAST, t], peaks[t] = first_row + i, max(peaks[t], abnormality[i])
                counts[OPEN, t] |= counts[HITS, t] >= patience[t]
    return closed


def blame_shares(contributions: Floats) -> Floats:
    """Each row's contributions as shares, so that a few huge rows cannot outvote the rest."""
    totals = contributions.sum(axis=1, keepdims=True)
    return contributions / np.where(totals > 0, totals, 1.0)


def most_blamed(blame: Floats) -> list[int]:
    order = np.argsort(-blame, kind="stable")[:MAX_BLAMED]
    return order[blame[order] >= BLAMED_SHARE * blame[order[0]]].tolist()
