"""Balanced accuracy for outlier detectors, with or without labelled outliers."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, get_tags

from svdd.inputs.batches import batches, is_dask
from svdd.inputs.frames import like
from svdd.inputs.labels import find_outliers
from svdd.inputs.moments import column_moments
from svdd.inputs.validation import validate_weights
from svdd.runtime.arrays import Floats


def detector_score(detector: Any, X: Any, y: Any, sample_weight: Any, outlier_label: Any) -> float:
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


def _pseudo_outliers_rejected(detector: Any, X: Any, weights: Floats) -> Floats:
    """Add noise of one standard deviation to each column, and see which rows are then rejected."""
    X = X.compute() if is_dask(X) else X
    values = check_array(X, accept_sparse="csr", dtype=np.float64)
    if get_tags(detector).input_tags.pairwise:
        # On average such noise adds the total variance, half the mean square, to each square.
        return detector.predict(like(X, np.sqrt(values**2 + np.mean(values**2) / 2))) == -1
    weighted = np.flatnonzero(weights)
    deviations = np.sqrt(column_moments(values, weighted, weights[weighted])[1])
    rng, rejected = np.random.default_rng(0), []
    for rows in batches(values, width=values.shape[1]):
        batch = values[rows].toarray() if sparse.issparse(values) else values[rows]
        noisy = batch + deviations * rng.normal(size=batch.shape)
        rejected.append(detector.predict(like(X, noisy, rows)) == -1)
    return np.concatenate(rejected)
