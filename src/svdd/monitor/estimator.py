"""The monitor for rows that are judged one by one."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags

from svdd.inputs.batches import map_rows
from svdd.inputs.containers import DaskCollection, Rows, example_row, native, shaped_like
from svdd.inputs.header import Header
from svdd.inputs.validation import check_number
from svdd.monitor import migration
from svdd.monitor.columns import Columns, MissingValues, missing_codes
from svdd.monitor.history import History, Splitting
from svdd.monitor.interface import Monitor, checked_rows, refuse_sparse
from svdd.monitor.model import MonitorModel
from svdd.monitor.pipelines import PipelineScorer, check_template, split
from svdd.monitor.runs import Runs
from svdd.monitor.scorer import ViewScorer
from svdd.monitor.training import train_default, train_given
from svdd.runtime.arrays import Column, Data, Floats, Indices, Mask, Results
from svdd.runtime.plain import from_plain
from svdd.runtime.threads import threads
from svdd.sphere.scoring import balanced_accuracy

RowScorer: TypeAlias = ViewScorer | PipelineScorer


class SVDDMonitor(Monitor[RowScorer]):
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

    Attributes
    ----------
    set_aside_ : ndarray of bool, of shape (n_samples,)
        The training rows that the monitor did not learn from, labelled outliers apart.
    ignored_columns_ : list
        The times, row counters and empty columns, which the default score does not watch.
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
    ) -> None:
        self.estimator = estimator
        self.false_alarm_rate = false_alarm_rate
        self.cv = cv
        self.screen = screen
        self.missing_values = missing_values
        self.window = window

    def recalibrate(self, X_normal: Data | None = None) -> Self:
        """Reset the threshold and the p-values, with no refit.

        Parameters
        ----------
        X_normal : array-like or DataFrame of shape (n_samples, n_features), optional
            Normal rows that the monitor was not fitted on. They are screened as in `fit`. Without
            them, a changed ``false_alarm_rate`` is applied to the scores that the monitor has.

        Returns
        -------
        SVDDMonitor
            The same monitor.
        """
        self._recalibrate(
            X_normal, lambda new: map_rows(self.model_.scorer.scores, new.X[new.normal])
        )
        return self

    def score_samples(self, X: Data) -> Results:
        """Return each row's score: the lower, the more abnormal, however far out the row is.

        By default it is about 0 for a typical row, and -1 for one in a hundred. With an
        ``estimator``, it is the log of the row's kernel sum over that on the sphere.
        """
        return self._map_rows(self.model_.scorer.scores, X)

    def decision_function(self, X: Data) -> Results:
        """Return `score_samples` less ``offset_``: negative for an alarm."""
        return self._map_rows(self.model_.scorer.scores, X, self.model_.threshold.decisions)

    def predict(self, X: Data) -> Results:
        """Return -1 for the rows that raise an alarm, and +1 for the rest."""
        return self._map_rows(self.model_.scorer.scores, X, self.model_.threshold.labels)

    def fit_predict(self, X: Data, y: Column = None, **fit_params: Column) -> Results:
        """Fit on ``X`` and its labels ``y``, and return `predict` for the same rows."""
        return self.fit(X, y, **fit_params).predict(X)

    def p_values(self, X: Data) -> Results:
        """Return the share of normal rows that score as low, counting the row itself as one.

        A row raises an alarm exactly when its p-value is at most ``false_alarm_rate_``.
        """
        return self._map_rows(self.model_.scorer.scores, X, self.model_.threshold.p_values)

    def feature_contributions(self, X: Data) -> Results:
        """Return how much of each row's abnormality a change in each column alone could remove.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Rows in the columns that `fit` was given.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            Non-negative amounts, not shares. A DataFrame if ``X`` is one.
        """
        return shaped_like(X, self._map_rows(self.model_.scorer.contributions, X))

    def score(self, X: Data, y: Column = None, sample_weight: Column = None) -> float:
        """Return the balanced accuracy, as `SVDD.score` does."""
        rows, model = checked_rows(self._header, X), self.model_

        def reject_noisy(weights: Floats) -> np.ndarray:
            with threads(None):
                return model.scorer.noisy_scores(rows, weights) < model.threshold.offset

        labels = model.threshold.labels(map_rows(model.scorer.scores, rows))
        return balanced_accuracy(labels, y, sample_weight, self.outlier_label, reject_noisy)

    @property
    def outlier_label(self) -> object:
        """The value of ``y`` that marks outliers: the estimator's, or else -1."""
        return -1 if self.estimator is None else check_template(self.estimator).outlier_label

    def _learn(self, X: Rows, is_outlier: Mask, groups: Indices | None) -> None:
        if isinstance(self.cv, Integral):
            check_number("cv", self.cv, 2, ends="[)", integer=True)
        if self.estimator is None:
            refuse_sparse(X)
        else:
            check_template(self.estimator)
        columns = self._learn_columns(X, strict=self.estimator is None)
        history = History.of(X, columns, is_outlier, trusting=not self.screen)
        folds = history.folds(self.cv, groups)
        if self.estimator is None and columns is not None:
            fit = train_default(history, columns, folds)
            self.ignored_columns_ = columns.ignored(X)
        else:
            fit = train_given(history, self.estimator, missing_codes(self.missing_values), folds)
            self.ignored_columns_ = []
        self.estimator_, self._scorer = fit.estimator, fit.saved
        self._publish_history(history, columns, fit.row_scores, groups)
        self._calibrate(fit.normal_scores)

    def _explained_scores(self, X: Rows, runs: Runs) -> tuple[Floats, Callable[[Indices], Floats]]:
        return self.score_samples(X), lambda rows: self._map_rows(
            self.model_.scorer.contributions, X[rows]
        )

    def _learn_columns(self, X: Rows, strict: bool) -> Columns | None:
        return None if sparse.issparse(X) else Columns.learn(X, self.missing_values, strict)

    def _check_batch(self, X: Rows) -> None:
        if self.estimator_ is None:
            refuse_sparse(X)
            super()._check_batch(X)
        elif not split(self.estimator_)[0]:  # preprocessing may have to learn a new category first
            self.model_.scorer.scores(X)

    def _columns_of(self, X: Rows) -> Columns | None:
        if self.estimator_ is None:
            refuse_sparse(X)
            return super()._columns_of(X)
        return self._learn_columns(X, strict=False)

    def _build_model(self) -> MonitorModel[RowScorer]:
        scorer = from_plain(self._scorer)
        if self.estimator_ is not None:
            scorer = PipelineScorer.of(self.estimator_, *scorer)
        return MonitorModel(scorer, self._threshold)

    def _map_rows(
        self,
        score: Callable[[Rows], Floats],
        X: Data,
        finish: Callable[[Floats], np.ndarray] = np.asarray,
    ) -> Results:
        scorer = self.model_.scorer

        def example(lazy: DaskCollection) -> Data:
            """A row that even an encoder accepts, if the columns are the right ones."""
            row = checked_rows(self._header, example_row(lazy))
            return native(scorer.example() if isinstance(scorer, PipelineScorer) else row)

        function = partial(_check_and_score, self._header, score, finish, self.estimator_ is None)
        return map_rows(function, X, example=example)

    def _migrate(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return migration.from_format_1(state) if version == 1 else state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.estimator is not None:
            given = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = given.sparse, given.allow_nan
        return tags


def _check_and_score(
    header: Header,
    score: Callable[[Rows], Floats],
    finish: Callable[[Floats], np.ndarray],
    needs_dense: bool,
    X: Rows,
) -> np.ndarray:
    if needs_dense:
        refuse_sparse(X)
    return finish(score(checked_rows(header, X)))
