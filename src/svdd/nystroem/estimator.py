"""The large-scale estimator's scikit-learn interface."""

from typing import Self

from svdd.inputs.blocks import Blocks
from svdd.inputs.validation import check_number
from svdd.kernels import KernelFunction
from svdd.nystroem.training import train_confined
from svdd.runtime.arrays import Column, Data, Seed
from svdd.sphere.detector import SphereDetector
from svdd.sphere.parameters import PerClass

MAX_COMPONENTS = 4096  # a projection holds a few square matrices of this size
SAMPLE_ROWS = 2**15  # an exact sphere on so many takes about a second
# Wide data gets fewer rows, so that a sample stays near 64 MB, but no fewer than the second.
SAMPLE_VALUES = 2**23
FEWEST_SAMPLE_ROWS = 2**13


class NystroemSVDD(SphereDetector):
    """`SVDD` for data of any size: arrays, memory-mapped files, and Dask arrays and DataFrames.

    The centre is confined to the span of ``n_components`` landmark rows, so neither the model's
    size nor the time to score a row depends on the number of training rows. The fit reads the
    data four times, block by block. At most ``frac_error`` of all training targets are rejected.

    Parameters
    ----------
    frac_error : float, (float, float) or "auto", default="auto"
        The largest share of the training targets to reject, or both classes' shares, as in `SVDD`.
    n_components : int, default=1024
        The most landmarks to use, up to 4096. A narrow sigma needs more of them.
    sigma : float or {"auto", "scale", "median", "narrow"}, default="auto"
        The kernel's width, as in `SVDD`. A rule reads a sample of the rows. "auto" is widened
        if the landmarks would not reach the rows that set the radius.
    frac_sv : float, default=0.05
        The share of that sample's targets that tuning aims to put on the boundary.
    C : float or (float, float), optional
        The textbook bounds on the coefficients, in place of ``frac_error``.
    contamination : float, optional
        Moves the radius so that this share of all the training targets lies outside.
    outlier_label : object, default=-1
        The value of ``y`` that marks outliers. None ignores ``y``.
    kernel : {"rbf", "laplacian", "linear", "poly"} or callable, default="rbf"
        The kernel function, as in `SVDD`.
    degree : int, default=3
        The polynomial kernel's degree.
    coef0 : float, default=1.0
        The polynomial kernel's constant.
    sigma_bounds : (float, float), optional
        Where tuning may look for sigma.
    max_tuning_samples : int or None, default=5000
        The most rows of each class to tune on.
    solver : {"auto", "smo", "cvxopt", "scipy"}, default="auto"
        The solver for each sample.
    tol : float, default=1e-6
        The relative KKT gap at which each solve stops.
    max_iter : int, default=-1
        The most SMO steps in each solve, or -1 for no fixed limit.
    cache_size : float, default=200
        The most megabytes of kernel values to keep.
    n_jobs : int, optional
        As in `SVDD`. Dask tasks use one thread each.
    random_state : int, RandomState or None, default=0
        Picks the samples, which do not depend on how the data is cut into blocks.
    verbose : bool, default=False
        Show a progress bar for each pass.

    Attributes
    ----------
    support_ : ndarray of shape (n_landmarks,)
        The positions of the landmarks in the training ``X``.
    support_vectors_ : ndarray or sparse matrix of shape (n_landmarks, n_features)
        A copy of those rows.
    dual_coef_ : ndarray of shape (1, n_landmarks)
        The centre's coefficients. They come from a projection, so they have any sign and sum.
    frac_error_ : ndarray of shape (2,)
        The shares of targets rejected and outliers accepted, over all training rows.
    support_fraction_ : float
        The share of support vectors in the first sample's exact sphere.
    sigma_, radius_, offset_, tuning_results_, solver_, n_iter_, n_features_in_, feature_names_in_
        As in `SVDD`.

    References
    ----------
    C. Williams and M. Seeger, "Using the Nyström Method to Speed Up Kernel Machines", NIPS 2000.

    Examples
    --------
    >>> import numpy as np
    >>> from svdd import NystroemSVDD
    >>> X = np.random.default_rng(0).normal(size=(100_000, 4))
    >>> model = NystroemSVDD(sigma="scale", n_components=256).fit(X)
    >>> model.support_vectors_.shape, bool(np.mean(model.predict(X) == -1) <= 0.05)
    ((256, 4), True)
    """

    def __init__(
        self,
        frac_error: PerClass | str = "auto",
        *,
        n_components: int = 1024,
        sigma: float | str = "auto",
        frac_sv: float = 0.05,
        C: PerClass | None = None,
        contamination: float | None = None,
        outlier_label: object = -1,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        coef0: float = 1.0,
        sigma_bounds: tuple[float, float] | None = None,
        max_tuning_samples: int | None = 5000,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = -1,
        cache_size: float = 200,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        self.frac_error = frac_error
        self.sigma = sigma
        self.frac_sv = frac_sv
        self.C = C
        self.contamination = contamination
        self.outlier_label = outlier_label
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.sigma_bounds = sigma_bounds
        self.max_tuning_samples = max_tuning_samples
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.n_components = n_components

    def fit(self, X: Data, y: Column = None, sample_weight: Column = None) -> Self:
        """Find the sphere.

        Parameters
        ----------
        X : array-like, sparse matrix, Dask array or Dask DataFrame of shape (n_samples, n_features)
            The training rows. They must be the same each time that they are read.
        y : array-like or Dask collection of shape (n_samples,), optional
            Rows labelled ``outlier_label`` are pushed outside the sphere.
        sample_weight : array-like or Dask collection of shape (n_samples,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        NystroemSVDD
            The fitted estimator.
        """
        parameters = self._parameters()
        check_number("n_components", self.n_components, 1, MAX_COMPONENTS, "[]", integer=True)
        with self._fitting() as settings:
            labels = None if self.outlier_label is None else y
            blocks = Blocks.of(type(self), X, labels, sample_weight)
            rows_that_fit = max(SAMPLE_VALUES // blocks.header.n_columns, FEWEST_SAMPLE_ROWS)
            sample_size = min(SAMPLE_ROWS, rows_that_fit)
            fit, strays = train_confined(
                blocks, self.outlier_label, parameters, settings, self.n_components, sample_size
            )
            blocks.header.publish(self)
            self._publish(fit, strays, parameters)
        return self
