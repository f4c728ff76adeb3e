"""The exact estimator."""

from typing import Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from svdd.inputs.containers import as_rows
from svdd.inputs.labels import find_outliers
from svdd.inputs.structure import refuse_sparse
from svdd.inputs.validation import check_option, validate_weights
from svdd.kernels import KernelFunction
from svdd.qp import Settings
from svdd.runtime.arrays import Column, Data, Matrix, Seed
from svdd.runtime.messages import warn
from svdd.sphere.detector import OVERFITTED, SphereDetector
from svdd.sphere.parameters import EXACT_TOL, PerClass, SphereParameters
from svdd.sphere.training import LabelledRows, SphereStart, solve_exactly
from svdd.sphere.whitening import is_whitened_on_itself
from svdd.window import Windowed, has_window

MOST_CHANGE = 0.25  # the share of the coefficients that may leave the window for a warm start


class SVDD(Windowed, SphereDetector):
    """Support Vector Data Description: the smallest kernel sphere around the normal rows.

    Parameters
    ----------
    frac_error : float, (float, float) or "auto", default="auto"
        One number in [0, 1) for both classes, or ``(target, outlier)``. At most the first share
        of the training targets is rejected. The second sets the price of accepting a labelled
        outlier. 0 is a hard margin. "auto" is 0.05, or ``(0.9, 0.05)`` with ``contamination``.
    novelty : bool, default=False
        Set the radius so that ``frac_error`` is the share of *unseen* normal rows rejected, and
        score in logarithms. This is the best way to detect novelties. It needs a radial kernel,
        and withholds `fit_predict`.
    sigma : float or {"auto", "scale", "median", "narrow"}, default="auto"
        The kernel's width; ``gamma = 1 / sigma**2``. "scale" is the root of the summed column
        variances. "narrow" is 0.35 times that, or less where far rows or the gaps between clusters
        inflate it. "median" is the median distance between rows. "auto" tunes a radial kernel
        until ``frac_error + frac_sv`` of the targets are support vectors. It is "narrow" with
        ``novelty``, and "scale" with ``contamination`` or with another kernel.
    frac_sv : float, default=0.05
        The share of targets that tuning aims to put on the boundary.
    C : float or (float, float), optional
        The textbook bounds on the coefficients, times each row's weight. Replaces ``frac_error``,
        except as the rate of ``novelty``.
    contamination : float, optional
        Moves the radius so that this share of the training targets lies outside, whatever
        ``frac_error`` is. Use it to flag outliers in the training rows themselves. With
        ``novelty``, each target is judged as if it were unseen.
    outlier_label : object, default=-1
        The value of ``y`` that marks outliers; all other rows are targets. None ignores ``y``.
    kernel : {"rbf", "laplacian", "linear", "poly"} or callable, default="rbf"
        With ``d`` the Euclidean distance: ``exp(-d**2 / sigma**2)``, ``exp(-d / sigma)``,
        ``x . z``, or ``(x . z / sigma**2 + coef0) ** degree``. A callable takes two matrices of
        rows and returns their kernel matrix.
    metric : {"euclidean", "mahalanobis", "precomputed"}, default="euclidean"
        "mahalanobis" first whitens the rows by the targets' shrunk covariance, which suits
        embeddings and correlated columns. It needs dense rows, and ``novelty`` or
        ``contamination``; sigma is then in whitened units. With "precomputed", ``X`` holds
        distances, not squared, to the training rows.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1.0
        The constant in the polynomial kernel.
    sigma_bounds : (float, float), optional
        The range in which to tune sigma. By default it follows the data. If it is given, "auto"
        tunes with ``novelty`` or ``contamination`` too.
    max_tuning_samples : int or None, default=5000
        Tune on a sample of this many rows of each class. None uses all.
    solver : {"auto", "smo", "cvxopt", "scipy"}, default="auto"
        "auto" is SMO, finished by a dense solver if it stalls on a small problem.
    tol : float or "auto", default="auto"
        The KKT gap at which to stop, relative to the sphere's own scale. "auto" is 1e-6. But with
        ``novelty``, it stops once more digits would change hardly any label, and fits on a sample
        of 250,000 rows if there are more. A number always takes all the rows.
    max_iter : int, default=-1
        The most SMO steps in one solve. With -1, a solve ends when it converges or stalls.
    cache_size : float, default=200
        The most megabytes to spend on kernel values that are kept.
    n_jobs : int, optional
        The number of threads; -1 is one for each core. By default, as many as threadpoolctl,
        ``OMP_NUM_THREADS`` or a surrounding joblib worker allows.
    random_state : int, RandomState or None, default=0
        Picks the tuning sample.
    verbose : bool, default=False
        Show progress bars.
    window : int, optional
        Keep this many of the last training rows, and offer `partial_fit`.

    Attributes
    ----------
    sigma_ : float
        The width that was used.
    radius_ : float
        The sphere's radius in feature space.
    offset_ : float
        The score on the sphere, so that ``decision_function = score_samples - offset_``. Without
        ``novelty`` it is ``-radius_**2``.
    support_ : ndarray of shape (n_SV,)
        The positions of the support vectors in the training ``X``.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        A copy of those rows. Empty with precomputed distances.
    dual_coef_ : ndarray of shape (1, n_SV)
        Their coefficients, which are negative for outliers and sum to 1.
    support_fraction_ : float
        The share of the targets that are support vectors.
    frac_error_ : ndarray of shape (2,)
        The shares of training targets rejected and outliers accepted. Without labelled outliers
        the second is 0.
    tuning_results_ : dict of ndarray, or None
        The ``sigma``, ``support_fraction``, ``goal`` and ``loss`` of each trial in tuning.
    solver_ : str
        The backend that gave the solution.
    n_iter_ : int
        The number of solver steps, tuning included.
    score_bound_ : float or None
        With ``novelty``, the most by which the scores of two fitted rows break the conditions of
        the optimum. It is 0 there, and about 0.1 at most by default.
    n_features_in_ : int
        The number of columns seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` had any.

    References
    ----------
    D. Tax and R. Duin, "Support Vector Data Description", Machine Learning 54, 2004.

    Examples
    --------
    >>> import numpy as np
    >>> from svdd import SVDD
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> SVDD(novelty=True).fit(X).predict([[0.0, 0.0], [5.0, 5.0]])
    array([ 1, -1])
    """

    def __init__(
        self,
        frac_error: PerClass | str = "auto",
        *,
        novelty: bool = False,
        sigma: float | str = "auto",
        frac_sv: float = 0.05,
        C: PerClass | None = None,
        contamination: float | None = None,
        outlier_label: object = -1,
        kernel: str | KernelFunction = "rbf",
        metric: str = "euclidean",
        degree: int = 3,
        coef0: float = 1.0,
        sigma_bounds: tuple[float, float] | None = None,
        max_tuning_samples: int | None = 5000,
        solver: str = "auto",
        tol: float | str = "auto",
        max_iter: int = -1,
        cache_size: float = 200,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
        window: int | None = None,
    ) -> None:
        self.frac_error = frac_error
        self.novelty = novelty
        self.sigma = sigma
        self.frac_sv = frac_sv
        self.C = C
        self.contamination = contamination
        self.outlier_label = outlier_label
        self.kernel = kernel
        self.metric = metric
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
        self.window = window

    def fit(self, X: Data, y: Column = None, sample_weight: Column = None) -> Self:
        """Find the sphere.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or the distances between them.
        y : array-like of shape (n_samples,), optional
            Rows labelled ``outlier_label`` are pushed outside the sphere.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        SVDD
            The fitted estimator.
        """
        parameters = self._parameters()
        with self._fitting() as settings:
            rows = self._read_training_rows(X)
            self._check_training_matrix(rows)
            self._learn(self._labelled(rows, y, sample_weight), parameters, settings, None)
        return self

    @available_if(has_window)
    def partial_fit(self, X: Data, y: Column = None, sample_weight: Column = None) -> Self:
        """Add these rows to the window, and fit on the last ``window`` rows. Needs ``window``.

        ``support_`` then counts from the window's first row. Tuning starts from the last sigma, and
        the solver from the last solution. If it raises or is interrupted, nothing has changed.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The new rows.
        y : array-like of shape (n_samples,), optional
            ``outlier_label`` marks the outliers.
        sample_weight : array-like of shape (n_samples,), optional
            Each row's weight.

        Returns
        -------
        SVDD
            The fitted estimator.
        """
        parameters = self._parameters()
        with self._fitting() as settings:
            if "n_features_in_" in vars(self):
                rows = self._header.read(as_rows(X))
            else:
                rows = self._read_training_rows(X)
            data, start = self._slide_window(self._labelled(rows, y, sample_weight, partial=True))
            self._learn(data, parameters, settings, start)
        return self

    def _slide_window(self, new: LabelledRows) -> tuple[LabelledRows, SphereStart | None]:
        """The window with the new rows in it, and what the last fit found for its rows."""
        is_fitted = "support_" in vars(self)
        zeros = np.zeros(new.X.shape[0])
        distances = zeros
        if is_fitted:
            distances = self.model_.centre.squared_distances(self.model_.whitened(new.X))
        X, kept = self._slide(
            new.X, is_outlier=new.is_outlier, weights=new.weights, b=zeros, distances=distances
        )
        data = LabelledRows(X, kept["is_outlier"], validate_weights(kept["weights"], X.shape[0]))
        # With few of the old coefficients left, a cold start is the better one.
        if not is_fitted or abs(kept["b"].sum() - 1) >= MOST_CHANGE:
            return data, None
        return data, SphereStart(kept["b"], kept["distances"], self.sigma_)

    def _parameters(self) -> SphereParameters:
        self._check_window()
        if self.window is not None and self.metric == "precomputed":
            raise ValueError("A window needs features, so metric='precomputed' cannot be used.")
        return super()._parameters()

    def _labelled(
        self, X: Matrix, y: Column, sample_weight: Column, partial: bool = False
    ) -> LabelledRows:
        weights = validate_weights(sample_weight, X.shape[0], partial=partial)
        return LabelledRows(X, find_outliers(y, self.outlier_label, X.shape[0]), weights)

    def _learn(
        self,
        data: LabelledRows,
        parameters: SphereParameters,
        settings: Settings,
        start: SphereStart | None,
    ) -> None:
        if self._is_whitening:
            refuse_sparse(data.X, "metric='mahalanobis' takes no sparse rows. Pass X.toarray().")
        sphere = solve_exactly(data, parameters, settings, start)
        fit = sphere.as_fit()
        self._publish(fit, sphere.strays(fit), parameters)
        if self._is_whitening:  # the model's own vectors are whitened
            self.support_vectors_ = data.X[self.support_]
        if self.novelty and not self._is_precomputed and is_whitened_on_itself(data.X):
            warn(
                f"{OVERFITTED}, and will not hold its rate on unseen rows. An earlier step has "
                "whitened these very rows, as PCA(whiten=True) does, so unseen rows will come out "
                "differently. Drop that step, and use SVDD(novelty=True, metric='mahalanobis')."
            )

        if self.window is None:
            self._forget()
            return
        b, distances, _ = sphere.as_start()
        self._remember(
            data.X, is_outlier=data.is_outlier, weights=data.weights, b=b, distances=distances
        )

    @property
    def _is_whitening(self) -> bool:
        return self.metric == "mahalanobis"

    @property
    def _solver_tol(self) -> float:
        if isinstance(self.tol, str):
            check_option("tol", self.tol, ("auto",), "a positive number")
            return EXACT_TOL
        return self.tol

    @property
    def _is_precomputed(self) -> bool:
        return self.metric == "precomputed"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self._is_precomputed
        tags.input_tags.sparse = self.metric == "euclidean"
        return tags
