"""Everything that a fitted sphere can say about new rows, however it was fitted."""

from typing import Any

import numpy as np
from sklearn.base import OutlierMixin

from svdd.base import KernelMachine
from svdd.inputs.batches import check_fitted, map_rows
from svdd.inputs.frames import like
from svdd.inputs.validation import check_precomputed, validate_rows
from svdd.kernels import Kernel
from svdd.runtime.arrays import Floats, Indices, Matrix
from svdd.sphere import similarity
from svdd.sphere.scoring import detector_score


class SphereDetector(OutlierMixin, KernelMachine):
    """A centre ``sum_i dual_coef_[i] * phi(support_vectors_[i])`` and a radius around it."""

    outlier_label: Any
    support_: Indices
    support_vectors_: Matrix
    dual_coef_: Floats
    radius_: float
    offset_: float
    _centre_term: float  # the part of the squared distance that is the same for every row

    def squared_distance(self, X: Any) -> Any:
        """Return each row's squared distance from the centre, in feature space.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            With ``metric="precomputed"``, the distances to all the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            A lazy Dask array for Dask input, as with the other scores and `predict`.
        """
        return map_rows(self, X, SphereDetector._squared_distance)

    def score_samples(self, X: Any) -> Any:
        """Return the negative of `squared_distance`: the lower, the more abnormal."""
        return map_rows(self, X, SphereDetector._score_samples)

    def decision_function(self, X: Any) -> Any:
        """Return the squared radius less `squared_distance`: negative outside the sphere."""
        return map_rows(self, X, SphereDetector._decision_function)

    def predict(self, X: Any) -> Any:
        """Return +1 for rows inside or on the sphere, and -1 for the rest."""
        return map_rows(self, X, SphereDetector._predict)

    def fit_predict(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit on ``X`` and its labels ``y``, and return `predict` for the same rows."""
        return self.fit(X, y, **fit_params).predict(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the balanced accuracy, so that a grid search needs no ``scoring``.

        Where ``y`` labels no outliers, pseudo-outliers stand in for them: the rows of ``X`` plus
        seeded Gaussian noise of one standard deviation in each column.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows that were held out from ``fit``.
        y : array-like of shape (n_samples,), optional
            ``outlier_label`` marks the outliers.
        sample_weight : array-like of shape (n_samples,), optional
            Each row's weight within its class.

        Returns
        -------
        float
            The mean of the share of targets accepted and the share of outliers rejected.
        """
        return detector_score(self, X, y, sample_weight, self.outlier_label)

    def feature_contributions(self, X: Any) -> Any:
        """Return how far each column is from what the nearby support vectors would have it be.

        That is the squared difference between the row and the kernel-weighted mean of the normal
        support vectors, over sigma squared. It stays informative however far out the row is.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to explain.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            Non-negative. A DataFrame if ``X`` is one.
        """
        check_fitted(self)
        return like(
            X, map_rows(self, X, SphereDetector._feature_contributions, self.n_features_in_)
        )

    def _validate(self, X: Any) -> Matrix:
        X = validate_rows(self, X, reset=False)
        if self._kernel_fields["precomputed"]:
            check_precomputed(X, distances=True, training=False)
        return X

    def _squared_distance(self, X: Any) -> Floats:
        X, kernel = self._validate(X), self._kernel
        sums = kernel.sums(X, self.support_vectors_, self.dual_coef_[0], self.support_)
        return squared_distances(kernel, X, sums, self._centre_term)

    def _score_samples(self, X: Any) -> Floats:
        return -self._squared_distance(X)

    def _decision_function(self, X: Any) -> Floats:
        return self._score_samples(X) - self.offset_

    def _predict(self, X: Any) -> Indices:
        return np.where(self._squared_distance(X) <= -self.offset_, 1, -1)

    @property
    def _margin(self) -> float:
        """The value of a radial kernel's shifted sum on the sphere."""
        return (self._centre_term + self.offset_) / 2

    def _log_similarity(self, X: Any) -> Floats:
        """A score that is 0 on the sphere and keeps far rows in order."""
        if not self._kernel.radial:  # these distances do not level off
            return self._decision_function(X) / (-self.offset_ or 1.0)
        return similarity.log_similarity(
            self._kernel, self._validate(X), self.support_vectors_, self.dual_coef_[0], self._margin
        )

    def _residuals(self, X: Any) -> Floats:
        if self._kernel.precomputed:
            raise ValueError("Feature contributions need features, not metric='precomputed'.")
        return similarity.residuals(
            self._kernel, self._validate(X), self.support_vectors_, self.dual_coef_[0]
        )

    def _feature_contributions(self, X: Any) -> Floats:
        return self._residuals(X) ** 2


def squared_distances(kernel: Kernel, X: Matrix, sums: Floats, centre_term: float) -> Floats:
    """``k(x, x) - 2 <phi(x), centre> + |centre|**2``; infinite where the kernel overflows."""
    if kernel.radial:
        return np.maximum(centre_term - 2 * sums, 0.0)
    with np.errstate(invalid="ignore", over="ignore"):
        squares = kernel.diagonal(X) - 2 * sums + centre_term
    return np.where(np.isfinite(squares), np.maximum(squares, 0.0), np.inf)
