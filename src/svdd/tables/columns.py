"""What each input column is, and how rows become numbers.

A *sensor* gives one number. A *mode* gives a *label*, which is its value's position among those
that it had in training, and then that position's binary digits. Times and ignored columns give
nothing. A missing cell is NaN.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import Rows, column_names
from svdd.inputs.numbers import LARGEST_VALUE, REAL_KINDS, CellError, describe, refuse_number
from svdd.inputs.times import Times, find_times
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.plain import Plain, check_positions
from svdd.tables import doubts
from svdd.tables.cells import NOTHING, Cells, Entry, raw_columns
from svdd.tables.clocks import Timing
from svdd.tables.layout import check_layout, check_times_in_place
from svdd.tables.missing import MissingValues, as_sentinels, check_missing_times, is_sentinel
from svdd.tables.roles import CONTEXT, IGNORE, MODE, SENSOR, TIME, Column, Role, Roles, resolve
from svdd.tables.runs import Runs


def _no_positions() -> Indices:
    return np.empty(0, np.intp)


@dataclass(frozen=True)
class Columns(Plain, tag="columns"):
    """The arrays of indices hold positions among the input columns, in rising order."""

    n_inputs: int
    sensors: Indices
    flags: Indices  # the sensors that are booleans
    modes: Indices
    levels: list[list[Entry]]  # each mode's values
    encodings: list[Floats]  # each mode's numbers: a row for each value, and one for any other
    missing: list[Entry]  # the sentinels
    clocks: Indices  # the columns of times
    reasons: list[str]  # for each column's role
    # The sensors and modes that explain the others, and are not judged themselves.
    context: Indices = field(default_factory=_no_positions)
    given: Indices = field(default_factory=_no_positions)  # the columns that ``roles`` names
    epochs: Indices = field(default_factory=_no_positions)  # numbers that are guessed to be times
    timing: Timing = field(default_factory=Timing)

    def __post_init__(self) -> None:
        roles = self.sensors, self.modes, self.clocks, self.context
        for positions in *roles, self.flags, self.given, self.epochs:
            check_positions(positions, self.n_inputs)

    @classmethod
    def learn(
        cls,
        X: Rows,
        missing_values: MissingValues,
        roles: Roles = None,
        groups: Indices | None = None,
        silent_sensors: Collection[int] = (),
        strict: bool = True,
        time_zone: str | None = None,
    ) -> Self:
        """Give each column its role. Unless ``strict``, an unusable one is passed over."""
        missing = as_sentinels(missing_values)
        names = column_names(X)
        given = resolve(roles, names)
        if strict:
            check_layout(X, given)

        found = []
        for i, column in enumerate(_history_columns(X, missing, groups)):
            try:
                if i in given:
                    found.append(column.given(given[i]))
                elif i in silent_sensors:
                    found.append(Role(SENSOR, "it was one"))
                else:
                    found.append(column.guess())
            except CellError, TypeError:
                if strict:
                    raise
                found.append(Role(IGNORE, "neither numbers nor a few modes"))
        if strict:
            _check_any_watched(found, names)

        levels = [list(role.levels) for role in found if role.name == MODE]
        columns = cls(
            n_inputs=len(found),
            sensors=np.flatnonzero([role.name == SENSOR for role in found]),
            flags=np.flatnonzero([role.is_boolean for role in found]),
            modes=np.flatnonzero([role.name == MODE for role in found]),
            levels=levels,
            encodings=[_encoding(len(values)) for values in levels],
            missing=missing,
            clocks=np.flatnonzero([role.name == TIME for role in found]),
            reasons=[role.reason for role in found],
            context=np.flatnonzero([given.get(i) == CONTEXT for i in range(len(found))]),
            given=np.array(sorted(given), np.intp),
            epochs=np.flatnonzero([role.is_epoch for role in found]),
        )
        return replace(columns, timing=Timing.learn(columns.times(X), groups, time_zone))

    def warning(self, X: Rows) -> str | None:
        """What the user should know of how the history ``X`` was read."""
        given = self.given.tolist()
        ignored = {
            i: self.reasons[i]
            for i, role in enumerate(self.roles)
            if role == IGNORE and i not in given
        }
        modes = zip(self.modes.tolist(), self.levels, strict=True)
        sentences = doubts.unwatched(X, ignored)
        sentences += doubts.misspelt_modes(X, {i: levels for i, levels in modes if i not in given})
        if self.given_clocks:
            (column,) = raw_columns(X, self.given_clocks[:1])
            sentences += doubts.misread_numbers(column, column_names(X)[self.given_clocks[0]])
        elif not self.timing.is_timed and self.times(X) is None:
            sentences += doubts.unread_index(X)
        return " ".join(sentences) or None

    @property
    def roles(self) -> list[str]:
        roles = np.full(self.n_inputs, IGNORE, object)
        roles[self.sensors] = SENSOR
        roles[self.modes] = MODE
        roles[self.clocks] = TIME
        roles[self.context] = CONTEXT
        return roles.tolist()

    @cached_property
    def given_ignored(self) -> list[int]:
        """The columns that ``roles`` says to ignore."""
        roles = self.roles
        return [i for i in self.given.tolist() if roles[i] == IGNORE]

    @cached_property
    def required(self) -> list[int]:
        """The watched columns, less those that were always empty."""
        modes = [i for i, levels in zip(self.modes.tolist(), self.levels, strict=True) if levels]
        return sorted(self.sensors.tolist() + modes)

    def ignored(self, X: Rows) -> list[Any]:
        """The labels of the columns that give no number."""
        return self.labels(X, np.setdiff1d(np.arange(self.n_inputs), self.sources))

    def labels(self, X: Rows, positions: Indices) -> list[Any]:
        """The names of these columns if ``X`` has names, and otherwise the positions."""
        names = column_names(X)
        return [names[i] for i in positions]

    @cached_property
    def given_clocks(self) -> list[int]:
        """Those that ``roles`` names, which come before a frame's index."""
        return np.intersect1d(self.clocks, self.given).tolist()

    @cached_property
    def ranked_clocks(self) -> list[int]:
        """Numbers that look like times come last, since a large total looks the same."""
        guessed = np.setdiff1d(self.clocks, self.epochs).tolist() + self.epochs.tolist()
        return self.given_clocks or guessed

    def times(self, X: Rows) -> Times | None:
        """The rows' times, on the clocks of the history's zone."""
        times = find_times(X, self.ranked_clocks, index=not self.given_clocks)
        if times is not None:
            check_missing_times(times, self.missing)
        return self.timing.localize(times)

    def runs(self, X: Rows, groups: Indices | None) -> Runs:
        return Runs.of(X.shape[0], groups, self.times(X), self.timing.long_gap)

    def read(self, X: Rows, names: Sequence[object] | None = None) -> Floats:
        """The rows as numbers. Errors use ``names`` if ``X`` has none."""
        if isinstance(X, nw.DataFrame):
            names = X.columns
            if 0 in self.ranked_clocks:
                check_times_in_place(X)
        sensors = self._read_sensors(X, names)
        if not self.levels:
            return sensors
        modes = [
            self._read_mode(mode, column, describe(int(self.modes[mode]), names))
            for mode, column in enumerate(raw_columns(X, self.modes.tolist()))
        ]
        return np.hstack([sensors, *modes])

    def _read_sensors(self, X: Rows, names: Sequence[object] | None) -> Floats:
        positions = self.sensors.tolist()
        values = _all_at_once(X if len(positions) == self.n_inputs else X[:, positions])
        if values is None:
            values = np.empty((X.shape[0], len(positions)))
            for i, column in enumerate(raw_columns(X, positions)):
                values[:, i] = readings(column, self.missing, describe(positions[i], names))
        if self.missing:
            values[is_sentinel(values, self.missing)] = np.nan
        is_huge = np.abs(values) > LARGEST_VALUE
        if is_huge.any():
            row, i = np.argwhere(is_huge)[0].tolist()
            refuse_number(values[row, i], row, describe(positions[i], names))
        return values

    def _read_mode(self, mode: int, column: np.ndarray, where: str) -> Floats:
        levels = self.levels[mode]
        # In a column that was always empty, a word for nothing is no news.
        missing = self.missing if levels else [*self.missing, *NOTHING]
        labels = Cells.of(column, missing, where).labels(levels)
        is_missing = np.isnan(labels)
        numbers = self.encodings[mode][np.where(is_missing, 0, labels).astype(np.intp)]
        numbers[is_missing] = np.nan
        return numbers

    @cached_property
    def sources(self) -> Indices:
        """The input column that each number comes from."""
        widths = [encoding.shape[1] for encoding in self.encodings]
        return np.concatenate([self.sensors, np.repeat(self.modes, widths)]).astype(np.intp)

    @property
    def is_label(self) -> Mask:
        """Which numbers are the first of a mode."""
        is_first = np.diff(self.sources, prepend=-1) != 0
        return is_first & np.isin(self.sources, self.modes)

    def by_input(self, amounts: Floats) -> Floats:
        """Add up amounts that belong to the numbers, for each input column."""
        firsts = np.flatnonzero(np.diff(self.sources, prepend=-1))
        totals = np.zeros((len(amounts), self.n_inputs))
        totals[:, self.sources[firsts]] = np.add.reduceat(amounts, firsts, axis=1)
        return totals

    def for_sensors(self, amounts: Floats) -> Floats:
        """Each numeric input column's amount, from one for each number; NaN for the others."""
        out = np.full(self.n_inputs, np.nan)
        out[self.sensors] = amounts[: len(self.sensors)]
        out[self.flags] = np.nan
        return out


def readings(column: np.ndarray, missing: list[Entry], where: str) -> Floats:
    """A sensor's numbers."""
    if column.dtype.kind in REAL_KINDS:
        return column.astype(np.float64)
    if column.dtype.kind in "mM" and not np.isnat(column).all():
        raise CellError(f"X holds times in {where}", 0, "It held numbers in training.")
    return Cells.of(column, missing, where).readings(where)


def _all_at_once(table: Rows) -> Floats | None:
    """A copy of a table of plain numbers, or None if it must be read column by column."""
    if isinstance(table, nw.DataFrame):
        # pandas falls back on objects for mixed columns, where the others would fail or cast.
        is_safe = table.implementation.is_pandas_like() or all(
            dtype.is_float() or (dtype.is_integer() and dtype != nw.Int128)
            for dtype in table.schema.values()
        )
        if not is_safe or table.shape[1] == 0:
            return None
        table = table.to_numpy()
    if isinstance(table, np.ndarray) and table.dtype.kind in REAL_KINDS:
        return np.array(table, np.float64, order="C")
    return None


def _history_columns(X: Rows, missing: list[Entry], groups: Indices | None) -> Iterator[Column]:
    names = column_names(X)
    dtypes = X.schema.dtypes() if isinstance(X, nw.DataFrame) else [None] * len(names)
    for i, raw in enumerate(raw_columns(X, range(len(names)))):
        is_categorical = isinstance(dtypes[i], nw.Categorical | nw.Enum)
        yield Column(raw, describe(i, names), missing, is_categorical, groups)


def _check_any_watched(roles: list[Role], names: list[Any]) -> None:
    if not any(role.name == SENSOR or role.levels for role in roles):
        some = zip(names[:5], roles, strict=False)
        causes = "; ".join(f"{name!r}: {role.reason}" for name, role in some)
        raise ValueError(f"X has no readings to watch ({causes}). Use roles to correct that.")


def _encoding(n_values: int) -> Floats:
    """Each label and its binary digits. The last label, for unseen values, has the digits of 0."""
    labels = np.arange(n_values + 1)[:, None]
    n_digits = max(n_values - 1, 0).bit_length()
    digits = (labels >> np.arange(n_digits)) & 1
    digits[-1] = 0
    return np.hstack([labels, digits], dtype=np.float64)
