"""The monitor's default preprocessing."""

from typing import Any, Self

import numpy as np
from scipy import linalg, sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from svdd.base import Estimator
from svdd.inputs.containers import as_rows
from svdd.inputs.header import Header
from svdd.inputs.moments import column_moments
from svdd.inputs.numbers import LARGEST_VALUE, as_matrix
from svdd.kernels.widths import SENTINEL_RATIO, SMALLEST_SPREAD
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.blas import serial_blas

RIDGE = 1e-6  # the variance granted to a direction in which the standardised rows have none
JITTER = 1e-14  # a column that varies by less than this share of its value is constant


class Whitener(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Standardise the columns and remove their correlations, dropping no direction.

    Directions in which the training rows never moved are kept and magnified: a constant sensor
    that moves, or a balance between sensors that breaks, is what a monitor must see.

    Parameters
    ----------
    constant_scale : array-like of shape (n_features,), optional
        The unit of each column, should it be constant in ``fit``. By default, and where this is
        0, the unit is just above rounding error.

    Attributes
    ----------
    mean_, scale_ : ndarray of shape (n_features,)
        What standardising subtracts, and divides by.
    components_ : ndarray of shape (n_components, n_features)
        The principal directions of the standardised rows.
    gains_ : ndarray of shape (n_components,)
        What each of them is multiplied by, beyond ``base_gains_``.
    base_gains_ : ndarray of shape (n_features,)
        What each standardised column is multiplied by.
    """

    def __init__(self, constant_scale: Any = None) -> None:
        self.constant_scale = constant_scale

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the means, scales and correlations. Rows of sentinel values are left out."""
        with self._all_or_nothing():
            X = self._validate(X, reset=True)
            rows = rows_without_sentinels(X)
            self.mean_, deviations = column_deviations(X, rows)
            varies = deviations > 0
            smallest = deviations[varies].min(initial=1.0)
            unit = JITTER * np.maximum(np.abs(self.mean_), smallest)
            if self.constant_scale is not None:
                unit = np.maximum(unit, self.constant_scale)
            self.scale_ = np.where(varies, deviations, unit)

            standard = (X[rows] - self.mean_) / self.scale_ * varies
            with serial_blas():
                _, singular, directions = linalg.svd(standard, full_matrices=False)
            self.components_ = directions * varies
            self.base_gains_ = np.where(varies, RIDGE**-0.5, 1.0)
            self.gains_ = (singular**2 / len(rows) + RIDGE) ** -0.5 - RIDGE**-0.5
        return self

    def transform(self, X: Any) -> Floats:
        """Return the whitened rows."""
        self._check_fitted()
        standard = (self._validate(X, reset=False) - self.mean_) / self.scale_
        with serial_blas():
            corrections = (standard @ self.components_.T * self.gains_) @ self.components_
        return np.clip(standard * self.base_gains_ + corrections, -LARGEST_VALUE, LARGEST_VALUE)

    def _validate(self, X: Any, reset: bool) -> Floats:
        if sparse.issparse(X):
            raise TypeError(
                "Whitening would make sparse input dense. Pass X.toarray(), or monitor without "
                "whitening: SVDDMonitor(SVDD(sigma='narrow'))."
            )
        rows = as_rows(X)
        if not reset:
            return self._header.read(rows)
        values = as_matrix(rows)
        Header.of(type(self), rows).publish(self)
        return values


def column_deviations(X: Floats, rows: Indices) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation, which is exactly 0 for a constant one."""
    ranges = np.ptp(X[rows], axis=0)
    if np.any((ranges > 0) & (ranges < SMALLEST_SPREAD)):
        raise ValueError(
            f"A column of X varies by less than {SMALLEST_SPREAD:g}, so its variance would "
            "underflow. Rescale it."
        )
    means, variances = column_moments(X, rows, np.ones(len(rows)))
    deviations = np.sqrt(variances)
    return means, np.where(deviations > JITTER * np.abs(means), deviations, 0.0)


def rows_without_sentinels(X: Floats) -> Indices:
    """The rows without a sentinel in any column, unless so many have one that they are data."""
    offsets = np.abs(X - np.median(X, axis=0))
    usual = np.quantile(offsets, 0.75, axis=0, method="lower")
    is_ordinary = np.all((offsets <= SENTINEL_RATIO * usual) | (usual == 0), axis=1)
    return np.flatnonzero(is_ordinary) if is_ordinary.mean() >= 0.95 else np.arange(len(X))
