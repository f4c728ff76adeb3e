"""Fit and apply a sphere that may stand at the end of a pipeline, or of nested ones."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from svdd.inputs.batches import map_rows
from svdd.inputs.containers import Rows, native
from svdd.inputs.numbers import as_matrix
from svdd.runtime.arrays import Floats, Indices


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


def fit_clone(template: Any, X: Rows, normal: Indices, outliers: Indices) -> Any:
    """Fit the preprocessing on the normal rows alone, and the sphere on both kinds."""
    model, rows = clone(template), np.r_[normal, outliers]
    steps, sphere = split(model)
    Z, labels = native(X[normal]), None
    for step in steps:
        Z = step.fit(Z).transform(Z)
    if len(outliers):
        Z = preprocess(model, native(X[rows]))
        labels = np.full(len(rows), sphere.outlier_label, dtype=object)
        labels[: len(normal)] = f"not {sphere.outlier_label}"
    sphere.fit(Z, labels)
    return model


def log_similarity(model: Any, X: Rows) -> Floats:
    score = sphere_of(model).model_.log_similarities
    return map_rows(lambda rows: score(as_matrix(rows)), preprocess(model, native(X)))


def residuals(model: Any, X: Rows) -> Floats:
    score = sphere_of(model).model_.residuals
    return map_rows(lambda rows: score(as_matrix(rows)), preprocess(model, native(X)))
