"""The few guesses about what a column is. Each has a reason to show. In doubt, it is watched."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from svdd.inputs.numbers import LARGEST_VALUE, REAL_KINDS, CellError, refuse_number
from svdd.inputs.times import is_epoch, read_times
from svdd.runtime.arrays import Floats, Indices
from svdd.tables.cells import TRUTHS, Cells, Entry, number

SENSOR, MODE, CONTEXT, TIME, IGNORE = ROLES = "sensor", "mode", "context", "time", "ignore"
GIVEN, EPOCH = "given in roles", "epoch times"
MAX_MODES = 100
MANY_NUMBERS = 20  # a column with this many different numbers is numeric, however many words it has
MANY_RISES = 10  # by chance, one column in a thousand changes so often in one direction
NOTHING = [spell(w) for w in ("none", "null", "n/a", "na") for spell in (str, str.title, str.upper)]
STATUS = re.compile(
    r"#.*|error|invalid|timeout|(bad|comm|i/o|scan|calc)\b.*|no (data|result|sample)|not connect.*",
    re.IGNORECASE,
)
QUANTITY = re.compile(r"[^\w]*\d[\d.,]*\s*(.*)")  # and its unit
OTHER_TIME = re.compile(
    r"\d{1,4}[-/.:]\d{1,2}[-/.:]\d{1,4}(?!\d)"  # 10/03/2004, 18.00.00
    r"|(?<!\d)\d{1,2}:\d{2}(?!\d)"  # 9:30
    r"|\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d{1,2},? \d{4}"  # 9-Mar-20, Mar 9, 2020
)
DATE_NUMBER = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")

type Roles = Mapping[str | int, str] | None


class Role(NamedTuple):
    name: str
    reason: str
    levels: Sequence[Entry] = ()  # a mode's values
    is_boolean: bool = False


class Column(NamedTuple):
    raw: np.ndarray
    where: str
    missing: list[Entry]
    is_categorical: bool
    groups: Indices | None

    @property
    def cells(self) -> Cells:
        return Cells.of(self.raw, self.missing, self.where)

    def given(self, role: str) -> Role:
        if role == TIME and read_times(self.raw) is None:
            mend = "Parse it first, or write its times as 2024-03-01 08:00."
            raise CellError(f"X holds no times in {self.where}", 0, mend)
        if role == CONTEXT:  # it is read as a mode if it looks like one, and else as a sensor
            guessed = self.guess()
            is_mode = guessed.name == MODE
            return guessed._replace(reason=GIVEN) if is_mode else Role(SENSOR, GIVEN)
        return self._mode(self.cells, GIVEN) if role == MODE else Role(role, GIVEN)

    def guess(self) -> Role:
        if self.raw.dtype.kind in REAL_KINDS and not self.is_categorical:
            numbers = self.raw.astype(np.float64)
            numbers[np.isin(numbers, [number(code) for code in self.missing])] = np.nan
            return self._numeric(numbers, self.raw.dtype == bool)
        if self.raw.dtype.kind not in REAL_KINDS and read_times(self.raw) is not None:
            return Role(TIME, "times")
        cells = self.cells
        values, words = cells.values, [word for word in cells.words if not _is_status(word)]
        sample = values[:: len(values) // 100 + 1]
        if 2 * sum(bool(OTHER_TIME.search(str(value))) for value in sample) > len(sample):
            return Role(IGNORE, "times in an unclear form; parse them to have them used")
        if all(map(_is_status, values)) and not all(map(_is_nothing, values)):
            return Role(IGNORE, "only status words, as of a sensor that was out of order")
        n_numbers = len(values) - len(cells.words)
        has_few = len(values) <= min(MAX_MODES, max(len(self.raw) // 2, 2))
        if self.is_categorical and has_few:
            return self._mode(cells, "categorical")
        is_padded = any(re.match(r"0\d", value) for value in values if isinstance(value, str))
        if n_numbers >= MANY_NUMBERS or _have_one_unit(words) or not (words or is_padded):
            is_boolean = any(str(cell).lower() in TRUTHS for cell in self.raw[:10])
            return self._numeric(cells.readings(self.where), is_boolean)
        return self._mode(cells, "a few different texts", MAX_MODES if has_few else 0)

    def _mode(self, cells: Cells, reason: str, most: int = MAX_MODES) -> Role:
        spelt = {number(value) for value in cells.values if isinstance(value, str)}
        values = [value for value in cells.values if isinstance(value, str) or value not in spelt]
        if len(values) > most:
            example = (cells.words or values)[0]
            raise CellError(
                f"X has {len(values)} different texts in {self.where}, such as {example!r}",
                cells.first_row(example),
                "They are neither numbers nor a few modes. Drop the column, convert it, or give "
                "it the role 'ignore'.",
            )
        return Role(MODE, reason, values)

    def _numeric(self, numbers: Floats, is_boolean: bool) -> Role:
        if (is_huge := np.abs(numbers) > LARGEST_VALUE).any():
            refuse_number(numbers[is_huge.argmax()], int(is_huge.argmax()), self.where)
        rows = np.flatnonzero(numbers == numbers)
        if len(rows) == 0:
            return Role(MODE, "always empty, so any entry raises an alarm")
        readings = numbers[rows]
        groups = np.zeros(len(rows), np.intp) if self.groups is None else self.groups[rows]
        order = np.argsort(groups, kind="stable")
        steps = np.diff(readings[order])[np.diff(groups[order]) == 0]
        is_whole, rises, falls = not (readings % 1).any(), np.sum(steps > 0), np.sum(steps < 0)
        if rises + falls >= MANY_RISES and is_epoch(readings[order]):
            return Role(TIME, EPOCH)
        if readings.min() >= 0 and rises >= MANY_RISES and not falls:
            return Role(IGNORE, "it only rises, as a counter or a total does")
        if is_whole and not falls and DATE_NUMBER.fullmatch(f"{readings[-1]:.0f}"):
            return Role(IGNORE, "dates as numbers; parse them to have them used")
        is_dense = is_whole and MANY_NUMBERS + 10 < len(rows) > np.ptp(readings) / 2
        if is_dense and len(np.unique(readings)) == len(rows):
            return Role(IGNORE, "each row has a number of its own, as an identifier does")
        return Role(SENSOR, "true or false" if is_boolean else "numbers", is_boolean=is_boolean)


def _is_nothing(value: Entry) -> bool:
    return value in NOTHING


def _is_status(value: Entry) -> bool:
    return _is_nothing(value) or bool(STATUS.fullmatch(str(value)))


def _have_one_unit(words: list[str]) -> bool:
    """Whether these are quantities, such as 21 °C and 22 °C, or numbers that are spelt oddly."""
    units = {match[1] if (match := QUANTITY.fullmatch(word)) else None for word in words}
    return len(units) == 1 and None not in units and (len(words) > 1 or units <= {"", ")"})


def resolve(roles: Roles, names: Sequence[object]) -> dict[int, str]:
    """The roles by position. A key is a column's name, or else its position."""
    if not isinstance(roles, Mapping | None):
        raise ValueError(f"roles must map columns to any of {ROLES}, but got {roles!r}.")
    places = {i: i for i in range(len(names))} | {name: i for i, name in enumerate(names)}
    for column, role in (roles or {}).items():
        if column not in places:
            raise ValueError(f"roles names {column!r}, but the columns are {list(names)}.")
        if role not in ROLES:
            raise ValueError(f"roles[{column!r}] must be one of {ROLES}, but got {role!r}.")
    return {places[column]: role for column, role in (roles or {}).items()}
