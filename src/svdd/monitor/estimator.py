"""The monitor's scikit-learn interface."""

import copy
import warnings
from collections.abc import Iterator
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.model_selection import KFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from svdd.base import Estimator
from svdd.inputs.batches import map_rows
from svdd.inputs.containers import as_rows, native, shaped_like
from svdd.inputs.header import Header
from svdd.inputs.labels import find_outliers
from svdd.inputs.numbers import as_matrix, check_shape
from svdd.inputs.validation import check_number
from svdd.monitor import pipelines
from svdd.monitor.contributions import column_contributions, reference_values
from svdd.monitor.whitening import Whitener, column_deviations, rows_without_sentinels
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.sphere.detector import SphereDetector
from svdd.sphere.exact import SVDD
from svdd.sphere.scoring import detector_score


class SVDDMonitor(OutlierMixin, Estimator):
    """An outlier detector that holds a chosen false-alarm rate, and says why it alarmed.

    The threshold comes from out-of-fold scores, with the whole pipeline refitted in each fold.

    Parameters
    ----------
    estimator : SVDD, NystroemSVDD or a Pipeline that ends in one, optional
        By default: standardise, whiten, and ``SVDD(sigma="narrow")``.
    false_alarm_rate : float, default=0.01
        The share of new normal rows that may raise an alarm.
    cv : int, splitter or iterable of (train, test) indices, default=5
        A number gives contiguous folds, which keep neighbours in time together.

    Attributes
    ----------
    estimator_ : SVDD, NystroemSVDD or Pipeline
        The estimator, fitted on all rows.
    calibration_scores_ : ndarray of shape (n_normal,)
        The out-of-fold scores of the normal rows, or those given to `recalibrate`, sorted.
    offset_ : float
        Rows that score below this raise an alarm.
    false_alarm_rate_ : float
        The rate that is held: ``false_alarm_rate``, or ``1 / (n_normal + 1)`` if that is larger.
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
        self, estimator: Any = None, *, false_alarm_rate: float = 0.01, cv: Any = 5
    ) -> None:
        self.estimator = estimator
        self.false_alarm_rate = false_alarm_rate
        self.cv = cv

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Fit the estimator, and set the threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows from normal operation, in time order if they have one.
        y : array-like of shape (n_samples,), optional
            Labelled outliers reach the sphere, but neither the preprocessing nor the threshold.
        groups : array-like of shape (n_samples,), optional
            Passed to the splitter.

        Returns
        -------
        SVDDMonitor
            The fitted monitor.
        """
        with self._all_or_nothing():
            check_number("false_alarm_rate", self.false_alarm_rate, 0, 1)
            X = self._validate(as_rows(X), reset=True)
            model = self._template()
            is_outlier = find_outliers(y, pipelines.sphere_of(model).outlier_label, X.shape[0])
            normal, outliers = np.flatnonzero(~is_outlier), np.flatnonzero(is_outlier)
            if len(normal) == 0:
                raise ValueError(
                    "Every row is labelled an outlier, but a monitor needs normal ones."
                )
            if self.estimator is None:
                normal = _prepare_default(model[0], X, normal)

            self.estimator_ = pipelines.fit_clone(model, X, normal, outliers)
            scores = np.full(X.shape[0], np.nan)
            for train, test in self._folds(X, groups, normal, is_outlier):
                scores[test] = pipelines.log_similarity(
                    pipelines.fit_clone(model, X, train, outliers), X[test]
                )
            has_steps = bool(pipelines.split(model)[0])
            self._references = reference_values(native(X[normal])) if has_steps else None
            self._calibrate(scores[~np.isnan(scores)])
        return self

    def recalibrate(self, X_normal: Any) -> Self:
        """Reset the threshold and the p-values on a new normal run, with no refit.

        Parameters
        ----------
        X_normal : array-like of shape (n_samples, n_features)
            Normal rows that the monitor was not fitted on.

        Returns
        -------
        SVDDMonitor
            The same monitor.
        """
        with self._all_or_nothing():
            check_number("false_alarm_rate", self.false_alarm_rate, 0, 1)
            self._calibrate(np.asarray(self.score_samples(X_normal)))
        return self

    def score_samples(self, X: Any) -> Any:
        """Return the log of each row's kernel sum over the sphere's: the lower, the more abnormal.

        It is 0 on the sphere, and keeps falling however far out a row is.
        """
        return self._map_rows(SVDDMonitor._score_samples, X)

    def decision_function(self, X: Any) -> Any:
        """Return `score_samples` less ``offset_``: negative for an alarm."""
        return self._map_rows(SVDDMonitor._decision_function, X)

    def predict(self, X: Any) -> Any:
        """Return -1 for the rows that raise an alarm, and +1 for the rest."""
        return self._map_rows(SVDDMonitor._predict, X)

    def fit_predict(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit on ``X`` and its labels ``y``, and return `predict` for the same rows."""
        return self.fit(X, y, **fit_params).predict(X)

    def p_values(self, X: Any) -> Any:
        """Return the share of normal rows that score as low, counting the row itself as one.

        A row raises an alarm exactly when its p-value is at most ``false_alarm_rate_``.
        """
        return self._map_rows(SVDDMonitor._p_values, X)

    def feature_contributions(self, X: Any) -> Any:
        """Return how much of each row's abnormality a change in each column alone could remove.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the columns that `fit` was given.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            Non-negative, in units of sigma squared. A DataFrame if ``X`` is one.
        """
        return shaped_like(X, self._map_rows(SVDDMonitor._feature_contributions, X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the balanced accuracy, as `SVDD.score` does."""
        self._check_fitted()
        return detector_score(
            self, X, y, sample_weight, pipelines.sphere_of(self.estimator_).outlier_label
        )

    def _template(self) -> Any:
        if self.estimator is None:
            return Pipeline([("whiten", Whitener()), ("svdd", SVDD(sigma="narrow"))])
        sphere = pipelines.sphere_of(self.estimator)
        if not isinstance(sphere, SphereDetector):
            raise TypeError(
                "estimator must be an SVDD or a NystroemSVDD, or a Pipeline that ends in one, "
                f"but got {sphere!r}."
            )
        if get_tags(sphere).input_tags.pairwise:
            raise ValueError("SVDDMonitor needs features, so metric='precomputed' cannot be used.")
        return self.estimator

    def _validate(self, X: Any, reset: bool) -> Any:
        """Check the shape and the column names. The values are the pipeline's to judge."""
        if hasattr(X, "ndim"):
            check_shape(X)
        if reset:
            Header.of(type(self), X).publish(self)
        self._header.check(X)
        return X

    def _folds(
        self, X: Any, groups: Any, normal: Indices, is_outlier: Mask
    ) -> Iterator[tuple[Indices, Indices]]:
        """The normal rows to fit on and to score, for each fold."""
        if len(normal) == 1:
            yield normal, normal
        elif isinstance(self.cv, Integral):
            for train, test in KFold(min(int(self.cv), len(normal))).split(normal):
                yield normal[train], normal[test]
        else:
            for train, test in check_cv(self.cv).split(
                native(X), np.where(is_outlier, -1, 1), groups
            ):
                train, test = np.intersect1d(train, normal), np.intersect1d(test, normal)
                if len(train) and len(test):
                    yield train, test

    def _calibrate(self, scores: Floats) -> None:
        if len(scores) == 0:
            raise ValueError("cv gave no fold with normal rows both to fit on and to score.")
        # Repeated rows on the sphere tie up to the solver's tolerance; none of them should alarm.
        sphere = pipelines.sphere_of(self.estimator_)
        slack = min(10 * sphere.tol, 1e-3) * min(sphere.radius_**2, 1.0)
        self.calibration_scores_ = np.sort(scores) - slack
        attainable = np.arange(1, len(scores) + 1) / (len(scores) + 1)
        self.false_alarm_rate_ = max(float(self.false_alarm_rate), float(attainable[0]))
        rank = np.searchsorted(attainable, self.false_alarm_rate_, side="right")
        self.offset_ = float(self.calibration_scores_[rank - 1])
        if self.false_alarm_rate_ > self.false_alarm_rate:
            warnings.warn(
                f"{len(scores)} normal rows can hold a false-alarm rate of "
                f"{self.false_alarm_rate_:.3g} at best, so the monitor uses that. For "
                f"false_alarm_rate={self.false_alarm_rate:g}, give it at least "
                f"{int(np.ceil(1 / self.false_alarm_rate)) - 1} rows.",
                UserWarning,
                stacklevel=3,
            )

    def _map_rows(self, method: Any, X: Any) -> Any:
        self._check_fitted()
        return map_rows(partial(method, copy.copy(self)), X)

    def _score_samples(self, X: Any) -> Floats:
        return pipelines.log_similarity(self.estimator_, self._validate(X, reset=False))

    def _decision_function(self, X: Any) -> Floats:
        return self._score_samples(X) - self.offset_

    def _predict(self, X: Any) -> Indices:
        return np.where(self._score_samples(X) >= self.offset_, 1, -1)

    def _p_values(self, X: Any) -> Floats:
        as_low = np.searchsorted(self.calibration_scores_, self._score_samples(X), side="right")
        return (1 + as_low) / (1 + len(self.calibration_scores_))

    def _feature_contributions(self, X: Any) -> Floats:
        X, model = self._validate(X, reset=False), self.estimator_
        residuals = pipelines.residuals(model, X)
        if self._references is None:
            return residuals**2
        preprocess = partial(pipelines.preprocess, model)
        return column_contributions(native(X), preprocess, residuals, self._references)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.estimator is not None:
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags


def _prepare_default(whitener: Whitener, X: Any, normal: Indices) -> Indices:
    """Guard against two things that would drag the threshold so low that nothing raised an alarm.

    Rows with sentinel values are dropped from ``normal``. A sensor that moves in one fold alone
    gets a unit, so that it does not score as a broken one there.
    """
    Whitener().fit(native(X[:1]))
    values = as_matrix(X[normal])
    kept = rows_without_sentinels(values)
    if len(kept) < len(normal):
        dropped = np.delete(normal, kept)
        warnings.warn(
            f"{len(dropped)} of the rows, the first being row {dropped[0]}, hold values so extreme "
            "that they look like codes for missing data. The monitor learns without them, and will "
            "alarm on such rows. If they are normal, transform their columns, such as by a log.",
            UserWarning,
            stacklevel=3,
        )
    whitener.constant_scale = column_deviations(values, kept)[1]
    return normal[kept]
