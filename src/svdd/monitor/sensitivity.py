"""The smallest shift of a typical row, in each column alone, that raises an alarm."""

from collections.abc import Callable

import numpy as np

from svdd.inputs.batches import BATCH_VALUES
from svdd.runtime.arrays import Floats, Indices

LADDER = 2.0 ** np.arange(-6, 41)  # the shifts that are tried in turn, in units of a column's scale
N_HALVINGS = 8


def smallest_shifts(
    shifted_scores: Callable[[Indices, Floats], Floats], scales: Floats, offset: float
) -> Floats:
    """Up or down, whichever is less. Infinite if none does, and NaN where ``scales`` is."""

    def scores(columns: Indices, shifts: Floats) -> Floats:
        size = max(BATCH_VALUES // len(scales), 1)
        parts = (slice(start, start + size) for start in range(0, len(columns), size))
        return np.concatenate(
            [np.empty(0), *(shifted_scores(columns[p], shifts[p]) for p in parts)]
        )

    numeric = np.flatnonzero(~np.isnan(scales))
    columns, steps = np.tile(numeric, 2), np.append(scales[numeric], -scales[numeric])
    quiet, loud = np.zeros(len(columns)), np.full(len(columns), np.inf)
    for rung in LADDER:
        rows = np.flatnonzero(np.isinf(loud))
        found = scores(columns[rows], rung * steps[rows])
        loud[rows[found < offset]], quiet[rows[found >= offset]] = rung, rung
        loud[rows[np.isnan(found)]] = np.nan
    rows = np.flatnonzero(np.isfinite(loud))
    for _ in range(N_HALVINGS):
        middle = (quiet[rows] + loud[rows]) / 2
        alarms = scores(columns[rows], middle * steps[rows]) < offset
        loud[rows[alarms]], quiet[rows[~alarms]] = middle[alarms], middle[~alarms]
    out = np.full(len(scales), np.nan)
    out[numeric] = np.fmin(*np.split(loud * np.abs(steps), 2))
    return out
