"""The one recogniser of times: parsed ones, dates, periods, durations, text and epoch numbers.

Text that could mean more than one date, such as 01/02/2024, is not guessed at.
"""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from numbers import Real
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import Frame, Rows, column_values
from svdd.inputs.numbers import is_absent
from svdd.inputs.zones import is_zone_name, local_seconds, zone_name, zone_of
from svdd.runtime.arrays import Floats, Indices

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
DATES = [  # the forms that have one meaning
    re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)"),
    re.compile(r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})"),
    re.compile(r"(?P<day>\d\d?)[- ](?P<month>[A-Za-z]{3})[a-z]*[- ](?P<year>\d{4})"),
    re.compile(r"(?P<month>[A-Za-z]{3})[a-z]* (?P<day>\d\d?),? (?P<year>\d{4})"),
]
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
    """A frame's ``index`` of times, or else the first of these columns that holds any.

    By default they are the frame's columns that are not numeric.
    """
    candidates: Iterator[np.ndarray | nw.Series[Any]]
    if isinstance(X, nw.DataFrame):
        level = time_index(X) if index else None
        if level is not None:
            return read_times(level)
        if columns is None:
            columns = [i for i, dtype in enumerate(X.schema.values()) if not dtype.is_numeric()]
        candidates = (X.get_column(X.columns[i]) for i in columns)
    else:
        candidates = (X[:, i] for i in columns or ())
    return next(filter(None, map(read_times, candidates)), None)


def time_index(frame: Frame) -> nw.Series[Any] | None:
    """The first level of a pandas frame's index that holds times."""
    for level in index_levels(frame):
        if level.dtype.kind in "biuf":
            holds_times = is_epoch(level.to_numpy(np.float64, na_value=np.nan))
        else:
            holds_times = any(map(moment, level.dropna()[:1]))
        if holds_times:
            return nw.from_native(level.to_series().reset_index(drop=True), series_only=True)
    return None


def index_levels(X: Rows) -> list[Any]:
    """The levels of a pandas frame's index, unless it merely counts the rows."""
    index: Any = nw.maybe_get_index(X) if isinstance(X, nw.DataFrame) else None
    if index is None or getattr(index, "stop", YEAR_2001) < YEAR_2001:
        return []
    return [index.get_level_values(level) for level in range(index.nlevels)]


def read_times(column: np.ndarray | nw.Series[Any]) -> Times | None:
    """None unless the column holds times. Any number counts as one."""
    values = column if isinstance(column, np.ndarray) else column_values(column)
    if values.dtype.kind in "iuf":
        seconds = epoch_seconds(values.astype(np.float64))
        return Times(seconds, seconds, column, is_naive=False, zone="UTC")
    if values.dtype.kind not in "mM":
        return _read_cells(values.tolist(), column)

    seconds = _seconds_since_epoch(values)
    zone = None if isinstance(column, np.ndarray) else zone_of(column)
    if zone is None or isinstance(column, np.ndarray):
        return Times(seconds, seconds, column, is_naive=True)
    name = zone_name(column)
    name = name if is_zone_name(name) else None
    return Times(seconds, local_seconds(seconds, zone), column, is_naive=False, zone=name)


def _read_cells(cells: list[Any], column: np.ndarray | nw.Series[Any]) -> Times | None:
    """Text or objects, if most of a sample of them are times."""
    sample = [cell for cell in cells[:: len(cells) // 20 + 1] if not is_absent(cell)]
    n_times = sum(moment(cell) is not None for cell in sample)
    if n_times <= len(sample) / 2:
        return None
    seconds, local, is_naive = np.array([moment(cell) or NO_MOMENT for cell in cells]).T
    has_text = any(isinstance(cell, str) for cell in cells)
    return Times(seconds, local, column, bool(is_naive.all()), is_converted=has_text)


def moment(cell: Any) -> Moment | None:
    """The time that a cell holds, or None if it holds no time. A number is none."""
    if isinstance(cell, str):
        cell = _parse(cell.strip())
    cell = getattr(cell, "start_time", cell)  # of a period
    if not isinstance(cell, date | timedelta | np.datetime64 | np.timedelta64) or is_absent(cell):
        return None
    if isinstance(cell, datetime):
        local = (datetime.combine(cell.date(), cell.time()) - EPOCH).total_seconds()
        offset = cell.utcoffset()
        if offset is None:
            return Moment(local, local, is_naive=True)
        return Moment(local - offset.total_seconds(), local, is_naive=False)
    is_duration = isinstance(cell, timedelta | np.timedelta64)
    value = np.timedelta64(cell) if is_duration else np.datetime64(cell)  # type: ignore[arg-type]
    seconds = float(_seconds_since_epoch(np.array(value)))
    return Moment(seconds, seconds, is_naive=True)


def any_moment(cell: Any) -> Moment | None:
    """`moment` of a cell that is known to be meant as a time, and so may be a number."""
    if not isinstance(cell, Real) or isinstance(cell, np.timedelta64):
        return moment(cell)
    if math.isnan(cell):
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
    steps = np.diff(seconds)
    against, along = sorted([np.sum(steps > 0), np.sum(steps < 0)])
    return bool(len(seconds) == 1 or 10 * against < along)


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
    if time_of_day[1:2] == ":":
        time_of_day = f"0{time_of_day}"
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
