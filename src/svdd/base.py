"""What all the estimators share: whole-or-nothing fits, the saved format, solver parameters."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from svdd.inputs.validation import check_number, check_option
from svdd.kernels import Kernel
from svdd.qp import SOLVERS, Settings, Solution, Status
from svdd.runtime.progress import Report
from svdd.runtime.threads import threads

FORMAT_VERSION = 1


class Estimator(BaseEstimator):
    """An estimator whose fitted state is replaced whole, and saved with a format version."""

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Put the old state back if the block raises, or is interrupted."""
        before = dict(self.__dict__)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_svdd_format": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_svdd_format")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This model was saved in format {version}, but this release of svdd reads "
                f"formats up to {FORMAT_VERSION}. Upgrade svdd to load it."
            )
        super().__setstate__(state)


class KernelMachine(Estimator):
    """An estimator that poses a quadratic programme over a kernel."""

    degree: int
    coef0: float
    solver: str
    tol: float
    max_iter: int
    cache_size: float
    n_jobs: int | None
    verbose: bool
    # The fields of the fitted `Kernel`. A plain dict keeps saved models free of inner classes.
    _kernel_fields: dict[str, Any]

    @property
    def _kernel(self) -> Kernel:
        return Kernel(**self._kernel_fields)

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Check the shared parameters, and run a whole-or-nothing fit on ``n_jobs`` threads."""
        check_number("degree", self.degree, 0, ends="[)", integer=True)
        check_number("coef0", self.coef0, -math.inf)
        check_option("solver", self.solver, SOLVERS)
        check_number("tol", self.tol)
        check_number("cache_size", self.cache_size, ends="[)")
        if self.max_iter != -1:
            check_number("max_iter (unless -1, for no fixed limit)", self.max_iter, integer=True)
        if self.n_jobs is not None:
            check_number("n_jobs", self.n_jobs, -math.inf, integer=True)
            if self.n_jobs == 0:
                raise ValueError("n_jobs must not be 0. Use None, a thread count, or -1 for all.")
        with self._all_or_nothing(), threads(self.n_jobs):
            yield

    def _settings(self, report: Report) -> Settings:
        return Settings(
            self.solver, None if self.max_iter == -1 else self.max_iter, self.cache_size, report
        )

    def _warn_unless_converged(self, solution: Solution, softer: str) -> None:
        """``softer`` names the estimator's way to make the problem easier."""
        if solution.status is Status.CONVERGED:
            return
        if solution.status is Status.MAX_ITER:
            cause, mend = f"reached max_iter={self.max_iter}", "Raise max_iter, or set it to -1"
        else:
            cause = "stalled on an ill-conditioned problem"
            mend = f"Scale the columns (StandardScaler does), {softer}, or raise tol"
        warnings.warn(
            f"The {solution.backend} solver {cause}, at a KKT gap of {solution.gap:.2g}, so the "
            f"model is not optimal. {mend}.",
            ConvergenceWarning,
            stacklevel=3,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
