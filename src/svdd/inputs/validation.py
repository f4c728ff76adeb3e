"""Checks on data and parameters, with errors that name the cause."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from svdd.inputs.batches import is_dask
from svdd.inputs.frames import is_polars
from svdd.runtime.arrays import Floats, Matrix

LARGEST_VALUE = 1e100  # sums of squares stay finite


def validate_rows(estimator: Any, X: Any, *, reset: bool) -> Matrix:
    """Return ``X`` as a `Matrix`, and record or check its columns as scikit-learn does."""
    if _is_ready(X) and not hasattr(estimator, "feature_names_in_"):
        # scikit-learn's checks would take longer than scoring a few rows does.
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if estimator.n_features_in_ == X.shape[1]:
            return X
    refuse_masked(X)
    X = X.compute() if is_dask(X) else X  # a frame then has its column names checked
    options = {"accept_sparse": "csr", "dtype": np.float64, "order": "C"}
    if is_polars(X):
        validate_columns(estimator, X, reset=reset)
        X = check_array(X, input_name="X", **options)
    else:
        X = validate_data(estimator, X, reset=reset, **options)
    if sparse.issparse(X):
        X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)  # the flag below is cached
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    if not _is_in_range(X.data if sparse.issparse(X) else X):
        raise ValueError(
            f"X has values beyond {LARGEST_VALUE:g} in size, whose squares would overflow. "
            "Rescale the columns, or remove the rows that hold such values."
        )
    return X


def validate_columns(estimator: Any, X: Any, *, reset: bool) -> None:
    """Record or check the number and names of the columns."""
    if not is_polars(X):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    # scikit-learn 1.6 does not see the names in polars 2, and would accept reordered columns.
    elif reset:
        estimator.n_features_in_ = X.shape[1]
        estimator.feature_names_in_ = np.array(X.columns, dtype=object)
    elif not hasattr(estimator, "feature_names_in_"):
        validate_data(estimator, np.empty((0, X.shape[1])), reset=False, skip_check_array=True)
    elif X.columns != (names := list(estimator.feature_names_in_)):
        raise ValueError(
            f"X must have the feature names seen in fit, in the same order: {names}, but has "
            f"{X.columns}."
        )


def refuse_masked(X: Any) -> None:
    """scikit-learn would drop the mask, and use the values under it."""
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise ValueError("X has masked values. Fill them in, or drop their rows.")


def _is_ready(X: Any) -> bool:
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype == np.float64
    return is_plain and X.size > 0 and X.flags.c_contiguous and X.flags.aligned and _is_in_range(X)


def _is_in_range(values: Floats) -> bool:
    return values.size == 0 or bool(
        values.min() >= -LARGEST_VALUE and values.max() <= LARGEST_VALUE
    )


def check_precomputed(X: Matrix, *, distances: bool, training: bool) -> None:
    """Refuse what cannot be a matrix of distances, or of kernel values."""
    name = "distance" if distances else "kernel"
    if sparse.issparse(X):
        raise TypeError(f"A precomputed {name} matrix must be dense, not sparse: use X.toarray().")
    if training and X.shape[0] != X.shape[1]:
        raise ValueError(
            f"A precomputed {name} matrix must be square at fit, but has shape {X.shape}."
        )
    if distances and X.min() < 0:
        raise ValueError("Negative values in data passed as precomputed distances.")
    if not training:
        return
    noise = 1e-5 * max(X.max(), -X.min())  # the matrix may have been computed in float32
    if any(
        np.abs(X[i : i + 256] - X[:, i : i + 256].T).max() > noise for i in range(0, len(X), 256)
    ):
        raise ValueError(f"A precomputed {name} matrix must be symmetric: try (X + X.T) / 2.")
    if distances and X.diagonal().max() > 100 * noise:
        raise ValueError(
            "Precomputed distances must be zero on the diagonal. Is this a kernel matrix? "
            "Pass the distances between the rows, not squared."
        )


def validate_weights(sample_weight: Any, n_rows: int, *, partial: bool = False) -> Floats:
    """Return one finite, non-negative weight for each row. A ``partial`` set may be all zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if weights.min() < 0 or weights.max() > LARGEST_VALUE:
        raise ValueError(f"sample_weight must not be negative, nor above {LARGEST_VALUE:g}.")
    if not (weights.any() or partial):
        raise ValueError("Every sample_weight is zero; at least one row needs a positive weight.")
    return weights


def check_number(
    name: str,
    value: Any,
    low: float = 0,
    high: float = math.inf,
    ends: str = "()",
    *,
    integer: bool = False,
) -> None:
    """Refuse all but a number in the interval. Unlike ``check_scalar``, that includes NaN."""
    number = float(value) if isinstance(value, Integral if integer else Real) else math.nan
    above = number >= low if ends[0] == "[" else number > low
    below = number <= high if ends[1] == "]" else number < high
    if not (above and below):
        kind = "an integer" if integer else "a number"
        raise ValueError(
            f"{name} must be {kind} in {ends[0]}{low:g}, {high:g}{ends[1]}, but got {value!r}."
        )


def check_option(name: str, value: Any, options: Collection[str], also: str = "") -> None:
    """Refuse all but one of ``options``. ``also`` names what the caller has already let through."""
    if not (isinstance(value, str) and value in options):
        listed = ", ".join(map(repr, options)) + (f", or {also}" if also else "")
        raise ValueError(f"{name} must be one of {listed}, but got {value!r}.")
