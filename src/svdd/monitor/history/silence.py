"""Keep watching a sensor that has been silent for a whole window."""

import numpy as np

from svdd.inputs.containers import Rows
from svdd.monitor.history.screening import MIN_ROWS
from svdd.runtime.arrays import Floats
from svdd.tables.cells import raw_columns
from svdd.tables.columns import Columns, readings
from svdd.tables.missing import is_sentinel

N_RECALLED = 500


def recent_readings(values: Floats) -> Floats:
    """Each column's last readings, after NaN if it has too few."""
    order = np.argsort(values == values, axis=0, kind="stable")[-N_RECALLED:]
    return np.take_along_axis(values, order, axis=0)


def recall(X: Rows, before: Columns | None, recent: Floats | None) -> dict[int, Floats]:
    """The ``recent`` readings of each earlier sensor that has too few in ``X`` to learn from."""
    if before is None or recent is None or len(recent) < MIN_ROWS:
        return {}
    positions, found = before.sensors.tolist(), {}
    for position, raw, old in zip(positions, raw_columns(X, positions), recent.T, strict=False):
        now = readings(raw, before.missing, f"column {position}")
        if (
            np.sum((now == now) & ~is_sentinel(now, before.missing))
            < MIN_ROWS
            <= np.sum(old == old)
        ):
            found[position] = old[old == old]
    return found
