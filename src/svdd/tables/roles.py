"""The few guesses about what a column is. Each has a reason to show. In doubt, it is watched."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from svdd.inputs.numbers import LARGEST_VALUE, REAL_KINDS, CellError, refuse_number
from svdd.inputs.sampling import evenly
from svdd.inputs.times import are_dates_in_digits, holds_times, is_epoch
from svdd.runtime.arrays import Floats, Indices
from svdd.tables.cells import NOTHING, TRUTHS, Cells, Entry, is_status, number

SENSOR = "sensor"
MODE = "mode"
CONTEXT = "context"
TIME = "time"
IGNORE = "ignore"
ROLES = SENSOR, MODE, CONTEXT, TIME, IGNORE

type Roles = Mapping[str | int, str] | None

GIVEN = "given in roles"
MAX_MODES = 100  # a column with more different texts is free text, or an identifier
MANY_NUMBERS = 20  # a column with this many different numbers is numeric, however many words it has
MANY_RISES = 10  # by chance, one column in a thousand changes so often in one direction
MANY_ROWS = 30  # in no more, a sensor's whole numbers may all differ by chance


class Role(NamedTuple):
    name: str
    reason: str
    levels: Sequence[Entry] = ()  # a mode's values
    is_boolean: bool = False
    is_epoch: bool = False


class Column(NamedTuple):
    """One column of a history, as it was given."""

    raw: np.ndarray
    where: str  # as an error names it
    missing: list[Entry]
    is_categorical: bool
    groups: Indices | None

    def given(self, role: str) -> Role:
        """The role that the user gave, with what reading the column in that role needs."""
        if role == MODE:
            return self._mode(self._cells(), GIVEN)
        if role == CONTEXT:  # it is read as a mode if it looks like one, and else as a sensor
            guessed = self.guess()
            if guessed.name == TIME and self.raw.dtype.kind not in REAL_KINDS:
                remedy = "Give it the role 'time': cycles then explain the other columns."
                raise CellError(f"X holds times as context in {self.where}", 0, remedy)
            return guessed._replace(reason=GIVEN) if guessed.name == MODE else Role(SENSOR, GIVEN)
        if role == TIME and not holds_times(self.raw, numbers=True):
            remedy = "Parse it first, or write its times as 2024-03-01 08:00."
            raise CellError(f"X holds no times in {self.where}", 0, remedy)
        return Role(role, GIVEN)

    def guess(self) -> Role:
        if self.raw.dtype.kind in REAL_KINDS and not self.is_categorical:
            numbers = self.raw.astype(np.float64)
            numbers[np.isin(numbers, [number(value) for value in self.missing])] = np.nan
            return self._numeric(numbers, is_boolean=self.raw.dtype == bool)
        if holds_times(self.raw):
            return Role(TIME, "times")
        return self._textual(self._cells())

    def _cells(self) -> Cells:
        return Cells.of(self.raw, self.missing, self.where)

    def _textual(self, cells: Cells) -> Role:
        """Text may be modes, or numbers with a few words among them."""
        values = cells.values
        if are_unclear_times(values):
            return Role(IGNORE, "times in an unclear form; parse them to have them used")
        if all(map(is_status, values)) and not set(values) <= set(NOTHING):
            return Role(IGNORE, "only status words, as of a sensor that was out of order")

        # A mode's values come back, so there are at most half as many as rows.
        has_few_values = len(values) <= min(MAX_MODES, max(len(self.raw) // 2, 2))
        if self.is_categorical and has_few_values:
            return self._mode(cells, "categorical")
        if _is_numeric(cells):
            is_boolean = any(str(cell).lower() in TRUTHS for cell in self.raw[:10])
            return self._numeric(cells.readings(self.where), is_boolean)
        return self._mode(cells, "a few different texts", MAX_MODES if has_few_values else 0)

    def _mode(self, cells: Cells, reason: str, max_levels: int = MAX_MODES) -> Role:
        # A number is no level of its own if a text spells it.
        spelt = {number(value) for value in cells.values if isinstance(value, str)}
        levels = [value for value in cells.values if isinstance(value, str) or value not in spelt]
        if len(levels) > max_levels:
            example = (cells.words or levels)[0]
            raise CellError(
                f"X has {len(levels)} different texts in {self.where}, such as {example!r}",
                cells.first_row(example),
                "They are neither numbers nor a few modes. Drop the column, convert it, or give "
                "it the role 'ignore'.",
            )
        return Role(MODE, reason, levels)

    def _numeric(self, numbers: Floats, is_boolean: bool) -> Role:
        huge = np.flatnonzero(np.abs(numbers) > LARGEST_VALUE)
        if len(huge):
            refuse_number(numbers[huge[0]], int(huge[0]), self.where)
        if np.isnan(numbers).all():
            return Role(MODE, "always empty, so any entry raises an alarm")

        readings, steps = self._by_group(numbers)
        n_rises = np.sum(steps > 0)
        n_falls = np.sum(steps < 0)
        if are_dates_in_digits(readings):
            return Role(IGNORE, "dates as numbers; parse them to have them used")
        if n_rises + n_falls >= MANY_RISES and is_epoch(readings):
            return Role(TIME, "epoch times", is_epoch=True)
        if n_rises >= MANY_RISES and n_falls == 0 and readings.min() >= 0:
            reason = "it only rises, as a counter or a total does"
            if are_spreadsheet_dates(readings):
                reason += "; if these are a spreadsheet's dates, parse them to have them used"
            return Role(IGNORE, reason)
        if _are_identifiers(readings):
            return Role(IGNORE, "each row has a number of its own, as an identifier does")
        return Role(SENSOR, "true or false" if is_boolean else "numbers", is_boolean=is_boolean)

    def _by_group(self, numbers: Floats) -> tuple[Floats, Floats]:
        """The readings with each group's together, and the steps between them within a group."""
        is_present = ~np.isnan(numbers)
        readings = numbers[is_present]
        if self.groups is None:
            return readings, np.diff(readings)
        groups = self.groups[is_present]
        order = np.argsort(groups, kind="stable")
        is_within_group = np.diff(groups[order]) == 0
        return readings[order], np.diff(readings[order])[is_within_group]


def _is_numeric(cells: Cells) -> bool:
    values = cells.values
    words = cells.words
    if len(values) - len(words) >= MANY_NUMBERS:
        return True
    words = [word for word in words if not is_status(word)]
    if words:
        return _are_quantities(words)
    is_padded = any(re.match(r"0\d", value) for value in values if isinstance(value, str))
    return not is_padded  # "007" is a name


QUANTITY = re.compile(r"[^\w]*\d[\d.,]*\s*(?P<unit>.*)")


def _are_quantities(words: list[str]) -> bool:
    """Such as 21 °C and 22 °C, or numbers that are spelt oddly, such as 1,200 or (40.5)."""
    matches = [QUANTITY.fullmatch(word) for word in words]
    units = {match["unit"] if match else None for match in matches}
    if len(units) > 1 or None in units:
        return False
    return len(words) > 1 or units <= {"", ")"}


def _are_identifiers(readings: Floats) -> bool:
    """Whole numbers that all differ, although they fill over half of their range."""
    n_rows = len(readings)
    if n_rows <= MANY_ROWS or n_rows <= np.ptp(readings) / 2 or (readings % 1).any():
        return False
    return len(np.unique(readings)) == n_rows


UNCLEAR_TIME = re.compile(
    r"\d{1,4}[-/.:]\d{1,2}[-/.:]\d{1,4}(?!\d)"  # 10/03/2004, 18.00.00
    r"|(?<!\d)\d{1,2}:\d{2}(?!\d)"  # 9:30
    r"|\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d{1,2},? \d{4}"  # 9-Mar-20, Mar 9, 2020
)


def are_unclear_times(values: Sequence[object]) -> bool:
    """Whether most of these look like times, in whatever form."""
    sample = evenly(np.arange(len(values)), 100)
    n_times = sum(bool(UNCLEAR_TIME.search(str(values[i]))) for i in sample)
    return n_times > len(sample) / 2


SPREADSHEET_2000 = 36_526  # a spreadsheet counts the days since 1899
SPREADSHEET_2050 = 54_789


def are_spreadsheet_dates(numbers: Floats) -> bool:
    """Whether they might be. Nothing tells such dates from a total of the same size."""
    return bool(numbers.min() >= SPREADSHEET_2000 and numbers.max() < SPREADSHEET_2050)


def similar_levels(levels: Sequence[Entry]) -> list[str]:
    """The first two of a mode's values that differ only in case, width or a full stop."""
    seen: dict[str, str] = {}
    for level in map(str, levels):
        plain = unicodedata.normalize("NFKC", level).casefold().rstrip(".")
        if plain in seen:
            return [seen[plain], level]
        seen[plain] = level
    return []


def resolve(roles: Roles, names: Sequence[object]) -> dict[int, str]:
    """The roles by position. A key is a column's name, or else its position."""
    if roles is None:
        return {}
    if not isinstance(roles, Mapping):
        raise ValueError(f"roles must map columns to any of {ROLES}, but got {roles!r}.")
    positions: dict[object, int] = {i: i for i in range(len(names))}
    positions |= {name: i for i, name in enumerate(names)}
    for column, role in roles.items():
        if column not in positions:
            raise ValueError(f"roles names {column!r}, but the columns are {list(names)}.")
        if role not in ROLES:
            raise ValueError(f"roles[{column!r}] must be one of {ROLES}, but got {role!r}.")
    return {positions[column]: role for column, role in roles.items()}
