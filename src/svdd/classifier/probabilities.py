"""Probabilities, from a sigmoid of each pair's decision value.

Each sigmoid is fitted to held-out decision values, by Platt's method. If o[i, j] are then the odds
against class i in its pair with j, the class's probability is in proportion to
``1 / (1 + sum_j o[i, j])``. That is the rule of Price, Knerr, Personnaz and Dreyfus.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from svdd.classifier.layout import members, pair_numbers, pairs
from svdd.classifier.model import PairwiseModel
from svdd.classifier.training import (
    ClassifiedRows,
    ClassifierFit,
    ClassifierParameters,
    train_classifier,
)
from svdd.inputs.batches import batches
from svdd.inputs.merging import merge_rows
from svdd.kernels import Gram, Kernel
from svdd.qp import Settings
from svdd.runtime.arrays import Floats, Indices, Matrix, is_numeric

N_FOLDS = 5  # as in LIBSVM
LARGEST_LOG_ODDS = 600.0  # sums of such odds stay finite
# In log odds for each standard deviation of the decision values. It is as good as flat, and yet
# keeps the rows in the machine's order where the held-out decisions show no skill.
LEAST_SLOPE = 1e-3


@dataclass(frozen=True)
class Calibrated:
    """A classifier with its sigmoids."""

    model: PairwiseModel
    sigmoids: Floats  # the slopes and the shifts of each pair's log odds against its first class

    def probabilities(self, X: Matrix) -> Floats:
        slopes, shifts = self.sigmoids
        decisions = self.model.decisions(X).reshape(X.shape[0], -1)
        odds = np.exp(np.clip(decisions * slopes + shifts, -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
        is_first, is_second = members(self.model.n_classes)
        odds_against = odds @ is_first + (1 / odds) @ is_second
        chances = 1 / (1 + odds_against)
        return chances / chances.sum(axis=1, keepdims=True)

    def log_probabilities(self, X: Matrix) -> Floats:
        return np.log(self.probabilities(X))


def fit_sigmoids(
    data: ClassifiedRows, fit: ClassifierFit, parameters: ClassifierParameters, settings: Settings
) -> Floats:
    """The sigmoids of ``fit``, as `Calibrated` takes them.

    They depend neither on the order of the rows, nor on the unit of the weights.
    """
    kernel = fit.model.basis.kernel
    n_classes = fit.model.n_classes
    rows = _in_canonical_order(data, kernel)
    codes = data.classes.codes[rows]
    weights = data.weights[rows]
    starts = np.searchsorted(codes, np.arange(n_classes + 1))
    sizes = np.diff(starts)
    # A class with fewer rows than folds cannot spare one, so its rows are always trained on.
    is_tiny = sizes < N_FOLDS

    # The folds' machines keep the whole fit's gamma and class weights.
    fixed = replace(
        parameters,
        kernel=replace(parameters.kernel, gamma=kernel.gamma),
        class_weight=dict(zip(data.classes.names.tolist(), fit.class_weights, strict=True)),
    )
    decisions = np.empty((len(rows), n_classes))
    folds = (np.arange(len(rows)) - starts[codes]) % N_FOLDS  # each class is dealt out like cards
    for fold in np.unique(folds):
        test = np.flatnonzero(folds == fold)
        fold_weights = data.weights.copy()
        fold_weights[rows[test[~is_tiny[codes[test]]]]] = 0.0
        model = train_classifier(data._replace(weights=fold_weights), fixed, settings).model
        decisions[test] = _decisions_against_each_class(model, data, rows[test])

    # Platt's targets: by Laplace's rule of succession, n rows justify odds of n + 1 to 1.
    # They count rows, since a total weight would depend on its unit.
    certainty = (sizes + 1) / (sizes + 2)
    sigmoids = []
    for i, j in zip(*pairs(n_classes), strict=True):
        both = np.r_[starts[i] : starts[i + 1], starts[j] : starts[j + 1]]
        is_first = codes[both] == i
        slope, shift = _fit_sigmoid(
            np.where(is_first, decisions[both, j], decisions[both, i]),
            targets=np.where(is_first, 1 - certainty[i], certainty[j]),
            weights=weights[both],
            rises=n_classes == 2,  # see `layout`
            # Without a shift, the odds are even on the machine's own boundary.
            has_shift=not (is_tiny[i] or is_tiny[j]),
        )
        sigmoids.append((slope, shift))
    return np.transpose(sigmoids)


def _in_canonical_order(data: ClassifiedRows, kernel: Kernel) -> Indices:
    """The rows that have weight, sorted by class, by weight, and then by their values alone."""
    codes = data.classes.codes
    if is_numeric(data.X) and not kernel.precomputed:
        rows = merge_rows(data.X, codes, data.weights).copies
    else:  # only the kernel can tell such rows apart
        rows = np.flatnonzero(data.weights)
        everything = np.arange(len(rows))
        sums = Gram.of(kernel, data.X, rows).product(everything, everything, np.ones(len(rows)))
        rows = rows[np.argsort(sums)]
    return rows[np.lexsort((data.weights[rows], codes[rows]))]  # this keeps the order of ties


def _decisions_against_each_class(
    model: PairwiseModel, data: ClassifiedRows, rows: Indices
) -> Floats:
    """Each row's decision in the pair of its own class with each other class."""
    numbers = pair_numbers(model.n_classes)
    parts = []
    for batch in batches(rows[:, None], width=len(model.offsets)):
        some = rows[batch]
        by_pair = model.decisions(data.X[some]).reshape(len(some), -1)
        parts.append(np.take_along_axis(by_pair, numbers[data.classes.codes[some]], axis=1))
    return np.concatenate(parts)


def _fit_sigmoid(
    decisions: Floats, targets: Floats, weights: Floats, *, rises: bool, has_shift: bool
) -> tuple[float, float]:
    """The slope and shift for which ``expit(slope * decisions + shift)`` best predicts targets.

    That is logistic regression, with a slope of the sign that ``rises`` gives.
    """
    shares = weights / weights.sum()
    # Standard units make the optimiser's tolerance mean the same at any C.
    centre = shares @ decisions if has_shift else 0.0
    unit = np.sqrt(shares @ (decisions - centre) ** 2) or 1.0
    if not rises:
        unit = -unit
    standard = (decisions - centre) / unit

    def log_loss_and_gradient(line: Floats) -> tuple[float, Floats]:
        log_odds = line[0] * standard + line[1]
        loss = shares @ (np.logaddexp(0.0, log_odds) - targets * log_odds)
        errors = shares * (expit(log_odds) - targets)
        return loss, np.array([errors @ standard, errors.sum()])

    bounds = (LEAST_SLOPE, None), (None, None) if has_shift else (0.0, 0.0)
    result = minimize(
        log_loss_and_gradient, [1.0, 0.0], method="L-BFGS-B", jac=True, bounds=bounds, tol=1e-12
    )
    slope, shift = result.x
    return slope / unit, shift - slope * centre / unit
