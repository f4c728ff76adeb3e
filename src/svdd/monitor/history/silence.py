"""Keep watching a sensor that has been silent for a whole window."""

import numpy as np

from svdd.inputs.containers import Rows
from svdd.monitor.history.screening import MIN_ROWS
from svdd.runtime.arrays import Floats
from svdd.tables.cells import raw_columns
from svdd.tables.columns import Columns, readings
from svdd.tables.missing import is_sentinel

N_RECALLED = 500  # enough to show a sensor's range, and small beside a window


def recent_readings(values: Floats) -> Floats:
    """Each column's last readings, after NaN if it has too few."""
    gaps_first = np.argsort(~np.isnan(values), axis=0, kind="stable")
    return np.take_along_axis(values, gaps_first[-N_RECALLED:], axis=0)


def recall(X: Rows, before: Columns | None, recent: Floats | None) -> dict[int, Floats]:
    """The ``recent`` readings of each earlier sensor that has too few in ``X`` to learn from."""
    if before is None or recent is None or len(recent) < MIN_ROWS:
        return {}
    positions = before.sensors.tolist()
    recalled = {}
    for i, column in enumerate(raw_columns(X, positions)):
        new = readings(column, before.missing, f"column {positions[i]}")
        is_missing = np.isnan(new) | is_sentinel(new, before.missing)
        old = recent[~np.isnan(recent[:, i]), i]
        if np.sum(~is_missing) < MIN_ROWS <= len(old):
            recalled[positions[i]] = old
    return recalled
