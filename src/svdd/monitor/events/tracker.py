"""From scored rows to events. A batch and a stream advance the same `Tracker`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svdd.inputs.validation import check_number
from svdd.monitor.events.alarms import Alarms, Blamed, Burst
from svdd.monitor.events.sensors import Habits, Sensors, Spell
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.tables.cells import is_empty
from svdd.tables.runs import Runs


class Event(NamedTuple):
    """``start`` and ``end`` are its first and last rows, and ``peak`` its highest abnormality."""

    start: object
    end: object
    kind: str
    peak: float
    columns: list[object]


class ScoredRows(NamedTuple):
    """Everything is in the order of the runs."""

    readings: Floats
    abnormality: Floats
    alarms: Mask
    blame: Callable[[Indices], Blamed]


class Tracker:
    """Its events count rows from the first that it saw, and give columns by their positions."""

    def __init__(
        self, habits: Habits, sources: Indices, n_inputs: int, raise_after: int, clear_after: int
    ) -> None:
        """``sources`` are the input columns of the readings."""
        check_number("raise_after", raise_after, 1, ends="[)", integer=True)
        check_number("clear_after", clear_after, 1, ends="[)", integer=True)
        self.sources, self.raise_after = sources, int(raise_after)
        self.sensors, self.alarms = Sensors(habits), Alarms(int(clear_after))
        self.n_rows = self.run_start = 0
        self.strides = np.ones(n_inputs, np.intp)
        self.strides[sources] = habits.strides

    def advance(self, rows: ScoredRows, runs: Runs) -> list[Event]:
        """Take in more rows, and return the events that they close."""
        breaks, hits, urgent = self._breaks(runs), rows.alarms.nonzero()[0], rows.alarms
        if len(hits):  # an outage is an event of its own, and as urgent as an alarm
            urgent = rows.alarms & is_empty(rows.readings)
            hits = hits[~urgent[hits]]
        spells = self.sensors.advance(
            rows.readings, rows.abnormality, breaks, urgent, self.n_rows, self.raise_after
        )
        if len(hits) or self.alarms.current:
            self._follow(rows, hits, runs, breaks)
        self.n_rows += len(breaks)
        bursts, self.alarms.closed = self.alarms.closed, []
        return self._events(bursts, spells)

    def open_events(self) -> list[Event]:
        current = self.alarms.current
        bursts = [current] if current and current.is_raised else []
        return self._events(bursts, self.sensors.open_spells())

    def _breaks(self, runs: Runs) -> Mask:
        """A gap ends no event after a run that was too short to raise and clear one."""
        if len(starts := runs.starts.nonzero()[0]) == 0:
            return runs.starts
        breaks = runs.firsts.copy()
        lengths = np.diff(starts, prepend=self.run_start - self.n_rows)
        breaks[starts] |= lengths >= self.raise_after + self.alarms.clear_after
        self.run_start = self.n_rows + int(starts[-1])
        return breaks

    def _follow(self, rows: ScoredRows, hits: Indices, runs: Runs, breaks: Mask) -> None:
        alarms, last = self.alarms, -1
        if len(hits):
            blamed, groups = rows.blame(hits), runs.firsts.cumsum()
            # Among several groups, one that is shorter than raise_after needs only its own rows.
            sizes = np.bincount(groups)[groups[hits]] + (groups[-1] < 2) * self.raise_after
            needed = np.minimum(sizes, self.raise_after).tolist()
            strides = self.strides[blamed.shares.argmax(axis=1)].tolist()
            is_broken = np.diff(breaks.cumsum()[hits], prepend=0) > 0
            for i, (last, *own) in enumerate(zip(hits.tolist(), *blamed, strict=True)):
                if is_broken[i]:
                    alarms.close()
                abnormality = float(rows.abnormality[last])
                alarms.hit(self.n_rows + last, abnormality, Blamed(*own), needed[i], strides[i])
        if alarms.current and breaks[last + 1 :].any():
            alarms.close()
        alarms.pass_by(self.n_rows + len(breaks))

    def _events(self, bursts: list[Burst], spells: list[Spell]) -> list[Event]:
        """Alarms come first. Spells of one kind that coincide are one event."""
        if not (bursts or spells):
            return []
        found: dict[tuple[int, int, str], Event] = {}
        for track, start, end, peak in sorted(spells, key=lambda spell: spell[1:3] + spell[:1]):
            key = start, end, "stuck" if track < len(self.sources) else "missing"
            columns = found.setdefault(key, Event(*key, peak, [])).columns
            if (column := int(self.sources[track % len(self.sources)])) not in columns:
                columns.append(column)
        alarms = [Event(b.start, b.end, "alarm", b.peak, list(b.columns)) for b in bursts]
        return alarms + list(found.values())
