"""What the cells of an exported table hold: numbers, words, times, or nothing."""

import math
import re
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import Rows
from svdd.inputs.numbers import REAL_KINDS, is_absent
from svdd.runtime.arrays import Floats, Indices, Mask

TIME = re.compile(
    r"\d{1,4}[-/.:]\d{1,2}[-/.:]\d{1,4}(?!\d)"  # 2020-03-09, 10/03/2004, 18.00.00
    r"|(?<!\d)\d{1,2}:\d{2}(?!\d)"  # 9:30
    r"|\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d{1,2},? \d{4}"  # 9-Mar-20, Mar 9, 2020
)


class Cells(NamedTuple):
    """One column, as its different entries and each row's position among them."""

    entries: list[float | str]  # NaN for a cell that holds nothing
    positions: Indices

    @classmethod
    def of(cls, column: np.ndarray) -> "Cells":
        seen: dict[float | str, int] = {}
        entries = map(entry, column.tolist())
        positions = [seen.setdefault(value, len(seen)) for value in entries]
        return cls(list(seen), np.array(positions, np.intp))

    @property
    def words(self) -> list[str]:
        return [value for value in self.entries if isinstance(value, str)]

    def numbers(self) -> Floats:
        """Each row's number, or NaN where it has none."""
        values = [math.nan if isinstance(value, str) else value for value in self.entries]
        return np.array(values)[self.positions]

    def first_row(self, value: float | str) -> int:
        return int(np.argmax(self.positions == self.entries.index(value)))


def entry(cell: object) -> float | str:
    """A cell as a number if it is or spells one, as the one NaN if it is blank, or else as text."""
    if isinstance(cell, dict | list | set | tuple | np.ndarray):
        raise TypeError(f"argument must be a string or a real number, not {type(cell).__name__}")
    if not isinstance(cell, Real | np.bool_):
        text = "" if is_absent(cell) else str(cell).strip()
        try:
            cell = float(text)
        except ValueError:  # stray separators and dashes are blank too
            return text if text.strip(",;|-–—_?. \t") else math.nan  # noqa: RUF001
    return float(cell) if cell == cell else math.nan


def is_time(words: Sequence[str]) -> bool:
    """Whether most of these words are dates or times of day."""
    sample = words[:: len(words) // 100 + 1]
    return 2 * sum(bool(TIME.search(word)) for word in sample) > len(sample)


def raw_columns(X: Rows, positions: Sequence[int]) -> Iterator[np.ndarray]:
    """Some columns of a frame or dense array: numeric where they can be, or else as objects."""
    if not isinstance(X, nw.DataFrame):
        yield from (X[:, position] for position in positions)
        return
    names = X.columns
    for position in positions:
        series = X.get_column(names[position])
        values = series.to_numpy()
        yield values if values.dtype.kind in REAL_KINDS + "mM" else values.astype(object)


def has_two_values(values: Floats) -> Mask:
    """Which columns have at most two different readings, as switches do."""
    return ~((values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))).any(axis=0)


def carried_forward(values: Floats) -> Floats:
    """The readings less their column's first, with the last one standing in each gap."""
    is_present, everything = values == values, np.arange(values.shape[1])
    firsts = is_present.argmax(axis=0)
    if not is_present.all():
        places = np.where(is_present, np.arange(len(values))[:, None], firsts)
        return np.nan_to_num(
            values[np.maximum.accumulate(places), everything] - values[firsts, everything]
        )
    return values - values[0]
