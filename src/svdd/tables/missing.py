"""*Sentinels*: the numbers and words, such as -999, that a log writes for a missing reading."""

from collections.abc import Iterable

import numpy as np

from svdd.inputs.containers import column_values
from svdd.inputs.numbers import CellError
from svdd.inputs.times import Times
from svdd.runtime.arrays import Floats, Mask
from svdd.tables.cells import Entry, entry, is_blank, is_listed, is_status, is_word, number

MissingValues = float | str | Iterable[float | str] | None


def as_sentinels(missing_values: MissingValues) -> list[Entry]:
    """The parameter as a list of numbers, and of the words that spell none."""
    if isinstance(missing_values, set | frozenset):
        missing_values = list(missing_values)
    given = np.ravel(np.array(missing_values, object)).tolist()
    if not all(isinstance(value, str | int | float | np.number | None) for value in given):
        raise ValueError(f"missing_values must be numbers or words, but got {missing_values!r}.")
    entries = [value for value in map(entry, given) if not is_blank(value)]
    return [value if is_word(value) else number(value) for value in entries]


def numeric_sentinels(sentinels: list[Entry]) -> Floats:
    """Those that are numbers, each as it is and as a table of float32 would hold it."""
    numbers = np.array([value for value in sentinels if not isinstance(value, str)])
    with np.errstate(over="ignore"):
        rounded = numbers.astype(np.float32)
    return np.union1d(numbers, rounded[np.isfinite(rounded)])


def is_sentinel(values: Floats, sentinels: list[Entry]) -> Mask:
    return np.isin(values, numeric_sentinels(sentinels))


def check_missing_times(times: Times, sentinels: list[Entry]) -> None:
    """Refuse a cell among the times that holds neither a time nor a mark for a missing one."""
    rows = np.flatnonzero(np.isnan(times.seconds))
    if len(rows) == 0:
        return
    column = times.original
    cells = column if isinstance(column, np.ndarray) else column_values(column)
    for row in rows.tolist():
        check_missing_time(cells[row], sentinels, times.where, row)


def check_missing_time(cell: object, sentinels: list[Entry], where: str, row: int) -> None:
    """Check a cell that gave no time. Text such as "Total" marks a row that is no reading."""
    if not isinstance(cell, str):
        return
    value = entry(cell)
    if is_blank(value) or value == "NaT" or is_status(value) or is_listed(value, sentinels):
        return
    raise CellError(
        f"X holds {value!r}, which is no clear time, in {where}",
        row,
        "If the row is a total, a heading or a note, drop it. Otherwise parse the times, or list "
        "the text in missing_values.",
    )
