"""A history, read, screened and cut into folds: what every monitor learns from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator, check_cv

from svdd.inputs.containers import Rows, native
from svdd.inputs.numbers import as_matrix
from svdd.kernels.origins import squared_norms
from svdd.monitor.history.folds import (
    Fold,
    assignment_of,
    contiguous_folds,
    folds_of,
    grouped_folds,
    restrict_to_normal,
    share_regimes,
    without_copies,
)
from svdd.monitor.history.outliers import in_stretch
from svdd.monitor.history.repeats import Repeats
from svdd.monitor.history.screening import NO_READING, Screened, screen
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix, dense
from svdd.tables.columns import Columns
from svdd.tables.runs import Runs

type Splitting = int | BaseCrossValidator | Iterable[tuple[Sequence[int], Sequence[int]]]

# Sparse rows beyond either size would be too slow or too large to screen as dense ones.
MAX_DENSE_COLUMNS = 1000
MAX_DENSE_VALUES = 2**24


@dataclass(frozen=True)
class History:
    X: Rows
    readings: Matrix  # as they were given, with NaN for what is missing
    is_label: Mask  # of the screened numbers
    is_outlier: Mask  # the rows that the user labelled as faults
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
        """Read and screen the rows. Sparse ones have no ``columns``.

        Earlier readings that are ``recalled`` stand in for those of a sensor that fell silent.
        The caller warns with `message`.
        """
        if columns is None:
            readings = as_matrix(X)
            values = _dense_stand_in(readings)
            is_label = np.zeros(values.shape[1], bool)
            n_sensors = values.shape[1]
        else:
            readings = values = columns.read(X)
            is_label = columns.is_label
            n_sensors = len(columns.sensors)
        n_missing = np.isnan(values).sum(axis=0)

        if columns is not None and recalled:
            for i, position in enumerate(columns.sensors.tolist()):
                if position in recalled:
                    values[:, i] = np.resize(recalled[position], len(values))

        screened = screen(values, ~is_outlier, n_sensors, trusting)
        if (is_outlier | screened.set_aside).all():
            raise ValueError(
                "Every row is empty or labelled an outlier, but a monitor needs normal ones."
            )
        return cls(X, readings, is_label, is_outlier, screened, n_missing)

    def message(self, columns: Columns | None) -> str | None:
        """What was set aside, when, and for the readings of which columns."""
        screened = self.screened
        causes = []
        for reason, is_hit in screened.reasons.items():
            is_usual = reason == NO_READING and screened.may_be_empty
            if is_hit.any() and not is_usual:
                causes.append(self._describe(reason, is_hit, columns))

        sentences = []
        if causes:
            sentences.append(
                f"{screened.set_aside.sum()} of the {len(screened.values)} rows were set aside: "
                f"{'; '.join(causes)}. The monitor learns without them."
            )
        if screened.frequent_sentinels:
            sentences.append(
                f"The sentinels {list(screened.frequent_sentinels)} stand in so many rows that "
                "they were taken as missing cells, and will raise no alarm."
            )
        if not sentences:
            return None
        return " ".join([*sentences, "screen=False trusts every row."])

    def _describe(self, reason: str, is_hit: Mask, columns: Columns | None) -> str:
        """Such as "4 with a spike in ['flow'] (the first is row 7, at 2024-03-01 08:07)"."""
        first_row = int(is_hit.argmax())
        where = f"row {first_row}"
        if columns is not None:
            times = columns.times(self.X)
            if times is not None and not np.isnan(times.seconds[first_row]):
                where += f", at {times.at(first_row)}"
            counts = self.culprits[is_hit].sum(axis=0)
            worst = np.argsort(-counts, kind="stable")[:3]
            worst = worst[counts[worst] > 0]
            if len(worst):
                reason += f" in {columns.labels(self.X, columns.sources[worst])}"
        return f"{is_hit.sum()} {reason} (the first is {where})"

    @cached_property
    def culprits(self) -> Mask:
        """The cells of the rows that were set aside that lie outside the normal rows' range."""
        low = np.fmin.reduce(self.values)
        high = np.fmax.reduce(self.values)
        readings = dense(self.readings)
        is_outside = (readings < low) | (readings > high)
        return is_outside & self.screened.set_aside[:, None]

    @cached_property
    def is_skipped(self) -> Mask:
        """The rows that are as empty as usual. They break no run."""
        return self.screened.is_empty & self.screened.may_be_empty

    def normal_runs(self, runs: Runs) -> Runs:
        """Only a stretch of other rows breaks a run, or scattered faults would leave no past."""
        is_stretch = runs.unsort(in_stretch(~self.is_normal[runs.order]))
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
        """The numbers of the normal rows."""
        return self.screened.values[self.normal]

    @cached_property
    def repeats(self) -> Repeats:
        return Repeats.of(self.readings[self.normal])

    def folds(self, cv: Splitting, groups: Indices | None) -> list[Fold]:
        n_normal = len(self.normal)
        if isinstance(cv, Integral):
            if groups is not None and len(np.unique(groups[self.normal])) > 1:
                return self._fair_folds(grouped_folds(groups[self.normal], int(cv)))
            return self._fair_folds(contiguous_folds(n_normal, int(cv)))

        labels = np.where(self.is_outlier, -1, 1)
        splits = check_cv(cv).split(native(self.X), labels, groups)
        folds = restrict_to_normal(splits, self.is_normal)
        if not folds:
            raise ValueError("cv gave no fold with normal rows both to fit on and to score.")
        # Rows may move between the folds only where that breaks no promise of the splitter's.
        assignment = assignment_of(folds, n_normal)
        if assignment is not None and groups is None:
            return self._fair_folds(assignment)
        return [without_copies(fold, self.repeats.originals) for fold in folds]

    def _fair_folds(self, assignment: Indices) -> list[Fold]:
        """Share out the regimes, and put each logged copy in its original's fold."""
        originals = self.repeats.originals
        is_original = originals == np.arange(len(originals))
        own = assignment[is_original]
        if len(np.unique(own)) < len(np.unique(assignment)):  # some fold holds only copies
            own = contiguous_folds(len(own), int(assignment.max()) + 1)
        assignment[is_original] = share_regimes(own, self.values[is_original], self.is_label)
        return folds_of(assignment[originals])


def _dense_stand_in(X: Matrix) -> Floats:
    """The rows themselves, or if they are sparse and large, their lengths."""
    n_rows, n_columns = X.shape
    is_large = n_columns > MAX_DENSE_COLUMNS or n_rows * n_columns > MAX_DENSE_VALUES
    if is_large and sparse.issparse(X):
        return np.sqrt(squared_norms(X))[:, None]
    return dense(X)
