"""A batch of rows' events, and those as a frame in the caller's library."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.ndimage import median_filter

from svdd.inputs.containers import Rows, column_names, library_of
from svdd.inputs.times import Times
from svdd.monitor.events.tracker import Event, ScoredRows, Tracker
from svdd.runtime.arrays import Column, Floats, Mask, Results
from svdd.tables.runs import Runs

SURGE, RECENT = 3.0, 15  # times the median abnormality of that many rows


def surges(abnormality: Floats, limit: float) -> Mask:
    """The sudden changes that show in the scores of rows that were judged one by one."""
    recent = median_filter(abnormality, RECENT, origin=RECENT // 2, mode="nearest")
    return abnormality > SURGE * np.maximum(recent, limit)


def find_events(rows: ScoredRows, runs: Runs, tracker: Tracker) -> list[Event]:
    """The events, with rows and columns by their positions in the caller's table."""
    events = [
        event._replace(start=int(runs.order[event.start]), end=int(runs.order[event.end]))  # type: ignore[call-overload]
        for event in tracker.advance(rows, runs) + tracker.open_events()
    ]
    return sorted(events, key=lambda event: (event.start, event.kind))


def event_frame(events: list[Event], X: Rows, times: Times | None, groups: Column) -> Results:
    """With the table's own times, or else its index, and its column names."""
    index = nw.maybe_get_index(X) if isinstance(X, nw.DataFrame) else None
    names, table = column_names(X), dict[str, Any]()
    for field in "end", "start":
        rows = np.array([getattr(event, field) for event in events], np.intp)
        if times is None:
            table[field] = rows if index is None else index[rows].to_numpy()
        else:
            table[field] = times.take(rows, library_of(X))
    table = {"start": table["start"], "end": table["end"]}
    table["kind"] = np.array([event.kind for event in events], str)
    table["peak"] = np.array([event.peak for event in events], float)
    table["columns"] = [[names[column] for column in event.columns] for event in events]  # type: ignore[call-overload]
    if groups is not None:
        table["group"] = np.asarray(groups).ravel()[rows]
    return nw.from_dict(table, backend=library_of(X)).to_native()  # type: ignore[arg-type]
