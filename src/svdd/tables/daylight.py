"""Notice a daily cycle that moves by an hour, as in a log kept in UTC when the clocks change.

Each day's readings are compared with their usual course, and with that course an hour earlier and
an hour later. If one of those fits far better on most days of a week, the clocks have changed.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svdd.inputs.times import as_datetime
from svdd.inputs.zones import DAY, HOUR
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.messages import warn
from svdd.tables.clocks import WEEK, Timing

# From places on the wall clock to the usual readings there, with a column for each sensor.
type Course = Callable[[Floats], Floats]

RESOLUTION = 600  # seconds; one row in so many is enough to see a move of an hour
MIN_HOURS = 12  # a day that has rows for fewer cannot show where its cycle stands

# A day has moved if the shift leaves this share of its squared error. In a batch that is too short
# for `MIN_DAYS` to agree, the evidence of each day must be stronger.
BETTER_FIT = 0.5
FAR_BETTER_FIT = 0.2
MIN_DAYS = 4  # of seven; a working week has five, and chance seldom gives four alike


def check_history(timing: Timing, readings: Floats, clock: Floats) -> None:
    """Warn if the cycles of these columns move within a history. Each week predicts the next."""
    if not _may_move(timing):
        return
    rows = _one_per_interval(clock)
    readings = readings[rows]
    clock = clock[rows]

    def last_week(places: Floats) -> Floats:
        columns = [np.interp(places - WEEK, clock, column, left=np.nan) for column in readings.T]
        return np.column_stack(columns)

    check_batch(timing, readings, clock, last_week)


def check_batch(timing: Timing, readings: Floats, clock: Floats, course: Course) -> bool:
    """Warn if the cycles of these columns have moved from their course, and say whether so."""
    if not _may_move(timing) or np.ptp(clock) < MIN_HOURS * HOUR:
        return False
    rows = _one_per_interval(clock)
    readings = readings[rows]
    clock = clock[rows]
    days, day_of_row = np.unique(clock // DAY, return_inverse=True)
    min_rows = MIN_HOURS * HOUR / max(timing.step, RESOLUTION)

    def daily_errors(shift: float) -> Floats:
        residuals = readings - course(clock + shift)
        return np.array([_daily_variances(own, day_of_row, min_rows) for own in residuals.T])

    n_needed = min(MIN_DAYS, math.ceil(len(days) / 2))
    share = BETTER_FIT if n_needed == MIN_DAYS else FAR_BETTER_FIT
    to_beat = share * daily_errors(0.0)
    for shift, direction in (HOUR, "earlier"), (-HOUR, "later"):
        for has_moved in daily_errors(shift) < to_beat:
            moved = days[has_moved]
            n_in_next_week = np.searchsorted(moved, moved + 7) - np.arange(len(moved))
            if (n_in_next_week >= n_needed).any():
                _warn_of_move(moved[np.argmax(n_in_next_week >= n_needed)], direction)
                return True
    return False


def _daily_variances(residuals: Floats, day_of_row: Indices, min_rows: float) -> Floats:
    """Variances, so that a mere change of level counts for nothing. NaN for a short day."""
    n_days = day_of_row[-1] + 1
    is_known = ~np.isnan(residuals)
    residuals = residuals[is_known]
    day_of_row = day_of_row[is_known]
    counts = np.bincount(day_of_row, minlength=n_days).astype(np.float64)
    counts[counts < min_rows] = np.nan
    means = np.bincount(day_of_row, residuals, n_days) / counts
    return np.bincount(day_of_row, (residuals - means[day_of_row]) ** 2, n_days) / counts


class LastWeek(NamedTuple):
    """The rows that a stream keeps for `check_batch`. Pickled streams name this class here."""

    # Each row is its place on the wall clock, followed by its readings.
    today: tuple[list[float], ...] = ()
    earlier_days: tuple[Floats, ...] = ()
    has_warned: bool = False

    def after(self, timing: Timing, readings: Floats, clock: float, course: Course) -> LastWeek:
        """Take in one more row, and check the week whenever a day ends."""
        if self.has_warned or not _may_move(timing):
            return self
        if not self.today:
            return LastWeek(([clock, *readings.tolist()],))
        latest = self.today[-1][0]
        if clock // DAY == latest // DAY:
            if clock // RESOLUTION <= latest // RESOLUTION:
                return self
            return LastWeek((*self.today, [clock, *readings.tolist()]), self.earlier_days)

        days = (*self.earlier_days[-6:], np.array(self.today))
        week = np.concatenate(days)
        if check_batch(timing, week[:, 1:], week[:, 0], course):
            return LastWeek(has_warned=True)
        return LastWeek(([clock, *readings.tolist()],), days)


def _may_move(timing: Timing) -> bool:
    """A zone other than UTC brings its own changes of clocks, and a given one is meant."""
    is_zone_open = not timing.is_zone_given and timing.zone in (None, "UTC", "Etc/UTC")
    return is_zone_open and timing.step <= HOUR


def _one_per_interval(clock: Floats) -> Indices:
    """The first row in each interval of `RESOLUTION`, in the order of the clock."""
    return np.unique(clock // RESOLUTION, return_index=True)[1]


def _warn_of_move(day: float, direction: str) -> None:
    warn(
        f"From about {as_datetime(day * DAY, None):%Y-%m-%d}, the daily cycle comes an hour "
        f"{direction} than before, which raises false alarms. If the log is kept in UTC and the "
        "local clocks have changed, fit with time_zone, such as time_zone='Europe/Berlin'."
    )
