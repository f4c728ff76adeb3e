"""Score a live process one row at a time."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from svdd.base import FORMAT_VERSION, migrate
from svdd.monitor.events.sensors import LAST, START
from svdd.monitor.events.tracker import Event, ScoredRows, Tracker
from svdd.runtime.arrays import Data
from svdd.series.cycles import without_cycles
from svdd.series.scorer import SeriesScorer
from svdd.tables.clocks import Position
from svdd.tables.daylight import LastWeek
from svdd.tables.rows import read_row
from svdd.tables.runs import Runs

FIRST, NO, YES = np.zeros(1, np.intp), np.array([False]), np.array([True])
BEGINS, CONTINUES = Runs(FIRST, YES, NO), Runs(FIRST, NO, NO)


class Reading(NamedTuple):
    """What a `Stream` says of one row."""

    score: float
    p_value: float
    alarm: bool
    event: Event | None  # the one that is open; of several, an alarm comes first


class Stream:
    """The past of one run. Make one with `SeriesMonitor.stream`.

    It keeps the model that it was made from, whatever happens to the monitor later.
    """

    def __init__(self, monitor: Any, names: list[Any], tracker: Tracker) -> None:
        self.monitor = copy.copy(monitor)
        vars(self.monitor).pop("_window", None)
        self.names, self.tracker, self.past = names, tracker, monitor.model_.scorer.no_past()
        self.position = Position()
        self.last_week = LastWeek()
        self.begins = True  # whether the next row with a reading begins a run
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
        model, n_rows = self.monitor.model_, self.tracker.n_rows
        scorer: SeriesScorer = model.scorer
        timing = scorer.columns.timing
        values, moment, time, label = read_row(row, time, scorer.columns, self.names)
        position = self.position.after(moment, time, label, timing)
        steady = values
        if scorer.profiles:
            steady = without_cycles(values, position.wall_clock(), scorer.profiles)
            cyclic = values[0, scorer.cyclic]
            self.last_week = self.last_week.after(timing, cyclic, position.clock, scorer.course)

        self.position = position
        runs = BEGINS if position.starts_run else CONTINUES
        self.begins |= position.starts_run
        limit, scores = -model.threshold.offset, np.zeros((1, 1))
        if not (scorer.skips_empty and np.isnan(values).all()):
            starts, self.begins = YES if self.begins else NO, False
            prepared = scorer.prepare(steady, starts, self.past)
            scores = scorer.advance(prepared, starts, self.past)
        abnormality = scores.max(axis=1)
        scored = ScoredRows(
            values,
            abnormality,
            abnormality > limit,
            lambda _: scorer.blamed(prepared, scores, limit),
        )
        self.tracker.advance(scored, runs)
        if time is not None:
            self._note(n_rows, time)
        score = -float(abnormality[0])
        p_value = float(model.threshold.p_values(score))
        return Reading(score, p_value, bool(score < -limit), self._open_event())

    def _note(self, row: int, time: object) -> None:
        """Keep the times that an event may yet need."""
        counts, alarms = self.tracker.sensors.counts, self.tracker.alarms
        self.times[row] = time
        if len(self.times) > 4 * counts.shape[1] + 4:
            needed = {row, *counts[START].tolist(), *counts[LAST].tolist()}
            needed.update(self.tracker.sensors.previous[1].tolist())
            needed.update(i for b in (alarms.current, alarms.surge) if b for i in (b.start, b.end))
            self.times = {kept: time for kept, time in self.times.items() if kept in needed}

    def _open_event(self) -> Event | None:
        if not (events := self.tracker.open_events()):
            return None
        event: Any = events[0]
        start, end = (self.times.get(row, row) for row in event[:2])
        return event._replace(start=start, end=end, columns=[self.names[i] for i in event.columns])
