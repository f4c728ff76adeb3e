"""What the monitors share: fitting, updating, the threshold and events."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from svdd.base import Estimator
from svdd.inputs.containers import Rows, as_rows
from svdd.inputs.header import Header
from svdd.inputs.labels import find_groups, find_outliers, group_names
from svdd.inputs.numbers import check_shape
from svdd.inputs.validation import check_flag, check_number
from svdd.monitor.columns import Columns, MissingValues
from svdd.monitor.event_table import ScoredRows, event_frame, find_events
from svdd.monitor.events import Event, Habits, Tracker
from svdd.monitor.history import History
from svdd.monitor.model import MonitorModel, Scorer
from svdd.monitor.repeats import were_seen
from svdd.monitor.runs import Runs, long_gap
from svdd.monitor.threshold import Threshold
from svdd.runtime.arrays import Column, Data, Floats, Indices, Mask, Results
from svdd.runtime.plain import from_plain, to_plain
from svdd.runtime.threads import threads
from svdd.window import Windowed, has_window

TIE = 1e-9  # a row that ties with the threshold, up to rounding, raises no alarm


class Monitor(OutlierMixin, Windowed, Estimator[MonitorModel[Scorer]]):
    false_alarm_rate: float
    screen: bool
    missing_values: MissingValues
    _memory: Indices  # fingerprints of some training rows

    def fit(self, X: Data, y: Column = None, groups: Column = None) -> Self:
        """Screen the history, fit the score, and set the threshold.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Rows from normal operation, in time order if they have one.
        y : array-like of shape (n_samples,), optional
            -1, or the estimator's ``outlier_label``, marks known outliers. They have no say in the
            scales or the threshold. In `SVDDMonitor` they also push the spheres away.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run. The rows of one group stay in one fold.

        Returns
        -------
        self
        """
        with self._fitting():
            rows = checked_rows(None, X)
            self._learn_and_remember(rows, **self._per_row(rows, y, groups))
        return self

    @available_if(has_window)
    def partial_fit(self, X: Data, y: Column = None, groups: Column = None) -> Self:
        """Add these rows to the window, and fit on the last ``window`` rows. Needs ``window``.

        The arguments are as in `fit`. If it raises or is interrupted, nothing has changed.
        """
        with self._fitting():
            is_fitted = self.__sklearn_is_fitted__()
            rows = checked_rows(self._header if is_fitted else None, X)
            if is_fitted:  # so that an error names a row of this batch
                self._check_batch(rows)
            rows, per_row = self._slide(rows, **self._per_row(rows, y, groups))
            self._learn_and_remember(rows, **per_row)
        return self

    def events(
        self, X: Data, *, groups: Column = None, raise_after: int = 5, clear_after: int = 10
    ) -> Results:
        """Return a frame with one row for each event in a run.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Rows in time order.
        groups : array-like of shape (n_samples,), optional
            Separates runs, as a long gap in the times does. No event reaches across two.
        raise_after : int, default=5
            The number of alarms in a row that raise an event.
        clear_after : int, default=10
            The number of quiet rows in a row that clear it.

        Returns
        -------
        DataFrame
            In the library of ``X``, or pandas for an array. ``start`` and ``end`` are the event's
            first and last rows, by their times, index or position. ``kind`` is "alarm", or "stuck"
            or "missing" for a sensor that is frozen or absent far longer than it ever was in
            training. ``peak`` is the largest negative of `score_samples`, and ``columns`` lists the
            columns to blame. With ``groups``, there is also ``group``.
        """
        rows = as_rows(X)
        found = self.scores_and_events(
            rows, groups=groups, raise_after=raise_after, clear_after=clear_after
        )
        return event_frame(found[1], rows, groups)

    def scores_and_events(
        self, X: Data | Rows, *, groups: Column = None, raise_after: int = 5, clear_after: int = 10
    ) -> tuple[Floats, list[Event]]:
        """Return `score_samples` and `events` from one pass, with no need of a frame library.

        Each event is a named tuple, whose rows and columns are positions in ``X``.
        """
        rows = checked_rows(self._header, X)
        tracker = Tracker(from_plain(self._habits), raise_after, clear_after)
        runs, columns = self._runs(rows, groups), from_plain(self._columns)
        scores, contributions = self._explained_scores(rows, runs)
        if columns is None:
            readings, sources = np.empty((len(scores), 0)), np.empty(0, np.intp)
        else:
            readings, sources = columns.read(rows), columns.sources
        scored = ScoredRows(scores, self.offset_, readings, sources, contributions)
        return scores, find_events(scored, runs, tracker)

    @property
    def outlier_label(self) -> object:
        """The value of ``y`` that marks outliers."""
        return -1

    @property
    def sensitivity_(self) -> Floats:
        """The smallest shift of a typical row that raises an alarm, in each column's own units."""
        return self.model_.sensitivity.copy()

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        check_number("false_alarm_rate", self.false_alarm_rate, 0, 1)
        check_flag("screen", self.screen)
        self._check_window()
        with self._all_or_nothing(), threads(None):
            yield

    def _per_row(self, X: Rows, y: Column, groups: Column) -> dict[str, np.ndarray]:
        is_outlier = find_outliers(y, self.outlier_label, X.shape[0])
        return {"is_outlier": is_outlier, "groups": group_names(groups, X.shape[0])}

    def _learn_and_remember(self, X: Rows, is_outlier: Mask, groups: np.ndarray) -> None:
        self._learn(
            X, is_outlier, find_groups(groups if (groups != "").any() else None, len(groups))
        )
        self._remember(X, is_outlier=is_outlier, groups=groups)

    def _learn(self, X: Rows, is_outlier: Mask, groups: Indices | None) -> None:
        """Fit, and publish the result."""
        raise NotImplementedError

    def _explained_scores(self, X: Rows, runs: Runs) -> tuple[Floats, Callable[[Indices], Floats]]:
        """Each row's score, and a function that gives some rows' contributions."""
        raise NotImplementedError

    def _runs(self, X: Rows, groups: Column) -> Runs:
        return Runs.of(X, find_groups(groups, X.shape[0]), from_plain(self._habits).long_gap)

    def _publish_history(
        self, history: History, columns: Columns | None, scores: Floats, groups: Indices | None
    ) -> None:
        Header.of(type(self), history.X).publish(self)
        values = history.values if columns is not None else np.empty((1, 0))
        habits = Habits.learn(values, long_gap(history.X, groups))
        self._columns, self._habits = to_plain(columns), to_plain(habits)
        self._memory = history.repeats.memory()
        self.set_aside_, self.training_scores_ = history.screened.set_aside, scores

    def _publish_threshold(self, normal_scores: Floats) -> None:
        threshold = Threshold.holding(self.false_alarm_rate, normal_scores)
        self.calibration_scores_, self.offset_, self.false_alarm_rate_ = threshold

    def _calibrate(self, scores: Floats) -> None:
        self._publish_threshold(scores - TIE * (1 + np.abs(scores)))

    def _recalibrate(self, X: Data | None, score: Callable[[History], Floats]) -> None:
        """``score`` gives the scores of the normal rows of a new history."""
        self._check_fitted()
        with self._fitting():
            if X is None:
                self._publish_threshold(self.calibration_scores_)
                return
            rows = checked_rows(self._header, X)
            columns = self._columns_of(rows)
            history = History.of(rows, columns, np.zeros(rows.shape[0], bool), not self.screen)
            if were_seen(self._memory, history.readings[history.normal]):
                raise ValueError(
                    "Most of these rows are training rows, which score too well to set a "
                    "threshold. The rows must be new. To apply another rate, call recalibrate() "
                    "with no rows."
                )
            self._calibrate(score(history))

    def _check_batch(self, X: Rows) -> None:
        from_plain(self._columns).read(X)

    def _columns_of(self, X: Rows) -> Columns | None:
        return from_plain(self._columns)

    @property
    def _threshold(self) -> Threshold:
        return Threshold(self.calibration_scores_, self.offset_, self.false_alarm_rate_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def checked_rows(header: Header | None, X: Data | Rows) -> Rows:
    """Check the shape and the column names. The values are the scorer's to judge."""
    rows = as_rows(X)
    check_shape(rows)
    if header is not None:
        header.check(rows)
    return rows


def refuse_sparse(X: Rows) -> None:
    if sparse.issparse(X):
        raise TypeError(
            "The default monitor would make sparse input dense. Pass X.toarray(), or monitor the "
            "sparse rows as they are: SVDDMonitor(SVDD(sigma='narrow'))."
        )
