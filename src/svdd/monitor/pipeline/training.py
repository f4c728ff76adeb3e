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
from svdd.monitor.pipeline.steps import last_step, split, transform
from svdd.runtime.arrays import Data, Floats, Indices, dense
from svdd.sphere.detector import OVERFITTED
from svdd.sphere.exact import SVDD


def train_pipeline(
    template: BaseEstimator,
    X: Rows,
    normal: Indices,
    outliers: Indices,
    folds: Sequence[tuple[Indices, Indices]],
) -> tuple[BaseEstimator, list[Floats]]:
    """The fitted estimator, and the scores of each fold's test rows. Folds index ``normal``."""
    model = clone(template)
    steps, sphere = split(model)
    normal_rows = transform(steps, X[normal], fitting=True)
    _refuse_mixing(steps, X[normal[:MIXING_ROWS]])
    outlier_rows = transform(steps, X[outliers]) if len(outliers) else None
    _fit_sphere(sphere, normal_rows, outlier_rows)
    held_out_scores = [
        _score_fold(template, model, X, normal[train], normal[test], outliers)
        for train, test in folds
    ]
    return model, held_out_scores


def _score_fold(
    template: BaseEstimator,
    final_model: BaseEstimator,
    X: Rows,
    train: Indices,
    test: Indices,
    outliers: Indices,
) -> Floats:
    """The scores of the ``test`` rows, by a model that is fitted to ``train`` and the outliers.

    A narrow sphere's scores shift with its sigma and its number of rows by more than they vary.
    So the fold takes the final sigma, and is measured against the final sphere's level.
    """
    final_sphere = last_step(final_model)
    steps, sphere = split(clone(template))
    if not isinstance(sphere, FrozenEstimator):
        sphere.set_params(sigma=final_sphere.sigma_)

    unseen = np.concatenate([test, outliers])  # by the steps
    try:
        train_rows = transform(steps, X[train], fitting=True)
        unseen_rows = as_rows(transform(steps, X[unseen]))
    except ValueError:  # a category that only the unseen rows have, say
        final_steps, _ = split(final_model)
        train_rows = transform(final_steps, X[train])
        unseen_rows = as_rows(transform(final_steps, X[unseen]))
    test_rows = unseen_rows[: len(test)]
    outlier_rows = unseen_rows[len(test) :] if len(outliers) else None

    _fit_sphere(sphere, train_rows, outlier_rows)
    fold_model = last_step(sphere).model_.at_level(final_sphere.model_)
    return map_rows(fold_model.log_similarities, as_matrix(test_rows), final_sphere.n_jobs)


MAX_SPHERE_ROWS = 10_000  # for an exact sphere, whose time grows with the square of the rows


def _fit_sphere(sphere: BaseEstimator, normal: Data, outliers: Data | Rows | None) -> None:
    """Fit the last step to preprocessed rows, unless it is frozen."""
    if isinstance(sphere, FrozenEstimator):
        return
    rows = as_rows(normal)
    if isinstance(sphere, SVDD):
        rows = rows[thin(np.arange(rows.shape[0]), MAX_SPHERE_ROWS)]
    labels = None
    if outliers is not None:
        n_normal = rows.shape[0]
        # Snapshots can stack rows of any container.
        rows = Snapshot.of(rows).followed_by(Snapshot.of(as_rows(outliers))).restore()
        labels = np.full(rows.shape[0], sphere.outlier_label, dtype=object)
        labels[:n_normal] = f"not {sphere.outlier_label}"
    with warnings.catch_warnings():  # the monitor sets a threshold of its own
        warnings.filterwarnings("ignore", OVERFITTED)
        sphere.fit(native(rows), labels)


MIXING_ROWS = 200  # enough to see whether a step mixes rows
MIXING_TOLERANCE = 1e-3  # relative; a step in float32 may round a row otherwise in another batch


def _refuse_mixing(steps: Sequence[BaseEstimator], X: Rows) -> None:
    """A row's score must not depend on the rows that come with it."""
    has_enough_rows = X.shape[0] >= 4  # so that half of them still are a batch
    if steps and has_enough_rows and _mixes_rows(steps, X):
        raise ValueError(
            "A step of the pipeline mixes rows, as diff() or rolling() does, so a row's score "
            "would depend on its batch. SeriesMonitor judges each row by its past: use that."
        )


def _mixes_rows(steps: Sequence[BaseEstimator], X: Rows) -> bool:
    """Whether every second row, taken backwards, comes out otherwise than among all the rows."""
    some = np.arange(X.shape[0])[::-2]
    whole = as_rows(transform(steps, X))
    part = as_rows(transform(steps, X[some]))
    if whole.shape[0] != X.shape[0] or part.shape[0] != len(some):
        return True
    together = np.asarray(dense(native(whole[some])), np.float64)
    apart = np.asarray(dense(native(part)), np.float64)
    allowed = MIXING_TOLERANCE * np.nanstd(together, axis=0)
    return not np.allclose(together, apart, rtol=MIXING_TOLERANCE, atol=allowed, equal_nan=True)
