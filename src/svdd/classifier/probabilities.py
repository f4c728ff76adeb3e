"""Probabilities, from a sigmoid of each pair's decision value.

The sigmoids are scikit-learn's, fitted to held-out decisions as in ``CalibratedClassifierCV``. Only
their numbers are kept, so that a saved model names none of its private classes.

If o[i, j] are the odds against class i in its pair with j, its probability is in proportion to
``1 / (1 + sum_j o[i, j])``. That is the rule of Price, Knerr, Personnaz and Dreyfus.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from svdd.classifier.layout import members, pairs
from svdd.classifier.model import PairwiseModel
from svdd.classifier.training import (
    ClassifiedRows,
    ClassifierFit,
    ClassifierParameters,
    train_classifier,
)
from svdd.inputs.batches import batches
from svdd.qp import Settings
from svdd.runtime.arrays import Floats, Indices, Matrix

N_FOLDS = 5
LARGEST_LOG_ODDS = 600.0  # of e; sums of such odds stay finite


@dataclass(frozen=True)
class Calibrated:
    model: PairwiseModel
    sigmoids: Floats  # the slopes and the shifts of each pair's log odds against its first class

    def probabilities(self, X: Matrix) -> Floats:
        powers = self.model.decisions(X).reshape(X.shape[0], -1) * self.sigmoids[0]
        odds = np.exp(np.clip(powers + self.sigmoids[1], -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
        first, second = members(self.model.n_classes)
        chances = 1 / (1 + odds @ first + (1 / odds) @ second)
        return chances / chances.sum(axis=1, keepdims=True)

    def log_probabilities(self, X: Matrix) -> Floats:
        return np.log(self.probabilities(X))


def fit_sigmoids(
    data: ClassifiedRows, fit: ClassifierFit, parameters: ClassifierParameters, settings: Settings
) -> Floats:
    """The sigmoids for ``fit``, from machines that have its gamma and its classes' weights."""
    # It is private, so a scikit-learn that moves it must not stop the package from importing.
    from sklearn.calibration import _sigmoid_calibration

    parameters = replace(
        parameters,
        kernel=replace(parameters.kernel, gamma=fit.model.basis.kernel.gamma),
        class_weight=dict(zip(data.classes.names.tolist(), fit.class_weights, strict=True)),
    )
    rows, n_classes = np.flatnonzero(data.weights), fit.model.n_classes
    codes, (first, second) = data.classes.codes[rows], pairs(n_classes)
    numbers = np.zeros((n_classes, n_classes), np.intp)
    numbers[first, second] = numbers[second, first] = np.arange(len(first))
    against = np.empty((len(rows), n_classes))  # each row's decision in its pair with each class
    can_leave = np.bincount(codes)[codes] > 1  # a class of one row is never held out
    for test in _folds(codes):
        weights = data.weights.copy()
        weights[rows[test[can_leave[test]]]] = 0.0
        model = train_classifier(data._replace(weights=weights), parameters, settings).model
        for some in (test[part] for part in batches(test[:, None], width=len(first))):
            decisions = model.decisions(data.X[rows[some]]).reshape(len(some), -1)
            against[some] = np.take_along_axis(decisions, numbers[codes[some]], axis=1)

    def sigmoid(i: int, j: int) -> tuple[float, float]:
        both = np.flatnonzero((codes == i) | (codes == j))
        decisions = against[both, i + j - codes[both]]
        return _sigmoid_calibration(decisions, codes[both] == i, data.weights[rows[both]])

    return np.transpose(list(map(sigmoid, first, second, strict=True)))


def _folds(codes: Indices) -> Iterator[Indices]:
    """Those of ``StratifiedKFold``, but for classes of any size."""
    by_class, folds = np.argsort(codes, kind="stable"), np.empty(len(codes), np.intp)
    dealt = np.arange(len(codes)) % N_FOLDS
    folds[by_class] = dealt[np.lexsort((dealt, codes[by_class]))]
    return (np.flatnonzero(folds == fold) for fold in np.unique(folds))
