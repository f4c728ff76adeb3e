"""Take a user's model apart, which may be a pipeline or nested ones, and run its steps."""

from collections.abc import Iterator, Sequence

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
    *earlier, final = [step for _, step in model.steps]
    steps = [step for step in earlier if step not in (None, "passthrough")]
    inner_steps, last = split(final)
    return steps + inner_steps, last


def last_step(model: BaseEstimator) -> BaseEstimator:
    """The estimator at the end, thawed if it is frozen."""
    _, last = split(model)
    return last.estimator if isinstance(last, FrozenEstimator) else last


def unwrap(model: BaseEstimator, holder: str) -> tuple[list[BaseEstimator], BaseEstimator]:
    """The preprocessing steps and the last one, looking inside any attribute ``holder``."""
    steps, _ = split(model)
    last = last_step(model)
    held = getattr(last, holder, None)
    if held is None:
        return steps, last
    inner_steps, last = unwrap(held, holder)
    return steps + inner_steps, last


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
    """The label that marks outliers. A monitor that keeps the default takes its estimator's."""
    label = getattr(detector, "outlier_label", -1)
    template = getattr(detector, "estimator", None)
    is_default = isinstance(label, int) and label == -1
    if is_default and template is not None:
        return outlier_label_of(last_step(template))
    return label


def blank_sentinels(X: Rows, sentinels: list[float | str]) -> Rows:
    """``X`` with NaN for the numeric sentinels, which mean that a value is missing."""
    if not sentinels or sparse.issparse(X):
        return X
    blanked = {}
    for position, column in enumerate(all_columns(X)):
        if column.dtype.kind in REAL_KINDS:
            is_missing = is_sentinel(column, sentinels)
            if is_missing.any():
                blanked[position] = np.where(is_missing, np.nan, column)
    return with_columns(X, blanked)


def all_columns(X: Rows) -> Iterator[np.ndarray]:
    """Each column of a frame or a dense array."""
    return raw_columns(X, range(X.shape[1]))


def transform(steps: Sequence[BaseEstimator], X: Rows, fitting: bool = False) -> Data:
    """Run the steps in order. With ``fitting``, first fit each one that is not frozen."""
    if steps:  # one with ``copy=False`` writes to its input
        X = X.clone() if isinstance(X, nw.DataFrame) else X.copy()
    rows = native(X)
    for step in steps:
        if fitting and not isinstance(step, FrozenEstimator):
            rows = step.fit_transform(rows, None)
        else:
            rows = step.transform(rows)
    return rows
