"""The classifier with this package's own defaults."""

from collections.abc import Mapping
from typing import Any

from svdd.classifier.interface import PairwiseClassifier
from svdd.classifier.training import ClassifiedRows, ClassifierParameters
from svdd.inputs.labels import find_classes
from svdd.inputs.validation import validate_weights
from svdd.kernels import KernelFunction
from svdd.kernels.parameters import KernelParameters
from svdd.runtime.arrays import Column, Floats, Matrix, dense


class SMOClassifier(PairwiseClassifier):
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
        The sigmoid kernel does depend on offsets, so for it "variance" means "scale".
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
        The most megabytes to spend on kernel values that are kept.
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

    References
    ----------
    J. Platt, "Sequential Minimal Optimization: A Fast Algorithm for Training Support Vector
    Machines", Microsoft Research, 1998.

    R.-E. Fan, P.-H. Chen and C.-J. Lin, "Working Set Selection Using Second Order Information for
    Training Support Vector Machines", JMLR 6, 2005.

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

    @property
    def coef_(self) -> Floats:
        """The weights of the columns, of shape (n_pairs, n_features). Linear kernel only."""
        return dense(self._normals())

    def _problem(
        self, X: Matrix, y: Column, sample_weight: Column
    ) -> tuple[ClassifiedRows, ClassifierParameters]:
        kernel = KernelParameters(self.kernel, self.gamma, self.degree, self.coef0)
        weights = validate_weights(sample_weight, X.shape[0])
        data = ClassifiedRows(X, find_classes(y, weights), weights)
        return data, ClassifierParameters(self.C, kernel, self.class_weight)
