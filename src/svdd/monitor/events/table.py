"""A batch of rows' events, and those as a frame in the caller's library."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import Rows, column_names, library_of
from svdd.inputs.times import Times
from svdd.monitor.events.evidence import Evidence
from svdd.monitor.events.tracker import Event, Tracker
from svdd.runtime.arrays import Column, Indices, Results
from svdd.tables.runs import Runs


def find_events(evidence: Evidence, runs: Runs, tracker: Tracker) -> list[Event]:
    """The events, with rows and columns by their positions in the table that was scored."""
    events = tracker.advance(evidence, runs) + tracker.open_events()
    return renumbered(events, runs.order)


def renumbered(events: list[Event], rows: Indices) -> list[Event]:
    return [e._replace(start=int(rows[e.start]), end=int(rows[e.end])) for e in events]


def event_frame(events: list[Event], X: Rows, times: Times | None, groups: Column) -> Results:
    """With the table's own times, or else its index, and its column names."""
    starts = np.array([event.start for event in events], np.intp)
    ends = np.array([event.end for event in events], np.intp)
    names = column_names(X)
    table: dict[str, Any] = {
        "start": _labels(starts, X, times),
        "end": _labels(ends, X, times),
        "kind": np.array([event.kind for event in events], str),
        "peak": np.array([event.peak for event in events], float),
        "columns": [[names[column] for column in event.columns] for event in events],
        "observed": [event.observed for event in events],
        "expected": [event.expected for event in events],
        "onset": np.array([event.onset for event in events], str),
    }
    if groups is not None:
        table["group"] = np.asarray(groups).ravel()[starts]
    return nw.from_dict(table, backend=library_of(X)).to_native()  # type: ignore[arg-type]


def _labels(rows: Indices, X: Rows, times: Times | None) -> Any:
    if times is not None:
        return times.take(rows, library_of(X))
    index = nw.maybe_get_index(X) if isinstance(X, nw.DataFrame) else None
    return rows if index is None else index[rows].to_numpy()
