"""Score a live process one row at a time."""

import copy
from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

import numpy as np

from svdd.inputs.times import parse_time
from svdd.monitor.events.tracker import (
    LAST,
    START,
    Event,
    Habits,
    Tracker,
    blame_shares,
    most_blamed,
)
from svdd.monitor.model import MonitorModel
from svdd.runtime.arrays import Data
from svdd.series.scorer import SeriesScorer

BEGINS, CONTINUES = np.array([True]), np.array([False])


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

    def __init__(self, monitor: Any, habits: Habits, raise_after: int, clear_after: int) -> None:
        self.monitor = copy.copy(monitor)
        vars(self.monitor).pop("_window", None)
        self.names = list(getattr(monitor, "feature_names_in_", range(monitor.n_features_in_)))
        self.long_gap, self.tracker = habits.long_gap, Tracker(habits, raise_after, clear_after)
        self.past = monitor.model_.scorer.no_past()
        self.blame = np.zeros(len(self.names))
        self.seconds = np.nan  # of the last row that had a time
        self.times: dict[int, object] = {}  # of the rows at which spells began or were last hit

    def push(self, row: Mapping[Any, Any] | Data, time: object = None) -> Reading:
        """Score the next row. A row that is refused changes nothing.

        Parameters
        ----------
        row : dict, Series or array-like of shape (n_features,)
            The readings, by name or in the order of `fit`. A missing one is NaN or None.
        time : datetime, optional
            By default, a Series's name or the row's first time, if it has one.

        Returns
        -------
        Reading
            The row's ``score``, ``p_value`` and ``alarm``, and the ``event`` that is open, or None.
        """
        model: MonitorModel[SeriesScorer] = self.monitor.model_
        scorer, tracker = model.scorer, self.tracker
        cells, time = self._cells(row, parse_time(time) or time, scorer)
        values, seconds = scorer.columns.read(cells, self.names), _seconds(time)
        if seconds < self.seconds:
            raise ValueError(f"The times go backwards at row {tracker.n_rows}, to {time}.")
        starts = (
            BEGINS if tracker.n_rows == 0 or seconds - self.seconds > self.long_gap else CONTINUES
        )
        self.seconds = self.seconds if np.isnan(seconds) else seconds

        prepared = scorer.prepare(values, starts, self.past)
        scores = -scorer.advance(prepared, starts, self.past)
        alarms = scores < model.threshold.offset
        tracker.advance(values, -scores, alarms, starts)
        if alarms[0]:
            is_first = tracker.counts[START, 0] == tracker.n_rows - 1
            self.blame = blame_shares(scorer.columns.by_input(scorer.blame(prepared)))[0] + (
                0 if is_first else self.blame
            )
        if time is not None:
            self._note(time)
        p_value = float(model.threshold.p_values(scores[0]))
        return Reading(float(scores[0]), p_value, bool(alarms[0]), self._open_event(scorer))

    def _cells(self, row: Any, time: object, scorer: SeriesScorer) -> tuple[np.ndarray, object]:
        if hasattr(row, "keys"):
            named = (
                row
                if isinstance(row, Mapping)
                else dict(zip(row.keys().tolist(), row.tolist(), strict=True))
            )
            if time is None:
                time = _first_time(getattr(row, "name", None), *named.values())
            row = self._in_order(named, scorer)
        cells = np.asarray(row)
        cells = np.asarray(row, object) if cells.dtype.kind not in "biuf" else cells
        if cells.shape not in ((len(self.names),), (1, len(self.names))):
            raise ValueError(
                f"push takes one row of {len(self.names)} values, but got shape {cells.shape}."
            )
        return cells.reshape(1, -1), time

    def _in_order(self, named: Mapping[Any, Any], scorer: SeriesScorer) -> list[Any]:
        """A misspelt name must not pass for a missing reading, so each watched column is needed."""
        cells: list[Any] = [np.nan] * len(self.names)
        try:
            for position in scorer.columns.watched:
                cells[position] = named[self.names[position]]
        except KeyError as error:
            raise ValueError(
                f"The row has no {error}. Give None for a reading that is missing."
            ) from None
        return cells

    def _note(self, time: object) -> None:
        """Keep the times that an event may yet need."""
        counts, row = self.tracker.counts, self.tracker.n_rows - 1
        self.times[row] = time
        if len(self.times) > 4 * counts.shape[1]:
            needed = {row, *counts[START].tolist(), *counts[LAST].tolist()}
            self.times = {kept: self.times[kept] for kept in needed & self.times.keys()}

    def _open_event(self, scorer: SeriesScorer) -> Event | None:
        if not (spells := self.tracker.open_spells()):
            return None
        kind, spell, readings = min(
            self.tracker.grouped(spells), key=lambda found: found[0] != "alarm"
        )
        columns = (
            most_blamed(self.blame)
            if kind == "alarm"
            else np.unique(scorer.columns.sources[readings])
        )
        start, end = (self.times.get(row, row) for row in (spell.start, spell.end))
        return Event(start, end, kind, spell.peak, [self.names[column] for column in columns])


def _first_time(*cells: object) -> object:
    for cell in cells:
        if not isinstance(cell, float):
            time = cell if isinstance(cell, date | np.datetime64) else parse_time(cell)
            if time is not None:
                return time
    return None


def _seconds(time: object) -> float:
    if time is None or time != time:
        return np.nan
    if isinstance(time, datetime):
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    if not isinstance(time, date | np.datetime64):
        raise TypeError(f"time must be a datetime, but got {time!r}.")
    return float((np.datetime64(time) - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
