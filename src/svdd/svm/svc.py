"""scikit-learn's ``SVC``, on this package's solver."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from svdd.classifier.interface import PairwiseClassifier
from svdd.classifier.probabilities import Calibrated, fit_sigmoids
from svdd.classifier.training import ClassifiedRows, ClassifierFit, ClassifierParameters
from svdd.inputs.labels import Classes, find_classes
from svdd.inputs.validation import check_flag
from svdd.kernels import KernelFunction
from svdd.qp import Settings
from svdd.runtime.arrays import Column, Data, Floats, Indices, Matrix, Results, Seed, like_rows
from svdd.svm.conventions import (
    ConverterAttributes,
    kernel_parameters,
    positive_weights,
    read_only_like,
)


def _has_probability(estimator: SVC) -> bool:
    if estimator.probability in (False, "deprecated"):
        raise AttributeError("predict_proba is not available when probability=False.")
    return True


class SVC(ConverterAttributes, PairwiseClassifier):
    """A kernel support vector classifier that stands in for ``sklearn.svm.SVC``.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin error. Larger values fit the training rows more closely.
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"} or callable, default="rbf"
        The kernel function. A callable takes two sets of rows, and returns their kernel matrix.
    degree : int, default=3
        The degree of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is ``1 / (n_features * X.var())``, and "auto" is ``1 / n_features``.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    shrinking : bool, default=True
        Has no effect, since shrinking never changes the result.
    probability : bool, default=False
        Offer `predict_proba` and `predict_log_proba`. The fit takes five more solves.
    tol : float, default=1e-3
        The KKT gap at which to stop, in units of the decision function.
    cache_size : float, default=200
        The most megabytes to spend on kernel values that are kept.
    class_weight : dict or "balanced", optional
        Multiplies each class's ``C``. "balanced" goes by the number of rows in each class.
    verbose : bool, default=False
        Show a progress bar.
    max_iter : int, default=-1
        The most steps in one solve. With -1, it runs until it converges or stalls.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair of classes.
    break_ties : bool, default=False
        Settle tied votes by the decision values, not in favour of the first class.
    random_state : int, RandomState or None, optional
        Has no effect, since the fit has no randomness.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, classes_, class_weight_
        As in scikit-learn. After a sparse fit, the matrices among them are sparse.
    probA_, probB_, fit_status_, shape_fit_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    sigmoids_ : ndarray of shape (2, n_pairs), or None
        With ``probability=True``, the slopes and shifts that turn decision values into odds.

    References
    ----------
    C. Cortes and V. Vapnik, "Support-Vector Networks", Machine Learning 20, 1995.

    J. Platt, "Probabilistic Outputs for Support Vector Machines and Comparisons to Regularized
    Likelihood Methods", Advances in Large Margin Classifiers, 1999.

    Examples
    --------
    >>> from svdd.svm import SVC
    >>> SVC(random_state=0).fit([[0, 0], [1, 1]], [0, 1]).predict([[2, 2]])
    array([1])
    """

    # scikit-learn's class has no such parameters.
    solver = "auto"
    n_jobs = None

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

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
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        return super().predict(X)

    @available_if(_has_probability)
    def predict_proba(self, X: Data) -> Results:
        """Return each class's probability. Near a boundary, the largest may not be `predict`'s.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        calibrated = self._calibrated
        return self._map_rows(calibrated.probabilities, X, width=calibrated.sigmoids.size)

    @available_if(_has_probability)
    def predict_log_proba(self, X: Data) -> Results:
        """Return the logarithms of `predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        calibrated = self._calibrated
        return self._map_rows(calibrated.log_probabilities, X, width=calibrated.sigmoids.size)

    @property
    def _calibrated(self) -> Calibrated:
        self._check_fitted()
        if self.sigmoids_ is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False."
            )
        return Calibrated(self.model_, self.sigmoids_)

    @property
    def coef_(self) -> Matrix:
        """The weights of the columns, of shape (n_pairs, n_features). Linear kernel only."""
        return read_only_like(self._normals(), self.support_vectors_)

    @property
    def probA_(self) -> Floats:
        """The sigmoids' slopes, for LIBSVM's decision values. Empty without ``probability``."""
        if self.sigmoids_ is None:
            return np.empty(0)
        return self._libsvm_sign * self.sigmoids_[0]

    @property
    def probB_(self) -> Floats:
        """The sigmoids' shifts. Empty without ``probability``."""
        if self.sigmoids_ is None:
            return np.empty(0)
        return self.sigmoids_[1]

    @property
    def _n_support(self) -> Indices:
        """One more of the `ConverterAttributes`."""
        return self.n_support_

    def _problem(
        self, X: Matrix, y: Column, sample_weight: Column
    ) -> tuple[ClassifiedRows, ClassifierParameters]:
        if self.probability != "deprecated":  # scikit-learn's default
            check_flag("probability", self.probability)
        parameters = ClassifierParameters(self.C, kernel_parameters(self, X), self.class_weight)
        weights = positive_weights(sample_weight, X.shape[0])
        classes = find_classes(y, weights)
        if self.class_weight == "balanced":
            parameters = replace(parameters, class_weight=_balanced_by_count(classes))
        return ClassifiedRows(X, classes, weights), parameters

    def _learn(
        self, data: ClassifiedRows, parameters: ClassifierParameters, settings: Settings
    ) -> ClassifierFit:
        fit = super()._learn(data, parameters, settings)
        self.sigmoids_ = None
        if hasattr(self, "predict_proba"):
            self.sigmoids_ = fit_sigmoids(data, fit, parameters, settings)

        # These have other types in scikit-learn.
        self.dual_coef_ = like_rows(self.dual_coef_, data.X)
        for name in "support_", "n_support_", "n_iter_":
            setattr(self, name, getattr(self, name).astype(np.int32))
        return fit


def _balanced_by_count(classes: Classes) -> dict[object, float]:
    """scikit-learn's "balanced" class weights, which count rows and ignore their weights."""
    counts = np.array([np.sum(classes.labels == name) for name in classes.names])
    return dict(zip(classes.names.tolist(), counts.mean() / counts, strict=True))
