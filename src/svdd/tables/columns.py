"""What each input column is, and how rows become numbers.

A *sensor* gives one number. A *mode* gives a *label*, which is its value's position among those
that it had in training, and then that position's binary digits. Times and ignored columns give
nothing. A missing cell is NaN.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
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
from svdd.tables.cells import Cells, Entry, raw_columns
from svdd.tables.clocks import Timing
from svdd.tables.layout import check_layout
from svdd.tables.missing import MissingValues, as_sentinels, is_sentinel
from svdd.tables.roles import (
    CONTEXT,
    EPOCH,
    GIVEN,
    IGNORE,
    MODE,
    NOTHING,
    SENSOR,
    TIME,
    Column,
    Role,
    Roles,
    resolve,
)
from svdd.tables.runs import Runs


@dataclass(frozen=True)
class Columns(Plain, tag="columns"):
    n_inputs: int
    sensors: Indices
    flags: Indices  # the sensors that are booleans
    modes: Indices
    levels: list[list[Entry]]  # each mode's values
    encodings: list[Floats]  # each mode's numbers: a row for each value, and one for any other
    missing: list[Entry]  # the codes that mean missing
    clocks: Indices  # the columns of times
    reasons: list[str]  # for each column's role
    # The sensors and modes that explain the others, and are not judged themselves.
    context: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    timing: Timing = field(default_factory=Timing)

    def __post_init__(self) -> None:
        for positions in self.sensors, self.flags, self.modes, self.clocks, self.context:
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
        missing, names, found = as_sentinels(missing_values), column_names(X), []
        given = resolve(roles, names)
        if strict:
            check_layout(X)
        dtypes = list(X.schema.values()) if isinstance(X, nw.DataFrame) else [None] * X.shape[1]
        for i, raw in enumerate(raw_columns(X, range(X.shape[1]))):
            is_categorical = isinstance(dtypes[i], nw.Categorical | nw.Enum)
            column = Column(raw, describe(i, names), missing, is_categorical, groups)
            role = Role(IGNORE, "neither numbers nor a few modes")
            with suppress(*[] if strict else [CellError, TypeError]):
                if i in given:
                    role = column.given(given[i])
                else:
                    role = Role(SENSOR, "it was one") if i in silent_sensors else column.guess()
            found.append(role)
        sensors, modes, clocks = (
            np.flatnonzero([role.name == name for role in found]) for name in (SENSOR, MODE, TIME)
        )
        levels = [list(found[i].levels) for i in modes]
        if strict and not (len(sensors) or any(levels)):
            causes = "; ".join(f"{n!r}: {r.reason}" for n, r in zip(names[:5], found, strict=False))
            raise ValueError(f"X has no readings to watch ({causes}). Use roles to correct that.")
        flags, reasons = np.flatnonzero([r.is_boolean for r in found]), [r.reason for r in found]
        encodings = [_encoding(len(values)) for values in levels]
        context = np.flatnonzero([given.get(i) == CONTEXT for i in range(X.shape[1])])
        columns = cls(
            X.shape[1], sensors, flags, modes, levels, encodings, missing, clocks, reasons, context
        )
        return replace(columns, timing=Timing.learn(columns.times(X), groups, time_zone))

    @property
    def roles(self) -> list[str]:
        roles = np.full(self.n_inputs, IGNORE, object)
        roles[self.sensors], roles[self.modes], roles[self.clocks] = SENSOR, MODE, TIME
        roles[self.context] = CONTEXT
        return roles.tolist()

    @cached_property
    def given_clocks(self) -> list[int]:
        """Those that ``roles`` names, which come before a frame's index."""
        return [i for i in self.clocks.tolist() if self.reasons[i] == GIVEN]

    @cached_property
    def ranked_clocks(self) -> list[int]:
        """Numbers that look like times come last, since a large total looks the same."""
        return self.given_clocks or sorted(
            self.clocks.tolist(), key=lambda i: self.reasons[i] == EPOCH
        )

    def times(self, X: Rows) -> Times | None:
        """The rows' times, on the clocks of the history's zone."""
        times = find_times(X, self.ranked_clocks, index=not self.given_clocks)
        return self.timing.localize(times)

    def runs(self, X: Rows, groups: Indices | None) -> Runs:
        return Runs.of(X.shape[0], groups, self.times(X), self.timing.long_gap)

    @cached_property
    def given_ignored(self) -> list[int]:
        """The columns that ``roles`` says to ignore."""
        roles = self.roles
        return [i for i, why in enumerate(self.reasons) if why == GIVEN and roles[i] == IGNORE]

    def warning(self, X: Rows) -> str | None:
        """It names the columns that are left unwatched by a guess, other than times."""
        columns = zip(column_names(X), self.roles, self.reasons, strict=True)
        named = [
            f"{name!r} ({why})" for name, role, why in columns if role == IGNORE and why != GIVEN
        ]
        mend = "Use roles to watch a column all the same, or to confirm that it is ignored."
        return f"These columns are not watched: {'; '.join(named)}. {mend}" if named else None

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
    def required(self) -> list[int]:
        """The watched columns, less those that were always empty."""
        return sorted([*self.sensors.tolist(), *self.modes[list(map(bool, self.levels))].tolist()])

    def ignored(self, X: Rows) -> list[Any]:
        return self.labels(X, np.setdiff1d(np.arange(self.n_inputs), self.sources))

    def labels(self, X: Rows, positions: Indices) -> list[Any]:
        """The names of these columns if ``X`` has names, and otherwise the positions."""
        names = column_names(X)
        return [names[i] for i in positions]

    def read(self, X: Rows, names: Sequence[object] | None = None) -> Floats:
        """The rows as numbers. Errors use ``names`` if ``X`` has none."""
        names = X.columns if isinstance(X, nw.DataFrame) else names
        parts, modes = [self._read_sensors(X, names)], self.modes.tolist()
        for i, raw, levels, encoding in zip(
            modes, raw_columns(X, modes), self.levels, self.encodings, strict=True
        ):
            # In a column that was always empty, a word for nothing is no news.
            missing = self.missing if levels else [*self.missing, *NOTHING]
            labels = Cells.of(raw, missing, describe(i, names)).labels(levels)[:, None]
            numbers = encoding[np.fmax(labels[:, 0], 0).astype(np.intp)]
            parts.append(np.where(labels == labels, numbers, np.nan))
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
                (dtype.is_integer() and dtype != nw.Int128) or dtype.is_float()
                for dtype in table.schema.values()
            )
            table = table.to_numpy() if is_numeric else table
        if isinstance(table, np.ndarray) and table.dtype.kind in REAL_KINDS:
            values = np.array(table, np.float64, order="C")
        else:
            values = np.empty((X.shape[0], len(positions)))
            for i, column in enumerate(raw_columns(X, positions)):
                values[:, i] = readings(column, self.missing, describe(positions[i], names))
        if self.missing:
            values[is_sentinel(values, self.missing)] = np.nan
        if (is_huge := np.abs(values) > LARGEST_VALUE).any():
            row, i = np.argwhere(is_huge)[0].tolist()
            refuse_number(values[row, i], row, describe(positions[i], names))
        return values


def _encoding(n_values: int) -> Floats:
    labels = np.arange(n_values + 1)[:, None]
    digits = labels % max(n_values, 1) >> np.arange(max(n_values - 1, 0).bit_length()) & 1
    return np.hstack([labels, digits], dtype=np.float64)


def readings(column: np.ndarray, missing: list[Entry], where: str) -> Floats:
    """A sensor's numbers."""
    if column.dtype.kind in REAL_KINDS:
        return column.astype(np.float64)
    if column.dtype.kind in "mM" and not np.isnat(column).all():
        raise CellError(f"X holds times in {where}", 0, "It held numbers in training.")
    return Cells.of(column, missing, where).readings(where)
