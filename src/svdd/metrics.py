"""Scorers for ``scoring=`` that know which label marks the outliers.

scikit-learn's own take the larger label for the one that scores high. Where that label marks the
outliers they are inverted, and a search picks the worst model. These read the detector's
``outlier_label``, through pipelines, monitors and searches, and take -1 if it has none.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from inspect import signature

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from sklearn.utils.metadata_routing import MetadataRequest

from svdd.inputs.containers import as_rows
from svdd.inputs.labels import as_labels
from svdd.monitor.pipeline.steps import outlier_label_of, transform, unwrap
from svdd.runtime.arrays import Column, Data, Mask

__all__ = ["average_precision_scorer", "f1_scorer", "roc_auc_scorer"]


@dataclass(frozen=True, repr=False)
class Scorer:
    """A metric of a detector's results. With routing on, it asks for weights and groups."""

    metric: Callable[..., float]
    method: str  # the detector's "predict" or "decision_function"
    requests: tuple[tuple[str, bool | str | None], ...] = ("sample_weight", True), ("groups", True)

    def __call__(
        self,
        estimator: BaseEstimator,
        X: Data,
        y: Column,
        sample_weight: Column = None,
        groups: Column = None,
    ) -> float:
        """``groups`` go to a monitor, whose scores depend on them. Other detectors need none."""
        steps, detector = unwrap(estimator, "best_estimator_")
        if groups is not None and "groups" in signature(detector.predict).parameters:
            results = getattr(detector, self.method)(transform(steps, as_rows(X)), groups=groups)
        else:
            results = getattr(estimator, self.method)(X)

        # The metrics take the outliers as the positive class, which must then score high.
        if self.method == "predict":
            abnormality = np.asarray(results) == -1
        else:
            abnormality = np.nan_to_num(-np.asarray(results))  # finite, even if a kernel overflows
        is_outlier = _labelled_outliers(detector, y)
        return float(self.metric(is_outlier, abnormality, sample_weight=sample_weight))

    def set_score_request(self, **requests: bool | str | None) -> Scorer:
        """Return a scorer that declines ``sample_weight`` or ``groups``, or takes an alias.

        Parameters
        ----------
        **requests : bool, str or None
            As for scikit-learn's scorers.

        Returns
        -------
        Scorer
            A copy, since the module's scorers are shared.
        """
        updated = dict(self.requests) | requests
        return replace(self, requests=tuple(updated.items()))

    def get_metadata_routing(self) -> MetadataRequest:
        """Return what scikit-learn should route to this scorer.

        Returns
        -------
        MetadataRequest
            The request for its ``score``.
        """
        request = MetadataRequest(owner=repr(self))
        for name, alias in self.requests:
            request.score.add_request(param=name, alias=alias)
        return request

    def _accept_sample_weight(self) -> bool:
        """scikit-learn asks this of each scorer in a dict, when routing is off."""
        return True

    def __repr__(self) -> str:
        return self.metric.__name__.replace("_score", "_scorer")


roc_auc_scorer = Scorer(roc_auc_score, "decision_function")
"""The chance that an outlier has a lower ``decision_function`` than a normal row."""

average_precision_scorer = Scorer(average_precision_score, "decision_function")
"""The average precision with which a low ``decision_function`` finds the outliers."""

f1_scorer = Scorer(f1_score, "predict")
"""The F1 score of the rows that ``predict`` rejects, against the outliers."""


def _labelled_outliers(detector: BaseEstimator, y: Column) -> Mask:
    """Which rows have the detector's outlier label. It refuses labels that must mean another."""
    outlier_label = outlier_label_of(detector)
    labels = as_labels(y, len(np.asarray(y)))
    is_outlier = np.asarray(labels == outlier_label)
    if is_outlier.any():
        return is_outlier
    is_one_class = (labels == labels[0]).all()
    if is_one_class and outlier_label is not None:  # a fold may hold normal rows alone
        return is_outlier

    if "outlier_label" in detector.get_params():
        remedy = "Set outlier_label to the value that marks outliers."
    else:
        remedy = "Give that label to outliers."
    raise ValueError(
        f"No row of y has the detector's outlier_label={outlier_label!r}, so nothing can be "
        f"scored. {remedy}"
    )
