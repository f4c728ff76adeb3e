"""Scores for a search over outlier detectors, with or without labelled outliers."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse
from sklearn.metrics import roc_auc_score

from svdd.inputs.batches import batches
from svdd.inputs.labels import find_outliers
from svdd.inputs.moments import column_moments
from svdd.inputs.validation import validate_weights
from svdd.runtime.arrays import Column, Floats, Indices, Mask, Matrix, Sparse
from svdd.runtime.messages import warn


def balanced_accuracy(
    labels: Indices,
    y: Column,
    sample_weight: Column,
    outlier_label: object,
    reject_noisy: Callable[[Floats], Mask],
) -> float:
    """`mean_recall`, from the caller's ``y`` and weights."""
    weights = validate_weights(sample_weight, len(labels))
    is_outlier = find_outliers(y, outlier_label, len(labels)) & (weights > 0)
    return mean_recall(labels, is_outlier, weights, reject_noisy)


def mean_recall(
    labels: Indices, is_outlier: Mask, weights: Floats, reject_noisy: Callable[[Floats], Mask]
) -> float:
    """The mean of the share of targets accepted and the share of outliers rejected.

    Where there are no outliers, ``reject_noisy(weights)`` judges a noisy copy of each row.
    """
    is_accepted = np.asarray(labels) == 1
    is_target = ~is_outlier
    recalls = []
    if weights[is_target].any():
        recalls.append(np.average(is_accepted[is_target], weights=weights[is_target]))
    if is_outlier.any():
        recalls.append(np.average(~is_accepted[is_outlier], weights=weights[is_outlier]))
    else:
        recalls.append(np.average(reject_noisy(weights), weights=weights))
    return float(np.mean(recalls))


def noisy_batches(X: Matrix, weights: Floats) -> Iterator[Matrix]:
    """The rows plus seeded noise of one standard deviation in each column. Gaps stay gaps.

    The noise is Gaussian for dense rows. For sparse ones it is the difference of two random rows
    over root 2, which has the same variances and is sparse too.
    """
    rng = np.random.default_rng(0)
    if isinstance(X, np.ndarray):
        deviations = _column_deviations(X, weights)
        for rows in batches(X):
            yield X[rows] + deviations * rng.normal(size=X[rows].shape)
    else:
        n_rows = X.shape[0]
        first, second = rng.choice(n_rows, (2, n_rows), p=weights / weights.sum())
        yield X + (X[first] - X[second]) / np.sqrt(2)


def _column_deviations(X: Floats, weights: Floats) -> Floats:
    """The standard deviation of the values that are present in each column."""
    is_gap = np.isnan(X)
    share_present = np.maximum(np.average(~is_gap, axis=0, weights=weights), 1e-300)
    if is_gap.any():
        means = np.average(np.nan_to_num(X), axis=0, weights=weights) / share_present
        X = np.where(is_gap, means, X)
    weighted = np.flatnonzero(weights)
    _, variances = column_moments(X, weighted, weights[weighted])
    # With the mean in its gaps, a column's variance has shrunk by the share that is present.
    return np.sqrt(variances / share_present)


def noisy_distances(distances: Floats, size: float = 1.0) -> Floats:
    """What noise of ``size`` deviations does on average to the distances from some rows."""
    squares = distances**2
    total_variance = squares.mean() / 2
    return np.sqrt(squares + size**2 * total_variance)


# In deviations. All rows get the same mean effect, so a larger one would part them at any sigma.
DISTANCE_NOISE = 0.3


def scrambled_auc(
    scores: Callable[[Matrix], Floats], X: Matrix, weights: Floats, precomputed: bool
) -> float:
    """The chance that a row scores higher than a scrambled row.

    A scrambled row takes each column from another row, which breaks their relations. It also
    gets noise, which tells it from real rows where the columns are independent. Distances have no
    columns to scramble, so they get the noise alone.
    """
    if precomputed:
        scrambled = [noisy_distances(X, DISTANCE_NOISE)]
        scrambled_weights = weights
    else:
        rng = np.random.default_rng(0)
        drawn = X[rng.choice(len(weights), len(weights), p=weights / weights.sum())]
        scrambled_weights = np.ones(len(weights))
        shuffled = _shuffle_columns(drawn, rng)
        scrambled = list(noisy_batches(shuffled, scrambled_weights))
    all_scores = np.concatenate([scores(rows) for rows in (X, *scrambled)])
    is_real = np.repeat([True, False], len(weights))
    all_weights = np.concatenate([weights, scrambled_weights])
    return float(roc_auc_score(is_real, all_scores, sample_weight=all_weights))


def _shuffle_columns(X: Matrix, rng: np.random.Generator) -> Matrix:
    """Roll each column by its own number of places, which a sparse matrix can do too."""
    n_rows, n_columns = X.shape
    shifts = rng.integers(n_rows, size=n_columns)
    if isinstance(X, np.ndarray):
        return np.take_along_axis(X, (np.arange(n_rows)[:, None] - shifts) % n_rows, axis=0)
    cells: Sparse = X.tocoo()
    rolled_rows = (cells.row + shifts[cells.col]) % n_rows
    return sparse.csr_array((cells.data, (rolled_rows, cells.col)), shape=X.shape)


def warn_unless_labelled(is_outlier: Mask) -> None:
    """For the rows that are scored by a model that was fitted with labelled outliers."""
    if not is_outlier.any():
        warn(
            "The model was fitted with labelled outliers, but the rows to score hold none, so "
            "made-up outliers stand in. A search would average two different measures. Use "
            "cv=StratifiedKFold(), so that every fold has some outliers."
        )
