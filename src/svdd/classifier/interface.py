"""The scikit-learn interface that the classifiers share."""

from functools import partial
from typing import Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from svdd.classifier.machine import SupportVectorMachine
from svdd.classifier.model import PairwiseModel
from svdd.classifier.training import (
    ClassifiedRows,
    ClassifierFit,
    ClassifierParameters,
    train_classifier,
)
from svdd.inputs.validation import check_flag, check_option
from svdd.qp import Settings, Status
from svdd.runtime.arrays import Column, Data, Matrix, Results, dense, like_rows


class PairwiseClassifier(ClassifierMixin, SupportVectorMachine[PairwiseModel]):
    """A one-vs-one classifier. A subclass holds the parameters, and reads them in `_problem`."""

    decision_function_shape: str
    break_ties: bool

    def fit(self, X: Data, y: Column, sample_weight: Column = None) -> Self:
        """Fit one machine for each pair of classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or the kernel matrix between them.
        y : array-like of shape (n_samples,)
            Class labels of any type.
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies each row's ``C``: a weight of k counts as k copies of the row.

        Returns
        -------
        classifier
            The fitted estimator.
        """
        check_option("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        check_flag("break_ties", self.break_ties)
        with self._fitting() as settings:
            rows = self._read_training_rows(X)
            data, parameters = self._problem(rows, y, sample_weight)
            self._check_training_matrix(rows)
            self._learn(data, parameters, settings)
        return self

    def decision_function(self, X: Data) -> Results:
        """Return each row's signed distance from the margins.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            With a precomputed kernel, its values against all the training rows.

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            With two classes, positive for ``classes_[1]``. Lazy for Dask input.
        """
        model = self.model_
        n_pairs = len(model.offsets)
        if model.n_classes > 2 and self.decision_function_shape == "ovr":
            return self._map_rows(model.class_scores, X, width=n_pairs)
        return self._map_rows(model.decisions, X, width=n_pairs)

    def predict(self, X: Data) -> Results:
        """Return the class that wins the most pairs, for each row.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        model = self.model_
        labels = partial(_labels, model, self.classes_, self.break_ties)
        # Only breaking ties needs every pair's decision in memory.
        width = len(model.offsets) if self.break_ties else 1
        return self._map_rows(labels, X, width)

    def score(self, X: Data, y: Column, sample_weight: Column = None) -> float:
        """Return the share of the rows that `predict` gets right.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows to classify.
        y : array-like of shape (n_samples,)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), optional
            Each row's weight.

        Returns
        -------
        float
            The accuracy.
        """
        # Any of these may be a Dask collection, which asarray computes.
        predicted = np.asarray(self.predict(X))
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return float(accuracy_score(np.asarray(y), predicted, sample_weight=weights))

    def _problem(
        self, X: Matrix, y: Column, sample_weight: Column
    ) -> tuple[ClassifiedRows, ClassifierParameters]:
        """What to train on, and how."""
        raise NotImplementedError

    def _normals(self) -> Matrix:
        if self.model_.basis.kernel.function != "linear":
            raise AttributeError("coef_ exists only for kernel='linear'.")
        return self.model_.normals()

    def _learn(
        self, data: ClassifiedRows, parameters: ClassifierParameters, settings: Settings
    ) -> ClassifierFit:
        """Train, and publish the fit as attributes."""
        fit = train_classifier(data, parameters, settings)
        model = fit.model
        self.classes_ = data.classes.names
        self.class_weight_ = fit.class_weights
        self.shape_fit_ = data.X.shape
        self.gamma_ = model.basis.kernel.gamma
        self._kernel_fields = model.basis.kernel.fields

        self.support_ = fit.support
        self.support_vectors_ = like_rows(model.basis.vectors, data.X)
        self.n_support_ = model.n_support
        self.dual_coef_ = model.coefficients
        self.intercept_ = model.intercepts()
        self._offsets = model.offsets

        self.n_iter_ = fit.n_iter
        self.solver_ = fit.worst.backend
        self.fit_status_ = int(fit.worst.status is not Status.CONVERGED)
        self._warn_unless_converged(fit.worst, "lower C")
        return fit

    def _build_model(self) -> PairwiseModel:
        n_support = np.asarray(self.n_support_, np.intp)
        model = PairwiseModel(self._basis(), n_support, dense(self.dual_coef_), self._offsets)
        return model.merged()


def _labels(model: PairwiseModel, classes: np.ndarray, break_ties: bool, X: Matrix) -> np.ndarray:
    return classes[model.winners(X, break_ties)]
