"""How a log keeps time: its step, its zone, and where each row stands on the wall clock.

Daily and weekly cycles follow the *wall clock*: the seconds since 1970 that the local clocks show.
A row with no time comes one usual step after the row before it. In a log with no times at all, the
wall clock counts rows.
"""

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral
from typing import NamedTuple, NoReturn, Self
from zoneinfo import ZoneInfo

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import Rows
from svdd.inputs.times import Moment, Times, moment
from svdd.inputs.zones import DAY, HOUR, is_zone_name, local_seconds, utc_offset
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.messages import warn
from svdd.runtime.plain import Plain
from svdd.tables.runs import MIN_STEPS_FORWARD, Runs, ages, breaks_run, check_steps_back

type Period = str | int | timedelta | np.timedelta64 | None

WEEK = 7 * DAY
UNITS = {
    1: ("s", "sec", "secs", "second", "seconds"),
    60: ("min", "mins", "minute", "minutes"),
    HOUR: ("h", "hr", "hrs", "hour", "hours", "hourly"),
    DAY: ("d", "day", "days", "daily"),
    WEEK: ("w", "wk", "wks", "week", "weeks", "weekly"),
}
SECONDS_IN = {name: seconds for seconds, names in UNITS.items() for name in names}

LONG_GAP = 10  # usual steps; after so long, the rows before say little about the next
STEP_TOLERANCE = 1.5  # a factor that is above any jitter, and below a doubling
STEPS_COMPARED = 31  # the median of so many steps is not moved by a few lost rows
MIN_STEPS_COMPARED = 3  # in a batch that is shorter than that


@dataclass(frozen=True)
class Timing(Plain, tag="timing"):
    """What a history showed of its times. Steps are in seconds."""

    step: float = math.inf  # the median; infinite if there were no times
    shortest_step: float = 0.0  # a log whose steps are beyond these two runs at another rate
    longest_step: float = math.inf
    zone: str | None = None  # the IANA name of the zone whose clocks the cycles follow
    is_zone_given: bool = False  # as ``time_zone``; otherwise it is that of the history's times

    @classmethod
    def learn(cls, times: Times | None, groups: Indices | None, time_zone: str | None) -> Self:
        if time_zone is not None:
            _check_time_zone(time_zone, times)
        if times is None:
            return cls()
        zone = time_zone or times.zone
        is_zone_given = time_zone is not None

        steps = np.abs(Runs.by_group(len(times.seconds), groups, times).steps())
        steps = steps[steps > 0]
        if len(steps) == 0:
            return cls(zone=zone, is_zone_given=is_zone_given)
        # The deciles leave room for a log that is written at irregular times.
        low, median, high = np.quantile(steps, [0.1, 0.5, 0.9]).tolist()
        return cls(median, low / STEP_TOLERANCE, high * STEP_TOLERANCE, zone, is_zone_given)

    @property
    def is_timed(self) -> bool:
        return math.isfinite(self.step)

    @property
    def long_gap(self) -> float:
        """A longer step begins another run."""
        return LONG_GAP * self.step

    def localize(self, times: Times | None) -> Times | None:
        """The times on this zone's clocks. They are shown in it too, if it was given."""
        if times is None or self.zone is None or not self._converts(times.is_naive):
            return times
        if times.zone != self.zone:
            times = times._replace(local=local_seconds(times.seconds, ZoneInfo(self.zone)))
        if self.is_zone_given:
            return times._replace(zone=self.zone, is_naive=False, is_converted=True)
        return times

    def local(self, time: Moment) -> float:
        """One time on this zone's clocks, as `localize` has it."""
        if self.zone is None or not self._converts(time.is_naive) or math.isnan(time.seconds):
            return time.local
        return time.seconds + utc_offset(time.seconds, ZoneInfo(self.zone))

    def _converts(self, is_naive: bool) -> bool:
        """Naive times are in UTC if ``time_zone`` was given, and otherwise local already."""
        return self.is_zone_given or not is_naive

    def wall_clock(self, X: Rows, runs: Runs) -> Floats:
        """Where each row stands in any cycle.

        Without times, that is its number in a frame's index, or else its place in its group.
        """
        if not self.is_timed:
            index = nw.maybe_get_index(X) if isinstance(X, nw.DataFrame) else None
            if index is not None and index.dtype.kind == "i" and runs.firsts.sum() == 1:
                return np.array(index, np.float64)
            return runs.unsort(ages(runs.firsts)).astype(np.float64)

        if runs.times is None or np.isnan(runs.times.local).all():
            _refuse_untimed()
        local = runs.times.local[runs.order]
        is_known = ~np.isnan(local)
        # Rows before the first time count back from it.
        latest = np.flatnonzero(is_known)[np.maximum(np.cumsum(is_known) - 1, 0)]
        n_steps = np.arange(len(local)) - latest
        return runs.unsort(local[latest] + n_steps * self.step)

    def check_steps(self, steps: Floats) -> None:
        """Warn if these steps between rows, or a stretch of them, are not the history's."""
        steps = steps[steps > 0]
        if len(steps) < MIN_STEPS_COMPARED:
            return
        length = min(len(steps), STEPS_COMPARED)
        stretches = steps[: len(steps) // length * length].reshape(-1, length)
        medians = np.sort(stretches, axis=1)[:, length // 2]
        others = medians[(medians < self.shortest_step) | (medians > self.longest_step)]
        if len(others):
            self.warn_of_step(float(np.median(others)))

    def warn_of_step(self, step: float) -> None:
        warn(
            f"Rows come {step:g} s apart, but the history's came {self.step:g} s apart. The "
            "monitor judges how far readings move from row to row, so its false-alarm rate does "
            "not hold. Resample the rows to the history's step, or fit at the new one."
        )

    def periods(self, period: Period) -> list[float]:
        """The lengths of cycle that ``period`` asks to try, in the units of the wall clock."""
        if period is None:
            return []
        if isinstance(period, str) and period == "auto":
            return [DAY, WEEK] if self.is_timed else []
        is_count = isinstance(period, Integral) and not isinstance(period, np.timedelta64)
        if is_count and period > 1:  # type: ignore[operator]
            n_rows = float(period)  # type: ignore[arg-type]
            return [n_rows * self.step if self.is_timed else n_rows]

        seconds = _duration(period)
        if not seconds > 0:
            raise ValueError(
                "period must be 'auto', None, a number of rows, a timedelta, or a duration in s, "
                f"min, h, d or w such as '8h', but got {period!r}."
            )
        if not self.is_timed:
            raise ValueError(
                f"period={period!r} needs times, but X has none. Give a number of rows."
            )
        return [seconds]


class Position(NamedTuple):
    """Where a stream stands after its last row. Pickled streams name this class here."""

    seconds: float = math.nan  # the last time that a row had
    clock: float = math.nan  # the last row's place on the wall clock
    starts_run: bool = True  # whether the last row began a run
    n_rows: int = 0
    n_forward: int = MIN_STEPS_FORWARD  # the steps since the last one back
    steps: tuple[float, ...] = ()  # those that have yet to be compared with the history's
    is_at_other_step: bool = False

    def after(self, time: Moment, shown: object, label: object, timing: Timing) -> Position:
        """The position after one more row, which has this time and this label in an index."""
        step = time.seconds - self.seconds
        n_forward = self.n_forward
        steps = self.steps
        if step < 0:
            check_steps_back(n_forward, self.n_rows, shown)
            n_forward = 0
        elif step > 0:
            n_forward += 1
            steps += (step,)

        is_at_other_step = self.is_at_other_step
        if len(steps) == STEPS_COMPARED:
            median = sorted(steps)[STEPS_COMPARED // 2]
            is_at_other_step = not timing.shortest_step <= median <= timing.longest_step
            if is_at_other_step and not self.is_at_other_step:
                timing.warn_of_step(median)
            steps = ()

        if not timing.is_timed:
            clock = float(label if isinstance(label, int | np.integer) else self.n_rows)
        elif math.isnan(time.seconds):
            clock = self.clock + timing.step
        else:
            clock = timing.local(time)

        seconds = self.seconds if math.isnan(time.seconds) else time.seconds
        starts_run = self.n_rows == 0 or breaks_run(step, timing.long_gap)
        n_rows = self.n_rows + 1
        return Position(seconds, clock, starts_run, n_rows, n_forward, steps, is_at_other_step)

    def wall_clock(self) -> Floats:
        """The last row's place in any cycle, as `Timing.wall_clock` has it for a batch."""
        if math.isnan(self.clock):
            _refuse_untimed()
        return np.array([self.clock])


def _duration(period: object) -> float:
    """The seconds in a timedelta, or in text such as "8h" or "2 weeks". NaN for anything else."""
    if isinstance(period, timedelta | np.timedelta64):
        duration = moment(period)
        return duration.seconds if duration else math.nan
    if not isinstance(period, str):
        return math.nan
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)? ?([a-z]+)", period.strip().lower())
    if match is None:
        return math.nan
    return float(match[1] or 1) * SECONDS_IN.get(match[2], math.nan)


def _check_time_zone(time_zone: object, times: Times | None) -> None:
    if not is_zone_name(time_zone):
        raise ValueError(
            "time_zone must be None or the name of a zone, such as 'Europe/Berlin', but got "
            f"{time_zone!r}."
        )
    if times is None or not times.are_dates:
        raise ValueError(f"time_zone={time_zone!r} needs times with dates, but X has none.")


def _refuse_untimed() -> NoReturn:
    raise ValueError(
        "The monitor learned a daily or weekly cycle, so it needs each row's time, as it had in "
        "fit. To do without times, fit with period=None."
    )
