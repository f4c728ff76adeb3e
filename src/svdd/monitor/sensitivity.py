"""For a model with no baseline: the smallest shift of a typical row that raises an alarm."""

from collections.abc import Callable

import numpy as np

from svdd.inputs.batches import BATCH_VALUES
from svdd.runtime.arrays import Floats, Indices

LADDER = 2.0 ** np.arange(-6, 41)  # the shifts that are tried in turn, in units of a column's scale
N_HALVINGS = 8  # of the gap between two rungs, which leaves an error under 0.4%


def smallest_shifts(
    shifted_scores: Callable[[Indices, Floats], Floats], scales: Floats, offset: float
) -> Floats:
    """Up or down, whichever is less. Infinite if none does, and NaN where ``scales`` is.

    ``shifted_scores`` scores the typical row once for each pair of a column and a shift.
    """
    numeric = np.flatnonzero(~np.isnan(scales))
    # There is one search upwards for each column, and then one downwards.
    columns = np.tile(numeric, 2)
    steps = np.concatenate([scales[numeric], -scales[numeric]])
    batch_size = max(BATCH_VALUES // len(scales), 1)

    def scores(searches: Indices, sizes: Floats | float) -> Floats:
        shifts = sizes * steps[searches]
        found = np.empty(len(searches))
        for first in range(0, len(searches), batch_size):
            batch = slice(first, first + batch_size)
            found[batch] = shifted_scores(columns[searches[batch]], shifts[batch])
        return found

    largest_quiet = np.zeros(len(columns))
    least_alarming = np.full(len(columns), np.inf)
    for rung in LADDER:
        searches = np.flatnonzero(np.isinf(least_alarming))
        found = scores(searches, rung)
        least_alarming[searches[found < offset]] = rung
        largest_quiet[searches[found >= offset]] = rung
        least_alarming[searches[np.isnan(found)]] = np.nan  # the model refuses such a value

    searches = np.flatnonzero(np.isfinite(least_alarming))
    for _ in range(N_HALVINGS):
        middles = (largest_quiet[searches] + least_alarming[searches]) / 2
        alarms = scores(searches, middles) < offset
        least_alarming[searches[alarms]] = middles[alarms]
        largest_quiet[searches[~alarms]] = middles[~alarms]

    upwards, downwards = np.split(least_alarming * np.abs(steps), 2)
    smallest = np.full(len(scales), np.nan)
    smallest[numeric] = np.fmin(upwards, downwards)
    return smallest
