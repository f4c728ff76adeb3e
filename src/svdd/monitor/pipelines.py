"""Fit and apply a sphere that may stand at the end of a pipeline, or of nested ones."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from svdd.inputs.batches import map_rows, take_rows
from svdd.runtime.arrays import Floats, Indices
from svdd.sphere.detector import SphereDetector
from svdd.sphere.exact import SVDD

# A fold only supplies scores for a quantile, so with this many support vectors it stops early.
MANY_SUPPORT_VECTORS, FOLD_TOL = 10_000, 1e-3


def split(model: Any) -> tuple[list[Any], Any]:
    """The preprocessing steps, in order, and the last step."""
    if not isinstance(model, Pipeline):
        return [], model
    inner, last = split(model[-1])
    return [step for _, step in model.steps[:-1] if step not in (None, "passthrough")] + inner, last


def sphere_of(model: Any) -> Any:
    return split(model)[1]


def preprocess(model: Any, X: Any) -> Any:
    for step in split(model)[0]:
        X = step.transform(X)
    return X


def fit_clone(
    template: Any, X: Any, normal: Indices, outliers: Indices, guess: Floats | None = None
) -> Any:
    """Fit the preprocessing on the normal rows alone, and the sphere on both kinds.

    ``guess`` is what `coefficients` gives for a fit on all of ``X``.
    """
    model, rows = clone(template), np.r_[normal, outliers]
    steps, sphere = split(model)
    Z, labels = take_rows(X, normal), None
    for step in steps:
        Z = step.fit(Z).transform(Z)
    if len(outliers):
        Z = preprocess(model, take_rows(X, rows))
        labels = np.full(len(rows), sphere.outlier_label, dtype=object)
        labels[: len(normal)] = f"not {sphere.outlier_label}"
    if guess is None:
        sphere.fit(Z, labels)
    else:
        sphere.tol = max(sphere.tol, FOLD_TOL)
        sphere._fit(Z, labels, None, guess[rows] * (len(guess) / len(rows)))
    return model


def coefficients(model: Any, n_rows: int, normal: Indices, outliers: Indices) -> Floats | None:
    """Each row's coefficient, if the fit was so large that the folds should start from it."""
    sphere, rows = sphere_of(model), np.r_[normal, outliers]
    if not isinstance(sphere, SVDD) or len(sphere.support_) < MANY_SUPPORT_VECTORS:
        return None
    b = np.zeros(n_rows)
    b[rows[sphere.support_]] = sphere.dual_coef_[0]
    return b


def log_similarity(model: Any, X: Any) -> Floats:
    return map_rows(sphere_of(model), preprocess(model, X), SphereDetector._log_similarity)


def residuals(model: Any, X: Any) -> Floats:
    return map_rows(sphere_of(model), preprocess(model, X), SphereDetector._residuals)
