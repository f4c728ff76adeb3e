"""What each input column is, and how rows become numbers.

A *sensor* gives one number. A *mode* gives a *label*, which is its value's position among those
that it had in training, and then that position's binary digits. Times, counters and empty columns
give nothing. A missing cell is NaN.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import Rows
from svdd.inputs.numbers import (
    LARGEST_VALUE,
    REAL_KINDS,
    CellError,
    describe,
    refuse_number,
    separator_advice,
)
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.plain import Plain, check_positions
from svdd.tables.cells import Cells, entry, is_time, raw_columns

MAX_MODES = 100
MANY_NUMBERS = 20  # a column with this many different numbers is numeric, however many words it has
MIN_COUNTER_VALUES = 32  # more than the hours of a day or the days of a month, which may matter
EPOCH_2001 = 1e9  # seconds; later times, in any finer unit too, are larger
# A column that holds only these was out of order throughout, so it is empty and not a mode.
STATUS_WORDS = {
    "bad",
    "bad input",
    "i/o timeout",
    "no data",
    "error",
    "null",
    "none",
    "n/a",
    "#n/a",
}

MissingValues = float | str | Iterable[float | str] | None


@dataclass(frozen=True)
class Columns(Plain, tag="columns"):
    n_inputs: int
    sensors: Indices
    flags: Indices  # the sensors that are booleans
    modes: Indices
    levels: list[list[float | str]]  # each mode's values
    encodings: list[Floats]  # each mode's numbers: a row for each value, and one for any other
    missing: list[float | str]  # the codes that mean missing

    def __post_init__(self) -> None:
        for positions in self.sensors, self.flags, self.modes:
            check_positions(positions, self.n_inputs)

    @classmethod
    def learn(cls, X: Rows, missing_values: MissingValues, strict: bool = True) -> Self:
        """Sort the columns of ``X``. Unless ``strict``, an unusable one is passed over."""
        missing, names = missing_codes(missing_values), _names(X)
        dtypes = list(X.schema.values()) if isinstance(X, nw.DataFrame) else [None] * X.shape[1]
        sensors, flags, modes, levels = [], [], [], []
        for position, column in enumerate(raw_columns(X, range(X.shape[1]))):
            if column.dtype.kind in "mM":
                continue
            try:
                is_labelled = isinstance(dtypes[position], nw.Categorical | nw.Enum)
                found = _sort_column(column, is_labelled, missing, describe(position, names))
            except (CellError, TypeError):
                if strict:
                    raise
                continue
            if isinstance(found, list):
                modes.append(position)
                levels.append(found)
            elif found:
                sensors.append(position)
                flags += [position] * (column.dtype == bool or dtypes[position] == nw.Boolean)
        if strict and not sensors and not modes:
            raise ValueError("X has no readings: each column is empty, a time or a row counter.")
        positions = (np.array(some, np.intp) for some in (sensors, flags, modes))
        encodings = [_encoding(len(values)) for values in levels]
        return cls(X.shape[1], *positions, levels, encodings, missing)  # type: ignore[call-arg, arg-type]

    @cached_property
    def sources(self) -> Indices:
        """The input column that each number comes from."""
        widths = [encoding.shape[1] for encoding in self.encodings]
        return np.concatenate([self.sensors, np.repeat(self.modes, widths)]).astype(np.intp)

    @property
    def is_label(self) -> Mask:
        """Which numbers are the first of a mode."""
        return np.isin(self.sources, self.modes) & (np.diff(self.sources, prepend=-1) != 0)

    @cached_property
    def watched(self) -> list[int]:
        return np.unique(self.sources).tolist()

    def ignored(self, X: Rows) -> list[str] | list[int]:
        return self.labels(X, np.setdiff1d(np.arange(self.n_inputs), self.sources))

    def labels(self, X: Rows, positions: Indices) -> list[str] | list[int]:
        """The names of these columns if ``X`` has names, and otherwise the positions."""
        names = _names(X)
        return positions.tolist() if names is None else [names[i] for i in positions]

    def read(self, X: Rows, names: Sequence[object] | None = None) -> Floats:
        """The rows as numbers. Errors use ``names`` if ``X`` has none."""
        parts = [self._read_sensors(X, _names(X) or names)]
        modes = raw_columns(X, self.modes.tolist())
        for column, values, encoding in zip(modes, self.levels, self.encodings, strict=True):
            cells, places = Cells.of(column), {value: i for i, value in enumerate(values)}
            numbers = encoding[[places.get(value, -1) for value in cells.entries]]
            numbers[[value != value or value in self.missing for value in cells.entries]] = np.nan
            parts.append(numbers[cells.positions])
        return np.hstack(parts) if self.levels else parts[0]

    def by_input(self, amounts: Floats) -> Floats:
        """Add up amounts that belong to the numbers, for each input column."""
        out = np.zeros((len(amounts), self.n_inputs))
        inputs, starts = np.unique(self.sources, return_index=True)
        order = np.argsort(starts)
        out[:, inputs[order]] = np.add.reduceat(amounts, starts[order], axis=1)
        return out

    def for_sensors(self, amounts: Floats) -> Floats:
        """Each numeric input column's amount, from one for each number; NaN for the others."""
        out = np.full(self.n_inputs, np.nan)
        out[self.sensors] = amounts[: len(self.sensors)]
        out[self.flags] = np.nan
        return out

    def shifted(self, row: Floats, inputs: Indices, shifts: Floats) -> Floats:
        """Copies of a row of numbers, each with one input column shifted."""
        rows = np.tile(row, (len(inputs), 1))
        rows[np.arange(len(inputs)), np.searchsorted(self.sensors, inputs)] += shifts
        return rows

    def _read_sensors(self, X: Rows, names: Sequence[object] | None) -> Floats:
        positions = self.sensors.tolist()
        table = X if len(positions) == self.n_inputs else X[:, positions]
        if isinstance(table, nw.DataFrame) and positions:
            is_numeric = table.implementation.is_pandas_like() or all(
                dtype.is_integer() or dtype.is_float() for dtype in table.schema.values()
            )
            table = table.to_numpy() if is_numeric else table
        if isinstance(table, np.ndarray) and table.dtype.kind in REAL_KINDS:
            values = np.array(table, np.float64, order="C")
        else:
            values = np.empty((X.shape[0], len(positions)))
            for i, column in enumerate(raw_columns(X, positions)):
                values[:, i] = _numbers(column, describe(positions[i], names))
        if self.missing:
            values[is_code(values, self.missing)] = np.nan
        if (is_huge := np.abs(values) > LARGEST_VALUE).any():
            row, i = np.argwhere(is_huge)[0].tolist()
            refuse_number(values[row, i], row, describe(positions[i], names))
        return values


def _encoding(n_values: int) -> Floats:
    labels = np.arange(n_values + 1)[:, None]
    digits = labels % n_values >> np.arange((n_values - 1).bit_length()) & 1
    return np.hstack([labels, digits], dtype=np.float64)


def numeric_codes(codes: list[float | str]) -> Floats:
    """The codes that are numbers, each as it is and rounded to float32."""
    numbers = np.array([code for code in codes if not isinstance(code, str)])
    with np.errstate(over="ignore"):
        rounded = numbers.astype(np.float32)
    return np.union1d(numbers, rounded[np.isfinite(rounded)])


def is_code(values: Floats, codes: list[float | str]) -> Mask:
    return np.isin(values, numeric_codes(codes))


def missing_codes(missing_values: MissingValues) -> list[float | str]:
    given = [] if missing_values is None else np.ravel(np.array(missing_values, object)).tolist()
    codes = [code for part in given for code in (part if isinstance(part, set) else [part])]
    if not all(isinstance(code, str | int | float | np.number | None) for code in codes):
        raise ValueError(f"missing_values must be numbers or words, but got {missing_values!r}.")
    return [code for code in map(entry, codes) if code == code]


def _names(X: Rows) -> list[str] | None:
    return X.columns if isinstance(X, nw.DataFrame) else None


def _cells(column: np.ndarray, where: str) -> Cells:
    """The cells, unless they show that the file was read with the wrong settings."""
    try:
        cells = Cells.of(column)
    except TypeError as error:
        raise TypeError(f"In {where} of X: {error}. Drop the column.") from None
    for word in cells.words:
        if advice := separator_advice(where, word):
            raise CellError(f"X holds the text {word!r} in {where}", cells.first_row(word), advice)
    return cells


def _numbers(column: np.ndarray, where: str) -> Floats:
    """A sensor's readings. A status word is a missing cell."""
    if column.dtype.kind in REAL_KINDS:
        return column.astype(np.float64)
    if column.dtype.kind in "mM" and not np.isnat(column).all():
        raise CellError(f"X holds times in {where}", 0, "It held numbers in training.")
    cells = _cells(column, where)
    for word in cells.words:
        if _starts_like_number(word):  # to take it as missing would leave the monitor blind
            mend = "Make it a plain number, or an empty cell."
            raise CellError(f"X holds {word!r} in numeric {where}", cells.first_row(word), mend)
    return cells.numbers()


def _sort_column(
    column: np.ndarray, is_labelled: bool, missing: list[float | str], where: str
) -> bool | list[float | str]:
    """A mode's values, or else whether the column is a sensor."""
    if is_labelled or column.dtype.kind not in REAL_KINDS:
        cells = _cells(column, where)
        values = [value for value in cells.entries if value == value and value not in missing]
        words = [value for value in values if isinstance(value, str)]
        if is_time(words):
            return False
        has_few = 0 < len(values) <= min(MAX_MODES, max(len(column) // 2, 2))
        is_numeric = _is_numeric(cells, values, words)
        if has_few and (is_labelled or not is_numeric):
            return values
        if not is_numeric:
            raise CellError(
                f"X has {len(words)} different texts in {where}, such as {words[0]!r}",
                cells.first_row(words[0]),
                "They are neither numbers nor a few modes. Drop the column, or convert it.",
            )
    numbers = _numbers(column, where)
    readings = numbers[~np.isnan(numbers) & ~is_code(numbers, missing)]
    if (np.abs(readings) > LARGEST_VALUE).any():
        row = int(np.argmax(np.abs(numbers) > LARGEST_VALUE))
        refuse_number(numbers[row], row, where)
    return len(readings) > 0 and not _is_counter(readings)


def _is_numeric(cells: Cells, values: list[float | str], words: list[str]) -> bool:
    """Whether a column's words are lapses in a series of numbers, and not its content."""
    n_numeric = len(values) - len(words) + sum(map(_starts_like_number, words))
    if n_numeric >= MANY_NUMBERS or all(word.lower() in STATUS_WORDS for word in words):
        return True
    is_word = np.array([isinstance(value, str) for value in cells.entries])[cells.positions]
    return bool(np.sum(~np.isnan(cells.numbers())) > is_word.sum())


def _starts_like_number(word: str) -> bool:
    return word.lstrip("+-<>~$€£ ")[:1].isdigit()


def _is_counter(values: Floats) -> bool:
    """Whether a column numbers or times the rows: in order, with restarts, or shuffled."""
    distinct = np.unique(values)
    if len(distinct) < MIN_COUNTER_VALUES:
        return False
    steps = np.diff(values)
    if distinct[0] >= EPOCH_2001 and ((steps >= 0).all() or (steps <= 0).all()):
        return True
    is_shuffled = len(distinct) == len(values) and _share_of_even_steps(np.diff(distinct)) > 0.7
    return is_shuffled or _share_of_even_steps(steps) > 0.8


def _share_of_even_steps(steps: Floats) -> float:
    usual = np.median(steps)
    return float(np.mean(np.abs(steps - usual) < 1e-4 * abs(usual)))
