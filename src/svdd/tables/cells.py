"""What the cells of an exported table hold: numbers, text, or nothing."""

import math
import re
import unicodedata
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
FILLERS = ",;|-\N{EN DASH}\N{EM DASH}_?. \t"  # a cell of only these is blank
NOTHING = [
    spell(word)
    for word in ("none", "null", "n/a", "na")
    for spell in (str.lower, str.title, str.upper)
]
# What spreadsheets and process historians write where they have no reading.
STATUS = re.compile(
    r"#.*|error|invalid|timeout|(bad|comm|i/o|scan|calc)\b.*|no (data|result|sample)|not connect.*",
    re.IGNORECASE,
)


class Cells(NamedTuple):
    """One column, as its different entries and each row's position among them."""

    entries: list[Entry]
    positions: Indices

    @classmethod
    def of(cls, column: np.ndarray, missing: Sequence[Entry] = (), where: str = "") -> Cells:
        """The sentinels in ``missing`` count as nothing. Errors say ``where`` the column is."""
        seen: dict[Entry, int] = {}
        try:
            positions = [seen.setdefault(value, len(seen)) for value in map(entry, column.tolist())]
        except TypeError as error:
            raise TypeError(f"In {where} of X: {error}. Drop the column.") from None
        entries = list(seen)
        if missing:
            entries = [math.nan if is_listed(value, missing) else value for value in entries]
        return cls(entries, np.array(positions, np.intp))

    @property
    def values(self) -> list[Entry]:
        return [value for value in self.entries if not is_blank(value)]

    @property
    def words(self) -> list[str]:
        return [str(value) for value in self.entries if is_word(value)]

    def numbers(self) -> Floats:
        """Each row's number, or NaN where it has none."""
        return np.array([number(value) for value in self.entries])[self.positions]

    def readings(self, where: str) -> Floats:
        """A sensor's numbers. A word is a gap, unless a digit shows that it may hide a reading."""
        for word in self.words:
            if not any(map(str.isdigit, word)) or word == "#DIV/0!":
                continue
            row = self.first_row(word)
            advice = separator_advice(where, word)
            if advice:
                raise CellError(f"X holds {word!r} in {where}", row, advice)
            remedy = "Make it a plain number, or list it in missing_values."
            raise CellError(f"X holds {word!r} in numeric {where}", row, remedy)
        return self.numbers()

    def labels(self, levels: list[Entry]) -> Floats:
        """Each row's position among a mode's values; one past them for another, NaN for a gap.

        Texts must be spelt alike. A number, whose spelling is lost, matches any text for it.
        """
        unseen = len(levels)
        by_value = {level: i for i, level in enumerate(levels)}
        by_number: dict[Entry, int] = {number(level): i for i, level in enumerate(levels)}

        def label(value: Entry) -> float:
            if is_blank(value):
                return math.nan
            if value in by_value:
                return by_value[value]
            if isinstance(value, str):
                return by_value.get(number(value), unseen)
            return by_number.get(value, unseen)

        return np.array([label(value) for value in self.entries], np.float64)[self.positions]

    def first_row(self, value: Entry) -> int:
        return int(np.argmax(self.positions == self.entries.index(value)))


def entry(cell: object) -> Entry:
    """A cell as a number or as stripped text.

    Every blank cell gives the same object, ``math.nan``, so that a dict counts them as one.
    """
    if isinstance(cell, dict | list | set | tuple | np.ndarray):
        raise TypeError(f"argument must be a string or a real number, not {type(cell).__name__}")
    if isinstance(cell, Real | np.bool_):
        value = float(cell)
        return math.nan if math.isnan(value) else value
    text = "" if is_absent(cell) else str(cell).strip()
    if text.strip(FILLERS).lower() in ("", "nan"):
        return math.nan
    return unicodedata.normalize("NFC", text)  # an accent may be stored in two ways


def number(value: Entry) -> float:
    """The number that an entry is or spells, or else NaN."""
    try:
        return float(value)
    except ValueError:
        text = str(value).translate(MINUS_SIGNS)
    if text != value:
        return number(text)
    return TRUTHS.get(text.lower(), math.nan)


def is_blank(value: Entry) -> bool:
    return isinstance(value, float) and math.isnan(value)


def is_word(value: Entry) -> bool:
    """Whether this is a text that spells no number."""
    return isinstance(value, str) and math.isnan(number(value))


def is_status(value: Entry) -> bool:
    """Whether this is a word for a reading that is missing."""
    return value in NOTHING or bool(STATUS.fullmatch(str(value)))


def is_listed(value: Entry, sentinels: Sequence[Entry]) -> bool:
    return value in sentinels or number(value) in sentinels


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
    is_between = (values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))
    return ~is_between.any(axis=0)


def is_empty(values: Floats) -> Mask:
    """Which rows have no reading."""
    return np.isnan(values).all(axis=1) & (values.shape[1] > 0)


def carried_forward(values: Floats) -> Floats:
    """The readings less their column's first, with the last one standing in each gap."""
    is_present = ~np.isnan(values)
    if is_present.all():
        return values - values[0]
    rows = np.arange(len(values))[:, None]
    columns = np.arange(values.shape[1])
    first = is_present.argmax(axis=0)
    latest = np.maximum.accumulate(np.where(is_present, rows, first))
    return np.nan_to_num(values[latest, columns] - values[first, columns])
