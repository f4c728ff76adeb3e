"""Score a live process one row at a time."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from svdd.base import FORMAT_VERSION, migrate
from svdd.monitor.events.evidence import Evidence
from svdd.monitor.events.tracker import Event, Tracker
from svdd.monitor.model import Machine
from svdd.monitor.scorer import Numbers
from svdd.runtime.arrays import Data, Floats
from svdd.series.replay import Replay
from svdd.series.scorer import SeriesScorer
from svdd.tables.clocks import Position
from svdd.tables.daylight import LastWeek
from svdd.tables.rows import read_row
from svdd.tables.runs import Runs

NO = np.array([False])
YES = np.array([True])
NO_CLOCK = np.zeros(1)
BEGINS = Runs(np.zeros(1, np.intp), starts=YES, firsts=NO)
CONTINUES = Runs(np.zeros(1, np.intp), starts=NO, firsts=NO)


class Reading(NamedTuple):
    """What a `Stream` says of one row."""

    score: float
    p_value: float
    alarm: bool
    event: Event | None  # the one that is open; of several, the newest alarm comes first


class Stream:
    """The past of one run. Make one with `SeriesMonitor.stream`.

    It keeps the model that it was made from, whatever happens to the monitor later, until you call
    `switch_to`.
    """

    def __init__(self, monitor: Any, group: object, tracker: Tracker) -> None:
        self.monitor = monitor.for_group(group)
        self.group = group
        self.names = self._machine.recorded().names
        self.tracker = tracker
        self.past = self._machine.scorer.no_past()
        self.replay = Replay(self._machine.scorer)
        self.position = Position()
        self.last_week = LastWeek()
        self.begins = True  # whether the next row that is judged begins a run
        self.times: dict[int, object] = {}  # of the rows at which events may begin or end

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_svdd_format": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.pop("_svdd_format", 2)
        vars(self).update(migrate(self, state, version) if version < FORMAT_VERSION else state)

    def push(self, row: Mapping[Any, Any] | Data, time: object = None) -> Reading:
        """Score the next row. A row that is refused changes nothing.

        Parameters
        ----------
        row : dict, Series, named tuple, frame of one row, or array-like of shape (n_features,)
            The readings, by name or in the order of `fit`. A missing one is NaN or None.
        time : time of any kind that a frame may hold, optional
            By default, the row's own: in a Series's name, a frame's index or a cell.

        Returns
        -------
        Reading
            The row's ``score``, ``p_value`` and ``alarm``, and the ``event`` that is open, or None.
        """
        threshold = self.monitor.model_.threshold
        scorer: SeriesScorer = self._machine.scorer
        timing = scorer.columns.timing
        values, moment, time, label = read_row(row, time, scorer.columns, self.names)
        position = self.position.after(moment, time, label, timing)
        clock = NO_CLOCK
        if scorer.profiles:
            clock = position.wall_clock()
            cyclic = values[0, scorer.cyclic]
            self.last_week = self.last_week.after(timing, cyclic, position.clock, scorer.course)

        # Nothing is refused from here on.
        self.position = position
        self.begins |= position.starts_run
        self.replay.add(values[0], position.clock, position.starts_run)
        evidence = self._judge(scorer, values, clock, threshold.limit)
        if time is not None:
            self._note_time(time)
        self.tracker.advance(evidence, BEGINS if position.starts_run else CONTINUES)
        score = -float(evidence.abnormality[0])
        p_value = float(threshold.p_values(score))
        return Reading(score, p_value, bool(score < threshold.offset), self._open_event())

    def switch_to(self, monitor: Any) -> Self:
        """Go on with an updated or rebaselined monitor, and keep the past and any open event.

        Later rows score as they would in a batch that this monitor was given from the start.

        Parameters
        ----------
        monitor : SeriesMonitor
            A fitted monitor with the same columns. If it is refused, nothing has changed.

        Returns
        -------
        Stream
            The stream itself.
        """
        if not isinstance(monitor, type(self.monitor)):
            raise TypeError(f"switch_to takes a fitted SeriesMonitor, but got {monitor!r}.")
        single = monitor.for_group(self.group)
        machine = single.model_.pooled
        names = machine.recorded().names
        if names != self.names:
            raise ValueError(f"The stream has the columns {self.names}, but the monitor {names}.")
        old_scorer = self._machine.scorer
        self.replay, self.past, self.begins = self.replay.into(machine.scorer, old_scorer.columns)
        if machine.scorer.cyclic != old_scorer.cyclic:
            self.last_week = LastWeek()
        self.tracker.use(machine.spell_limits, machine.sources)
        self.monitor = single
        return self

    @property
    def _machine(self) -> Machine:
        return self.monitor.model_.pooled

    def _judge(self, scorer: SeriesScorer, values: Floats, clock: Floats, limit: float) -> Evidence:
        if scorer.skips_empty and np.isnan(values).all():
            return Evidence.quiet(values, scorer.columns)
        starts = YES if self.begins else NO
        self.begins = False
        prepared = scorer.prepare(Numbers(values, clock), starts, self.past)
        scores = scorer.advance(prepared.rows, starts, self.past)
        return scorer.evidence_of(values, prepared, scores, limit)

    def _note_time(self, time: object) -> None:
        """Keep the new row's time, and those that an event may yet need."""
        most_in_use = 5 * len(self.tracker.sources) + 4
        if len(self.times) > most_in_use:
            in_use = self.tracker.rows_in_use()
            self.times = {row: time for row, time in self.times.items() if row in in_use}
        self.times[self.tracker.n_rows] = time

    def _open_event(self) -> Event | None:
        events = self.tracker.open_events()
        if not events:
            return None
        event = events[0]
        return event._replace(
            start=self.times.get(event.start, event.start),
            end=self.times.get(event.end, event.end),
            columns=[self.names[position] for position in event.columns],
        )
