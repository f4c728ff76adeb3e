"""The monitor for rows that come in time order."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

import numpy as np

from svdd.inputs.batches import batches
from svdd.inputs.containers import Rows, shaped_like
from svdd.inputs.validation import check_number
from svdd.monitor.columns import Columns, MissingValues
from svdd.monitor.folds import N_FOLDS, Fold
from svdd.monitor.history import History
from svdd.monitor.interface import Monitor, checked_rows, refuse_sparse
from svdd.monitor.model import MonitorModel
from svdd.monitor.runs import Runs, long_gap
from svdd.runtime.arrays import Column, Data, Floats, Indices, Mask, Results
from svdd.runtime.plain import from_plain, to_plain
from svdd.runtime.threads import threads
from svdd.series.scorer import Prepared, SeriesScorer
from svdd.series.stream import Stream
from svdd.series.training import SeriesParameters, train_series
from svdd.sphere.scoring import balanced_accuracy

MAX_LAGS = 100


class SeriesMonitor(Monitor[SeriesScorer]):
    """A monitor for a live process, which judges each row by that row and the ones before it.

    It fits a sphere to what the recent past fails to predict, and smooths the score. It screens
    its history and reads frames as `SVDDMonitor` does. ``X`` is always a run of rows in time order.
    ``groups``, or a long gap in a frame's times, separates runs, and nothing reaches across.

    Parameters
    ----------
    false_alarm_rate : float, default=0.01
        The share of new normal rows that may raise an alarm.
    lags : int, default=2
        The number of earlier rows from which a row is predicted.
    smoothing : float, default=0.2
        The weight of the newest row in the score, in (0, 1]. Less finds smaller faults, but later.
    drift : "auto", list or None, default="auto"
        The names or positions of the columns to judge against their own recent level. "auto" takes
        those that wander across the whole history.
    window : int, optional
        Keep this many of the last training rows, and offer `partial_fit`.
    screen : bool, default=True
        Whether to set aside codes, spikes and bad stretches. False trusts every row.
    missing_values : number, str or a list of them, optional
        Codes that mean missing, beside NaN and empty cells.

    Attributes
    ----------
    drifting_columns_ : list
        The names, or for an array the positions, of the columns that drift.
    set_aside_, ignored_columns_, training_scores_, calibration_scores_, offset_, false_alarm_rate_
        As in `SVDDMonitor`.
    sensitivity_ : ndarray of shape (n_features_in_,)
        The smallest step from a steady, typical row that raises an alarm within 20 rows.
    n_features_in_, feature_names_in_
        As in `SVDDMonitor`.

    Examples
    --------
    >>> import numpy as np
    >>> from svdd import SeriesMonitor
    >>> log = np.random.default_rng(0).normal(size=(1300, 3))
    >>> log[1200:, 1] += 6
    >>> monitor = SeriesMonitor().fit(log[:1000])
    >>> bool((monitor.predict(log[1000:])[205:] == -1).all())
    True
    """

    def __init__(
        self,
        *,
        false_alarm_rate: float = 0.01,
        lags: int = 2,
        smoothing: float = 0.2,
        drift: str | Sequence[str | int] | None = "auto",
        window: int | None = None,
        screen: bool = True,
        missing_values: MissingValues = None,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.lags = lags
        self.smoothing = smoothing
        self.drift = drift
        self.window = window
        self.screen = screen
        self.missing_values = missing_values

    def recalibrate(self, X_normal: Data | None = None, groups: Column = None) -> Self:
        """Reset the threshold on a new normal run, or without one, as `SVDDMonitor` does."""

        def normal_scores(new: History) -> Floats:
            runs = self._runs(new.X, groups).keeping(new.normal)
            return self._advance(new.screened.values[runs.order], runs.starts)

        self._recalibrate(X_normal, normal_scores)
        return self

    def score_samples(self, X: Data, groups: Column = None) -> Floats:
        """Return each row's smoothed score: about 0 if typical, and -1 for one in a hundred."""
        rows = self._checked(X)
        runs = self._runs(rows, groups)
        return runs.unsort(
            self._advance(self.model_.scorer.columns.read(rows)[runs.order], runs.starts)
        )

    def decision_function(self, X: Data, groups: Column = None) -> Floats:
        """Return `score_samples` less ``offset_``: negative for an alarm."""
        return self.model_.threshold.decisions(self.score_samples(X, groups))

    def predict(self, X: Data, groups: Column = None) -> Indices:
        """Return -1 for the rows that raise an alarm, and +1 for the rest."""
        return self.model_.threshold.labels(self.score_samples(X, groups))

    def fit_predict(self, X: Data, y: Column = None, groups: Column = None) -> Indices:
        """Fit on ``X``, and return `predict` for the same rows."""
        return self.fit(X, y, groups).predict(X, groups)

    def p_values(self, X: Data, groups: Column = None) -> Floats:
        """Return the share of normal rows that score as low, counting the row itself as one."""
        return self.model_.threshold.p_values(self.score_samples(X, groups))

    def feature_contributions(self, X: Data, groups: Column = None) -> Results:
        """Return each column's part in each row's abnormality, before smoothing.

        Pass the whole run, and pick the rows of interest from the result: a row needs its past.
        """
        rows = self._checked(X)
        return shaped_like(rows, self._contributions(rows, self._runs(rows, groups)))

    def score(
        self, X: Data, y: Column = None, sample_weight: Column = None, groups: Column = None
    ) -> float:
        """Return the balanced accuracy, as `SVDD.score` does."""
        rows, model = self._checked(X), self.model_
        runs, columns = self._runs(rows, groups), model.scorer.columns

        def reject_noisy(weights: Floats) -> Mask:
            noisy = columns.with_noise(columns.read(rows), weights)[runs.order]
            return runs.unsort(self._advance(noisy, runs.starts)) < model.threshold.offset

        return balanced_accuracy(self.predict(X, groups), y, sample_weight, -1, reject_noisy)

    def stream(self, *, raise_after: int = 5, clear_after: int = 10) -> Stream:
        """Return an object that holds the past of one run, and scores its rows as they come.

        Row by row, its ``push`` gives what the batch methods give. `events` has the same arguments.
        """
        self._check_fitted()
        return Stream(self, from_plain(self._habits), raise_after, clear_after)

    def _learn(self, X: Rows, is_outlier: Mask, groups: Indices | None) -> None:
        check_number("lags", self.lags, 0, MAX_LAGS, "[]", integer=True)
        check_number("smoothing", self.smoothing, 0, 1, "(]")
        refuse_sparse(X)
        if X.shape[0] < self.lags + 2:
            raise ValueError(f"lags={self.lags} needs more rows than n_samples={X.shape[0]}.")
        columns = Columns.learn(X, self.missing_values)
        parameters = SeriesParameters(
            int(self.lags), float(self.smoothing), self._drifting(X, columns)
        )
        all_runs = Runs.of(X, groups, long_gap(X, groups))
        history = History.of(X, columns, is_outlier, trusting=not self.screen)
        runs = all_runs.keeping(history.normal)
        places = np.argsort(runs.order)  # of each normal row, in the order of the runs
        folds = [
            Fold(np.sort(places[a]), np.sort(places[b])) for a, b in history.folds(N_FOLDS, groups)
        ]
        fit = train_series(
            columns,
            history.screened.codes,
            history.screened.values[runs.order],
            runs.starts,
            folds,
            parameters,
        )

        self._scorer, self.ignored_columns_ = to_plain(fit.scorer), columns.ignored(X)
        self.drifting_columns_ = columns.labels(
            X, columns.sources[fit.scorer.preparation.drift.columns]
        )
        scores = np.full(X.shape[0], np.nan)
        if len(runs.order) < len(scores):
            readings = np.asarray(history.readings)[all_runs.order]
            scores = all_runs.unsort(fit.scorer.run_scores(readings, all_runs.starts))
        scores[runs.order] = fit.held_out
        self._publish_history(history, columns, scores, groups)
        self._calibrate(fit.held_out)

    def _drifting(self, X: Rows, columns: Columns) -> Indices | None:
        if isinstance(self.drift, str):
            if self.drift != "auto":
                raise ValueError(
                    f"drift must be 'auto', a list of columns or None, but got {self.drift!r}."
                )
            return None
        names = columns.labels(X, columns.sensors)
        known = {
            **{position: i for i, position in enumerate(columns.sensors.tolist())},
            **{name: i for i, name in enumerate(names)},
        }
        given = [] if self.drift is None else list(self.drift)
        if unknown := [column for column in given if column not in known]:
            raise ValueError(f"drift names {unknown}, but the numeric columns are {names}.")
        return np.unique(np.array([known[column] for column in given], np.intp))

    def _checked(self, X: Data) -> Rows:
        rows = checked_rows(self._header, X)
        refuse_sparse(rows)
        return rows

    def _advance(self, values: Floats, starts: Mask, explained: Mask | None = None) -> Floats:
        """The scores of whole runs, or some rows' contributions. Batches keep the memory small."""
        scorer = self.model_.scorer
        past, results = scorer.preparation.no_past(), []
        with threads(None):
            for rows in batches(values, values.shape[1] * (scorer.preparation.lags + 1)):
                if explained is None:
                    results.append(scorer.advance(values[rows], starts[rows], past)[0])
                    continue
                prepared, chosen = scorer.prepare(values[rows], starts[rows], past), explained[rows]
                if chosen.any():
                    results.append(
                        scorer.contributions(Prepared._make(p[chosen] for p in prepared))
                    )
        return np.concatenate(results)

    def _contributions(self, X: Rows, runs: Runs, rows: Indices | None = None) -> Floats:
        places = runs.unsort(np.arange(X.shape[0]))[slice(None) if rows is None else rows]
        explained = np.bincount(places, minlength=X.shape[0]) > 0
        values = self.model_.scorer.columns.read(X)[runs.order]
        return self._advance(values, runs.starts, explained)[np.cumsum(explained)[places] - 1]

    def _explained_scores(self, X: Rows, runs: Runs) -> tuple[Floats, Callable[[Indices], Floats]]:
        values = self.model_.scorer.columns.read(X)[runs.order]
        scores = runs.unsort(self._advance(values, runs.starts))
        return scores, partial(self._contributions, X, runs)

    def _build_model(self) -> MonitorModel[SeriesScorer]:
        return MonitorModel(from_plain(self._scorer), self._threshold)
