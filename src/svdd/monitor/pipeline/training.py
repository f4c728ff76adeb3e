"""Fit a pipeline, and score the folds that it has not seen."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from svdd.inputs.batches import map_rows
from svdd.inputs.containers import Rows, as_rows, native
from svdd.inputs.numbers import as_matrix
from svdd.inputs.sampling import thin
from svdd.inputs.snapshots import Snapshot
from svdd.monitor.pipeline.steps import (
    last_step,
    split,
    transform,
)
from svdd.runtime.arrays import Data, Floats, Indices, dense
from svdd.sphere.detector import OVERFITTED
from svdd.sphere.exact import SVDD

MAX_SPHERE_ROWS = 10_000  # for an exact sphere, whose time grows with the square of the rows

MIXING_ROWS = 200  # enough to see whether a step mixes rows


def train_pipeline(
    template: BaseEstimator,
    X: Rows,
    normal: Indices,
    outliers: Indices,
    folds: Sequence[tuple[Indices, Indices]],
) -> tuple[BaseEstimator, list[Floats]]:
    """The fitted estimator, and the scores of each fold's test rows. Folds index ``normal``.

    A narrow sphere's scores shift with its sigma and its number of rows by more than they vary.
    So each fold takes the final sigma, and is measured against the final sphere's level.
    """
    model = clone(template)
    steps, last = split(model)
    preprocessed = transform(steps, X[normal], fitting=True)
    _refuse_mixing(steps, X[normal[:MIXING_ROWS]])
    _fit_sphere(last, preprocessed, transform(steps, X[outliers]) if len(outliers) else None)
    final, held_out = last_step(model), []
    for train, test in folds:
        fold_steps, sphere = split(clone(template))
        if not isinstance(sphere, FrozenEstimator):
            sphere.set_params(sigma=final.sigma_)
        try:
            rows = transform(fold_steps, X[normal[train]], fitting=True)
            others = as_rows(transform(fold_steps, X[np.r_[normal[test], outliers]]))
        except ValueError:  # a category that only the held-out rows have, say
            rows = transform(steps, X[normal[train]])
            others = as_rows(transform(steps, X[np.r_[normal[test], outliers]]))
        _fit_sphere(sphere, rows, others[len(test) :] if len(outliers) else None)
        score = last_step(sphere).model_.at_level(final.model_).log_similarities
        held_out.append(map_rows(score, as_matrix(others[: len(test)]), final.n_jobs))
    return model, held_out


def _fit_sphere(sphere: BaseEstimator, normal: Data, outliers: Data | Rows | None) -> None:
    if isinstance(sphere, FrozenEstimator):
        return
    rows, labels = as_rows(normal), None
    if isinstance(sphere, SVDD):
        rows = rows[thin(np.arange(rows.shape[0]), MAX_SPHERE_ROWS)]
    if outliers is not None:
        n_normal = rows.shape[0]
        rows = Snapshot.of(rows).followed_by(Snapshot.of(as_rows(outliers))).restore()
        labels = np.full(rows.shape[0], sphere.outlier_label, dtype=object)
        labels[:n_normal] = f"not {sphere.outlier_label}"
    with warnings.catch_warnings():  # the monitor sets a threshold of its own
        warnings.filterwarnings("ignore", OVERFITTED)
        sphere.fit(native(rows), labels)


def _refuse_mixing(steps: Sequence[BaseEstimator], X: Rows) -> None:
    """A row's score must not depend on the rows that come with it."""
    if not steps or X.shape[0] < 4:
        return
    some = np.arange(X.shape[0])[::-2]
    whole, part = (as_rows(transform(steps, rows)) for rows in (X, X[some]))
    if whole.shape[0] == X.shape[0] and part.shape[0] == len(some):
        first, second = (
            np.asarray(dense(native(rows)), np.float64) for rows in (whole[some], part)
        )
        if np.allclose(
            first, second, rtol=1e-3, atol=1e-3 * np.nanstd(first, axis=0), equal_nan=True
        ):
            return
    raise ValueError(
        "A step of the pipeline mixes rows, as diff() or rolling() does, so a row's score would "
        "depend on its batch. SeriesMonitor judges each row by its past: use that."
    )
