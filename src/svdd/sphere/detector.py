"""The scikit-learn interface that the spheres share."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from svdd.base import KernelMachine
from svdd.inputs.batches import map_rows
from svdd.inputs.containers import as_rows, shaped_like
from svdd.inputs.validation import check_precomputed
from svdd.kernels import Point
from svdd.runtime.arrays import Column, Data, Floats, Indices, Mask, Matrix, Results, like_rows
from svdd.runtime.messages import warn
from svdd.runtime.threads import threads
from svdd.sphere.model import NoveltyModel, SphereModel
from svdd.sphere.parameters import SphereParameters
from svdd.sphere.scoring import balanced_accuracy, noisy_batches
from svdd.sphere.training import SphereFit

PROVISIONAL = "_provisional_squared_radius"
OVERFITTED = "This sphere will reject most unseen normal rows"


def _judges_training_rows(estimator: object) -> bool:
    if getattr(estimator, "novelty", False):
        raise AttributeError(
            "With novelty=True, the radius is set for unseen rows, and hardly any training row is "
            "rejected. To flag training rows, use contamination without novelty."
        )
    return True


class SphereDetector(OutlierMixin, KernelMachine[SphereModel]):
    """A centre ``sum_i dual_coef_[i] * phi(support_vectors_[i])`` and a radius around it."""

    outlier_label: object

    def squared_distance(self, X: Data) -> Results:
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
        return self._map_rows(self.model_.squared_distances, X)

    def score_samples(self, X: Data) -> Results:
        """Return a score for each row: the lower, the more abnormal.

        It is the negative of `squared_distance`. With ``novelty=True`` it is the logarithm of the
        kernel sum, which keeps far rows in order.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples,)
            The scores.
        """
        return self._map_rows(self.model_.scores, X)

    def decision_function(self, X: Data) -> Results:
        """Return `score_samples` less ``offset_``, which is negative outside the sphere.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples,)
            The decision values.
        """
        return self._map_rows(self.model_.decisions, X)

    def predict(self, X: Data) -> Results:
        """Return +1 for rows inside or on the sphere, and -1 for the rest.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        return self._map_rows(self.model_.labels, X)

    @available_if(_judges_training_rows)
    def fit_predict(self, X: Data, y: Column = None, **fit_params: Column) -> Results:
        """Fit on ``X`` and its labels ``y``, and return `predict` for the same rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), optional
            ``outlier_label`` marks the outliers.
        **fit_params : dict
            Passed to `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        return self.fit(X, y, **fit_params).predict(X)

    def score(self, X: Data, y: Column = None, sample_weight: Column = None) -> float:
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
        model, rows = self.model_, self._header.read(as_rows(X))

        def labels(some: Matrix) -> Indices:
            return map_rows(model.labels, some, self.n_jobs, model.basis.row_width)

        def reject_noisy(weights: Floats) -> Mask:
            if model.basis.kernel.precomputed:
                # On average the noise adds the total variance, half the mean square, to a square.
                return labels(np.sqrt(rows**2 + np.mean(rows**2) / 2)) == -1
            return np.concatenate([labels(noisy) for noisy in noisy_batches(rows, weights)]) == -1

        if model.basis.kernel.precomputed:
            check_precomputed(rows, distances=True, training=False)
        return balanced_accuracy(labels(rows), y, sample_weight, self.outlier_label, reject_noisy)

    def feature_contributions(self, X: Data) -> Results:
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
        return shaped_like(X, self._map_rows(self.model_.contributions, X, self.n_features_in_))

    def __getattr__(self, name: str) -> Any:
        """After a large fit, the radius is worked out when it is first read."""
        if name in ("radius_", "offset_") and PROVISIONAL in vars(self):
            with threads(self.n_jobs):
                return self.model_.radius if name == "radius_" else self.model_.offset
        return self.__getattribute__(name)

    def _parameters(self) -> SphereParameters:
        if np.asarray(self.outlier_label, object).ndim:
            raise ValueError(f"outlier_label must be one value, but got {self.outlier_label!r}.")
        return SphereParameters.of(self)

    def _publish(self, fit: SphereFit, parameters: SphereParameters) -> None:
        centre = fit.model.centre
        self._kernel_fields, self._centre_term = centre.kernel.fields, centre.constant
        self.support_ = fit.support
        self.support_vectors_ = like_rows(fit.model.basis.vectors, fit.model.basis.vectors)
        self.dual_coef_ = centre.expansion.weights[None]
        self._is_logarithmic = isinstance(fit.model, NoveltyModel)
        for name in vars(self).keys() & {"radius_", "offset_", PROVISIONAL}:
            delattr(self, name)
        if fit.model.is_provisional:
            setattr(self, PROVISIONAL, fit.model.squared_radius)
        else:
            self.radius_ = fit.model.radius
        if self._is_logarithmic or not fit.model.is_provisional:
            self.offset_ = fit.model.offset
        self.sigma_, self.tuning_results_ = fit.sigma, fit.tuning_results
        self.support_fraction_, self.frac_error_ = fit.support_fraction, fit.errors
        self.solver_, self.n_iter_ = fit.outcome.backend, fit.outcome.n_iter
        self.score_bound_ = fit.score_bound
        self._warn_unless_converged(fit.outcome, parameters.easing_advice)
        if fit.is_overfitted:
            warn(
                f"{OVERFITTED}: {fit.support_fraction:.0%} of the targets are support vectors. "
                "SVDD(novelty=True) sets the radius for unseen rows. A wider sigma helps too."
            )

    def _build_model(self) -> SphereModel:
        centre = Point(self._expansion(), self._centre_term)
        provisional = vars(self).get(PROVISIONAL)
        model = SphereModel(
            centre, provisional or self.radius_**2, is_provisional=bool(provisional)
        )
        if self._is_logarithmic:
            return model.with_log_level(self.offset_)
        if "offset_" in vars(self):  # the user may have moved it
            return replace(model, squared_radius=model.excess - self.offset_)
        return model
