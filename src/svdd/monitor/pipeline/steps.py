"""The steps of a user's pipeline."""

from collections.abc import Sequence

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from svdd.inputs.containers import Rows, native, with_columns
from svdd.inputs.numbers import REAL_KINDS
from svdd.runtime.arrays import Data
from svdd.sphere.detector import SphereDetector
from svdd.tables.cells import raw_columns
from svdd.tables.missing import is_sentinel


def split(model: BaseEstimator) -> tuple[list[BaseEstimator], BaseEstimator]:
    """The preprocessing steps, in order, and the last step. Frozen ones stay frozen."""
    if isinstance(model, FrozenEstimator) and isinstance(model.estimator, Pipeline):
        steps, last = split(model.estimator)
        return [FrozenEstimator(step) for step in steps], FrozenEstimator(last)
    if not isinstance(model, Pipeline):
        return [], model
    inner, last = split(model.steps[-1][1])
    return [step for _, step in model.steps[:-1] if step not in (None, "passthrough")] + inner, last


def last_step(model: BaseEstimator) -> BaseEstimator:
    last = split(model)[1]
    return last.estimator if isinstance(last, FrozenEstimator) else last


def unwrap(model: BaseEstimator, holder: str) -> tuple[list[BaseEstimator], BaseEstimator]:
    """The preprocessing steps and the last one, looking inside any attribute ``holder``."""
    steps, last = split(model)[0], last_step(model)
    if (held := getattr(last, holder, None)) is None:
        return steps, last
    inner, last = unwrap(held, holder)
    return steps + inner, last


def check_template(template: BaseEstimator) -> SphereDetector:
    """The sphere at the end of the user's estimator."""
    sphere = last_step(template)
    if not isinstance(sphere, SphereDetector):
        raise TypeError(
            "estimator must be an SVDD or a NystroemSVDD, or a Pipeline that ends in one, "
            f"but got {sphere!r}."
        )
    if get_tags(sphere).input_tags.pairwise:
        raise ValueError("SVDDMonitor needs features, so metric='precomputed' cannot be used.")
    return sphere


def outlier_label_of(detector: BaseEstimator) -> object:
    """A monitor that keeps the default takes its estimator's."""
    label, template = getattr(detector, "outlier_label", -1), getattr(detector, "estimator", None)
    is_inherited = template is not None and isinstance(label, int) and label == -1
    return outlier_label_of(last_step(template)) if is_inherited else label


def blank_codes(X: Rows, codes: list[float | str]) -> Rows:
    """``X`` with NaN for the numeric codes that mean missing."""
    if not codes or sparse.issparse(X):
        return X
    columns = enumerate(raw_columns(X, range(X.shape[1])))
    numeric = ((i, column) for i, column in columns if column.dtype.kind in REAL_KINDS)
    marked = ((i, column, is_sentinel(column, codes)) for i, column in numeric)
    return with_columns(
        X, {i: np.where(at, np.nan, column) for i, column, at in marked if at.any()}
    )


def transform(steps: Sequence[BaseEstimator], X: Rows, fitting: bool = False) -> Data:
    """Run the steps on a copy, since one with ``copy=False`` writes to its input."""
    rows = native(X.clone() if isinstance(X, nw.DataFrame) else X.copy()) if steps else native(X)
    for step in steps:
        is_fitted = not fitting or isinstance(step, FrozenEstimator)
        rows = step.transform(rows) if is_fitted else step.fit_transform(rows, None)
    return rows
