"""Balanced accuracy for outlier detectors, with or without labelled outliers."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from svdd.inputs.batches import batches
from svdd.inputs.containers import as_rows, shaped_like
from svdd.inputs.labels import find_outliers
from svdd.inputs.moments import column_moments
from svdd.inputs.numbers import as_matrix
from svdd.inputs.validation import validate_weights
from svdd.runtime.arrays import Column, Data, Floats, Mask, dense


def detector_score(
    detector: BaseEstimator, X: Data, y: Column, sample_weight: Column, outlier_label: object
) -> float:
    """The mean of the share of targets accepted and the share of outliers rejected."""
    accepted = np.asarray(detector.predict(X)) == 1
    weights = validate_weights(sample_weight, len(accepted))
    is_outlier = find_outliers(y, outlier_label, len(accepted)) & (weights > 0)
    recalls = [
        np.average(right[among], weights=weights[among])
        for right, among in ((accepted, ~is_outlier), (~accepted, is_outlier))
        if weights[among].any()
    ]
    if not is_outlier.any():
        recalls.append(np.average(_pseudo_outliers_rejected(detector, X, weights), weights=weights))
    return float(np.mean(recalls))


def _pseudo_outliers_rejected(detector: BaseEstimator, X: Data, weights: Floats) -> Mask:
    """Add noise of one standard deviation to each column, and see which rows are then rejected."""
    given = as_rows(X)
    values = as_matrix(given)
    if get_tags(detector).input_tags.pairwise:
        # On average such noise adds the total variance, half the mean square, to each square.
        noisy = np.sqrt(values**2 + np.mean(values**2) / 2)
        return detector.predict(shaped_like(given, noisy)) == -1
    weighted = np.flatnonzero(weights)
    deviations = np.sqrt(column_moments(values, weighted, weights[weighted])[1])
    rng, rejected = np.random.default_rng(0), []
    for rows in batches(values, width=values.shape[1]):
        batch = dense(values[rows])
        noisy = batch + deviations * rng.normal(size=batch.shape)
        rejected.append(detector.predict(shaped_like(given[rows], noisy)) == -1)
    return np.concatenate(rejected)
