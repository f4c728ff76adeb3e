"""What a fitted monitor can say about rows. `interface.py` adds the methods that learn."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import OutlierMixin

from svdd.base import Estimator
from svdd.inputs.batches import map_rows
from svdd.inputs.containers import (
    DaskCollection,
    Rows,
    as_rows,
    as_table,
    example_row,
    native,
    shaped_like,
)
from svdd.inputs.header import Header
from svdd.inputs.labels import find_outliers, group_names
from svdd.inputs.numbers import check_shape
from svdd.inputs.structure import refuse_sparse
from svdd.inputs.times import find_times
from svdd.monitor.events.table import event_frame, find_events, renumbered
from svdd.monitor.events.tracker import Event
from svdd.monitor.model import MonitorModel, Share
from svdd.monitor.own_model import OwnModel
from svdd.monitor.pipeline.steps import outlier_label_of
from svdd.runtime.arrays import Column, Data, Floats, Mask, Results
from svdd.runtime.messages import warn
from svdd.runtime.threads import threads
from svdd.sphere.scoring import balanced_accuracy, warn_unless_labelled
from svdd.tables.runs import Runs

SPARSE_REMEDY = (
    "The default monitor would make sparse input dense. Pass X.toarray(), or monitor the sparse "
    "rows as they are: SVDDMonitor(SVDD(sigma='narrow'))."
)


class FittedMonitor(OutlierMixin, Estimator[MonitorModel]):
    """``groups`` choose each row's model, and separate runs."""

    _follows_time: ClassVar[bool]  # whether a row's score depends on the rows before it
    _had_outliers: bool  # whether the history had labelled ones
    _pools_machines: bool  # whether the history's groups were machines that differ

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
        return self._apply("scores", X, groups)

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
        return self._apply("scores", X, groups, self.model_.threshold.decisions)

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
        return self._apply("scores", X, groups, self.model_.threshold.labels)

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
        return self._apply("scores", X, groups, self.model_.threshold.p_values)

    def feature_contributions(self, X: Data, groups: Column = None) -> Results:
        """Return how much of each row's abnormality a change in each column alone could remove.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Rows in the columns that `fit` was given. A row of a series needs its past, so pass the
            whole run, and pick rows from the result.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            Non-negative amounts, not shares. A DataFrame if ``X`` is one.
        """
        return shaped_like(self._as_table(X), self._apply("contributions", X, groups))

    def expected(self, X: Data, groups: Column = None) -> Results:
        """Return what each sensor should read, given the other columns, the time and the group.

        A sensor's own readings have no say in its expected value. Nor have those of another sensor
        while that one raises an alarm.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows to score.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            In each column's own units, with a value in a gap too. NaN for a column that is no
            sensor, and for context. A DataFrame if ``X`` is one.
        """
        self._require_baseline("expected")
        return shaped_like(self._as_table(X), self._apply("expected", X, groups))

    def alarm_bands(self, X: Data, groups: Column = None) -> Floats:
        """Return the band around each expected value, beyond which a lasting reading alarms.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows to score.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run.

        Returns
        -------
        ndarray of shape (2, n_samples, n_features)
            The lower and the upper edge. NaN where `expected` is.
        """
        self._require_baseline("alarm_bands")
        limit = self.model_.threshold.limit

        def bands(share: Share) -> Floats:
            return share.machine.scorer.alarm_bands(share.X, self._scored_runs(share), limit)

        return self._by_machine(bands, self._checked(X), groups).swapaxes(0, 1)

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

        def bands(share: Share) -> Floats:
            ends = share.machine.recorded().ends + share.machine.shifts
            found = np.tile(ends, (len(share.rows), 1, 1))
            share.machine.scorer.follow_cycles(found, share.X, self._scored_runs(share))
            return found

        return self._by_machine(bands, self._checked(X), groups).swapaxes(0, 1)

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
        rows = self._checked(X)
        if self._had_outliers and y is not None:
            warn_unless_labelled(find_outliers(y, outlier_label_of(self), rows.shape[0]))

        def reject_noisy(weights: Floats) -> Mask:
            def noisy_scores(share: Share) -> Floats:
                runs = self._scored_runs(share)
                return share.machine.scorer.noisy_scores(share.X, weights[share.rows], runs)

            return self._by_machine(noisy_scores, rows, groups) < self.model_.threshold.offset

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
            Each row's machine, batch or run. No event spans two groups.
        raise_after : int, default=5
            The number of alarms in a row that raise an event.
        clear_after : int, default=10
            The number of quiet rows in a row that clear it. A row is not quiet while the sensor to
            blame stays beyond 70% of its limit.

        Returns
        -------
        DataFrame
            In the library of ``X``, or pandas for an array. ``start`` and ``end`` are the event's
            first and last rows, by their times, index or position. ``kind`` is "alarm", or "stuck"
            or "missing" for a sensor that is still or absent far longer than it ever was in
            training. ``peak`` is the largest negative of `score_samples`, and ``columns`` lists the
            columns to blame. ``observed`` and ``expected`` list those columns' values in a typical
            row of the event. ``onset`` is "sudden" or "gradual". With ``groups``, there is also
            ``group``.
        """
        rows = self._checked(X)
        _, events = self.scores_and_events(
            rows, groups=groups, raise_after=raise_after, clear_after=clear_after
        )
        columns = self.model_.columns
        times = find_times(rows) if columns is None else columns.times(rows)
        return event_frame(events, rows, times, groups)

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
        self._warn_unless_grouped(groups)
        return self._scores_and_events(self._checked(X), groups, raise_after, clear_after)

    def summary(self, group: object = None) -> Results:
        """Return a frame that says what the monitor made of each column.

        Parameters
        ----------
        group : object, optional
            One machine of a fleet. By default, the figures are of the pooled history.

        Returns
        -------
        DataFrame
            A row for each column, in the library of the history, or pandas for an array. ``role``
            is "sensor", "mode", "context", "time" or "ignore", and ``reason`` says why. ``low`` and
            ``high`` are the normal range, and ``tolerance`` is how far beyond it the level may
            drift. ``period`` is that of the column's cycle, in seconds, or in rows if there are no
            times. ``sensitivity`` is as in ``sensitivity_``. ``missing`` counts the history's gaps,
            and ``set_aside`` its readings outside the normal range.
        """
        machine = self.model_.machine(group)
        summary = machine.recorded()
        sensitivity = self.sensitivity_ if group is None else self.model_.sensitivity(machine)
        return summary.frame(machine.scorer.columns, sensitivity, machine.shifts)

    @property
    def sensitivity_(self) -> Floats:
        """The lasting shift of each column that raises alarms, in its own units, on any machine."""
        model = self.model_
        machines = [*model.machines.values(), *([] if self._pools_machines else [model.pooled])]
        return np.fmax.reduce([model.sensitivity(machine) for machine in machines])

    @property
    def machines_(self) -> list[str]:
        """The names of the groups that have a model of their own."""
        return list(self.model_.machines)

    def _apply(
        self, method: str, X: Data, groups: Column, finish: Callable[[Floats], Any] = np.asarray
    ) -> Results:
        """Check ``X``, and finish what this method of the scorers makes of it."""
        model = self.model_
        self._warn_unless_grouped(groups)
        if self._follows_time or (groups is not None and model.machines):

            def apply(share: Share) -> Floats:
                return getattr(share.machine.scorer, method)(share.X, self._scored_runs(share))

            return finish(self._by_machine(apply, self._checked(X), groups))

        # One model judges each row by itself, so the rows may come in any batches, or lazily.
        scorer = model.scorer

        def example(lazy: DaskCollection) -> Data:
            """A row that even an encoder accepts, if the columns are the right ones."""
            row = checked_rows(self._header, example_row(lazy))
            return native(scorer.pipeline.example() if isinstance(scorer, OwnModel) else row)

        needs_dense = not isinstance(scorer, OwnModel)
        function = partial(
            _check_and_score, self._header, getattr(scorer, method), finish, needs_dense
        )
        return map_rows(function, self._as_table(X), example=example)

    def _by_machine(self, function: Callable[[Share], Floats], X: Rows, groups: Column) -> Floats:
        """One result for each row, from the model of its group."""
        with threads(None):
            shares = list(self.model_.shares(X, groups))
            results = [function(share) for share in shares]
        if len(shares) == 1:
            return results[0]
        rows = np.concatenate([share.rows for share in shares])
        return np.concatenate(results)[np.argsort(rows)]

    def _scores_and_events(
        self, X: Rows, groups: Column, raise_after: int, clear_after: int, by_time: bool = True
    ) -> tuple[Floats, list[Event]]:
        """Unless ``by_time``, each group is one run, whatever its times do."""
        limit = self.model_.threshold.limit
        events = []

        def scores(share: Share) -> Floats:
            machine = share.machine
            tracker = machine.tracker(self.n_features_in_, raise_after, clear_after)
            runs = machine.runs(share.X, share.groups, by_time)
            evidence = machine.scorer.evidence(share.X, runs, limit)
            events.extend(renumbered(find_events(evidence, runs, tracker), share.rows))
            return -runs.unsort(evidence.abnormality)

        found = self._by_machine(scores, X, groups)
        return found, sorted(events, key=lambda event: (event.start, event.kind))

    def _scored_runs(self, share: Share) -> Runs | None:
        """The runs, if a score depends on them."""
        return share.machine.runs(share.X, share.groups) if self._follows_time else None

    def _checked(self, X: Data | Rows) -> Rows:
        needs_dense = not isinstance(self.model_.scorer, OwnModel)
        return checked_rows(self._header, self._as_table(X), needs_dense)

    def _as_table(self, X: Data | Rows) -> Data | Rows:
        """A Series is one sensor's log, unless its labels are the monitor's columns."""
        table: Any = as_table(X)
        names = list(vars(self).get("feature_names_in_", []))
        is_series = table is not X
        if is_series and len(names) > 1 and list(getattr(X, "index", ())) == names:
            return table.T.infer_objects()
        return table

    def _warn_unless_grouped(self, groups: Any) -> None:
        self._check_fitted()
        if not self._pools_machines:
            return
        cause = "name none"
        if groups is not None:
            names = group_names(np.ravel(groups), np.size(groups))
            unknown = np.setdiff1d(names, self.machines_).tolist()
            if not unknown:
                return
            cause = f"name others, such as {unknown[0]!r}"
        warn(
            f"The history's groups are machines that differ, but these rows {cause}. So they are "
            "judged against the pooled baseline, which sees only larger faults."
        )

    def _require_baseline(self, method: str) -> None:
        if not self.model_.has_baseline:
            raise ValueError(
                f"{method} needs the default score's baseline. A monitor has none if it was given "
                "an estimator, or was saved by a release before 0.5.0 and not fitted again."
            )


def checked_rows(header: Header | None, X: Data | Rows, needs_dense: bool = False) -> Rows:
    """Check the shape and the column names. The values are the scorer's to judge."""
    rows = as_rows(X)
    if needs_dense:
        refuse_sparse(rows, SPARSE_REMEDY)
    check_shape(rows)
    if header is not None:
        header.check(rows)
    return rows


def _check_and_score(
    header: Header,
    method: Callable[[Rows], Floats],
    finish: Callable[[Floats], np.ndarray],
    needs_dense: bool,
    X: Rows,
) -> np.ndarray:
    return finish(method(checked_rows(header, X, needs_dense)))
