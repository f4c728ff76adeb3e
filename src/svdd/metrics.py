"""Scorers for ``scoring=`` that know which label marks the outliers.

scikit-learn's own take the larger label for the one that scores high. Where that label marks the
outliers they are inverted, and a search picks the worst model. These read the detector's
``outlier_label``, through pipelines, monitors and searches, and take -1 if it has none.
"""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from svdd.inputs.labels import as_labels
from svdd.monitor.parts.pipelines import last_step, outlier_label_of
from svdd.runtime.arrays import Column, Data, Mask

__all__ = ["average_precision_scorer", "f1_scorer", "roc_auc_scorer"]


def roc_auc_scorer(
    estimator: BaseEstimator, X: Data, y: Column, sample_weight: Column = None
) -> float:
    """The chance that an outlier has a lower ``decision_function`` than a normal row."""
    abnormality = _abnormality(estimator, X)
    return float(roc_auc_score(_outliers(estimator, y), abnormality, sample_weight=sample_weight))


def average_precision_scorer(
    estimator: BaseEstimator, X: Data, y: Column, sample_weight: Column = None
) -> float:
    """The average precision with which a low ``decision_function`` finds the outliers."""
    truth, abnormality = _outliers(estimator, y), _abnormality(estimator, X)
    return float(average_precision_score(truth, abnormality, sample_weight=sample_weight))


def f1_scorer(estimator: BaseEstimator, X: Data, y: Column, sample_weight: Column = None) -> float:
    """The F1 score of the rows that ``predict`` rejects, against the outliers."""
    rejected = np.asarray(estimator.predict(X)) == -1
    return float(f1_score(_outliers(estimator, y), rejected, sample_weight=sample_weight))


def _abnormality(estimator: BaseEstimator, X: Data) -> np.ndarray:
    """Finite even where a kernel overflows."""
    return np.nan_to_num(-np.asarray(estimator.decision_function(X)))


def _outliers(estimator: BaseEstimator, y: Column) -> Mask:
    detector = last_step(estimator)
    while hasattr(detector, "best_estimator_"):
        detector = last_step(detector.best_estimator_)
    label, labels = outlier_label_of(detector), as_labels(y, len(np.asarray(y)))
    is_outlier = np.asarray(labels == label)
    if not is_outlier.any() and (label is None or (labels != labels[0]).any()):
        is_settable = "outlier_label" in detector.get_params()
        mend = "Set outlier_label to the value that marks" if is_settable else "Give that label to"
        raise ValueError(
            f"No row of y has the detector's outlier_label={label!r}, so nothing can be scored. "
            f"{mend} outliers."
        )
    return is_outlier
