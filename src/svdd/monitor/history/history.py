"""A history, read, screened and cut into folds: what every monitor learns from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Self

import numpy as np
from scipy import ndimage, sparse
from sklearn.model_selection import BaseCrossValidator, check_cv

from svdd.inputs.containers import Rows, native
from svdd.inputs.numbers import as_matrix
from svdd.kernels.origins import squared_norms
from svdd.monitor.history.accidents import STRETCH
from svdd.monitor.history.folds import (
    Fold,
    contiguous_folds,
    folds_of,
    grouped_folds,
    share_regimes,
)
from svdd.monitor.history.repeats import Repeats
from svdd.monitor.history.screening import NO_READING, Screened, screen
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix, dense
from svdd.runtime.messages import warn
from svdd.tables.columns import Columns
from svdd.tables.runs import Runs

MAX_DENSE_COLUMNS, MAX_DENSE_VALUES = 1000, 2**24  # larger sparse rows are screened by length

type Splitting = int | BaseCrossValidator | Iterable[tuple[Sequence[int], Sequence[int]]]


@dataclass(frozen=True)
class History:
    X: Rows
    readings: Matrix  # as they were given, with NaN for what is missing
    is_label: Mask  # of the screened numbers
    is_outlier: Mask
    screened: Screened
    n_missing: Indices  # of each screened number

    @classmethod
    def of(
        cls,
        X: Rows,
        columns: Columns | None,
        is_outlier: Mask,
        trusting: bool,
        recalled: Mapping[int, Floats] | None = None,
    ) -> Self:
        """Screen the rows, and warn of any that are set aside. Sparse rows have no ``columns``.

        Earlier readings that are ``recalled`` stand in for those of a sensor that fell silent.
        """
        readings = values = as_matrix(X) if columns is None else columns.read(X)
        if sparse.issparse(values):
            is_small = X.shape[1] <= MAX_DENSE_COLUMNS and np.prod(X.shape) <= MAX_DENSE_VALUES
            values = values if is_small else np.sqrt(squared_norms(values))[:, None]
        values = dense(values)
        is_label = np.zeros(values.shape[1], bool)
        n_sensors = values.shape[1]
        n_missing = np.isnan(values).sum(axis=0)
        if columns is not None:
            is_label, n_sensors = columns.is_label, len(columns.sensors)
            for i, position in enumerate(columns.sensors.tolist()):
                if recalled and position in recalled:
                    values[:, i] = np.resize(recalled[position], len(values))
        screened = screen(values, ~is_outlier, n_sensors, trusting)
        if (is_outlier | screened.set_aside).all():
            raise ValueError(
                "Every row is empty or labelled an outlier, but a monitor needs normal ones."
            )
        history = cls(X, readings, is_label, is_outlier, screened, n_missing)
        if message := history.message(columns):
            warn(message)
        return history

    def message(self, columns: Columns | None) -> str | None:
        """What was set aside, when, and for the readings of which columns."""
        screened, causes, parts = self.screened, [], []
        for cause, rows in screened.reasons.items():
            if rows.any() and not (cause == NO_READING and screened.may_be_empty):
                first, places = int(rows.argmax()), ""
                if columns is not None and (times := columns.times(self.X)) is not None:
                    places = f", at {times.at(first)}"
                if columns is not None and (counts := self.culprits[rows].sum(axis=0)).any():
                    most = np.argsort(-counts, kind="stable")[: min(3, np.count_nonzero(counts))]
                    cause += f" in {columns.labels(self.X, columns.sources[most])}"
                causes.append(f"{rows.sum()} {cause} (the first is row {first}{places})")
        if causes:
            parts.append(
                f"{screened.set_aside.sum()} of the {len(screened.values)} rows were set aside: "
                f"{'; '.join(causes)}. The monitor learns without them."
            )
        if screened.frequent_sentinels:
            parts.append(
                f"The codes {list(screened.frequent_sentinels)} stand in so many rows that they "
                "were taken as missing cells, and will raise no alarm."
            )
        return " ".join([*parts, "screen=False trusts every row."]) if parts else None

    @cached_property
    def culprits(self) -> Mask:
        """The cells of the rows that were set aside that lie outside the other rows' range."""
        low = np.fmin.reduce(self.values)
        high = np.fmax.reduce(self.values)
        readings = dense(self.readings)
        return ((readings < low) | (readings > high)) & self.screened.set_aside[:, None]

    @cached_property
    def is_skipped(self) -> Mask:
        """The rows that are as empty as usual. They break no run."""
        return self.screened.is_empty & self.screened.may_be_empty

    def normal_runs(self, runs: Runs) -> Runs:
        """Only a stretch of other rows breaks a run, or scattered faults would leave no past."""
        is_stretch = runs.unsort(ndimage.binary_opening(~self.is_normal[runs.order], STRETCH))
        return runs.among(self.is_normal, self.is_skipped | ~is_stretch)

    @cached_property
    def is_normal(self) -> Mask:
        return ~(self.is_outlier | self.screened.set_aside)

    @cached_property
    def normal(self) -> Indices:
        """The rows to learn from. Folds count within these."""
        return np.flatnonzero(self.is_normal)

    @cached_property
    def others(self) -> Indices:
        return np.flatnonzero(~self.is_normal)

    @cached_property
    def values(self) -> Floats:
        return self.screened.values[self.normal]

    @cached_property
    def repeats(self) -> Repeats:
        return Repeats.of(self.readings[self.normal])

    def folds(self, cv: Splitting, groups: Indices | None) -> list[Fold]:
        if isinstance(cv, Integral):
            if groups is not None and len(np.unique(groups[self.normal])) > 1:
                return self._dealt(grouped_folds(groups[self.normal], int(cv)))
            return self._dealt(contiguous_folds(len(self.normal), int(cv)))
        folds, places = [], np.full(len(self.is_outlier), -1)
        places[self.normal] = np.arange(len(self.normal))
        for parts in check_cv(cv).split(native(self.X), np.where(self.is_outlier, -1, 1), groups):
            fold = Fold(
                *(np.setdiff1d(places[np.asarray(part)], -1) for part in parts if len(part))
            )
            folds += [fold] * (len(fold.train) > 0 and len(fold.test) > 0)
        if not folds:
            raise ValueError("cv gave no fold with normal rows both to fit on and to score.")
        tested = np.concatenate([fold.test for fold in folds])
        is_partition = np.array_equal(np.sort(tested), np.arange(len(self.normal)))
        if (
            groups is None
            and is_partition
            and all(len(a) + len(b) == len(tested) for a, b in folds)
        ):
            numbers = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
            return self._dealt(numbers[np.argsort(tested)])
        return self._without_copies(folds)

    def _dealt(self, numbers: Indices) -> list[Fold]:
        originals = self.repeats.originals
        firsts = np.flatnonzero(originals == np.arange(len(originals)))
        if len(np.unique(numbers[firsts])) < len(np.unique(numbers)):  # whole folds are copies
            numbers[firsts] = contiguous_folds(len(firsts), int(numbers.max()) + 1)
        numbers[firsts] = share_regimes(numbers[firsts], self.values[firsts], self.is_label)
        return folds_of(numbers[originals])

    def _without_copies(self, folds: list[Fold]) -> list[Fold]:
        """Take copies of each fold's test rows out of its training rows, if others remain."""
        originals = self.repeats.originals
        kept = (train[~np.isin(originals[train], originals[test])] for train, test in folds)
        return [
            Fold(train if len(train) else fold.train, fold.test)
            for train, fold in zip(kept, folds, strict=True)
        ]
