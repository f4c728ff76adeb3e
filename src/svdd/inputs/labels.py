"""Read ``y``: the rows that it marks as outliers, each row's class, or each row's number."""

from typing import NamedTuple

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from svdd.inputs.numbers import LARGEST_VALUE, is_absent
from svdd.runtime.arrays import Column, Floats, Indices, Mask
from svdd.runtime.messages import warn


def check_complete(y: Column) -> None:
    """Refuse labels with gaps: NaN, None or pandas' NA."""
    labels = np.asarray(y)
    if labels.dtype.kind == "O":
        has_gaps = any(map(is_absent, set(labels.ravel())))
    else:
        has_gaps = labels.dtype.kind == "f" and not np.isfinite(labels).all()
    if has_gaps:
        raise ValueError("Input y contains NaN, infinity or None. Give every row a label.")


def as_labels(y: Column, n_rows: int) -> np.ndarray:
    """Return ``y``, which may be a column, as one label for each row."""
    # As objects, so that a list such as ["ok", -1] does not turn into text.
    labels = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"y has shape {labels.shape}, but X has {n_rows} rows: give one label each."
        )
    check_complete(labels)
    return labels.ravel()


def find_outliers(y: Column, outlier_label: object, n_rows: int) -> Mask:
    """Which rows are labelled outliers. Warns if ``y`` has classes, but none is that label."""
    if y is None or outlier_label is None:
        return np.zeros(n_rows, bool)
    labels = as_labels(y, n_rows)
    is_outlier = np.asarray(labels == outlier_label)
    if not is_outlier.any() and (labels != labels[0]).any():
        warn_of_unmatched_label(outlier_label)
    return is_outlier


def warn_of_unmatched_label(outlier_label: object) -> None:
    """Labels such as 0/1 mean opposite things in different libraries, so they are not guessed."""
    warn(
        f"y has several values, but none equals outlier_label={outlier_label!r}, so every row "
        "counts as normal. Set outlier_label to the value that marks outliers, or to None to "
        "ignore y."
    )


class Classes(NamedTuple):
    names: np.ndarray  # the labels that have weight, sorted
    codes: Indices  # each row's position among them
    weightless: list[object]  # the other labels
    labels: np.ndarray  # each row's


def find_classes(y: Column, weights: Floats) -> Classes:
    """Number the classes that have weight. There must be two at least."""
    labels = _as_target(y, len(weights), "classifier")
    if labels.dtype.kind not in "biuU":  # these kinds always pass the check, which is slow
        check_classification_targets(labels)
    names, codes = np.unique(labels, return_inverse=True)
    has_weight = np.bincount(codes, weights) > 0
    if has_weight.sum() < 2:
        raise ValueError(
            "A classifier needs at least two classes with positive weight, but y has only one "
            f"class: {names[has_weight].tolist()[0]!r}. For a single class, use SVDD."
        )
    position_among_weighted = np.cumsum(has_weight) - 1
    codes = position_among_weighted[codes]
    return Classes(names[has_weight], codes, names[~has_weight].tolist(), labels)


def as_responses(y: Column, n_rows: int) -> Floats:
    """Return ``y`` as one number for each row."""
    responses = _as_target(y, n_rows, "regressor")
    try:
        responses = responses.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers to regress on: {error}.") from error
    if not np.abs(responses).max() <= LARGEST_VALUE:
        raise ValueError(f"Input y contains NaN, infinity or a value beyond {LARGEST_VALUE:g}.")
    return responses


def _as_target(y: Column, n_rows: int, owner: str) -> np.ndarray:
    """The ``y`` of a supervised fit, with scikit-learn's own errors and warnings."""
    if y is None:
        raise ValueError(f"A {owner} requires y to be passed, but the target y is None.")
    target = np.asarray(y)
    if target.ndim != 1 or target.dtype.kind == "c":
        target = column_or_1d(target, warn=True)
    return as_labels(target, n_rows)


def group_names(groups: Column, n_rows: int) -> np.ndarray:
    """Each row's group as text, which is empty if there are none."""
    if groups is None:
        return np.full(n_rows, "")
    if np.size(groups) != n_rows:
        raise ValueError(f"groups has shape {np.shape(groups)}, but X has {n_rows} rows.")
    names = np.asarray(groups).ravel()
    # A table with a gap turns whole numbers into floats, but machine 1.0 is still machine 1.
    if names.dtype.kind == "f" and np.all((names == np.round(names)) & (np.abs(names) < 2**53)):
        names = names.astype(np.int64)
    return names.astype(str)


def find_groups(groups: Column, n_rows: int) -> Indices | None:
    """A number for each row's group, in the order in which the groups first appear."""
    if groups is None:
        return None
    distinct = np.unique_all(group_names(groups, n_rows))
    rank_of_first_row = np.argsort(np.argsort(distinct.indices))
    return rank_of_first_row[distinct.inverse_indices]
