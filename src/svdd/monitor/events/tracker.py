"""From scored rows to events. A batch and a stream advance the same `Tracker`."""

from typing import Any, NamedTuple

import numpy as np

from svdd.inputs.validation import check_number
from svdd.monitor.events.alarms import Alarm, Alarms, Burst
from svdd.monitor.events.evidence import DEPARTURE, EXPECTED, OBSERVED, Evidence
from svdd.monitor.events.onset import LOOK_BACK, SUDDEN, onset
from svdd.monitor.events.sensors import Sensors, Spell, SpellLimits
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.tables.cells import is_empty
from svdd.tables.runs import Runs


class Event(NamedTuple):
    """``start`` and ``end`` are its first and last rows, and ``peak`` its highest abnormality.

    ``observed`` and ``expected`` have a value for each of ``columns``, from one typical row.
    """

    start: Any
    end: Any
    kind: str
    peak: float
    columns: list[Any]
    observed: list[float]
    expected: list[float]
    onset: str


class Tracker:
    """Its events count rows from the first that it saw, and give columns by their positions."""

    def __init__(
        self,
        limits: SpellLimits,
        sources: Indices,
        n_inputs: int,
        raise_after: int,
        clear_after: int,
    ) -> None:
        """``sources`` are the input columns of the readings."""
        check_number("raise_after", raise_after, 1, ends="[)", integer=True)
        check_number("clear_after", clear_after, 1, ends="[)", integer=True)
        self.raise_after = int(raise_after)
        self.alarms = Alarms(int(clear_after))
        self.sources = sources
        self.sensors = Sensors(limits)
        self.strides = np.ones(n_inputs, np.intp)
        self.strides[sources] = limits.strides
        self.n_rows = 0
        self.run_start = 0
        self.last_break = 0
        self.recent = np.full(
            (LOOK_BACK, 3, n_inputs), np.nan
        )  # row r's cells are at r % LOOK_BACK

    def use(self, limits: SpellLimits, sources: Indices) -> None:
        """Go on under another model's limits. Spells go on too, if it reads the same numbers."""
        if np.array_equal(sources, self.sources):
            self.sensors.use(limits)
        else:
            self.sensors = Sensors(limits)
        self.sources = sources
        self.strides[sources] = limits.strides

    def advance(self, evidence: Evidence, runs: Runs) -> list[Event]:
        """Take in more rows, and return the events that they close."""
        breaks = self._breaks(runs)
        has_alarms = len(evidence.blame.shares) > 0
        # An outage is an event of its own, and as urgent as an alarm.
        is_outage = evidence.is_alarm
        if has_alarms:
            is_outage = evidence.is_alarm & is_empty(evidence.readings)
        spells = self.sensors.advance(
            evidence.readings,
            evidence.abnormality,
            breaks,
            is_outage,
            self.n_rows,
            self.raise_after,
        )
        spell_events = self._spell_events(spells, evidence.cells)
        if has_alarms or self.alarms.outer is not None:
            self._follow_alarms(evidence, is_outage, runs, breaks)
        self._remember(evidence.cells, breaks)
        closed = self.alarms.closed
        self.alarms.closed = []
        return [_alarm_event(burst) for burst in closed] + spell_events

    def open_events(self) -> list[Event]:
        """Alarms come first, and the newest of those."""
        alarms = [_alarm_event(burst) for burst in self.alarms.bursts if burst.is_raised]
        return alarms + self._spell_events(self.sensors.open_spells(), self.recent[:0])

    def rows_in_use(self) -> set[int]:
        """Those at which an event may yet turn out to begin or end."""
        ends = {row for burst in self.alarms.bursts for row in (burst.start, burst.end)}
        return ends | self.sensors.rows_in_use()

    def _breaks(self, runs: Runs) -> Mask:
        """The rows that no event reaches into from before.

        A gap in the times is no break after a run that was too short to raise and clear an event.
        """
        starts = runs.starts.nonzero()[0]
        if len(starts) == 0:
            return runs.starts
        breaks = runs.firsts.copy()
        lengths_before = np.diff(starts, prepend=self.run_start - self.n_rows)
        breaks[starts] |= lengths_before >= self.raise_after + self.alarms.clear_after
        self.run_start = self.n_rows + int(starts[-1])
        return breaks

    def _follow_alarms(self, evidence: Evidence, is_outage: Mask, runs: Runs, breaks: Mask) -> None:
        """Go through the rows one by one while alarms are open, and skip the stretches between."""
        alarm_rows = evidence.is_alarm.nonzero()[0].tolist()
        needed = self._needed_alarms(runs)
        n_passed = 0  # of the alarm rows
        i = 0
        while i < len(breaks):
            if self.alarms.outer is None:
                if n_passed == len(alarm_rows):
                    break
                i = alarm_rows[n_passed]
            if breaks[i]:
                self.alarms.close()
            if evidence.is_alarm[i]:
                if not is_outage[i]:
                    self._hit(evidence, i, n_passed, needed[i], breaks)
                n_passed += 1
            self.alarms.end_row(self.n_rows + i, evidence.cells[i, DEPARTURE])
            i += 1

    def _hit(self, evidence: Evidence, i: int, place: int, needed: int, breaks: Mask) -> None:
        """Row ``i`` alarms, and has this ``place`` in the blame."""
        blame = [field[place] for field in evidence.blame]
        row = self.n_rows + i
        abnormality = float(evidence.abnormality[i])
        alarm = Alarm(row, abnormality, evidence.cells[i], *blame)
        raised = self.alarms.hit(alarm, needed, int(self.strides[alarm.shares.argmax()]))
        if raised is None:
            return
        looked_at = range(max(row + 1 - LOOK_BACK, self.last_break), row + 1)
        last_breaks = [r for r in looked_at if r >= self.n_rows and breaks[r - self.n_rows]]
        rows = range(max([looked_at.start, *last_breaks]), row + 1)
        cells = np.array([self._cells(r, evidence.cells)[:, raised.first_column] for r in rows])
        raised.onset = onset(cells[:, OBSERVED], cells[:, EXPECTED])

    def _needed_alarms(self, runs: Runs) -> Indices:
        """Among several groups, one with under ``raise_after`` rows needs only its own rows."""
        groups = runs.firsts.cumsum()
        if groups[-1] < 2:
            return np.full(len(groups), self.raise_after)
        return np.minimum(np.bincount(groups)[groups], self.raise_after)

    def _cells(self, row: int, new_cells: Floats) -> Floats:
        """Of a row that is now being taken in, or of the nearest earlier one that is remembered."""
        if row >= self.n_rows:
            return new_cells[row - self.n_rows]
        return self.recent[max(row, self.n_rows - LOOK_BACK) % LOOK_BACK]

    def _remember(self, cells: Floats, breaks: Mask) -> None:
        for i in range(max(len(cells) - LOOK_BACK, 0), len(cells)):
            self.recent[(self.n_rows + i) % LOOK_BACK] = cells[i]
            if breaks[i]:
                self.last_break = self.n_rows + i
        self.n_rows += len(cells)

    def _spell_events(self, spells: list[Spell], new_cells: Floats) -> list[Event]:
        """Spells of one kind that coincide are one event. Its values are of its last row."""
        events: dict[tuple[int, int, str], Event] = {}
        n_numbers = len(self.sources)
        for track, start, end, peak in sorted(spells, key=lambda s: (s.start, s.end, s.track)):
            kind = "stuck" if track < n_numbers else "missing"
            new = Event(start, end, kind, peak, [], [], [], SUDDEN)
            event = events.setdefault((start, end, kind), new)
            column = int(self.sources[track % n_numbers])
            if column not in event.columns:
                cells = self._cells(end, new_cells)
                event.columns.append(column)
                event.observed.append(float(cells[OBSERVED, column]))
                event.expected.append(float(cells[EXPECTED, column]))
        return list(events.values())


def _alarm_event(burst: Burst) -> Event:
    columns = burst.columns
    observed, expected = burst.typical_cells()[:, columns].tolist()
    return Event(
        burst.start, burst.end, "alarm", burst.peak, columns, observed, expected, burst.onset
    )
