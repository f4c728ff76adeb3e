"""The scikit-learn interface that the spheres share."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from svdd.base import KernelMachine
from svdd.inputs.batches import map_rows
from svdd.inputs.containers import as_rows, shaped_like
from svdd.inputs.labels import find_outliers
from svdd.inputs.validation import check_precomputed, validate_weights
from svdd.kernels import Basis, Expansion, Point
from svdd.runtime.arrays import Column, Data, Floats, Indices, Mask, Matrix, Results, like_rows
from svdd.runtime.messages import warn
from svdd.runtime.threads import threads
from svdd.sphere.model import NoveltyModel, SphereModel
from svdd.sphere.parameters import SphereParameters
from svdd.sphere.scoring import (
    mean_recall,
    noisy_batches,
    noisy_distances,
    scrambled_auc,
    warn_unless_labelled,
)
from svdd.sphere.training import SphereFit
from svdd.sphere.whitening import Whitening

# The attribute that stands in for ``radius_`` until a provisional model has worked that out.
PROVISIONAL = "_provisional_squared_radius"
# How the warnings about the radius begin, so that a monitor, which sets its own, can drop them.
OVERFITTED = "This sphere is overfitted"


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
        """Return how well outliers are told from targets, so that a search needs no ``scoring``.

        With labelled outliers, that is the balanced accuracy. Without them, the rows plus seeded
        Gaussian noise of one standard deviation in each column stand in. With ``novelty=True``,
        their columns are shuffled too, and the score is the ROC AUC against them.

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
            Between 0 and 1; the higher, the better.
        """
        model = self.model_
        rows = self._header.read(as_rows(X))
        is_precomputed = model.basis.kernel.precomputed
        if is_precomputed:
            check_precomputed(rows, distances=True, training=False)
        weights = validate_weights(sample_weight, rows.shape[0])
        is_outlier = find_outliers(y, self.outlier_label, rows.shape[0]) & (weights > 0)
        if y is not None and self._had_outliers:
            warn_unless_labelled(is_outlier)

        def in_batches(method: Callable[[Matrix], np.ndarray], some: Matrix) -> np.ndarray:
            return map_rows(method, some, self.n_jobs, model.basis.row_width)

        if isinstance(model, NoveltyModel) and not is_outlier.any():
            # Its rate holds at any sigma, so what a search can improve is the ranking.
            return scrambled_auc(partial(in_batches, model.scores), rows, weights, is_precomputed)

        def reject_noisy(weights: Floats) -> Mask:
            noisy = [noisy_distances(rows)] if is_precomputed else noisy_batches(rows, weights)
            return np.concatenate([in_batches(model.labels, some) for some in noisy]) == -1

        labels = in_batches(model.labels, rows)
        return mean_recall(labels, is_outlier, weights, reject_noisy)

    def feature_contributions(self, X: Data) -> Results:
        """Return how far each column is from what the nearby support vectors would have it be.

        That is the squared difference between the row and the kernel-weighted mean of the normal
        support vectors, over sigma squared. It stays informative however far out the row is.
        With ``metric="mahalanobis"``, it is the part of that square which the column alone could
        remove, in whitened units.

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

    def _publish(self, fit: SphereFit, strays: Indices, parameters: SphereParameters) -> None:
        """Write the fit's attributes, and warn of anything that is wrong with it."""
        self._publish_model(fit.model)
        self.support_ = fit.support
        self.sigma_ = fit.sigma
        self.tuning_results_ = fit.tuning_results
        self.support_fraction_ = fit.support_fraction
        self.frac_error_ = fit.errors
        self.solver_ = fit.outcome.backend
        self.n_iter_ = fit.outcome.n_iter
        self.score_bound_ = fit.score_bound
        self._had_outliers = fit.had_outliers
        self._strays = strays

        self._warn_unless_converged(fit.outcome, parameters.easing_advice)
        if fit.is_overfitted:
            warn(
                f"{OVERFITTED}, and will reject most unseen normal rows: "
                f"{fit.support_fraction:.0%} of the targets are support vectors. "
                "SVDD(novelty=True) sets the radius for unseen rows. A wider sigma helps too."
            )

    def _publish_model(self, model: SphereModel) -> None:
        """Write the attributes from which `_build_model` makes this model again."""
        vectors = model.basis.vectors
        self.support_vectors_ = like_rows(vectors, vectors)
        self.dual_coef_ = model.centre.expansion.weights[None]
        self._kernel_fields = model.centre.kernel.fields
        self._centre_term = model.centre.constant
        self._is_logarithmic = isinstance(model, NoveltyModel)
        self._whitening_fields = None if model.whitening is None else model.whitening.fields

        for name in vars(self).keys() & {"radius_", "offset_", PROVISIONAL}:
            delattr(self, name)
        if model.is_provisional:
            setattr(self, PROVISIONAL, model.squared_radius)
        else:
            self.radius_ = model.radius
        if self._is_logarithmic or not model.is_provisional:
            self.offset_ = model.offset

    def _build_model(self) -> SphereModel:
        is_provisional = PROVISIONAL in vars(self)
        model = SphereModel(
            Point(self._expansion(), self._centre_term),
            getattr(self, PROVISIONAL) if is_provisional else self.radius_**2,
            is_provisional=is_provisional,
            whitening=self._whitening(),
            without_strays=self._without_strays(),
        )
        if self._is_logarithmic:
            return model.with_log_level(self.offset_)
        if "offset_" in vars(self):  # the user may have moved it
            return replace(model, squared_radius=model.excess - self.offset_)
        return model

    def _without_strays(self) -> Expansion | None:
        if len(self._strays) == 0:
            return None
        coefficients = self.dual_coef_[0].copy()
        coefficients[self._strays] = 0.0
        if not np.any(coefficients > 0):
            return None
        return Expansion(self._basis(), coefficients)

    def _basis(self) -> Basis:
        basis = super()._basis()
        whitening = self._whitening()
        if whitening is None:
            return basis
        return replace(basis, vectors=whitening.apply(basis.vectors))

    def _whitening(self) -> Whitening | None:
        if self._whitening_fields is None:
            return None
        return Whitening(**self._whitening_fields)
