"""Where a table breaks into separate runs: at another group, or at a long gap in its times."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import Rows
from svdd.inputs.times import find_times
from svdd.runtime.arrays import Floats, Indices, Mask

LONG_GAP = 10  # times the usual step


@dataclass(frozen=True)
class Runs:
    order: Indices  # the rows, with each group's together
    starts: Mask  # in that order, the rows that begin a run

    @classmethod
    def of(cls, X: Rows, groups: Indices | None, long_gap: float) -> Self:
        """``long_gap`` is in seconds."""
        order, starts = _grouped(X, groups)
        if (times := find_times(X)) is None:
            return cls(order, starts)
        steps = _steps(seconds(times)[order], starts)
        if (steps < 0).any():
            row = int(order[np.argmax(steps < 0)])
            raise ValueError(
                f"The times go backwards at row {row}, to {times[row]}. Sort the rows by time, or "
                "tell separate runs apart with groups."
            )
        return cls(order, starts | (steps > long_gap))

    @classmethod
    def single(cls, n_rows: int, length: int | None = None) -> Self:
        """The rows in order, as one run or as runs of one ``length``."""
        return cls(np.arange(n_rows), np.arange(n_rows) % (length or n_rows) == 0)

    def unsort(self, values: np.ndarray) -> np.ndarray:
        """Values in the order of the runs, put back in the order of the rows."""
        out = np.empty_like(values)
        out[self.order] = values
        return out

    def keeping(self, rows: Indices) -> "Runs":
        """The runs among some of the rows. A row that follows a missing one begins a run."""
        is_kept = np.isin(self.order, rows)
        return Runs(self.order[is_kept], (self.starts | ~np.roll(is_kept, 1))[is_kept])


def long_gap(X: Rows, groups: Indices | None) -> float:
    """The number of seconds between rows that ends a run of rows such as these."""
    if (times := find_times(X)) is None:
        return np.inf
    order, starts = _grouped(X, groups)
    steps = _steps(seconds(times)[order], starts)
    return LONG_GAP * float(np.median(steps[steps > 0])) if (steps > 0).any() else np.inf


def seconds(times: nw.Series[Any]) -> Floats:
    values = times.to_numpy()
    values = values.astype("datetime64[us]") if values.dtype.kind != "m" else values
    return (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s")


def _grouped(X: Rows, groups: Indices | None) -> tuple[Indices, Mask]:
    if groups is None:
        return np.arange(X.shape[0]), np.arange(X.shape[0]) == 0
    order = np.argsort(groups, kind="stable")
    return order, np.diff(groups[order], prepend=-1) != 0


def _steps(times: Floats, starts: Mask) -> Floats:
    """The seconds since the last row of the same group that has a time; NaN if there is none."""
    latest = np.maximum.accumulate(np.where(~np.isnan(times) | starts, np.arange(len(times)), 0))
    return np.where(starts, np.nan, times - np.roll(times[latest], 1))
