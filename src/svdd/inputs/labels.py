"""Read which rows ``y`` marks as outliers."""

import warnings
from typing import Any

import numpy as np

from svdd.runtime.arrays import Mask


def check_complete(y: Any) -> None:
    """Refuse labels with gaps: NaN, None or pandas' NA."""
    labels = np.asarray(y)
    if labels.dtype.kind == "O":
        has_gaps = any(v is None or str(v != v) != "False" for v in set(labels.ravel()))
    else:
        has_gaps = labels.dtype.kind == "f" and not np.isfinite(labels).all()
    if has_gaps:
        raise ValueError("Input y contains NaN, infinity or None. Give every row a label.")


def as_labels(y: Any, n_rows: int) -> np.ndarray:
    """Return ``y``, which may be a column, as one label for each row."""
    labels = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"y has shape {labels.shape}, but X has {n_rows} rows: give one label each."
        )
    check_complete(labels)
    return labels.ravel()


def find_outliers(y: Any, outlier_label: Any, n_rows: int) -> Mask:
    """Which rows are labelled outliers. Warns if ``y`` has classes, but none is that label."""
    if y is None or outlier_label is None:
        return np.zeros(n_rows, bool)
    labels = as_labels(y, n_rows)
    is_outlier = np.asarray(labels == outlier_label)
    if not is_outlier.any() and (labels != labels[0]).any():
        warn_of_unmatched_label(outlier_label)
    return is_outlier


def warn_of_unmatched_label(outlier_label: Any) -> None:
    """Labels such as 0/1 mean opposite things in different libraries, so they are not guessed."""
    warnings.warn(
        f"y has several values, but none equals outlier_label={outlier_label!r}, so every row "
        "counts as normal. Set outlier_label to the value that marks outliers, or to None to "
        "ignore y.",
        UserWarning,
        stacklevel=4,
    )
