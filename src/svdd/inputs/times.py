"""Find a frame's times, parsed or as ISO 8601 text. Other text could mean more than one date."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import Frame, Rows

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def find_times(X: Rows) -> nw.Series[Any] | None:
    """A frame's index of times, or else its first column of them."""
    if not isinstance(X, nw.DataFrame):
        return None
    if (index := time_index(X)) is not None:
        return index
    others = (X.get_column(name) for name, dtype in X.schema.items() if not dtype.is_numeric())
    return next((times for column in others if (times := _as_times(column)) is not None), None)


def time_index(frame: Frame) -> nw.Series[Any] | None:
    """A pandas frame's index, if it holds times."""
    index = nw.maybe_get_index(frame)
    if index is not None and hasattr(index, "to_timestamp") and index.dtype.kind == "O":
        index = index.to_timestamp()  # periods
    if index is None or index.dtype.kind not in "mMO":
        return None
    series = nw.from_native(index.to_series(), series_only=True)
    return _as_times(series) if index.dtype.kind == "O" else series


def parse_time(cell: object) -> datetime | None:
    """The time that a text gives. One with an offset becomes UTC."""
    if isinstance(cell, str) and ISO_DATE.match(cell):
        with suppress(ValueError):
            time = datetime.fromisoformat(cell)
            return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    return None


def _as_times(column: nw.Series[Any]) -> nw.Series[Any] | None:
    if isinstance(column.dtype, nw.Datetime | nw.Date):
        return column
    if column.dtype != nw.String or not any(map(parse_time, column.drop_nulls()[:1].to_list())):
        return None
    times = np.array([parse_time(cell) for cell in column.to_list()], "datetime64[us]")
    return nw.new_series("time", times, backend=column.implementation)
