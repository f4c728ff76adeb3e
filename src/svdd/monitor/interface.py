"""How both monitors learn: from a history, from later batches, and from rows that are accepted."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from svdd.inputs.batches import map_rows
from svdd.inputs.containers import Rows, as_table
from svdd.inputs.header import Header
from svdd.inputs.labels import find_outliers, group_names
from svdd.inputs.snapshots import Snapshot
from svdd.inputs.structure import refuse_sparse
from svdd.inputs.validation import check_flag, check_number
from svdd.monitor.calibration.threshold import Threshold, threshold_scores
from svdd.monitor.fitted import SPARSE_REMEDY, FittedMonitor, checked_rows
from svdd.monitor.history.history import History
from svdd.monitor.history.repeats import were_seen
from svdd.monitor.history.silence import recall, recent_readings
from svdd.monitor.learning import Learned, Recipe, group_numbers, learn
from svdd.monitor.model import Machine, MonitorModel, Share, rows_by_group
from svdd.monitor.own_model import OwnModel
from svdd.monitor.pipeline.scorer import PipelineScorer
from svdd.monitor.pipeline.steps import outlier_label_of, split
from svdd.monitor.rebaselining import Acceptance, accept, acceptance_table
from svdd.monitor.updating import CLEAR_AFTER, RAISE_AFTER, TAIL_ROWS, in_faults, moved_rows
from svdd.runtime.arrays import Column, Data, Floats, Indices, Mask, Results
from svdd.runtime.messages import warn
from svdd.runtime.plain import from_plain, refusing_damage, to_plain
from svdd.runtime.threads import threads
from svdd.tables.columns import Columns
from svdd.tables.missing import MissingValues
from svdd.tables.roles import Roles
from svdd.window import Windowed, has_window


class Monitor(Windowed, FittedMonitor):
    """A kind of monitor supplies `_recipe`, and may extend `_publish`."""

    false_alarm_rate: float
    outlier_label: object
    screen: bool
    missing_values: MissingValues
    roles: Roles
    _recent: Floats  # the window's last readings, in case a sensor falls silent
    _memory: Indices  # fingerprints of some training rows
    _machines: list[Any]  # pairs of a group's name and its saved `Machine`
    _accepted: list[Any]
    _tail: list[Any]  # the last rows that came, learned or not, and their groups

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
            Each row's machine, batch or run. Groups that differ for good are machines, and each
            gets a model of its own.

        Returns
        -------
        monitor
            The monitor itself.
        """
        with self._fitting():
            rows = checked_rows(None, as_table(X))
            names = group_names(groups, rows.shape[0])
            self._start_afresh()
            self._learn(rows, self._outliers(rows, y), names)
            self._keep_tail(rows, names)
        return self

    @available_if(has_window)
    def partial_fit(self, X: Data, y: Column = None, groups: Column = None) -> Self:
        """Add these rows to the window, and fit on the last ``window`` rows. Needs ``window``.

        Rows in an event that is open or long are left out, with a warning, so that no fault is
        learned as normal. To accept them, call `rebaseline`. If it raises or is interrupted,
        nothing has changed.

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
            is_outlier = self._outliers(rows, y)
            names = group_names(groups, rows.shape[0])
            kept = np.arange(len(names))
            if is_fitted:
                self._check_batch(rows)
                kept = kept[is_outlier | ~self._in_faults(rows, names)]
            else:
                self._start_afresh()
            if len(kept) < len(names):
                warn(
                    f"{len(names) - len(kept)} of the {len(names)} rows lie in an event, so they "
                    "were not learned. If they are the new normal, pass them to rebaseline."
                )
                rows = rows[kept]
            if len(kept):
                window, per_row = self._slide(rows, is_outlier=is_outlier[kept], groups=names[kept])
                self._learn(window, per_row["is_outlier"], per_row["groups"])
        return self

    def rebaseline(
        self, X: Data, columns: Sequence[str | int] | None = None, groups: Column = None
    ) -> Self:
        """Accept these rows as the new normal, as after a repair or the swap of a sensor.

        It moves the baselines of some sensors, and keeps the relations, the limits and the
        threshold. If it raises or is interrupted, nothing has changed.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Healthy rows since the change: at least 50 of each group, or 100 of a new one.
        columns : list of names or positions, optional
            The sensors to move. By default, all that have shifted.
        groups : array-like of shape (n_samples,), or one name, optional
            Each row's machine. A group that has no model yet joins the fleet.

        Returns
        -------
        monitor
            The monitor itself. `accepted` shows what was moved.
        """
        self._require_baseline("rebaseline")
        with self._fitting():
            rows = self._checked(X)
            if groups is None and self._pools_machines:
                raise ValueError("The monitor watches a fleet, so pass groups to name the machine.")
            recipe = self._recipe(rows)
            if groups is not None and np.ndim(groups) == 0:
                groups = np.full(rows.shape[0], groups)
            names = group_names(groups, rows.shape[0])
            unknown = sorted(set(names.tolist()) - set(self.machines_))
            if unknown and columns is not None and self._pools_machines:
                raise ValueError(
                    f"groups names {unknown}, but the machines are {self.machines_}. To add a "
                    "machine, leave columns out."
                )
            self.model_.pooled.scorer.columns.read(rows)  # so that an error names a row of X
            for name, own in rows_by_group(names).items():
                acceptance = accept(self.model_, name, rows, own, columns, recipe)
                self._adopt(acceptance)
            self.__dict__.pop("_tail", None)  # its rows may be from before the change
        return self

    def accepted(self) -> Results:
        """Return a frame of what `rebaseline` has accepted since `fit`, oldest first.

        Returns
        -------
        DataFrame
            A row for each ``column`` that moved, with its ``shift`` in its own units, its machine's
            ``group``, and the number of ``rows`` that showed it. A new machine's shifts are from
            the known machine that it is most like. If it needed none, or got a model of its own, it
            has one row with no column.
        """
        summary = self.model_.pooled.recorded()
        return summary.as_frame(acceptance_table(self._accepted, summary.names)).to_native()

    def recalibrate(self, X_normal: Data | None = None, groups: Column = None) -> Self:
        """Reset the threshold and the p-values, with no refit.

        Parameters
        ----------
        X_normal : array-like or DataFrame of shape (n_samples, n_features), optional
            Normal rows that the monitor was not fitted on. They are screened as in `fit`. Without
            them, a changed ``false_alarm_rate`` is applied to the scores that the monitor has.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run.

        Returns
        -------
        monitor
            The monitor itself.
        """
        self._check_fitted()
        with self._fitting():
            if X_normal is None:
                self._set_threshold(self.calibration_scores_)
                return self
            shares = self.model_.shares(self._checked(X_normal), groups)
            scores = np.concatenate([self._normal_scores(share) for share in shares])
            self._set_threshold(threshold_scores(scores, is_bounded=self._is_default))
        return self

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

    def for_group(self, group: object = None) -> Self:
        """Return a monitor that scores any rows as this one scores a group's, with no ``groups``.

        Use it to export or deploy one machine of a fleet. It keeps no rows for `partial_fit`.

        Parameters
        ----------
        group : object, optional
            By default, and for a group that has no model of its own, it has the pooled model.

        Returns
        -------
        monitor
            A copy, which does not change when this monitor does.
        """
        machine = self.model_.machine(group)
        state = {"_machines": [], "_pools_machines": False}
        if machine is not self.model_.pooled:
            parts = [machine.scorer, machine.columns, machine.spell_limits, machine.summary]
            state |= zip(
                ["_scorer", "_columns", "_habits", "_summary"], to_plain(parts), strict=True
            )
        single = copy.copy(self)
        single.__dict__.update(state)
        for name in "_window", "_tail":
            single.__dict__.pop(name, None)
        return single

    def _recipe(self, X: Rows) -> Recipe:
        """Check this kind of monitor's parameters, and say how it learns."""
        raise NotImplementedError

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        check_number("false_alarm_rate", self.false_alarm_rate, 0, 1)
        check_flag("screen", self.screen)
        self._check_window()
        with self._all_or_nothing(), threads(None):
            yield

    @property
    def _is_default(self) -> bool:
        """Whether it was fitted with the default score."""
        return vars(self).get("estimator_") is None

    def _start_afresh(self) -> None:
        self._recent = np.empty((0, 0))
        self._machines = []
        self._pools_machines = False
        self._accepted = []

    def _outliers(self, X: Rows, y: Column) -> Mask:
        return find_outliers(y, outlier_label_of(self), X.shape[0])

    def _learn(self, X: Rows, is_outlier: Mask, names: np.ndarray) -> None:
        recipe = self._recipe(X)
        recalled = recall(X, from_plain(vars(self).get("_columns")), vars(self).get("_recent"))
        columns = self._learn_columns(X, group_numbers(names), recipe, list(recalled))
        learned = learn(X, columns, is_outlier, names, recipe, recalled)
        if learned.note:
            warn(learned.note)
        Header.of(type(self), X).publish(self)
        self._publish(X, learned)
        self._remember(X, is_outlier=is_outlier, groups=names)

    def _learn_columns(
        self, X: Rows, groups: Indices | None, recipe: Recipe, silent: Sequence[int] = ()
    ) -> Columns | None:
        if not recipe.is_default:  # the columns serve only screening and events
            if sparse.issparse(X):
                return None
            return Columns.learn(X, self.missing_values, self.roles, groups, strict=False)
        refuse_sparse(X, SPARSE_REMEDY)
        zone = recipe.time_zone
        columns = Columns.learn(X, self.missing_values, self.roles, groups, silent, time_zone=zone)
        if message := columns.warning(X):
            warn(message)
        return columns

    def _publish(self, X: Rows, learned: Learned) -> None:
        history, fit, spell_limits, summary = learned.pooled
        scorer = fit.scorer
        is_default = not isinstance(scorer, OwnModel)
        saved = scorer if is_default else [scorer.pipeline.examples, scorer.pipeline.missing]
        self._scorer = to_plain(saved)
        self._columns = to_plain(scorer.columns)
        self._habits = to_plain(spell_limits)
        self._summary = to_plain(summary)
        # A machine with too few rows in the window to be learned again keeps its model.
        kept = {
            name: machine for name, machine in self._machines if name not in learned.pooled_groups
        }
        new = {name: to_plain(lesson.machine) for name, lesson in learned.machines.items()}
        self._machines = [[*pair] for pair in (kept | new).items()] if is_default else []
        self._pools_machines = bool(self._machines) and (bool(new) or self._pools_machines)
        self._recent = recent_readings(history.values if self.window else history.values[:0])
        self._memory = history.repeats.memory()
        self.ignored_columns_ = scorer.columns.ignored(X) if is_default else []
        self._had_outliers = bool(history.is_outlier.any())
        self.set_aside_ = learned.set_aside
        self.training_scores_ = learned.row_scores
        self._set_threshold(threshold_scores(learned.normal_scores, is_bounded=is_default))

    def _set_threshold(self, normal_scores: Floats) -> None:
        threshold = Threshold.holding(self.false_alarm_rate, normal_scores)
        self.calibration_scores_, self.offset_, self.false_alarm_rate_ = threshold

    def _normal_scores(self, share: Share) -> Floats:
        """The scores of the rows that pass screening."""
        scorer = share.machine.scorer
        columns = scorer.columns
        if not self._is_default:  # the rows may be of another kind than the history's
            columns = self._learn_columns(share.X, None, self._recipe(share.X))
        history = History.of(share.X, columns, np.zeros(len(share.rows), bool), not self.screen)
        if message := history.message(columns):
            warn(message)
        if were_seen(self._memory, history.readings[history.normal]):
            raise ValueError(
                "Most of these rows are training rows, which score too well to set a threshold. "
                "The rows must be new. To apply another rate, call recalibrate() with no rows."
            )
        runs = self._scored_runs(share)
        if runs is None:
            return map_rows(scorer.scores, history.X[history.normal])
        numbers = scorer.read(history.X, runs)._replace(values=history.screened.values)
        kept = history.normal_runs(runs)
        return -scorer.abnormality(numbers, kept)[kept.order]

    def _check_batch(self, X: Rows) -> None:
        """Read a batch alone, so that an error names one of its own rows."""
        scorer = self.model_.scorer
        if not isinstance(scorer, OwnModel):
            scorer.columns.read(self._checked(X))
        elif not split(vars(self)["estimator_"])[0]:  # steps may have a new category to learn first
            scorer.scores(X)

    def _in_faults(self, X: Rows, names: np.ndarray) -> Mask:
        """Which rows of a batch lie in an event, one that began before the batch included."""
        n_rows = len(names)
        if not self.model_.has_baseline or "_window" not in vars(self):
            return np.zeros(n_rows, bool)
        if "_tail" in vars(self):
            tail, tail_names = from_plain(self._tail)
            X = tail.followed_by(Snapshot.of(X)).restore()
            names = np.concatenate([tail_names, names])
        groups = names if (names != "").any() else None
        scores, events = self._scores_and_events(
            X, groups, RAISE_AFTER, CLEAR_AFTER, by_time=self._follows_time
        )
        sensors = self.model_.pooled.scorer.columns.sensors
        self._keep_tail(X, names)
        return in_faults(events, scores, names, sensors)[-n_rows:]

    def _keep_tail(self, X: Rows, names: np.ndarray) -> None:
        self.__dict__.pop("_tail", None)
        if self.window is not None and self._is_default:
            last = slice(max(len(names) - TAIL_ROWS, 0), None)
            self._tail = to_plain([Snapshot.of(X[last]), names[last].copy()])

    def _adopt(self, acceptance: Acceptance) -> None:
        """Save a machine's new model, and move its rows in the window along with it."""
        name = acceptance.name
        if "_window" in vars(self) and acceptance.shifts.any():
            snapshot, per_row = from_plain(self._window)
            if name:
                is_moved = per_row["groups"] == name
            else:
                is_moved = ~np.isin(per_row["groups"], list(self.model_.machines))
            columns = self.model_.pooled.scorer.columns
            rows = moved_rows(snapshot.restore(), columns, acceptance.shifts, is_moved)
            self._window = to_plain([Snapshot.of(rows), per_row])
        if name:
            machines = dict(self._machines) | {name: to_plain(acceptance.machine)}
            self._machines = [[*pair] for pair in machines.items()]
        else:
            self._scorer = to_plain(acceptance.machine.scorer)
        self._accepted = [*self._accepted, *acceptance.records]

    def _build_model(self) -> MonitorModel:
        threshold = Threshold(self.calibration_scores_, self.offset_, self.false_alarm_rate_)
        with refusing_damage():
            scorer, columns, spell_limits = from_plain([self._scorer, self._columns, self._habits])
            machines = dict(from_plain(self._machines))
            if self._is_default:
                for each in scorer, *(machine.scorer for machine in machines.values()):
                    each.check()
            else:
                scorer = OwnModel(PipelineScorer.of(vars(self)["estimator_"], *scorer), columns)
            pooled = Machine(scorer, spell_limits, from_plain(self._summary))
        return MonitorModel(pooled, machines, threshold)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
