"""The monitor for rows that are judged one by one."""

from collections.abc import Collection
from functools import partial
from numbers import Integral

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags

from svdd.inputs.batches import map_rows
from svdd.inputs.containers import DaskCollection, Rows, example_row, native
from svdd.inputs.header import Header
from svdd.inputs.validation import check_number
from svdd.monitor.events.alarms import Blamed, blame_shares
from svdd.monitor.events.table import surges
from svdd.monitor.events.tracker import ScoredRows
from svdd.monitor.history.history import History, Splitting
from svdd.monitor.interface import Finish, Method, Monitor, checked_rows
from svdd.monitor.pipeline.scorer import PipelineScorer
from svdd.monitor.pipeline.steps import check_template, split
from svdd.monitor.scorer import Scorer
from svdd.monitor.training import MonitorFit, train_default, train_given
from svdd.runtime.arrays import Column, Data, Floats, Indices, Results
from svdd.runtime.plain import from_plain
from svdd.tables.columns import Columns
from svdd.tables.missing import MissingValues, as_sentinels
from svdd.tables.roles import Roles
from svdd.tables.runs import Runs


class SVDDMonitor(Monitor[Scorer | PipelineScorer]):
    """An outlier detector that holds a chosen false-alarm rate, and says why it alarmed.

    It takes a table as it was exported, sets aside the rows that are not normal operation, and
    sets its threshold on rows that the model has not seen.

    Parameters
    ----------
    estimator : SVDD, NystroemSVDD or a Pipeline that ends in one, optional
        Replaces the default score, which watches each column's level and the relations between
        columns. The pipeline gets the columns as they are, and must cope with gaps and text.
    false_alarm_rate : float, default=0.01
        The share of new normal rows that may raise an alarm.
    cv : int, splitter or iterable of (train, test) indices or masks, default=5
        A number gives contiguous folds, which keep neighbours in time, and ``groups``, together.
    screen : bool, default=True
        Whether to set aside codes, spikes and bad stretches. False trusts every row.
    missing_values : number, str or a list of them, optional
        Codes that mean missing, beside NaN and empty cells.
    window : int, optional
        Keep this many of the last training rows, and offer `partial_fit`.
    outlier_label : object, default=-1
        The value of ``y`` that marks known faults, or None to ignore ``y``. With an ``estimator``,
        the default gives way to that estimator's own.
    roles : dict, optional
        Maps a column's name or position to "sensor", "mode", "time" or "ignore", in place of the
        monitor's guess. `summary` shows the guesses.

    Attributes
    ----------
    set_aside_ : ndarray of bool, of shape (n_samples,)
        The training rows that the monitor did not learn from, labelled outliers apart.
    ignored_columns_ : list
        The times, counters and other columns that the default score does not watch.
    sensitivity_ : ndarray of shape (n_features_in_,)
        The smallest shift of a typical row that raises an alarm, in each column's own units. It is
        NaN for a column that is not numeric, and is worked out on first use.
    training_scores_ : ndarray of shape (n_samples,)
        Each training row's score from a model that did not see it; NaN if there was none.
    calibration_scores_ : ndarray of shape (n_normal,)
        The scores of the normal rows that set the threshold, sorted.
    offset_ : float
        Rows that score below this raise an alarm.
    false_alarm_rate_ : float
        The rate that is held: ``false_alarm_rate``, or ``1 / (n_normal + 1)`` if that is larger.
    estimator_ : SVDD, NystroemSVDD, Pipeline or None
        The fitted ``estimator``, if one was given.
    n_features_in_ : int
        The number of columns seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` had any.

    References
    ----------
    D. Tax and R. Duin, "Support Vector Data Description", Machine Learning 54, 2004.

    V. Vovk, A. Gammerman and G. Shafer, "Algorithmic Learning in a Random World", Springer, 2005,
    for conformal p-values.

    Examples
    --------
    >>> import numpy as np
    >>> from svdd import SVDDMonitor
    >>> monitor = SVDDMonitor().fit(np.random.default_rng(0).normal(size=(500, 3)))
    >>> monitor.predict([[0, 0, 0], [0, 9, 0]])
    array([ 1, -1])
    >>> int(monitor.feature_contributions([[0, 9, 0]]).argmax())
    1
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        false_alarm_rate: float = 0.01,
        cv: Splitting = 5,
        screen: bool = True,
        missing_values: MissingValues = None,
        window: int | None = None,
        outlier_label: object = -1,
        roles: Roles = None,
    ) -> None:
        self.estimator = estimator
        self.false_alarm_rate = false_alarm_rate
        self.cv = cv
        self.screen = screen
        self.missing_values = missing_values
        self.window = window
        self.outlier_label = outlier_label
        self.roles = roles

    def _learn_columns(
        self, X: Rows, groups: Indices | None, silent: Collection[int]
    ) -> Columns | None:
        if isinstance(self.cv, Integral):
            check_number("cv", self.cv, 2, ends="[)", integer=True)
        if self.estimator is None:
            return super()._learn_columns(X, groups, silent)
        check_template(self.estimator)
        return self._usable_columns(X, groups)

    def _usable_columns(self, X: Rows, groups: Indices | None = None) -> Columns | None:
        """Those that screening and events can read. The rest are the estimator's affair."""
        return (
            None
            if sparse.issparse(X)
            else Columns.learn(X, self.missing_values, self.roles, groups, strict=False)
        )

    def _train(
        self, history: History, columns: Columns | None, groups: Indices | None
    ) -> MonitorFit:
        folds = history.folds(self.cv, groups)
        if self.estimator is None and columns is not None:
            fit = train_default(history, columns, folds)
        else:
            fit = train_given(history, self.estimator, as_sentinels(self.missing_values), folds)
        self.estimator_ = fit.estimator
        return fit

    def _apply(
        self, method: Method, X: Data, groups: Column, finish: Finish = np.asarray
    ) -> Results:
        scorer = self.model_.scorer

        def example(lazy: DaskCollection) -> Data:
            """A row that even an encoder accepts, if the columns are the right ones."""
            row = checked_rows(self._header, example_row(lazy))
            return native(scorer.example() if isinstance(scorer, PipelineScorer) else row)

        function = partial(_check_and_score, self._header, method, finish, self.estimator_ is None)
        return map_rows(function, self._as_table(X), example=example)

    def _scored(self, X: Rows, runs: Runs) -> ScoredRows:
        abnormality, columns = -self.score_samples(X)[runs.order], self.model_.columns
        readings = np.empty((X.shape[0], 0)) if columns is None else columns.read(X)[runs.order]

        def blame(hits: Indices) -> Blamed:
            amounts = self._apply(self.model_.scorer.contributions, X[runs.order[hits]], None)
            shares, is_sudden = blame_shares(amounts), surges(abnormality, -self.offset_)[hits]
            return Blamed(shares, is_sudden, shares * is_sudden[:, None])

        return ScoredRows(readings, abnormality, abnormality > -self.offset_, blame)

    def _normal_scores(self, history: History, groups: Column) -> Floats:
        return self.score_samples(history.X[history.normal])

    def _check_batch(self, X: Rows) -> None:
        if self.estimator_ is None:
            super()._check_batch(X)
        elif not split(self.estimator_)[0]:  # preprocessing may have to learn a new category first
            self.model_.scorer.scores(X)

    def _columns_of(self, X: Rows) -> Columns | None:
        return super()._columns_of(X) if self.estimator_ is None else self._usable_columns(X)

    def _build_scorer(self) -> Scorer | PipelineScorer:
        if self.estimator_ is None:
            return super()._build_scorer()
        return PipelineScorer.of(self.estimator_, *from_plain(self._scorer))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.estimator is not None:
            given = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = given.sparse, given.allow_nan
        return tags


def _check_and_score(
    header: Header, method: Method, finish: Finish, needs_dense: bool, X: Rows
) -> np.ndarray:
    return finish(method(checked_rows(header, X, needs_dense), None))
