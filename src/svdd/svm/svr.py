"""scikit-learn's ``SVR``, on this package's solver."""

from typing import Self

from sklearn.base import RegressorMixin

from svdd.inputs.labels import as_responses
from svdd.inputs.validation import check_number
from svdd.kernels import KernelFunction
from svdd.runtime.arrays import Column, Data, Results
from svdd.svm.conventions import kernel_parameters, positive_weights
from svdd.svm.machine import PlaneMachine
from svdd.svm.tube import train_tube


class SVR(RegressorMixin, PlaneMachine):
    """A kernel support vector regressor that stands in for ``sklearn.svm.SVR``.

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
        The KKT gap at which to stop, in units of ``y``.
    C : float, default=1.0
        The price of an error beyond ``epsilon``. Larger values fit the training rows more closely.
    epsilon : float, default=0.1
        Errors up to this size, in units of ``y``, cost nothing.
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
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in scikit-learn. After a sparse fit, the matrices among them are sparse.
    fit_status_, shape_fit_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.

    References
    ----------
    A. Smola and B. Schölkopf, "A Tutorial on Support Vector Regression", Statistics and
    Computing 14, 2004.

    Examples
    --------
    >>> from svdd.svm import SVR
    >>> SVR(kernel="linear", epsilon=0).fit([[0], [1], [2]], [1, 2, 3]).predict([[4]]).round(2)
    array([5.])
    """

    def __init__(
        self,
        *,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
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
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    def fit(self, X: Data, y: Column, sample_weight: Column = None) -> Self:
        """Find the function.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or the kernel matrix between them.
        y : array-like of shape (n_samples,)
            The number to predict for each row.
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies each row's ``C``.

        Returns
        -------
        SVR
            The fitted estimator.
        """
        check_number("C", self.C, ends="(]")
        check_number("epsilon", self.epsilon, ends="[)")
        with self._fitting() as settings:
            rows = self._read_training_rows(X)
            self._check_training_matrix(rows)
            y = as_responses(y, rows.shape[0])
            weights = positive_weights(sample_weight, len(y))
            kernel = kernel_parameters(self, rows)
            fit = train_tube(rows, y, weights, self.C, self.epsilon, kernel, settings)
            self._publish(fit, rows, "lower C")
        return self

    def predict(self, X: Data) -> Results:
        """Return the function's value at each row.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            With a precomputed kernel, its values against all the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Lazy for Dask input.
        """
        return self._map_rows(self.model_.decisions, X)
