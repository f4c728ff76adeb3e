"""A batch of rows' events, as a frame in the caller's library."""

from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import Rows
from svdd.inputs.snapshots import KeptColumn
from svdd.inputs.times import find_times
from svdd.monitor.events.tracker import Event, Tracker, blame_shares, most_blamed
from svdd.runtime.arrays import Column, Floats, Indices, Results
from svdd.tables.runs import Runs


class ScoredRows(NamedTuple):
    """Everything is in the order of the caller's rows."""

    scores: Floats
    offset: float
    readings: Floats
    sources: Indices  # each reading's column
    contributions: Callable[[Indices], Floats]


def find_events(scored: ScoredRows, runs: Runs, tracker: Tracker) -> list[Event]:
    """The events, with rows and columns by their positions."""
    order, alarms = runs.order, scored.scores < scored.offset
    closed = tracker.advance(
        scored.readings[order], -scored.scores[order], alarms[order], runs.starts
    )
    found = tracker.grouped(closed + tracker.open_spells())
    spans = [order[spell.start : spell.end + 1] for _, spell, _ in found]
    blamed = [
        rows[alarms[rows] & (kind == "alarm")]
        for rows, (kind, *_) in zip(spans, found, strict=True)
    ]
    everything = np.concatenate([np.empty(0, np.intp), *blamed])
    shares = blame_shares(scored.contributions(everything)) if len(everything) else np.empty((0, 1))
    events = []
    for rows, (kind, spell, readings), own in zip(
        spans, found, np.split(shares, np.cumsum([len(rows) for rows in blamed])), strict=False
    ):
        columns = (
            most_blamed(own.sum(axis=0))
            if len(own)
            else np.unique(scored.sources[readings]).tolist()
        )
        events.append(Event(int(rows[0]), int(rows[-1]), kind, spell.peak, list(columns)))
    return sorted(events, key=lambda event: (event.start, event.kind))


def event_frame(events: list[Event], X: Rows, groups: Column) -> Results:
    """With the frame's own times, or else its index, and its column names. Arrays get pandas."""
    library = X.implementation if isinstance(X, nw.DataFrame) else nw.Implementation.PANDAS
    names: Any = X.columns if isinstance(X, nw.DataFrame) else range(X.shape[1])
    index = nw.maybe_get_index(X) if isinstance(X, nw.DataFrame) else None
    times, table = find_times(X), dict[str, Any]()
    for field in "start", "end":
        rows = np.array([getattr(event, field) for event in events], np.intp)
        if times is not None:
            table[field] = KeptColumn.of(times[rows]).restore(field, library).to_native()
        else:
            table[field] = rows if index is None else index[rows].to_numpy()
    table["kind"] = np.array([event.kind for event in events], str)
    table["peak"] = np.array([event.peak for event in events], float)
    table["columns"] = [[names[column] for column in event.columns] for event in events]
    if groups is not None:
        table["group"] = np.asarray(groups).ravel()[
            np.array([event.start for event in events], np.intp)
        ]
    return nw.from_dict(table, backend=library).to_native()  # type: ignore[arg-type]
