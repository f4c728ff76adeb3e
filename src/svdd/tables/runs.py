"""Where a table breaks into runs: at another group, a long gap in its times, or a step back.

A batch finds all its breaks at once, with `Runs.of`. A stream finds them row by row. Both ask
`breaks_run` and `check_steps_back`.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from svdd.inputs.times import Times
from svdd.runtime.arrays import Floats, Indices, Mask

# One step back is a change of clocks. Two with fewer steps forward between them are disorder.
MIN_STEPS_FORWARD = 10


def breaks_run(step: float | Floats, long_gap: float) -> Any:
    """Whether a step of so many seconds, or each of several, begins a run. NaN does not."""
    return (step < 0) | (step > long_gap)


def check_steps_back(n_forward: int, row: int, time: object) -> None:
    """Refuse a step back, at this row, if only ``n_forward`` steps part it from another."""
    if n_forward < MIN_STEPS_FORWARD:
        raise ValueError(
            f"The times go backwards at row {row}, to {time}, and not only once. The log may run "
            "newest first. Sort the rows by time, or tell separate runs apart with groups."
        )


@dataclass(frozen=True)
class Runs:
    order: Indices  # the rows, with each group's together
    starts: Mask  # in that order, the rows that begin a run
    firsts: Mask  # and those that begin a group
    times: Times | None = None  # in the order of the rows

    @classmethod
    def by_group(cls, n_rows: int, groups: Indices | None, times: Times | None = None) -> Self:
        """One run for each group, whatever its times do."""
        if groups is None:
            return replace(cls.single(n_rows), times=times)
        order = np.argsort(groups, kind="stable")
        firsts = np.diff(groups[order], prepend=-1) != 0
        return cls(order, firsts, firsts, times)

    @classmethod
    def of(
        cls, n_rows: int, groups: Indices | None, times: Times | None, long_gap: float = np.inf
    ) -> Self:
        """``long_gap`` is in seconds."""
        runs = cls.by_group(n_rows, groups, times)
        if times is None:
            return runs
        steps = runs.steps()
        backs = np.flatnonzero(steps < 0)
        if len(backs) > 1:
            # Steps back in different groups are never close.
            progress = np.cumsum((steps > 0) + MIN_STEPS_FORWARD * runs.firsts)
            n_forward = np.diff(progress[backs])
            first_close = np.argmax(n_forward < MIN_STEPS_FORWARD)
            row = int(runs.order[backs[first_close]])
            check_steps_back(n_forward[first_close], row, times.at(row))
        return replace(runs, starts=runs.firsts | breaks_run(steps, long_gap))

    @classmethod
    def single(cls, n_rows: int, length: int | None = None) -> Self:
        """The rows in order, as one run or as runs of one ``length``."""
        starts = np.zeros(n_rows, bool)
        starts[:: length or max(n_rows, 1)] = True
        return cls(np.arange(n_rows), starts, starts)

    def steps(self) -> Floats:
        """The seconds since the last row of the same group that has a time; NaN if none has."""
        if self.times is None:
            return np.full(len(self.order), np.nan)
        seconds = self.times.seconds[self.order]
        is_reference = ~np.isnan(seconds) | self.firsts
        latest = np.maximum.accumulate(np.where(is_reference, np.arange(len(seconds)), 0))
        previous = np.roll(seconds[latest], 1)
        return np.where(self.firsts, np.nan, seconds - previous)

    def unsort(self, values: np.ndarray) -> np.ndarray:
        """Values in the order of the runs, put back in the order of the rows."""
        out = np.empty_like(values)
        out[self.order] = values
        return out

    def among(self, is_kept: Mask, is_skipped: Mask | bool = False) -> Runs:
        """The runs of some of the rows. Any other row ends a run, unless it is merely skipped."""
        kept = is_kept[self.order]
        is_break = ~(is_kept | is_skipped)[self.order]

        def since_last_kept(marks: Mask) -> Mask:
            """Whether each kept row, or a row since the kept one before it, is marked."""
            return np.diff(np.cumsum(marks)[kept], prepend=0) > 0

        starts = since_last_kept(self.starts | is_break)
        return Runs(self.order[kept], starts, since_last_kept(self.firsts), self.times)


def ages(starts: Mask, first: int = 0) -> Indices:
    """How many rows come before each since the last start. ``first`` came before all these."""
    places = np.arange(len(starts))
    return places - np.maximum.accumulate(np.where(starts, places, -first))
