"""What a window may learn from a new batch, and how its old rows follow a rebaseline."""

import numpy as np

from svdd.inputs.containers import Rows, with_columns
from svdd.monitor.events.tracker import Event
from svdd.monitor.history.history import History
from svdd.monitor.model import rows_by_group
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.tables.columns import Columns

# So many rows before a batch are scored with it, so that an event goes on through small batches.
TAIL_ROWS = 200
# A shorter event that is over may be a false alarm, which the window needs to hold its rate. If it
# was a fault, screening sets it aside.
LASTING_ROWS = 25
RAISE_AFTER = 5  # these two are the defaults of `events`
CLEAR_AFTER = 10


def in_faults(events: list[Event], scores: Floats, names: np.ndarray, sensors: Indices) -> Mask:
    """The rows of the events that show a sensor to be off or stuck. ``names`` are their groups.

    A gradual fault begins before its event does, so the abnormal rows that lead up to one count
    too. A mode's new value is no fault that could be rebaselined, so it is learned.
    """
    is_faulty = np.zeros(len(scores), bool)
    by_group = rows_by_group(names)
    for event in events:
        if event.kind == "missing" or event.columns[0] not in sensors:
            continue
        rows = by_group[names[event.start]]
        first, last = np.searchsorted(rows, [event.start, event.end])
        is_open = len(rows) - last <= CLEAR_AFTER
        if not is_open and last - first < LASTING_ROWS:
            continue
        typical_before = np.flatnonzero(scores[rows[:first]] >= 0)
        first = typical_before[-1] + 1 if len(typical_before) else 0
        is_faulty[rows[first : last + 1]] = True
    return is_faulty


def moved_rows(X: Rows, columns: Columns, shifts: Floats, is_moved: Mask) -> Rows:
    """Old rows as they would have read after these shifts, which are by input column."""
    history = History.of(X, columns, np.zeros(X.shape[0], bool), trusting=False)
    readings = columns.read(X)
    is_reading = ~np.isnan(history.screened.values)  # a sentinel must keep its value
    moved = {}
    for i, position in enumerate(columns.sensors.tolist()):
        if shifts[position] != 0:
            moved[position] = readings[:, i] + shifts[position] * (is_moved & is_reading[:, i])
    return with_columns(X, moved)
