"""The one recogniser of times: parsed ones, dates, periods, durations, text and epoch numbers.

Text that could mean more than one date, such as 01/02/2024, is not guessed at.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import Frame, Rows, column_values
from svdd.inputs.numbers import is_absent
from svdd.runtime.arrays import Floats

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
DATES = [  # the forms that have one meaning
    re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)"),
    re.compile(r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})"),
    re.compile(r"(?P<day>\d\d?)[- ](?P<month>[A-Za-z]{3})[a-z]*[- ](?P<year>\d{4})"),
    re.compile(r"(?P<month>[A-Za-z]{3})[a-z]* (?P<day>\d\d?),? (?P<year>\d{4})"),
]
EPOCH, SECOND = datetime(1970, 1, 1), np.timedelta64(1, "s")
YEAR_2001, YEAR_2100 = 1e9, 4.1e9  # in epoch seconds


class Times(NamedTuple):
    """In seconds, with NaN for a row that has none."""

    seconds: Floats
    local: Floats  # as the clock on the wall shows them
    shown: np.ndarray | nw.Series[Any]  # as a table of events or a chart gives them


def find_times(X: Rows, clocks: Sequence[int] | None = None, index: bool = True) -> Times | None:
    """A frame's ``index`` of times, or else the first of the columns ``clocks`` that holds any.

    By default those are the frame's columns that are not numeric.
    """
    if not isinstance(X, nw.DataFrame):
        return next(filter(None, (read_times(X[:, i]) for i in clocks or ())), None)
    if index and (level := time_index(X)) is not None:
        return read_times(level)
    if clocks is None:
        clocks = [i for i, dtype in enumerate(X.schema.values()) if not dtype.is_numeric()]
    return next(filter(None, (read_times(X.get_column(X.columns[i])) for i in clocks)), None)


def time_index(frame: Frame) -> nw.Series[Any] | None:
    """The first level of a pandas frame's index that holds times."""
    for level in _levels(nw.maybe_get_index(frame)):
        is_numeric = level.dtype.kind in "biuf"
        if (
            is_epoch(np.asarray(level, float))
            if is_numeric
            else any(map(moment, level.dropna()[:1]))
        ):
            return nw.from_native(level.to_series().reset_index(drop=True), series_only=True)
    return None


def _levels(index: Any) -> Iterator[Any]:
    if index is not None and getattr(index, "stop", YEAR_2001) >= YEAR_2001:  # not mere positions
        yield from map(index.get_level_values, range(index.nlevels))


def read_times(column: np.ndarray | nw.Series[Any]) -> Times | None:
    """None unless the column holds times. Any number counts as one."""
    values = column if isinstance(column, np.ndarray) else column_values(column)
    if values.dtype.kind in "iuf":
        return Times(seconds := epoch_seconds(values.astype(np.float64)), seconds, column)
    if values.dtype.kind in "mM":
        seconds = local = _since_epoch(values)
        if isinstance(column, nw.Series) and getattr(column.dtype, "time_zone", None):
            local = _since_epoch(column.dt.replace_time_zone(None).to_numpy())
        return Times(seconds, local, column)
    cells = values.tolist()
    some = [cell for cell in cells[:: len(cells) // 20 + 1] if not is_absent(cell)]
    if 2 * sum(moment(cell) is not None for cell in some) <= len(some):
        return None
    seconds, local = np.array([moment(cell) or (np.nan, np.nan) for cell in cells]).T
    if any(isinstance(cell, str) for cell in cells):
        return Times(seconds, local, as_datetimes(seconds))
    return Times(seconds, local, column)


def moment(cell: Any) -> tuple[float, float] | None:
    """One time in seconds, and on the wall clock. None if it is no time."""
    if isinstance(cell, str):
        with suppress(ValueError):
            cell = _parse(cell.strip())
    cell = getattr(cell, "start_time", cell)  # of a period
    if not isinstance(cell, date | timedelta | np.datetime64 | np.timedelta64) or cell != cell:
        return None
    if isinstance(cell, datetime):
        local = (datetime.combine(cell.date(), cell.time()) - EPOCH).total_seconds()
        return local - (cell.utcoffset() or timedelta()).total_seconds(), local
    return (seconds := float(_since_epoch(np.array(_as_numpy(cell))))), seconds


def any_moment(cell: Any) -> tuple[float, float] | None:
    """`moment` of a cell that is known to be meant as a time, and so may be a number."""
    if isinstance(cell, Real) and not isinstance(cell, np.timedelta64) and cell == cell:
        return (seconds := float(epoch_seconds(np.float64(cell)))), seconds  # type: ignore[arg-type]
    return moment(cell)


def epoch_seconds(numbers: Floats) -> Floats:
    """Their size says whether they are in seconds, or in thousandths, millionths or billionths."""
    return numbers / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], numbers)


def is_epoch(numbers: Floats) -> bool:
    """Whether these are all in this century as epoch times, and nearly all in one order."""
    seconds = epoch_seconds(numbers[numbers == numbers])
    if len(seconds) == 0 or seconds.min() < YEAR_2001 or seconds.max() > YEAR_2100:
        return False
    rises, falls = np.sum(np.diff(seconds) > 0), np.sum(np.diff(seconds) < 0)
    return bool(len(seconds) == 1 or 10 * min(rises, falls) < max(rises, falls))


def as_datetimes(seconds: Floats) -> np.ndarray:
    return np.datetime64(0, "us") + np.round(seconds * 1e6) * np.timedelta64(1, "us")


def _parse(text: str) -> datetime:
    if text[4:5] == text[7:8] == "-":
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    for form in DATES:
        if match := form.match(text):
            name, clock = match["month"].lower(), text[match.end() :].strip(" ,T") or "00:00"
            month = int(name) if name.isdigit() else MONTHS.index(name) + 1
            day = date(int(match["year"]), month, int(match["day"]))
            return datetime.fromisoformat(f"{day} {'0' * (clock[1:2] == ':')}{clock}")
    raise ValueError(text)


def _as_numpy(cell: Any) -> np.datetime64 | np.timedelta64:
    is_duration = isinstance(cell, timedelta | np.timedelta64)
    return np.timedelta64(cell) if is_duration else np.datetime64(cell)


def _since_epoch(values: np.ndarray) -> Floats:
    values = values.astype("datetime64[us]") if values.dtype.kind == "M" else values
    return (values - np.zeros((), values.dtype)) / SECOND
