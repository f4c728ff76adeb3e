"""The classifier's scikit-learn interface."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from svdd.base import KernelMachine
from svdd.classifier.model import PairwiseModel
from svdd.classifier.training import (
    ClassifiedRows,
    ClassifierFit,
    ClassifierParameters,
    train_classifier,
)
from svdd.inputs.labels import find_classes
from svdd.inputs.validation import check_option, check_precomputed, validate_weights
from svdd.kernels import KernelFunction
from svdd.kernels.parameters import KernelParameters
from svdd.qp import Status
from svdd.runtime.arrays import Column, Data, Floats, Matrix, Results, dense


class SMOClassifier(ClassifierMixin, KernelMachine[PairwiseModel]):
    """A kernel support vector classifier, with the attributes, shapes and signs of ``SVC``.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin error. Larger values fit the training rows more closely.
    kernel : {"rbf", "laplacian", "linear", "poly", "sigmoid", "precomputed"} or callable, \
default="rbf"
        As in ``SVC``. "laplacian" is ``exp(-sqrt(gamma) * d)``, with ``d`` the Euclidean distance.
    gamma : float or {"variance", "scale", "auto"}, default="variance"
        "variance" is one over the summed column variances. It equals "scale" on standardised
        data, and ignores column offsets, which ruin "scale". The others are as in ``SVC``.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    class_weight : dict or "balanced", optional
        Multiplies each class's ``C``. "balanced" gives every class the same total weight.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        With more than two classes, whether `decision_function` has a column for each class or
        for each pair of classes. Training is one-vs-one either way.
    break_ties : bool, default=False
        Settle tied votes by the decision values, not in favour of the first class.
    solver : {"auto", "smo", "cvxopt", "scipy"}, default="auto"
        "auto" is SMO, finished by a dense solver if it stalls on a small problem.
    tol : float, default=1e-3
        The KKT gap at which to stop, in units of the decision function.
    max_iter : int, default=-1
        The most SMO steps for one pair of classes. With -1, it runs until it converges or stalls.
    cache_size : float, default=200
        The most megabytes to spend on caching distances or dot products between wide rows.
    n_jobs : int, optional
        The number of threads; -1 is one for each core. By default, as many as threadpoolctl,
        ``OMP_NUM_THREADS`` or a surrounding joblib worker allows.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels that have weight, sorted.
    class_weight_ : ndarray of shape (n_classes,)
        Each class's multiplier of ``C``.
    gamma_ : float
        The gamma that was used.
    support_ : ndarray of shape (n_SV,)
        The positions of the support vectors in the training ``X``, grouped by class.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        A copy of those rows. Empty with a precomputed kernel.
    n_support_ : ndarray of shape (n_classes,)
        How many of them each class has.
    dual_coef_ : ndarray of shape (n_classes - 1, n_SV)
        Their signed coefficients.
    intercept_ : ndarray of shape (n_pairs,)
        The constant in each pair of classes' decision function.
    fit_status_ : int
        0 if every pair converged, else 1.
    shape_fit_ : tuple of int
        The shape of the training ``X``.
    solver_ : str
        The backend that gave the solution; of several pairs, the one with the largest KKT gap.
    n_iter_ : ndarray of shape (n_pairs,)
        The number of steps for each pair.
    n_features_in_ : int
        The number of columns seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` had any.

    Examples
    --------
    >>> from svdd import SMOClassifier
    >>> X, y = [[0, 0], [0, 1], [3, 3], [3, 4]], ["low", "low", "high", "high"]
    >>> SMOClassifier().fit(X, y).predict([[0.5, 0.5]]).tolist()
    ['low']
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str | KernelFunction = "rbf",
        gamma: float | str = "variance",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: Mapping[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int = -1,
        cache_size: float = 200,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.n_jobs = n_jobs
        self.verbose = verbose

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
        SMOClassifier
            The fitted estimator.
        """
        kernel = KernelParameters(self.kernel, self.gamma, self.degree, self.coef0)
        parameters = ClassifierParameters(self.C, kernel, self.class_weight)
        check_option("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        with self._fitting() as settings:
            rows = self._read_training_rows(X)
            weights = validate_weights(sample_weight, rows.shape[0])
            data = ClassifiedRows(rows, find_classes(y, weights), weights)
            if self.kernel == "precomputed":
                check_precomputed(rows, distances=False, training=True)
            self._publish(train_classifier(data, parameters, settings), data)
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
        by_class = model.n_classes > 2 and self.decision_function_shape == "ovr"
        method = model.class_scores if by_class else model.decisions
        return self._map_rows(method, X, model.row_width + len(model.offsets))

    def predict(self, X: Data) -> Results:
        """Return the class that wins the most pairs, for each row."""
        model = self.model_
        width = model.row_width + len(model.offsets) * bool(self.break_ties)
        return self._map_rows(partial(_labels, model, self.classes_, self.break_ties), X, width)

    @property
    def coef_(self) -> Floats:
        """The weights of the columns, of shape (n_pairs, n_features). Linear kernel only."""
        if self.model_.basis.kernel.function != "linear":
            raise AttributeError("coef_ exists only for kernel='linear'.")
        return dense(self.model_.normals())

    def _publish(self, fit: ClassifierFit, data: ClassifiedRows) -> None:
        model, kernel = fit.model, fit.model.basis.kernel
        self.classes_, self.class_weight_ = data.classes.names, fit.class_weights
        self._kernel_fields, self.gamma_ = kernel.fields, kernel.gamma
        self.support_, self.support_vectors_ = fit.support, model.basis.vectors
        self.n_support_, self.dual_coef_ = model.n_support, model.coefficients
        self._offsets, self.intercept_ = model.offsets, model.intercepts()
        self.shape_fit_, self.n_iter_, self.solver_ = data.X.shape, fit.n_iter, fit.worst.backend
        self.fit_status_ = int(fit.worst.status is not Status.CONVERGED)
        self._warn_unless_converged(fit.worst, "lower C")

    def _build_model(self) -> PairwiseModel:
        n_support, coefficients = np.asarray(self.n_support_, np.intp), dense(self.dual_coef_)
        return PairwiseModel(self._basis(), n_support, coefficients, self._offsets)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


def _labels(model: PairwiseModel, classes: np.ndarray, break_ties: bool, X: Matrix) -> np.ndarray:
    return classes[model.winners(X, break_ties)]
