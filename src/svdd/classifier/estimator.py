"""The classifier's scikit-learn interface."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from svdd.base import KernelMachine
from svdd.classifier.one_vs_one import class_scores, fit_pairs, sum_by_pair
from svdd.inputs.batches import check_fitted, map_rows
from svdd.inputs.labels import as_labels
from svdd.inputs.merging import MergedRows, merge_rows
from svdd.inputs.moments import column_moments
from svdd.inputs.validation import (
    check_number,
    check_option,
    check_precomputed,
    validate_rows,
    validate_weights,
)
from svdd.kernels import RADIAL, Gram, Kernel
from svdd.kernels.tables import subtract_row, typical_row
from svdd.kernels.widths import total_variance
from svdd.qp import Status
from svdd.runtime.arrays import Floats, Indices, Matrix
from svdd.runtime.progress import progress

KERNELS = (*RADIAL, "linear", "poly", "sigmoid", "precomputed")


class SMOClassifier(ClassifierMixin, KernelMachine):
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
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        gamma: float | str = "variance",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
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
        self._check_parameters()
        with self._fitting():
            X = validate_rows(self, X, reset=True)
            weights = validate_weights(sample_weight, X.shape[0])
            self.classes_, labels, unweighted = _encode(y, weights)
            if self.kernel == "precomputed":
                check_precomputed(X, distances=False, training=True)
            merged = merge_rows(X, labels, weights)
            self.class_weight_ = self._class_weights(merged, unweighted)
            kernel = self._choose_kernel(X, merged)
            gram = Gram.of(kernel, X, merged.index)
            bounds = self.C * self.class_weight_[merged.labels] * merged.weights
            with progress("Fitting", self.verbose) as report:
                settings = self._settings(report)
                machines = fit_pairs(gram, merged, bounds, len(self.classes_), self.tol, settings)

            self._kernel_fields, self.gamma_ = dict(vars(kernel)), kernel.gamma
            self.support_, self.n_support_ = machines.support, machines.n_support
            self.support_vectors_ = kernel.support_vectors(X, self.support_)
            self.dual_coef_, self._offsets = machines.dual_coef, machines.offsets
            self.intercept_ = -machines.offsets
            if kernel.origin is not None:
                self.intercept_ -= np.einsum("jk,k->j", self.coef_, kernel.origin)
            self.shape_fit_, self.n_iter_ = X.shape, machines.n_iter
            self.solver_ = machines.worst.backend
            self.fit_status_ = int(machines.worst.status is not Status.CONVERGED)
            self._warn_unless_converged(machines.worst, "lower C")
        return self

    def decision_function(self, X: Any) -> Any:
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
        check_fitted(self)
        return map_rows(self, X, SMOClassifier._decision_function, 3 * len(self._offsets))

    def predict(self, X: Any) -> Any:
        """Return the class that wins the most pairs, for each row."""
        check_fitted(self)
        return map_rows(self, X, SMOClassifier._predict, 3 * len(self._offsets))

    @property
    def coef_(self) -> Floats:
        """The weights of the columns, of shape (n_pairs, n_features). Linear kernel only."""
        check_fitted(self)
        origin = self._kernel.origin
        if origin is None:
            raise AttributeError("coef_ exists only for kernel='linear'.")
        centred = subtract_row(self.support_vectors_, origin)
        return sum_by_pair(self.dual_coef_, self.n_support_, lambda rows, b: b @ centred[rows])

    def _check_parameters(self) -> None:
        check_number("C", self.C, 0, 1e100)
        if not callable(self.kernel):
            check_option("kernel", self.kernel, KERNELS, "a callable")
        if isinstance(self.gamma, str):
            check_option("gamma", self.gamma, ("variance", "scale", "auto"), "a positive number")
        else:
            check_number("gamma", self.gamma, 0, 1e240)
        if not (self.class_weight is None or isinstance(self.class_weight, dict)):
            check_option("class_weight", self.class_weight, ("balanced",), "a dict")
        check_option("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))

    def _class_weights(self, merged: MergedRows, unweighted: list[Any]) -> Floats:
        if self.class_weight == "balanced":
            totals = np.bincount(merged.labels, merged.weights)
            return totals.mean() / totals
        given, classes = self.class_weight or {}, self.classes_.tolist()
        assert isinstance(given, dict)
        # A fold may lack a class, so a spare key is a mistake only if some class has none.
        unknown = given.keys() - {*classes, *unweighted}
        if unknown and set(classes) - given.keys():
            raise ValueError(f"class_weight names {list(unknown)}, but the classes are {classes}.")
        for label, weight in given.items():
            check_number(f"class_weight[{label!r}]", weight)
        return np.array([given.get(label, 1.0) for label in classes], np.float64)

    def _choose_kernel(self, X: Matrix, merged: MergedRows) -> Kernel:
        if self.kernel == "linear":
            return Kernel("linear", origin=typical_row(X, merged.index))
        if self.kernel == "precomputed" or callable(self.kernel):
            return Kernel(self.kernel, precomputed=self.kernel == "precomputed")
        if self.gamma == "variance":
            gamma = 1 / total_variance(X, merged.index, merged.weights)
        elif self.gamma == "scale":
            means, variances = column_moments(X, merged.index, merged.weights)
            gamma = 1 / (X.shape[1] * (variances.mean() + means.var()) or 1.0)
        else:
            gamma = 1 / X.shape[1] if self.gamma == "auto" else float(self.gamma)
        return Kernel(self.kernel, float(gamma), self.degree, self.coef0)

    def _pair_decisions(self, X: Any) -> Floats:
        X, kernel = validate_rows(self, X, reset=False), self._kernel
        if kernel.precomputed:
            check_precomputed(X, distances=False, training=False)
        matrix, rows = kernel.matrix(X, self.support_vectors_), np.arange(X.shape[0])
        columns = kernel.columns(self.support_)
        sums = sum_by_pair(
            self.dual_coef_, self.n_support_, lambda some, b: matrix.product(rows, columns[some], b)
        )
        if not np.isfinite(sums).all():
            raise ValueError("The kernel overflows on these rows: they are far too large.")
        return sums - self._offsets[:, None]

    def _decision_function(self, X: Any) -> Floats:
        decisions = self._pair_decisions(X)
        if len(self.classes_) == 2:
            return decisions[0]
        if self.decision_function_shape == "ovo":
            return decisions.T
        return class_scores(decisions, len(self.classes_), with_confidence=True)

    def _predict(self, X: Any) -> np.ndarray:
        decisions = self._pair_decisions(X)
        if len(self.classes_) == 2:
            return self.classes_[(decisions[0] > 0).astype(np.intp)]
        return self.classes_[class_scores(decisions, len(self.classes_), self.break_ties).argmax(1)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


def _encode(y: Any, weights: Floats) -> tuple[np.ndarray, Indices, list[Any]]:
    """The classes that have weight, each row's position among them, and those that have none."""
    if y is None:
        raise ValueError("SMOClassifier requires y to be passed, but the target y is None.")
    y = np.asarray(y)
    if y.ndim != 1 or y.dtype.kind == "c":
        y = column_or_1d(y, warn=True)
    y = as_labels(y, len(weights))
    if y.dtype.kind not in "biuU":  # the others cannot be regression targets, and it is slow
        check_classification_targets(y)
    classes, labels = np.unique(y, return_inverse=True)
    has_weight = np.bincount(labels, weights) > 0
    if has_weight.sum() < 2:
        raise ValueError(
            "SMOClassifier needs at least two classes with positive weight, but y has only one "
            f"class: {classes[has_weight].tolist()[0]!r}. For a single class, use SVDD."
        )
    return classes[has_weight], (np.cumsum(has_weight) - 1)[labels], classes[~has_weight].tolist()
