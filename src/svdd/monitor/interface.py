"""The public methods of both monitors."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from svdd.base import Estimator
from svdd.inputs.containers import Rows, as_rows, as_table, shaped_like
from svdd.inputs.header import Header
from svdd.inputs.labels import find_groups, find_outliers, group_names
from svdd.inputs.numbers import check_shape
from svdd.inputs.structure import refuse_sparse
from svdd.inputs.times import Times, find_times
from svdd.inputs.validation import check_flag, check_number
from svdd.monitor.calibration.threshold import CERTAIN, TIE, Threshold
from svdd.monitor.events.sensors import Habits
from svdd.monitor.events.table import event_frame, find_events
from svdd.monitor.events.tracker import Event, ScoredRows, Tracker
from svdd.monitor.history.history import History
from svdd.monitor.history.repeats import were_seen
from svdd.monitor.history.silence import recall, recent_readings
from svdd.monitor.model import AnyScorer, MonitorModel
from svdd.monitor.pipeline.steps import outlier_label_of
from svdd.monitor.scorer import Scorer
from svdd.monitor.summary import Summary
from svdd.monitor.training import MonitorFit
from svdd.runtime.arrays import Column, Data, Floats, Indices, Mask, Results
from svdd.runtime.messages import warn
from svdd.runtime.plain import from_plain, refusing_damage, to_plain
from svdd.runtime.threads import threads
from svdd.sphere.scoring import balanced_accuracy
from svdd.tables.columns import Columns
from svdd.tables.missing import MissingValues
from svdd.tables.roles import Roles
from svdd.tables.runs import Runs
from svdd.window import Windowed, has_window

# A scorer's method, which takes rows and their runs.
Method = Callable[[Rows, Runs | None], Floats]
Finish = Callable[[Floats], np.ndarray]
SPARSE_REMEDY = (
    "The default monitor would make sparse input dense. Pass X.toarray(), or monitor the sparse "
    "rows as they are: SVDDMonitor(SVDD(sigma='narrow'))."
)


class Monitor(OutlierMixin, Windowed, Estimator[MonitorModel[AnyScorer]]):
    """``groups`` separate runs, which matter to events and to the scores of a series."""

    false_alarm_rate: float
    outlier_label: object
    screen: bool
    missing_values: MissingValues
    roles: Roles
    _recent: Floats  # the window's last readings, in case a sensor falls silent
    _memory: Indices  # fingerprints of some training rows

    def fit(self, X: Data, y: Column = None, groups: Column = None) -> Self:
        """Screen the history, fit the score, and set the threshold.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Rows from normal operation, in time order if they have one.
        y : array-like of shape (n_samples,), optional
            ``outlier_label`` marks known faults. The monitor learns to find their kind sooner, but
            they have no say in the scales or the threshold.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run. The rows of one group stay in one fold.

        Returns
        -------
        monitor
            The monitor itself.
        """
        with self._fitting():
            rows = checked_rows(None, as_table(X))
            self._recent = np.empty((0, 0))
            self._learn_and_remember(rows, **self._per_row(rows, y, groups))
        return self

    @available_if(has_window)
    def partial_fit(self, X: Data, y: Column = None, groups: Column = None) -> Self:
        """Add these rows to the window, and fit on the last ``window`` rows. Needs ``window``.

        If it raises or is interrupted, nothing has changed.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The new rows.
        y : array-like of shape (n_samples,), optional
            ``outlier_label`` marks the outliers.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run.

        Returns
        -------
        monitor
            The monitor itself.
        """
        with self._fitting():
            is_fitted = self.__sklearn_is_fitted__()
            rows = checked_rows(self._header if is_fitted else None, self._as_table(X))
            if is_fitted:  # so that an error names a row of this batch
                self._check_batch(rows)
            rows, per_row = self._slide(rows, **self._per_row(rows, y, groups))
            self._learn_and_remember(rows, **per_row)
        return self

    def recalibrate(self, X_normal: Data | None = None, groups: Column = None) -> Self:
        """Reset the threshold and the p-values, with no refit.

        Parameters
        ----------
        X_normal : array-like or DataFrame of shape (n_samples, n_features), optional
            Normal rows that the monitor was not fitted on. They are screened as in `fit`. Without
            them, a changed ``false_alarm_rate`` is applied to the scores that the monitor has.
        groups : array-like of shape (n_samples,), optional
            Separates their runs.

        Returns
        -------
        monitor
            The monitor itself.
        """
        self._check_fitted()
        with self._fitting():
            if X_normal is None:
                self._publish_threshold(self.calibration_scores_)
                return self
            rows = self._checked(X_normal)
            is_outlier = np.zeros(rows.shape[0], bool)
            history = History.of(rows, self._columns_of(rows), is_outlier, not self.screen)
            if were_seen(self._memory, history.readings[history.normal]):
                raise ValueError(
                    "Most of these rows are training rows, which score too well to set a "
                    "threshold. The rows must be new. To apply another rate, call recalibrate() "
                    "with no rows."
                )
            self._calibrate(self._normal_scores(history, groups))
        return self

    def score_samples(self, X: Data, groups: Column = None) -> Results:
        """Return each row's score: the lower, the more abnormal, however far out the row is.

        It is about 0 for a typical row, and -1 for one in a hundred. With an ``estimator``, it is
        the log of the row's kernel sum over that on the sphere.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows to score.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run.

        Returns
        -------
        ndarray of shape (n_samples,)
            The scores.
        """
        return self._apply(self.model_.scorer.scores, X, groups)

    def decision_function(self, X: Data, groups: Column = None) -> Results:
        """Return `score_samples` less ``offset_``: negative for an alarm.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows to score.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run.

        Returns
        -------
        ndarray of shape (n_samples,)
            The decision values.
        """
        return self._apply(self.model_.scorer.scores, X, groups, self.model_.threshold.decisions)

    def predict(self, X: Data, groups: Column = None) -> Results:
        """Return -1 for the rows that raise an alarm, and +1 for the rest.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows to score.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        return self._apply(self.model_.scorer.scores, X, groups, self.model_.threshold.labels)

    def fit_predict(self, X: Data, y: Column = None, groups: Column = None) -> Results:
        """Fit on ``X`` and its labels ``y``, and return `predict` for the same rows.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The history.
        y : array-like of shape (n_samples,), optional
            ``outlier_label`` marks the outliers.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        return self.fit(X, y, groups).predict(X, groups)

    def p_values(self, X: Data, groups: Column = None) -> Results:
        """Return conformal p-values: the share of normal rows that score as low, this one counted.

        A row raises an alarm exactly when its p-value is at most ``false_alarm_rate_``.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows to score.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run.

        Returns
        -------
        ndarray of shape (n_samples,)
            The p-values.
        """
        return self._apply(self.model_.scorer.scores, X, groups, self.model_.threshold.p_values)

    def feature_contributions(self, X: Data, groups: Column = None) -> Results:
        """Return how much of each row's abnormality a change in each column alone could remove.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Rows in the columns that `fit` was given. A row of a series needs its past, so pass the
            whole run, and pick rows from the result.
        groups : array-like of shape (n_samples,), optional
            Separates runs.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            Non-negative amounts, not shares, before any smoothing. A DataFrame if ``X`` is one.
        """
        return shaped_like(
            self._as_table(X), self._apply(self.model_.scorer.contributions, X, groups)
        )

    def score(
        self, X: Data, y: Column = None, sample_weight: Column = None, groups: Column = None
    ) -> float:
        """Return the balanced accuracy, as `SVDD.score` does.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows to score.
        y : array-like of shape (n_samples,), optional
            ``outlier_label`` marks the outliers.
        sample_weight : array-like of shape (n_samples,), optional
            Each row's weight.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run.

        Returns
        -------
        float
            The mean of the share of normal rows passed and the share of faults found.
        """
        rows, model = self._checked(X), self.model_

        def reject_noisy(weights: Floats) -> Mask:
            with threads(None):
                scores = model.scorer.noisy_scores(rows, weights, self._scored_runs(rows, groups))
            return scores < model.threshold.offset

        labels = self.predict(rows, groups)
        return balanced_accuracy(labels, y, sample_weight, outlier_label_of(self), reject_noisy)

    def events(
        self, X: Data, *, groups: Column = None, raise_after: int = 5, clear_after: int = 10
    ) -> Results:
        """Return a frame with one row for each event in a run.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Rows in time order.
        groups : array-like of shape (n_samples,), optional
            Separates runs, as a long gap in the times does. No event spans two groups.
        raise_after : int, default=5
            The number of alarms in a row that raise an event.
        clear_after : int, default=10
            The number of quiet rows in a row that clear it.

        Returns
        -------
        DataFrame
            In the library of ``X``, or pandas for an array. ``start`` and ``end`` are the event's
            first and last rows, by their times, index or position. ``kind`` is "alarm", or "stuck"
            or "missing" for a sensor that is still or absent far longer than it ever was in
            training. ``peak`` is the largest negative of `score_samples`, and ``columns`` lists the
            columns to blame. With ``groups``, there is also ``group``.
        """
        rows = as_rows(self._as_table(X))
        found = self.scores_and_events(
            rows, groups=groups, raise_after=raise_after, clear_after=clear_after
        )
        return event_frame(found[1], rows, self._times(rows), groups)

    def scores_and_events(
        self, X: Data | Rows, *, groups: Column = None, raise_after: int = 5, clear_after: int = 10
    ) -> tuple[Floats, list[Event]]:
        """Return `score_samples` and `events` from one pass, with no need of a frame library.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows to score.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run.
        raise_after : int, optional
            As in `events`.
        clear_after : int, optional
            As in `events`.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            The scores.
        events : list of Event
            Named tuples, whose rows and columns are positions in ``X``.
        """
        rows = self._checked(X)
        tracker, runs = self._tracker(raise_after, clear_after), self._runs(rows, groups)
        with threads(None):
            scored = self._scored(rows, runs)
            return -runs.unsort(scored.abnormality), find_events(scored, runs, tracker)

    def summary(self) -> Results:
        """Return a frame that says what the monitor made of each column.

        Returns
        -------
        DataFrame
            A row for each column, in the library of the history, or pandas for an array. ``role``
            is "sensor", "mode", "time" or "ignore", and ``reason`` says why. ``low`` and ``high``
            are the normal range, and ``tolerance`` is how far the level may wander from it.
            ``period`` is that of the column's cycle, in seconds, or in rows if there are no times.
            ``sensitivity`` is as in ``sensitivity_``. ``missing`` counts the history's gaps, and
            ``set_aside`` its readings outside the normal range.
        """
        return self._recorded().frame(from_plain(self._columns), self.sensitivity_)

    def normal_bands(self, X: Data, groups: Column = None) -> Floats:
        """Return the lowest and highest normal reading of each cell, which follow any cycle.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows to score.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run.

        Returns
        -------
        ndarray of shape (2, n_samples, n_features)
            NaN for a column that is no sensor.
        """
        rows, model = self._checked(X), self.model_
        bands = np.repeat(self._recorded().figures[:2, None], rows.shape[0], axis=1)
        if isinstance(model.scorer, Scorer):
            model.scorer.follow_cycles(bands, rows, self._scored_runs(rows, groups))
        return bands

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
        is_outlier = find_outliers(y, outlier_label_of(self), X.shape[0])
        return {"is_outlier": is_outlier, "groups": group_names(groups, X.shape[0])}

    def _learn_and_remember(self, X: Rows, is_outlier: Mask, groups: np.ndarray) -> None:
        numbers = find_groups(groups if (groups != "").any() else None, len(groups))
        recalled = recall(X, from_plain(vars(self).get("_columns")), vars(self).get("_recent"))
        columns = self._learn_columns(X, numbers, recalled)
        history = History.of(X, columns, is_outlier, not self.screen, recalled)
        if columns is not None:
            columns = replace(
                columns, missing=[*columns.missing, *history.screened.frequent_sentinels]
            )
        fit = self._train(history, columns, numbers)

        Header.of(type(self), X).publish(self)
        habits, summary = Habits.none(), None
        if columns is not None:
            order = Runs.by_group(len(groups), numbers).order
            values = history.screened.values[order[(history.is_normal | history.is_skipped)[order]]]
            habits = Habits.learn(values, history.is_label)
            summary = Summary.of(history, columns, fit.tolerances, fit.periods)
        self._scorer, self._summary = fit.saved, to_plain(summary)
        self._columns, self._habits = to_plain(columns), to_plain(habits)
        self._recent = recent_readings(history.values if self.window else history.values[:0])
        self._memory = history.repeats.memory()
        self.ignored_columns_ = columns.ignored(X) if columns and fit.estimator is None else []
        self.set_aside_, self.training_scores_ = history.screened.set_aside, fit.row_scores
        self._calibrate(fit.normal_scores)
        self._remember(X, is_outlier=is_outlier, groups=groups)

    def _learn_columns(
        self, X: Rows, groups: Indices | None, silent: Collection[int]
    ) -> Columns | None:
        """Check the parameters of this kind of monitor too."""
        refuse_sparse(X, SPARSE_REMEDY)
        zone = getattr(self, "time_zone", None)
        columns = Columns.learn(X, self.missing_values, self.roles, groups, silent, time_zone=zone)
        if message := columns.warning(X):
            warn(message)
        return columns

    def _train(
        self, history: History, columns: Columns | None, groups: Indices | None
    ) -> MonitorFit:
        """Fit, and publish what only this kind of monitor has."""
        raise NotImplementedError

    def _apply(
        self, method: Method, X: Data, groups: Column, finish: Finish = np.asarray
    ) -> Results:
        """Check ``X``, and finish what a scorer's method makes of it."""
        raise NotImplementedError

    def _normal_scores(self, history: History, groups: Column) -> Floats:
        raise NotImplementedError

    def _checked(self, X: Data | Rows) -> Rows:
        return checked_rows(self._header, self._as_table(X), isinstance(self.model_.scorer, Scorer))

    def _runs(self, X: Rows, groups: Column) -> Runs:
        numbers = find_groups(groups, X.shape[0])
        if self.model_.columns is None:
            return Runs.of(X.shape[0], numbers, find_times(X))
        return self.model_.columns.runs(X, numbers)

    def _times(self, X: Rows) -> Times | None:
        columns = self.model_.columns
        return find_times(X) if columns is None else columns.times(X)

    def _as_table(self, X: Data | Rows) -> Data | Rows:
        """A Series is one sensor's log, unless its labels are the monitor's columns."""
        table, names = as_table(X), vars(self).get("feature_names_in_", [])
        is_row = table is not X and len(names) > 1 and list(getattr(X, "index", ())) == list(names)
        return table.T.infer_objects() if is_row else table  # type: ignore[union-attr]

    def _recorded(self) -> Summary:
        if self.model_.columns is None:
            raise ValueError("This monitor kept no record of its columns. Fit it on dense rows.")
        return from_plain(self._summary)

    def _tracker(self, raise_after: int, clear_after: int) -> Tracker:
        columns, habits = self.model_.columns, self.model_.habits
        sources = np.empty(0, np.intp) if columns is None else columns.sources
        return Tracker(habits, sources, self.n_features_in_, raise_after, clear_after)

    def _scored(self, X: Rows, runs: Runs) -> ScoredRows:
        raise NotImplementedError

    def _scored_runs(self, X: Rows, groups: Column) -> Runs | None:
        """The runs, if a score depends on them."""
        return None

    def _publish_threshold(self, normal_scores: Floats) -> None:
        threshold = Threshold.holding(self.false_alarm_rate, normal_scores)
        self.calibration_scores_, self.offset_, self.false_alarm_rate_ = threshold

    def _calibrate(self, scores: Floats) -> None:
        if getattr(self, "estimator_", None) is None:
            scores = np.maximum(scores, -CERTAIN / 2)
        self._publish_threshold(scores - TIE * (1 + np.abs(scores)))

    def _check_batch(self, X: Rows) -> None:
        from_plain(self._columns).read(self._checked(X))

    def _columns_of(self, X: Rows) -> Columns | None:
        return self.model_.columns

    def _build_scorer(self) -> AnyScorer:
        scorer = from_plain(self._scorer)
        scorer.check()
        return scorer

    def _build_model(self) -> MonitorModel[AnyScorer]:
        threshold = Threshold(self.calibration_scores_, self.offset_, self.false_alarm_rate_)
        with refusing_damage():
            columns, habits = from_plain([self._columns, self._habits])
            return MonitorModel(self._build_scorer(), threshold, columns, habits)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def checked_rows(header: Header | None, X: Data | Rows, needs_dense: bool = False) -> Rows:
    """Check the shape and the column names. The values are the scorer's to judge."""
    rows = as_rows(X)
    if needs_dense:
        refuse_sparse(rows, SPARSE_REMEDY)
    check_shape(rows)
    if header is not None:
        header.check(rows)
    return rows
