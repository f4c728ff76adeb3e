"""Score a live process one row at a time."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from svdd.base import FORMAT_VERSION, migrate
from svdd.inputs.containers import as_frame
from svdd.inputs.times import any_moment, as_datetimes, is_epoch, moment
from svdd.monitor.events.sensors import LAST, START
from svdd.monitor.events.tracker import Event, ScoredRows, Tracker
from svdd.runtime.arrays import Data, Floats
from svdd.series.cycles import refuse_untimed, without_cycles
from svdd.series.scorer import SeriesScorer
from svdd.tables.columns import Columns
from svdd.tables.roles import IGNORE
from svdd.tables.runs import ISOLATED, Runs, refuse_order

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
        self.seconds = self.clock = np.nan  # the last time, and the last row's on the wall clock
        self.n_forward = ISOLATED  # the steps since the last one back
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
        row : dict, Series, frame of one row, or array-like of shape (n_features,)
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
        cells, label, spare = self._cells(row, scorer.columns)
        time, (seconds, local) = self._time(time, label, cells, spare, scorer.columns)
        values, step = scorer.columns.read(cells, self.names), seconds - self.seconds
        if step < 0 and self.n_forward < ISOLATED:
            refuse_order(n_rows, time)
        steady = self._without_cycles(values, local, label, scorer)

        self.seconds = seconds if seconds == seconds else self.seconds
        self.n_forward = 0 if step < 0 else self.n_forward + (step > 0)
        runs = BEGINS if n_rows == 0 or step < 0 or step > model.habits.long_gap else CONTINUES
        self.begins |= runs is BEGINS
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

    def _cells(self, row: Any, columns: Columns) -> tuple[np.ndarray, object, list[object]]:
        """The row in the order of `fit`, its label in an index, and the cells that may be times."""
        label, spare = None, []
        if hasattr(row, "columns") and (frame := as_frame(row)) is not None:
            if len(frame) != 1:
                raise ValueError(f"push takes one row, but got a frame of {len(frame)}.")
            label = row.index[0] if hasattr(row, "index") else None
            row = frame.rows(named=True)[0]
        elif hasattr(row, "keys") and not isinstance(row, Mapping):
            label, named = row.name, dict(zip(row.keys().tolist(), row.tolist(), strict=True))
            is_named = isinstance(self.names[0], str) or named.keys() == set(self.names)
            row = named if is_named else row.tolist()
        if isinstance(row, Mapping):
            # A misspelt name must not pass for a missing reading.
            if absent := [self.names[i] for i in columns.required if self.names[i] not in row]:
                raise ValueError(f"The row has no {absent[0]!r}. Give None for a missing reading.")
            spare = [
                cell
                for name, cell in row.items()
                if not isinstance(cell, float) and (self.monitor.roles or {}).get(name) != IGNORE
            ]
            row = [row.get(name, np.nan) for name in self.names]
        cells = np.asarray(row)
        cells = np.asarray(row, object) if cells.dtype.kind not in "biuf" else cells
        if cells.shape not in ((len(self.names),), (1, len(self.names))):
            raise ValueError(
                f"push takes one row of {len(self.names)} values, but got shape {cells.shape}."
            )
        return cells.reshape(1, -1), label, spare

    def _time(
        self, time: Any, label: Any, cells: np.ndarray, spare: list[object], columns: Columns
    ) -> tuple[object, tuple[float, float]]:
        """The row's time, from where a batch would take it, and its `moment`."""
        if time is None and label is None and not (spare or len(columns.clocks)):
            return None, (np.nan, np.nan)
        if time is not None and time == time and any_moment(time) is None:
            raise TypeError(f"time must be a time, a duration or a number, but got {time!r}.")
        levels = label if isinstance(label, tuple) else [] if label is None else [label]
        indexed = [x for x in levels if moment(x) or (any_moment(x) and is_epoch(np.array([x])))]
        own = [cells[0, i] for i in columns.ranked_clocks]
        for cell in (
            time,
            *(own + indexed if columns.given_clocks else indexed + own),
            *filter(moment, spare),
        ):
            if cell is not None and (found := any_moment(cell)):
                is_text = isinstance(cell, str)
                return as_datetimes(np.array(found[0])).item() if is_text else cell, found
        return None, (np.nan, np.nan)

    def _without_cycles(
        self, values: Floats, local: float, label: object, scorer: SeriesScorer
    ) -> Floats:
        """As `clock_of` has it for a batch."""
        if not scorer.profiles:
            return values
        if np.isinf(scorer.step):
            local = float(label if isinstance(label, int | np.integer) else self.tracker.n_rows)
        elif np.isnan(local) and np.isnan(local := self.clock + scorer.step):
            refuse_untimed()
        self.clock = local
        return without_cycles(values, np.array([local]), scorer.profiles)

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
