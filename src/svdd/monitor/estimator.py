"""The monitor for rows that are judged one by one."""

from functools import partial
from numbers import Integral

from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags

from svdd.inputs.containers import Rows
from svdd.inputs.validation import check_number
from svdd.monitor.history.folds import N_FOLDS
from svdd.monitor.history.history import History, Splitting
from svdd.monitor.interface import Monitor
from svdd.monitor.learning import Learned, Recipe
from svdd.monitor.own_model import train_own_model
from svdd.monitor.pipeline.steps import check_template
from svdd.monitor.training import MonitorFit, train_by_row
from svdd.runtime.arrays import Indices
from svdd.tables.columns import Columns
from svdd.tables.missing import MissingValues, as_sentinels
from svdd.tables.roles import Roles


class SVDDMonitor(Monitor):
    """An outlier detector that holds a chosen false-alarm rate, and says why it alarmed.

    It takes a table as it was exported, sets aside the rows that are not normal operation, and
    sets its threshold on rows that the model has not seen.

    Parameters
    ----------
    estimator : SVDD, NystroemSVDD or a Pipeline that ends in one, optional
        Replaces the default score, which compares each sensor with its expected value, and each
        row with the history's. The pipeline gets the columns as they are, gaps and text included.
    false_alarm_rate : float, default=0.01
        The share of new normal rows that may raise an alarm.
    cv : int, splitter or iterable of (train, test) indices or masks, default=5
        A number gives contiguous folds, which keep neighbours in time, and ``groups``, together.
    screen : bool, default=True
        Whether to set aside sentinels, spikes and bad stretches. False trusts every row.
    missing_values : number, str or a list of them, optional
        Values that mean missing, beside NaN and empty cells.
    window : int, optional
        Keep this many of the last training rows, and offer `partial_fit`.
    outlier_label : object, default=-1
        The value of ``y`` that marks known faults, or None to ignore ``y``. With an ``estimator``,
        the default gives way to that estimator's own.
    roles : dict, optional
        Maps a column's name or position to "sensor", "mode", "context", "time" or "ignore", in
        place of the monitor's guess. `summary` shows the guesses. Context, such as the weather,
        explains other columns, and is never judged or blamed.

    Attributes
    ----------
    set_aside_ : ndarray of bool, of shape (n_samples,)
        The training rows that the monitor did not learn from, labelled outliers apart.
    ignored_columns_ : list
        The times, counters and other columns that the default score does not watch.
    sensitivity_ : ndarray of shape (n_features_in_,)
        A lasting shift of this size, up or down, raises alarms on at least nine rows in ten. It is
        in each column's own units, and NaN for a column that is no sensor. With an ``estimator``,
        it is the smallest shift of a typical row that raises an alarm.
    machines_ : list of str
        The groups that have a model of their own.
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

    _follows_time = False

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

    def _recipe(self, X: Rows) -> Recipe:
        if isinstance(self.cv, Integral):
            check_number("cv", self.cv, 2, ends="[)", integer=True)
        if self.estimator is not None:
            check_template(self.estimator)
        # A splitter's folds are of the whole table, so they cannot serve one machine's rows.
        machine_cv = self.cv if isinstance(self.cv, Integral) else N_FOLDS
        return Recipe(
            train=partial(self._train, self.cv),
            train_machine=partial(self._train, machine_cv),
            screen=self.screen,
            is_default=self.estimator is None,
        )

    def _train(
        self, cv: Splitting, history: History, columns: Columns | None, groups: Indices | None
    ) -> MonitorFit:
        folds = history.folds(cv, groups)
        if self.estimator is None and columns is not None:
            return train_by_row(history, columns, folds, self.screen)
        missing = as_sentinels(self.missing_values)
        return train_own_model(history, columns, self.estimator, missing, folds)

    def _publish(self, X: Rows, learned: Learned) -> None:
        self.estimator_ = learned.pooled.fit.estimator
        super()._publish(X, learned)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.estimator is not None:
            given = get_tags(self.estimator).input_tags
            tags.input_tags.sparse = given.sparse
            tags.input_tags.allow_nan = given.allow_nan
        return tags
