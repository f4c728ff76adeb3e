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
    method: str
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
            found = getattr(detector, self.method)(transform(steps, as_rows(X)), groups=groups)
        else:
            found = getattr(estimator, self.method)(X)
        # An abnormality is finite even where a kernel overflows.
        found = np.asarray(found)
        found = found == -1 if self.method == "predict" else np.nan_to_num(-found)
        return float(self.metric(_outliers(detector, y), found, sample_weight=sample_weight))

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
        return replace(self, requests=tuple({**dict(self.requests), **requests}.items()))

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
        return f"{self.metric.__name__}r"


roc_auc_scorer = Scorer(roc_auc_score, "decision_function")
"""The chance that an outlier has a lower ``decision_function`` than a normal row."""

average_precision_scorer = Scorer(average_precision_score, "decision_function")
"""The average precision with which a low ``decision_function`` finds the outliers."""

f1_scorer = Scorer(f1_score, "predict")
"""The F1 score of the rows that ``predict`` rejects, against the outliers."""


def _outliers(detector: BaseEstimator, y: Column) -> Mask:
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
