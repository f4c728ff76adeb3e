"""Where a table breaks into runs: at another group, a long gap in its times, or a step back."""

from dataclasses import dataclass, replace
from typing import NoReturn, Self

import numpy as np

from svdd.inputs.times import Times
from svdd.runtime.arrays import Floats, Indices, Mask

LONG_GAP = 10  # times the usual step
ISOLATED = 10  # the steps forward that must part two steps back


@dataclass(frozen=True)
class Runs:
    order: Indices  # the rows, with each group's together
    starts: Mask  # in that order, the rows that begin a run
    firsts: Mask  # and those that begin a group
    times: Times | None = None  # in the order of the rows

    @classmethod
    def of(
        cls, n_rows: int, groups: Indices | None, times: Times | None, long_gap: float = np.inf
    ) -> Self:
        """``long_gap`` is in seconds."""
        order = np.arange(n_rows) if groups is None else np.argsort(groups, kind="stable")
        firsts = order == 0 if groups is None else np.diff(groups[order], prepend=-1) != 0
        runs = cls(order, firsts, firsts, times)
        if times is None:
            return runs
        steps = runs.steps()
        forward = np.cumsum((steps > 0) + ISOLATED * firsts)
        backs = np.flatnonzero(steps < 0)
        if len(again := backs[1:][np.diff(forward[backs]) < ISOLATED]):
            row = int(order[backs[backs < again[0]][-1]])
            refuse_order(row, times.shown[row])
        return replace(runs, starts=firsts | (steps < 0) | (steps > long_gap))

    @classmethod
    def single(cls, n_rows: int, length: int | None = None) -> Self:
        """The rows in order, as one run or as runs of one ``length``."""
        starts = np.arange(n_rows) % (length or n_rows) == 0
        return cls(np.arange(n_rows), starts, starts)

    def steps(self) -> Floats:
        """The seconds since the last row of the same group that has a time; NaN if none has."""
        if self.times is None:
            return np.full(len(self.order), np.nan)
        seconds, places = self.times.seconds[self.order], np.arange(len(self.order))
        latest = np.maximum.accumulate(np.where(~np.isnan(seconds) | self.firsts, places, 0))
        return np.where(self.firsts, np.nan, seconds - np.roll(seconds[latest], 1))

    def unsort(self, values: np.ndarray) -> np.ndarray:
        """Values in the order of the runs, put back in the order of the rows."""
        out = np.empty_like(values)
        out[self.order] = values
        return out

    def among(self, is_kept: Mask, is_skipped: Mask | bool = False) -> Runs:
        """The runs of some of the rows. Any other row ends a run, unless it is merely skipped."""
        kept, is_break = is_kept[self.order], ~(is_kept | is_skipped)[self.order]
        starts, firsts = (
            np.diff(np.cumsum(marks)[kept], prepend=0) > 0
            for marks in (self.starts | is_break, self.firsts)
        )
        return Runs(self.order[kept], starts, firsts, self.times)


def usual_step(times: Times | None, groups: Indices | None) -> float:
    """The median seconds between a group's rows, whichever way they run; infinite without times."""
    if times is None:
        return np.inf
    steps = np.abs(replace(Runs.of(len(times.seconds), groups, None), times=times).steps())
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else np.inf


def ages(starts: Mask, first: int = 0) -> Indices:
    """How many rows come before each since the last start. ``first`` came before all these."""
    places = np.arange(len(starts))
    return places - np.maximum.accumulate(np.where(starts, places, -first))


def refuse_order(row: int, time: object) -> NoReturn:
    raise ValueError(
        f"The times go backwards at row {row}, to {time}, and not only once. The log may run "
        "newest first. Sort the rows by time, or tell separate runs apart with groups."
    )
