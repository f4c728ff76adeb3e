"""scikit-learn's ``OneClassSVM``, on this package's solver."""

from typing import Self

from sklearn.base import OutlierMixin

from svdd.inputs.validation import check_number
from svdd.kernels import KernelFunction
from svdd.runtime.arrays import Column, Data, Results
from svdd.svm.conventions import kernel_parameters, positive_weights
from svdd.svm.machine import PlaneMachine
from svdd.svm.plane import train_plane


class OneClassSVM(OutlierMixin, PlaneMachine):
    """An outlier detector that stands in for ``sklearn.svm.OneClassSVM``.

    Parameters
    ----------
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"} or callable, default="rbf"
        The kernel function. A callable takes two sets of rows, and returns their kernel matrix.
    degree : int, default=3
        The degree of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is ``1 / (n_features * X.var())``, and "auto" is ``1 / n_features``.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    tol : float, default=1e-3
        The KKT gap at which to stop, in units of the decision function.
    nu : float, default=0.5
        In (0, 1]: about the share of training rows that are rejected, and that are support vectors.
    shrinking : bool, default=True
        Has no effect, since shrinking never changes the result.
    cache_size : float, default=200
        The most megabytes to spend on kernel values that are kept.
    verbose : bool, default=False
        Show a progress bar.
    max_iter : int, default=-1
        The most steps in one solve. With -1, it runs until it converges or stalls.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, offset_, coef_
        As in scikit-learn. After a sparse fit, the matrices among them are sparse.
    fit_status_, shape_fit_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.

    References
    ----------
    B. Schölkopf and others, "Estimating the Support of a High-Dimensional Distribution", Neural
    Computation 13, 2001.

    Examples
    --------
    >>> from svdd.svm import OneClassSVM
    >>> OneClassSVM(nu=0.1).fit([[0], [0.4], [0.5], [0.6], [1]]).predict([[0.5], [9]])
    array([ 1, -1])
    """

    def __init__(
        self,
        *,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    def fit(self, X: Data, y: Column = None, sample_weight: Column = None) -> Self:
        """Find the plane.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : object, optional
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies each row's bound.

        Returns
        -------
        OneClassSVM
            The fitted estimator.
        """
        check_number("nu", self.nu, 0, 1, "(]")
        with self._fitting() as settings:
            rows = self._read_training_rows(X)
            self._check_training_matrix(rows)
            weights = positive_weights(sample_weight, rows.shape[0])
            parameters = kernel_parameters(self, rows)
            fit = train_plane(rows, weights, float(self.nu), parameters, settings)
            self._publish(fit, rows, "raise nu")
            self.offset_ = -self.intercept_
        return self

    def decision_function(self, X: Data) -> Results:
        """Return each row's signed distance from the plane: negative for an outlier.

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

    def score_samples(self, X: Data) -> Results:
        """Return `decision_function` plus ``offset_``.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples,)
            The kernel sums.
        """
        return self._map_rows(self.model_.scores, X)

    def predict(self, X: Data) -> Results:
        """Return +1 for the rows beyond the plane, and -1 for the outliers.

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
