"""Fit and apply a sphere that may stand at the end of a pipeline, or of nested ones."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from svdd.inputs.batches import map_rows, take_rows
from svdd.runtime.arrays import Floats, Indices
from svdd.sphere.detector import SphereDetector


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


def fit_clone(template: Any, X: Any, normal: Indices, outliers: Indices) -> Any:
    """Fit the preprocessing on the normal rows alone, and the sphere on both kinds."""
    model = clone(template)
    steps, sphere = split(model)
    X_normal = take_rows(X, normal)
    for step in steps:
        X_normal = step.fit(X_normal).transform(X_normal)
    if len(outliers) == 0:
        sphere.fit(X_normal)
    else:
        labels = np.full(len(normal) + len(outliers), sphere.outlier_label, dtype=object)
        labels[: len(normal)] = f"not {sphere.outlier_label}"
        sphere.fit(preprocess(model, take_rows(X, np.r_[normal, outliers])), labels)
    return model


def log_similarity(model: Any, X: Any) -> Floats:
    return map_rows(sphere_of(model), preprocess(model, X), SphereDetector._log_similarity)


def residuals(model: Any, X: Any) -> Floats:
    return map_rows(sphere_of(model), preprocess(model, X), SphereDetector._residuals)
