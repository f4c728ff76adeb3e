"""The large-scale estimator's scikit-learn interface."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from svdd.inputs.blocks import Blocks
from svdd.inputs.labels import warn_of_unmatched_label
from svdd.inputs.validation import check_number, validate_weights
from svdd.nystroem.passes import Census, Refinement, Survey
from svdd.nystroem.refining import Refiner, choose_candidates
from svdd.nystroem.reservoir import Reservoir
from svdd.nystroem.span import Pool
from svdd.runtime.progress import progress, silent
from svdd.sphere.fitting import ROUNDING
from svdd.sphere.trainer import ExactFit, SphereTrainer

MAX_COMPONENTS = 4096  # a projection holds a few square matrices of this size
N_REFINEMENTS = 2
SAMPLE_ROWS, SAMPLE_VALUES, WIDE_SAMPLE_ROWS = 2**15, 2**23, 2**13  # wide data gets fewer rows


class NystroemSVDD(SphereTrainer):
    """`SVDD` for data of any size: arrays, memory-mapped files, and Dask arrays and DataFrames.

    The centre is confined to the span of ``n_components`` landmark rows, so neither the model's
    size nor the time to score a row depends on the number of training rows. The fit reads the
    data four times, block by block. At most ``frac_error`` of all training targets are rejected.

    Parameters
    ----------
    frac_error : float or (float, float), default=0.05
        As in `SVDD`.
    n_components : int, default=1024
        The most landmarks to use, up to 4096. A narrow sigma needs more of them.
    sigma, frac_sv, C, outlier_label, kernel, degree, coef0, sigma_bounds, max_tuning_samples
        As in `SVDD`. Sigma is chosen on a sample.
    solver, tol, max_iter, cache_size
        As in `SVDD`, for each solve on a sample.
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
        frac_error: float | tuple[float, float] = 0.05,
        *,
        n_components: int = 1024,
        sigma: float | str = "auto",
        frac_sv: float = 0.05,
        C: float | tuple[float, float] | None = None,
        outlier_label: Any = -1,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        coef0: float = 1.0,
        sigma_bounds: tuple[float, float] | None = None,
        max_tuning_samples: int | None = 5000,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = -1,
        cache_size: float = 200,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.frac_error = frac_error
        self.sigma = sigma
        self.frac_sv = frac_sv
        self.C = C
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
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
        self._check_sphere_parameters()
        check_number("n_components", self.n_components, 1, MAX_COMPONENTS, "[]", integer=True)
        with self._fitting():
            y = None if self.outlier_label is None else y
            blocks = Blocks.of(self, X, y, sample_weight)
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            sample = self._survey(blocks, seed)
            fit = self._fit_exactly(sample.X, sample.groups == 1, sample.weights)
            self._publish(sample.X, fit)
            self._warn_unless_solved(fit.sphere.solution)
            if sample.is_complete and len(self.support_) <= self.n_components:
                self.support_ = sample.records["position"][self.support_]  # the exact sphere fits
            else:
                self._confine(blocks, sample, fit, seed)
        return self

    def _pass(
        self, title: str, blocks: Blocks, function: Callable[..., Any], **options: Any
    ) -> Any:
        with progress(title, self.verbose) as report:
            function = partial(function, outlier_label=self.outlier_label, **options)
            return blocks.summarise(function, lambda done: report(done, f"{blocks.n_rows:,} rows"))

    def _survey(self, blocks: Blocks, seed: int) -> Reservoir:
        size = min(SAMPLE_ROWS, max(SAMPLE_VALUES // self.n_features_in_, WIDE_SAMPLE_ROWS))
        survey = self._pass("Sampling", blocks, Survey.of, size=size, seed=seed)
        validate_weights(survey.sample.counts[:2], 2)  # the error for weights that are all zero
        if len(survey.labels) > 1 and self.outlier_label not in survey.labels:
            warn_of_unmatched_label(self.outlier_label)
        return survey.sample

    def _confine(self, blocks: Blocks, sample: Reservoir, fit: ExactFit, seed: int) -> None:
        """Replace the sample's exact sphere by one on the landmarks that has seen all rows."""
        solution, kernel = fit.sphere.solution, self._kernel
        X, candidates = sample.X[fit.merged.index], choose_candidates(solution, self.n_components)
        pool = Pool(kernel, X[candidates])
        refiner = Refiner(pool, X, fit.rows, fit.sphere, self.n_components)
        for turn in range(1, 1 if sample.is_complete else N_REFINEMENTS + 1):
            options = {
                "boundary": refiner.boundary(),
                "size": sample.size // 2,
                "seed": seed + turn,
            }
            seen = self._pass(f"Refining {turn}/{N_REFINEMENTS}", blocks, Refinement.of, **options)
            solution = refiner.absorb(seen, self.tol, self._settings(silent))
            self.n_iter_ += solution.n_iter
            self._warn_unless_solved(solution)
        if not sample.is_complete:
            refiner.choose_landmarks()

        centre, level = refiner.centre, refiner.boundary().level
        census = self._pass("Setting the radius", blocks, Census.of, centre=centre, level=level)
        squared_radius, self.frac_error_ = census.cut(refiner.rejected_share)
        positions = sample.records["position"][fit.merged.index[candidates[centre.chosen]]]
        order = np.argsort(positions)
        self.support_, self.support_vectors_ = positions[order], centre.landmarks[order]
        self.dual_coef_ = centre.coefficients[None, order]
        self._centre_term = centre.term
        # The row that sets the radius must stay inside however its kernel sum is rounded.
        sizes = squared_radius + kernel.diagonal(centre.landmarks)
        self._set_radius(
            squared_radius + 10 * ROUNDING * np.sum(np.abs(centre.coefficients) * sizes)
        )
