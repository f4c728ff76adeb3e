"""Notice a daily cycle that moves by an hour, as in a log kept in UTC when the clocks change.

Each day's readings are compared with their usual course, and with that course an hour earlier and
an hour later. If one of those fits far better on most days of a week, the clocks have changed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svdd.inputs.times import as_datetime
from svdd.inputs.zones import DAY, HOUR
from svdd.runtime.arrays import Floats
from svdd.runtime.messages import warn
from svdd.tables.clocks import WEEK, Timing

# From places on the wall clock to the usual readings there, with a column for each sensor.
type Course = Callable[[Floats], Floats]

RESOLUTION = 600  # seconds; one row in so many is enough to see a move of an hour
BETTER_FIT = 0.5  # of the squared error, on one day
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
    if not _may_move(timing) or np.ptp(clock) < (MIN_DAYS - 1) * DAY:
        return False
    rows = _one_per_interval(clock)
    readings = readings[rows]
    clock = clock[rows]
    days, day_of_row = np.unique(clock // DAY, return_inverse=True)

    def daily_errors(shift: float) -> Floats:
        """Each day's variance about the shifted course, so that a mere change of level is none."""
        errors = np.zeros((len(days), readings.shape[1]))
        for j, residuals in enumerate((readings - course(clock + shift)).T):
            is_known = ~np.isnan(residuals)
            known = residuals[is_known]
            day = day_of_row[is_known]
            counts = np.maximum(np.bincount(day, minlength=len(days)), 1)
            means = np.bincount(day, known, len(days)) / counts
            errors[:, j] = np.bincount(day, (known - means[day]) ** 2, len(days)) / counts
        return errors

    unshifted = daily_errors(0.0)
    for shift, direction in (HOUR, "earlier"), (-HOUR, "later"):
        for fits_better in (daily_errors(shift) < BETTER_FIT * unshifted).T:
            moved = days[fits_better]
            spans = moved[MIN_DAYS - 1 :] - moved[: 1 - MIN_DAYS]
            if (spans < 7).any():
                _warn_of_move(moved[np.argmax(spans < 7)], direction)
                return True
    return False


class LastWeek(NamedTuple):
    """The rows that a stream keeps for `check_batch`. Pickled streams name this class here."""

    rows: tuple[tuple[float, Floats], ...] = ()  # each with its place on the wall clock
    has_warned: bool = False

    def after(self, timing: Timing, readings: Floats, clock: float, course: Course) -> LastWeek:
        """Take in one more row, and check the week whenever a day ends."""
        if self.has_warned or not _may_move(timing):
            return self
        rows = self.rows
        latest = rows[-1][0] if rows else clock - RESOLUTION
        if clock // RESOLUTION == latest // RESOLUTION:
            return self
        if rows and clock // DAY != latest // DAY:
            places, kept = map(np.array, zip(*rows, strict=True))
            if check_batch(timing, kept, places, course):
                return LastWeek(has_warned=True)
            rows = tuple(row for row in rows if 0 < clock - row[0] <= WEEK)
        # A log whose times go round in circles must not fill the memory.
        return LastWeek((*rows[-(WEEK + DAY) // RESOLUTION :], (clock, readings)))


def _may_move(timing: Timing) -> bool:
    """A zone other than UTC brings its own changes of clocks, and a given one is meant."""
    is_zone_open = not timing.is_zone_given and timing.zone in (None, "UTC", "Etc/UTC")
    return is_zone_open and timing.step <= HOUR


def _one_per_interval(clock: Floats) -> np.ndarray:
    """The first row in each interval of `RESOLUTION`, in the order of the clock."""
    return np.unique(clock // RESOLUTION, return_index=True)[1]


def _warn_of_move(day: float, direction: str) -> None:
    warn(
        f"From about {as_datetime(day * DAY, None):%Y-%m-%d}, the daily cycle comes an hour "
        f"{direction} than before, which raises false alarms. If the log is kept in UTC and the "
        "local clocks have changed, fit with time_zone, such as time_zone='Europe/Berlin'."
    )
