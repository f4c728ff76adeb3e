"""The one recogniser of times: parsed ones, dates, periods, durations, text and epoch numbers.

Text that could mean more than one date, such as 01/02/2024, is not guessed at.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from numbers import Real
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import Frame, Rows, column_values, without_time_categories
from svdd.inputs.numbers import REAL_KINDS, is_absent
from svdd.inputs.sampling import evenly
from svdd.inputs.zones import is_zone_name, local_seconds, zone_name, zone_of
from svdd.runtime.arrays import Floats, Indices

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
DATES = [  # the forms that have one meaning
    re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)"),
    re.compile(r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})"),
    re.compile(r"(?P<day>\d\d?)[- ](?P<month>[A-Za-z]{3})[a-z]*[- ](?P<year>\d{4})"),
    re.compile(r"(?P<month>[A-Za-z]{3})[a-z]* (?P<day>\d\d?),? (?P<year>\d{4})"),
]
CLOCK = re.compile(
    r"(?P<hour>\d\d?)(?P<mark>[:.])(?P<minute>\d\d)((?P=mark)(?P<second>\d\d))?(?!\d)"
)
DIGITS = re.compile(
    r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-4])([0-5]\d){0,2})?"
)
NUMBER = re.compile(r"\s*-?\d+(\.\d*)?([eE][-+]?\d+)?\s*")
N_SAMPLED = 20  # cells, of which most must be times; parsing them all to find out would be slow
EPOCH = datetime(1970, 1, 1)
YEAR_2001 = 1e9  # in epoch seconds
YEAR_2100 = 4.1e9


class Moment(NamedTuple):
    """One time, in seconds since 1970."""

    seconds: float
    local: float  # as the clock on the wall shows it
    is_naive: bool  # whether it was given with no hint of its zone


NO_MOMENT = Moment(math.nan, math.nan, is_naive=True)


class Times(NamedTuple):
    """A column of times, in seconds since 1970, with NaN for a row that has none."""

    seconds: Floats
    local: Floats  # as the clock on the wall shows them
    original: np.ndarray | nw.Series[Any]  # the caller's column
    where: str  # as an error names that column
    is_naive: bool  # whether they were given with no hint of their zone
    zone: str | None = None  # the IANA name of the zone of ``local``, if it is known
    is_converted: bool = False  # whether to show them as datetimes, in place of the originals

    @property
    def are_dates(self) -> bool:
        """Durations and small numbers would all fall in the first years after 1970."""
        return bool((np.abs(self.seconds) >= YEAR_2001 / 10).any())

    @property
    def shown_zone(self) -> str | None:
        """Text with offsets names no zone, and its offsets may differ, so it is shown in UTC."""
        return None if self.is_naive else self.zone or "UTC"

    def at(self, row: int) -> object:
        """One row's time, for a message."""
        if not self.is_converted:
            return self.original[row]
        return as_datetime(self.seconds[row], self.shown_zone)

    def take(self, rows: Indices, library: nw.Implementation) -> Any:
        """Some rows' times, as a column for a frame of this library."""
        if not self.is_converted:
            taken = self.original[rows]
            is_array = isinstance(taken, np.ndarray)
            return taken if is_array else nw.maybe_reset_index(taken).to_native()  # type: ignore[type-var, union-attr]
        datetimes = as_datetimes(self.seconds[rows])
        if self.shown_zone is None:
            return datetimes
        in_utc = nw.new_series("time", datetimes, backend=library).dt.replace_time_zone("UTC")  # type: ignore[arg-type]
        return in_utc.dt.convert_time_zone(self.shown_zone).to_native()


def find_times(X: Rows, columns: Sequence[int] | None = None, index: bool = True) -> Times | None:
    """A frame's ``index`` of times, or else the first of these columns, which are known as times.

    By default, it is the first column of a frame that holds times other than numbers.
    """
    if not isinstance(X, nw.DataFrame):
        return read_times(X[:, columns[0]], f"column {columns[0]}") if columns else None
    level = time_index(X) if index else None
    if level is not None:
        return read_times(level, "the index")
    if columns is None:
        names = [name for name, dtype in X.schema.items() if not dtype.is_numeric()]
        names = [name for name in names if holds_times(column_values(X.get_column(name)))]
    else:
        names = [X.columns[position] for position in columns]
    return read_times(X.get_column(names[0]), f"column {names[0]!r}") if names else None


def time_index(frame: Frame) -> nw.Series[Any] | None:
    """The first level of a pandas frame's index that holds times."""
    for level in index_levels(frame):
        if level.dtype.kind in REAL_KINDS:
            is_timed = is_epoch(level.to_numpy(np.float64, na_value=np.nan))
        else:
            sample = level[evenly(np.flatnonzero(level.notna()), N_SAMPLED)].to_numpy()
            is_timed = holds_times(sample) or _spell_epochs(sample)
        if is_timed:
            return nw.from_native(level.to_series().reset_index(drop=True), series_only=True)
    return None


def index_levels(X: Rows) -> list[Any]:
    """The levels of a pandas frame's index, unless it merely counts the rows."""
    index: Any = nw.maybe_get_index(X) if isinstance(X, nw.DataFrame) else None
    if index is None or getattr(index, "stop", YEAR_2001) < YEAR_2001:
        return []
    return [index.get_level_values(level) for level in range(index.nlevels)]


def holds_times(values: np.ndarray, numbers: bool = False) -> bool:
    """Whether most of a sample of these cells are times, or if allowed, ``numbers``."""
    if values.dtype.kind in "mM":
        return True
    if values.dtype.kind in REAL_KINDS:
        return numbers and values.dtype != bool
    sample = [cell for cell in evenly(values, N_SAMPLED).tolist() if not is_absent(cell)]
    read = any_moment if numbers else moment
    n_times = sum(read(cell) is not None for cell in sample)
    return n_times > len(sample) / 2


def _spell_epochs(cells: np.ndarray) -> bool:
    """One cell of text, such as "-", turns a whole column of epoch numbers into text."""
    found = [time.seconds for time in map(any_moment, cells.tolist()) if time is not None]
    return len(found) > len(cells) / 2 and is_epoch(np.array(found))


def read_times(column: np.ndarray | nw.Series[Any], where: str) -> Times:
    """Read a column that is known to be meant as times. Any number counts as one."""
    if isinstance(column, np.ndarray):
        values = column
    else:
        column = without_time_categories(column)
        values = column_values(column)

    if values.dtype.kind in "iuf":
        seconds = epoch_seconds(values.astype(np.float64))
        return Times(seconds, seconds, column, where, is_naive=False, zone="UTC")

    if values.dtype.kind not in "mM":
        cells = values.tolist()
        moments = [any_moment(cell) or NO_MOMENT for cell in cells]
        seconds = np.array([time.seconds for time in moments])
        local = np.array([time.local for time in moments])
        is_naive = all(time.is_naive for time in moments)
        has_text = any(isinstance(cell, str) for cell in cells)
        return Times(seconds, local, column, where, is_naive, is_converted=has_text)

    seconds = _seconds_since_epoch(values)
    if isinstance(column, np.ndarray) or (zone := zone_of(column)) is None:
        return Times(seconds, seconds, column, where, is_naive=True)
    name = zone_name(column)
    local = local_seconds(seconds, zone)
    return Times(seconds, local, column, where, False, name if is_zone_name(name) else None)


def moment(cell: Any) -> Moment | None:
    """The time that a cell holds, or None if it holds no time. A number is none."""
    if isinstance(cell, str):
        parsed = _parse(cell.strip())
        return None if parsed is None else _datetime_moment(parsed)
    cell = getattr(cell, "start_time", cell)  # of a period
    if not isinstance(cell, date | timedelta | np.datetime64 | np.timedelta64) or is_absent(cell):
        return None
    if isinstance(cell, datetime):
        return _datetime_moment(cell)
    is_duration = isinstance(cell, timedelta | np.timedelta64)
    value = np.timedelta64(cell) if is_duration else np.datetime64(cell)  # type: ignore[arg-type]
    seconds = float(_seconds_since_epoch(np.array(value)))
    return Moment(seconds, seconds, is_naive=True)


def _datetime_moment(time: datetime) -> Moment:
    local = (datetime.combine(time.date(), time.time()) - EPOCH).total_seconds()
    offset = time.utcoffset()
    if offset is None:
        return Moment(local, local, True)
    return Moment(local - offset.total_seconds(), local, False)


def any_moment(cell: Any) -> Moment | None:
    """`moment` of a cell that is known to be meant as a time, and so may be a number."""
    if isinstance(cell, str):
        time = moment(cell)
        if time is not None or not NUMBER.fullmatch(cell):
            return time
        cell = float(cell)
    if not isinstance(cell, Real) or isinstance(cell, np.timedelta64):
        return moment(cell)
    if not math.isfinite(cell):
        return None
    seconds = float(epoch_seconds(np.float64(cell)))  # type: ignore[arg-type]
    return Moment(seconds, seconds, is_naive=False)


def epoch_seconds(numbers: Floats) -> Floats:
    """Their size says whether they are in seconds, or in thousandths, millionths or billionths."""
    return numbers / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], numbers)


def is_epoch(numbers: Floats) -> bool:
    """Whether these are all in this century as epoch times, and nearly all in one order."""
    seconds = epoch_seconds(numbers[~np.isnan(numbers)])
    if len(seconds) == 0 or seconds.min() < YEAR_2001 or seconds.max() > YEAR_2100:
        return False
    if len(seconds) == 1:
        return True
    steps = np.diff(seconds)
    n_against, n_along = sorted([np.sum(steps > 0), np.sum(steps < 0)])
    # 2024030118 is an epoch time too, in the year 2034.
    return bool(n_against < n_along / 10) and not are_dates_in_digits(seconds)


def are_dates_in_digits(numbers: Floats) -> bool:
    """Whether a sample of these numbers all read as yyyymmdd, with or without a time of day."""
    sample = evenly(numbers, N_SAMPLED).tolist()
    return all(number.is_integer() and DIGITS.fullmatch(f"{number:.0f}") for number in sample)


def as_datetimes(seconds: Floats) -> np.ndarray:
    return np.datetime64(0, "us") + np.round(seconds * 1e6) * np.timedelta64(1, "us")


def as_datetime(seconds: float, zone: str | None) -> datetime | None:
    """One time in this zone, or a naive one if there is no zone."""
    if math.isnan(seconds):
        return None
    if zone is None:
        return EPOCH + timedelta(seconds=seconds)
    return datetime.fromtimestamp(seconds, ZoneInfo(zone))


def _parse(text: str) -> datetime | None:
    """ISO 8601 as it stands, and the other `DATES` once they are rewritten in it."""
    if text[4:5] == text[7:8] == "-":
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    match = next(filter(None, (form.match(text) for form in DATES)), None)
    if match is None:
        return None
    time_of_day = text[match.end() :].strip(" ,T") or "00:00"
    # ISO 8601 wants two digits for the hour, and colons where some countries write full stops.
    clock = CLOCK.match(time_of_day)
    if clock is not None:
        with_colons = f"{clock['hour']:0>2}:{clock['minute']}:{clock['second'] or '00'}"
        time_of_day = with_colons + time_of_day[clock.end() :]
    month = match["month"].lower()
    try:
        month_number = int(month) if month.isdigit() else MONTHS.index(month) + 1
        day = date(int(match["year"]), month_number, int(match["day"]))
        return datetime.fromisoformat(f"{day} {time_of_day}")
    except ValueError:
        return None


def _seconds_since_epoch(values: np.ndarray) -> Floats:
    if values.dtype.kind == "M":
        values = values.astype("datetime64[us]")
    return (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s")
