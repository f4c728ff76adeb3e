"""What a scorer tells the tracker of events about each row."""

from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import median_filter

from svdd.runtime.arrays import Floats, Mask
from svdd.tables.columns import Columns

OBSERVED, EXPECTED, DEPARTURE = range(3)  # a departure of 1 raises an alarm


class Blame(NamedTuple):
    """A row for each row that alarms."""

    shares: Floats  # of each input column
    is_sudden: Mask
    sudden_shares: Floats  # in a clear, sudden change that is no return to normal; else 0

    @classmethod
    def none(cls, n_inputs: int) -> Self:
        return cls.by_surges(np.empty((0, n_inputs)), np.empty(0, bool))

    @classmethod
    def by_surges(cls, shares: Floats, is_surge: Mask) -> Self:
        return cls(shares, is_surge, shares * is_surge[:, None])


class Evidence(NamedTuple):
    """Everything is in the order of the runs."""

    readings: Floats  # the numbers
    abnormality: Floats
    is_alarm: Mask
    cells: Floats  # indexed by row, then by `OBSERVED` and so on, then by input column
    blame: Blame

    @classmethod
    def quiet(cls, readings: Floats, columns: Columns) -> Self:
        """Of rows that were not judged."""
        n_rows = len(readings)
        cells = np.full((n_rows, 3, columns.n_inputs), np.nan)
        cells[:, OBSERVED, columns.sensors] = readings[:, : len(columns.sensors)]
        no_blame = Blame.none(columns.n_inputs)
        return cls(readings, np.zeros(n_rows), np.zeros(n_rows, bool), cells, no_blame)


def blame_shares(contributions: Floats) -> Floats:
    """Each row's contributions as shares, so that a few huge rows cannot outvote the rest."""
    totals = contributions.sum(axis=1, keepdims=True)
    return contributions / np.where(totals > 0, totals, 1.0)


SURGE = 3.0  # times the median abnormality of the last rows
RECENT = 15  # so many, which is as long as a series remembers a level


def surges(abnormality: Floats, limit: float) -> Mask:
    """The sudden changes that show in the scores of rows that were judged one by one."""
    recent = median_filter(abnormality, RECENT, origin=RECENT // 2, mode="nearest")
    return abnormality > SURGE * np.maximum(recent, limit)
