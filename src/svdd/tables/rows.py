"""Read one row that is pushed to a stream, as a batch would read it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from svdd.inputs.containers import as_frame
from svdd.inputs.numbers import REAL_KINDS, describe, is_absent
from svdd.inputs.times import NO_MOMENT, Moment, any_moment, as_datetime, is_epoch, moment
from svdd.runtime.arrays import Floats
from svdd.tables.columns import Columns
from svdd.tables.missing import check_missing_time


class Row(NamedTuple):
    values: Floats  # of shape (1, n), as `Columns.read` gives them
    time: Moment  # NaN if the row has none
    shown: object  # that time as an event gives it, or None
    label: object  # its label in a pandas index, or None


def read_row(row: Any, time: object, columns: Columns, names: list[Any]) -> Row:
    """Read a row by ``names``, which are the history's, or in their order if it has no names.

    ``time`` is the caller's word on the row's time, and comes before any that the row holds.
    """
    row, label = _split_label(row, names)
    other_cells = []
    if isinstance(row, Mapping):
        other_cells = _possible_times(row, columns, names)
        row = _in_order(row, columns, names)
    cells = _as_cells(row, len(names))
    values = columns.read(cells, names)

    if time is None and label is None and not other_cells and not len(columns.clocks):
        return Row(values, NO_MOMENT, None, None)
    for cell, found in _times(time, label, cells, other_cells, columns, names):
        if found is not None:
            return Row(values, found, _shown(cell, found, columns), label)
    return Row(values, NO_MOMENT, None, label)


def _split_label(row: Any, names: list[Any]) -> tuple[Any, object]:
    """The row as a mapping if its cells have names that count, and its label in an index."""
    has_names = isinstance(names[0], str)
    if isinstance(row, dict | list):
        return row, None

    if isinstance(row, np.ndarray | np.void):
        if row.dtype.names is None or row.size != 1:
            return row, None
        record = np.ravel(row)[0]
        cells = dict(zip(row.dtype.names, record, strict=True))
        return (cells if has_names else list(cells.values())), None

    if isinstance(row, tuple) and hasattr(row, "_fields"):
        cells, label = _named_tuple(row, names)
        return (cells if has_names else list(cells.values())), label

    frame = as_frame(row) if hasattr(row, "columns") else None
    if frame is not None:
        if len(frame) != 1:
            raise ValueError(f"push takes one row, but got a frame of {len(frame)}.")
        label = row.index[0] if frame.implementation.is_pandas_like() else None
        return frame.rows(named=True)[0], label

    if hasattr(row, "keys") and not isinstance(row, Mapping):  # a pandas Series
        cells = dict(zip(row.keys().tolist(), row.tolist(), strict=True))
        is_named = has_names or cells.keys() == set(names)
        return (cells if is_named else row.tolist()), row.name
    return row, None


def _named_tuple(row: Any, names: list[Any]) -> tuple[dict[Any, Any], object]:
    """Its cells by name, and the label that pandas' ``itertuples`` puts first."""
    cells = row._asdict()
    label = None if "Index" in names else cells.pop("Index", None)
    # A field must be an identifier, so itertuples calls any other column by its place: "_3".
    first_place = len(row) - len(cells)
    by_place = {f"_{place}": name for place, name in enumerate(names, first_place)}
    return {by_place.get(field, field): cell for field, cell in cells.items()}, label


def _in_order(row: Mapping[Any, Any], columns: Columns, names: list[Any]) -> list[Any]:
    # A misspelt name must not pass for a missing reading.
    for position in columns.required:
        if names[position] not in row:
            raise ValueError(
                f"The row has no {names[position]!r}. Give None for a missing reading."
            )
    return [row.get(name, np.nan) for name in names]


def _possible_times(row: Mapping[Any, Any], columns: Columns, names: list[Any]) -> list[Any]:
    """A history may have had its times in an index, so any cell may hold them now."""
    ignored = [names[position] for position in columns.given_ignored]
    return [
        cell for name, cell in row.items() if not isinstance(cell, float) and name not in ignored
    ]


def _as_cells(row: Any, n_columns: int) -> np.ndarray:
    cells = np.asarray(row)
    if cells.dtype.kind not in REAL_KINDS:
        cells = np.asarray(row, object)  # or one text would turn every cell into text
    if cells.shape not in ((n_columns,), (1, n_columns)):
        raise ValueError(f"push takes one row of {n_columns} values, but got shape {cells.shape}.")
    return cells.reshape(1, n_columns)


def _times(
    time: object,
    label: object,
    cells: np.ndarray,
    other_cells: list[Any],
    columns: Columns,
    names: list[Any],
) -> Iterator[tuple[object, Moment | None]]:
    """Each place that may hold the row's time, with what it holds, in a batch's order of choice."""
    if not is_absent(time):
        found = any_moment(time)
        if found is None:
            raise TypeError(f"time must be a time, a duration or a number, but got {time!r}.")
        yield time, found

    if columns.given_clocks:
        yield from _own_time(cells, columns, names)
    for level in label if isinstance(label, tuple) else [label]:
        yield level, _time_in_index(level)
    yield from _own_time(cells, columns, names)
    yield from ((cell, moment(cell)) for cell in other_cells)


def _own_time(
    cells: np.ndarray, columns: Columns, names: list[Any]
) -> Iterator[tuple[object, Moment | None]]:
    """The cell in the column that gave the history its times, if there is one."""
    for position in columns.ranked_clocks[:1]:
        cell = cells[0, position]
        found = any_moment(cell)
        if found is None:
            check_missing_time(cell, columns.missing, describe(position, names), row=0)
        yield cell, found


def _time_in_index(label: object) -> Moment | None:
    """A number there is a time only if it is an epoch of this century."""
    found = moment(label)
    if found is not None:
        return found
    found = any_moment(label)
    return found if found and is_epoch(np.array([found.seconds])) else None


def _shown(cell: object, time: Moment, columns: Columns) -> object:
    """As `Times.take` has it for a batch."""
    if columns.timing.is_zone_given:
        return as_datetime(time.seconds, columns.timing.zone)
    if isinstance(cell, str):
        return as_datetime(time.seconds, None if time.is_naive else "UTC")
    return cell
