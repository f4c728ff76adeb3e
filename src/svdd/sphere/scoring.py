"""Balanced accuracy for outlier detectors, with or without labelled outliers."""

from collections.abc import Callable, Iterator

import numpy as np

from svdd.inputs.batches import batches
from svdd.inputs.labels import find_outliers
from svdd.inputs.moments import column_moments
from svdd.inputs.validation import validate_weights
from svdd.runtime.arrays import Column, Floats, Indices, Mask, Matrix


def balanced_accuracy(
    labels: Indices,
    y: Column,
    sample_weight: Column,
    outlier_label: object,
    reject_noisy: Callable[[Floats], Mask],
) -> float:
    """The mean of the share of targets accepted and the share of outliers rejected.

    Where ``y`` marks no outliers, ``reject_noisy(weights)`` judges a noisy copy of each row.
    """
    accepted = np.asarray(labels) == 1
    weights = validate_weights(sample_weight, len(accepted))
    is_outlier = find_outliers(y, outlier_label, len(accepted)) & (weights > 0)
    recalls = [
        np.average(right[among], weights=weights[among])
        for right, among in ((accepted, ~is_outlier), (~accepted, is_outlier))
        if weights[among].any()
    ]
    if not is_outlier.any():
        recalls.append(np.average(reject_noisy(weights), weights=weights))
    return float(np.mean(recalls))


def noisy_batches(X: Matrix, weights: Floats) -> Iterator[Matrix]:
    """The rows plus seeded noise of one standard deviation in each column. Gaps stay gaps.

    The noise is Gaussian for dense rows. For sparse ones it is the difference of two random rows
    over root 2, which has the same variances and is sparse too.
    """
    rng, n_rows = np.random.default_rng(0), X.shape[0]
    if not isinstance(X, np.ndarray):
        first, second = rng.choice(n_rows, (2, n_rows), p=weights / weights.sum())
        yield X + (X[first] - X[second]) / np.sqrt(2)
        return
    is_gap, weighted = np.isnan(X), np.flatnonzero(weights)
    present = np.maximum(np.average(~is_gap, axis=0, weights=weights), 1e-300)
    filled = X
    if is_gap.any():  # with the mean in its gaps, a column's variance shrinks by the share present
        means = np.average(np.nan_to_num(X), axis=0, weights=weights) / present
        filled = np.where(is_gap, means, X)
    deviations = np.sqrt(column_moments(filled, weighted, weights[weighted])[1] / present)
    for rows in batches(X):
        yield X[rows] + deviations * rng.normal(size=X[rows].shape)
