"""What the cells of an exported table hold: numbers, text, or nothing."""

import math
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import Rows, column_values
from svdd.inputs.numbers import REAL_KINDS, CellError, is_absent, separator_advice
from svdd.runtime.arrays import Floats, Indices, Mask

type Entry = float | str  # NaN for a cell that holds nothing
TRUTHS = {"true": 1.0, "false": 0.0}
MINUS_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")


class Cells(NamedTuple):
    """One column, as its different entries and each row's position among them."""

    entries: list[Entry]
    positions: Indices

    @classmethod
    def of(cls, column: np.ndarray, missing: Sequence[Entry] = (), where: str = "") -> Cells:
        """Codes in ``missing`` count as nothing. Errors say ``where`` the column is."""
        seen: dict[Entry, int] = {}
        try:
            positions = [seen.setdefault(value, len(seen)) for value in map(entry, column.tolist())]
        except TypeError as error:
            raise TypeError(f"In {where} of X: {error}. Drop the column.") from None
        entries = [
            math.nan if missing and (e in missing or number(e) in missing) else e for e in seen
        ]
        return cls(entries, np.array(positions, np.intp))

    @property
    def values(self) -> list[Entry]:
        return [value for value in self.entries if value == value]

    @property
    def words(self) -> list[str]:
        """The texts that spell no number."""
        return [e for e in self.entries if isinstance(e, str) and number(e) != number(e)]

    def numbers(self) -> Floats:
        """Each row's number, or NaN where it has none."""
        return np.array(list(map(number, self.entries)))[self.positions]

    def readings(self, where: str) -> Floats:
        """A sensor's numbers. A word is a gap, unless a digit shows that it may hide a reading."""
        for word in self.words:
            if any(map(str.isdigit, word)) and word != "#DIV/0!":
                advice = separator_advice(where, word)
                fault = f"X holds {word!r} in {'' if advice else 'numeric '}{where}"
                mend = advice or "Make it a plain number, or list it in missing_values."
                raise CellError(fault, self.first_row(word), mend)
        return self.numbers()

    def labels(self, levels: list[Entry]) -> Floats:
        """Each row's position among a mode's values; one past them for another, NaN for a gap.

        Texts must be spelt alike. A number, whose spelling is lost, matches any text for it.
        """
        places: dict[Entry, int] = {value: i for i, value in enumerate(levels)}
        as_numbers: dict[Entry, int] = {number(value): i for value, i in places.items()} | places
        found = [
            places.get(e, places.get(number(e), len(levels)))
            if isinstance(e, str)
            else as_numbers.get(e, len(levels))
            for e in self.entries
        ]
        return np.where([e == e for e in self.entries], found, np.nan)[self.positions]

    def first_row(self, value: Entry) -> int:
        return int(np.argmax(self.positions == self.entries.index(value)))


def entry(cell: object) -> Entry:
    """A cell as a number or as stripped text, or as the one NaN if it is blank."""
    if isinstance(cell, dict | list | set | tuple | np.ndarray):
        raise TypeError(f"argument must be a string or a real number, not {type(cell).__name__}")
    if isinstance(cell, Real | np.bool_):
        return float(cell) if cell == cell else math.nan
    text = "" if is_absent(cell) else str(cell).strip()
    is_filler = text.strip(",;|-–—_?. \t").lower() in ("", "nan")  # noqa: RUF001
    return math.nan if is_filler else text


def number(value: Entry) -> float:
    """The number that an entry is or spells, or else NaN."""
    try:
        return float(value)
    except ValueError:
        text = str(value).translate(MINUS_SIGNS)
        return number(text) if text != value else TRUTHS.get(text.lower(), math.nan)


def is_blank(value: Entry) -> bool:
    return isinstance(value, float) and math.isnan(value)


def is_word(value: Entry) -> bool:
    """Whether this is a text that spells no number."""
    return isinstance(value, str) and math.isnan(number(value))


def raw_columns(X: Rows, positions: Sequence[int]) -> Iterator[np.ndarray]:
    """Some columns of a frame or dense array: numeric where they can be, or else as objects."""
    if not isinstance(X, nw.DataFrame):
        yield from (X[:, position] for position in positions)
        return
    names = X.columns
    for position in positions:
        values = column_values(X.get_column(names[position]))
        yield values if values.dtype.kind in REAL_KINDS + "mM" else values.astype(object)


def has_two_values(values: Floats) -> Mask:
    """Which columns have at most two different readings, as switches do."""
    return ~((values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))).any(axis=0)


def is_empty(values: Floats) -> Mask:
    """Which rows have no reading."""
    return np.isnan(values).all(axis=1) & (values.shape[1] > 0)


def carried_forward(values: Floats) -> Floats:
    """The readings less their column's first, with the last one standing in each gap."""
    is_present, everything = values == values, np.arange(values.shape[1])
    if is_present.all():
        return values - values[0]
    firsts = is_present.argmax(axis=0)
    latest = np.maximum.accumulate(np.where(is_present, np.arange(len(values))[:, None], firsts))
    return np.nan_to_num(values[latest, everything] - values[firsts, everything])
