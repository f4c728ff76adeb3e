"""Balanced accuracy for outlier detectors, with or without labelled outliers."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, get_tags

from svdd.inputs.batches import BATCH_VALUES
from svdd.inputs.labels import find_outliers
from svdd.inputs.moments import column_moments
from svdd.inputs.validation import validate_weights
from svdd.runtime.arrays import Floats, Indices, Matrix


def detector_score(detector: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """The mean of the share of targets accepted and the share of outliers rejected."""
    accepted = np.asarray(detector.predict(X)) == 1
    weights = validate_weights(sample_weight, len(accepted))
    is_outlier = find_outliers(y, detector.outlier_label, len(accepted)) & (weights > 0)
    recalls = [
        np.average(right[among], weights=weights[among])
        for right, among in ((accepted, ~is_outlier), (~accepted, is_outlier))
        if weights[among].any()
    ]
    if not is_outlier.any():
        recalls.append(np.average(_pseudo_outliers_rejected(detector, X, weights), weights=weights))
    return float(np.mean(recalls))


def _pseudo_outliers_rejected(detector: Any, X: Any, weights: Floats) -> Floats:
    """Add noise of one standard deviation to each column, and see which rows are then rejected."""
    X = check_array(X, accept_sparse="csr", dtype=np.float64)
    if get_tags(detector).input_tags.pairwise:
        # On average such noise adds the total variance, half the mean square, to each square.
        return detector._accepts(np.sqrt(X**2 + np.mean(X**2) / 2)) == 0
    rows = np.flatnonzero(weights)
    deviations = np.sqrt(column_moments(X, rows, weights[rows])[1])
    rng, size = np.random.default_rng(0), max(1, BATCH_VALUES // X.shape[1])
    rejected = []
    for start in range(0, X.shape[0], size):
        batch = X[start : start + size]
        batch = batch.toarray() if sparse.issparse(batch) else batch
        rejected.append(~detector._accepts(batch + deviations * rng.normal(size=batch.shape)))
    return np.concatenate(rejected)
