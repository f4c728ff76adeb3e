"""Refuse a frame that holds more of its file than the readings, or was read with wrong settings."""

import re
from collections.abc import Collection
from typing import Any, NoReturn

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import Frame, Rows, column_values
from svdd.inputs.times import holds_times, index_levels, is_epoch
from svdd.runtime.arrays import Mask
from svdd.tables.cells import Cells, is_status, is_word, raw_columns

TOP_ROWS = 30  # a header stands in the first third of these


def check_layout(X: Rows, given: Collection[int]) -> None:
    """Check a history. The user has ``given`` roles to some columns, and so has seen them."""
    if not isinstance(X, nw.DataFrame):
        return
    _check_first_line(X)
    _check_separator(X[:TOP_ROWS])
    _check_header(X[:TOP_ROWS])
    if X.shape[1] - 1 not in given and _may_be_shifted(X) and _index_holds_a_field(X):
        _refuse_shifted(X)
    _check_totals(X)


def check_times_in_place(X: Rows) -> None:
    """Check later rows, of a log whose history had its times in the first column."""
    if not isinstance(X, nw.DataFrame) or not _may_be_shifted(X):
        return
    (first_column,) = raw_columns(X, [0])
    if _holds_any_times(index_levels(X)[0].to_numpy()) and not _holds_any_times(first_column):
        _refuse_shifted(X)


def _check_first_line(X: Frame) -> None:
    line = str(X.columns[0])
    if line.lower().startswith("sep="):
        raise ValueError(f"The file begins with a line {line!r}. Read it with skiprows=1.")
    if line.startswith(("```", "~~~")):
        raise ValueError(
            f"The file begins with {line!r}, the fence of a block of Markdown. Delete its first "
            "and last lines."
        )


def _check_separator(top: Frame) -> None:
    """A separator that was not used shows both in a column's name and in its cells."""
    for position, name in enumerate(map(str, top.columns)):
        for mark in ";\t|,":
            if mark not in name:
                continue
            (column,) = raw_columns(top, [position])
            is_in_cells = any(mark in word for word in _cells(column, name).words)
            # Decimal commas may have scattered the cells, and left only the header in one piece.
            is_whole_header = top.shape[1] == 1 and mark in ";\t"
            if is_in_cells or is_whole_header:
                raise ValueError(
                    f"X has {mark!r} in the name of column {name!r}. The file seems to need "
                    f"sep={mark!r} when it is read."
                )


def _check_header(top: Frame) -> None:
    """Below a title, the true header is the row with words in most of the numeric columns."""
    # If the first line has too few fields, pandas puts the leading ones in the index.
    levels = _unnamed_levels(top)
    columns = [level.to_numpy() for level in levels if level.dtype.kind == "O"]
    names = ["index"] * len(columns) + top.columns
    columns += raw_columns(top, range(top.shape[1]))

    headings = [_headings(column, name) for column, name in zip(columns, names, strict=True)]
    numeric = [is_heading for is_heading in headings if is_heading is not None]
    # One word is never enough: it may be a status that is not known here.
    rows = np.flatnonzero(np.sum(numeric, axis=0) > max(len(numeric), 1) / 2)
    if len(rows):
        examples = [column[rows[-1]] for column in columns[:4]]
        raise ValueError(
            f"Row {rows[-1]} of X holds text in most of the numeric columns, such as "
            f"{np.array(examples, object).tolist()}. It seems to be a header or a row of units. "
            "Read the file with skiprows or header, so that only readings remain."
        )


def _headings(column: np.ndarray, name: str) -> Mask | None:
    """The rows that hold a word, in a column that is numeric further down. None for any other."""
    if column.dtype != object:
        starts_with_number = column.dtype.kind in "iuf" and not np.isnan(column[0])
        return np.zeros(len(column), bool) if starts_with_number else None
    cells = _cells(column, name)
    words = np.array([is_word(value) for value in cells.entries])[cells.positions]
    statuses = np.array([is_status(value) for value in cells.entries])[cells.positions]
    below = slice(len(column) // 3, None)
    if words[below].any() or not np.isfinite(cells.numbers()[below]).any():
        return None
    return words & ~statuses


def _may_be_shifted(X: Frame) -> bool:
    """If rows end in a separator and the header does not, pandas shifts every column to the left.

    For each such separator, a field becomes an index without a name, and a last column is empty.
    """
    n_moved = len(_unnamed_levels(X))
    if n_moved == 0:
        return False
    return all(X.get_column(name).is_null().all() for name in X.columns[-n_moved:])


ROW_LABEL = re.compile(r"(\b|_)(date|time|datetime|timestamp|id|index|row)(\b|_)", re.IGNORECASE)


def _index_holds_a_field(X: Frame) -> bool:
    """Row numbers and parsed times are ordinary in an index without a name. Nothing else is."""
    index = _unnamed_levels(X)[0]
    if index.dtype.kind in "iu":
        numbers = index.to_numpy(np.float64, na_value=np.nan)
        mostly_counts = np.mean(np.diff(numbers) == 1) > 0.5 if len(numbers) > 1 else True
        if is_epoch(numbers) or not (index.is_unique or mostly_counts):
            return True
    elif not holds_times(index.to_numpy()) or isinstance(index[0], str):
        return True
    # The first column has kept the name that belongs to the index, above a sensor's readings.
    (first_column,) = raw_columns(X, [0])
    is_sensor = first_column.dtype.kind == "f" and not _holds_any_times(first_column)
    return is_sensor and bool(ROW_LABEL.search(str(X.columns[0])))


def _refuse_shifted(X: Frame) -> NoReturn:
    raise ValueError(
        f"The last column of X, {X.columns[-1]!r}, is empty, and its index has no name and holds "
        f"values such as {str(_unnamed_levels(X)[0][0])!r}. The file's rows seem to end in a "
        "separator, so that each column stands under the name of the one before it. Read the file "
        "with index_col=False. If X is as you mean it, give its index a name."
    )


MIN_SUMMED = 5  # readings other than 0; fewer may add up to the next one by chance
ROUNDED_SUM = 1e-3  # relative; a spreadsheet adds up digits that its export leaves out


def _check_totals(X: Frame) -> None:
    """A last row that sums most of the columns above it is a total, in whatever language."""
    summed = []
    n_compared = 0
    for name, dtype in X.schema.items():
        if not dtype.is_numeric():
            continue
        column = column_values(X.get_column(name))
        if column.dtype.kind not in "iuf" or np.isnan(column[-1]):
            continue
        above = np.nan_to_num(column[:-1].astype(np.float64), posinf=0.0, neginf=0.0)
        if np.count_nonzero(above) < MIN_SUMMED:
            continue
        n_compared += 1
        with np.errstate(over="ignore"):
            total = above.sum()
        is_beyond_readings = abs(total) > np.abs(above).max()  # or centred data could match
        if is_beyond_readings and np.isclose(column[-1], total, ROUNDED_SUM, atol=0):
            summed.append(name)
    if summed and len(summed) >= n_compared / 2:
        raise ValueError(
            f"Row {len(X) - 1} of X, the last, holds the sum of the rows above it in {summed[:4]}. "
            "It seems to be a row of totals. Drop it, so that only readings remain."
        )


def _unnamed_levels(X: Frame) -> list[Any]:
    return [level for level in index_levels(X) if level.name is None]


def _holds_any_times(column: np.ndarray) -> bool:
    if column.dtype.kind in "iuf":
        return is_epoch(column.astype(np.float64))
    return holds_times(column)


def _cells(column: np.ndarray, name: str) -> Cells:
    return Cells.of(column, where=f"column {name!r}")
