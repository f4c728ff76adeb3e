"""What all the estimators share: whole-or-nothing fits, the fitted model, the saved format."""

import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, singledispatch
from pathlib import Path
from typing import Any, Protocol, cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags

from svdd.inputs.batches import map_rows
from svdd.inputs.containers import Rows, as_items, as_rows
from svdd.inputs.header import Header
from svdd.inputs.numbers import as_matrix
from svdd.inputs.validation import check_number, check_option, check_precomputed
from svdd.kernels import Basis, Expansion, Kernel, KernelFunction
from svdd.qp import SOLVERS, Outcome, Settings, Status
from svdd.runtime.arrays import Data, Matrix, Results, dense
from svdd.runtime.messages import warn
from svdd.runtime.threads import threads

FORMAT_VERSION = 5  # of a saved model. CONTRIBUTING.md says how to change the format.

# Models are kept beside their estimators, so that scoring changes no estimator and none is saved.
_models: WeakKeyDictionary[BaseEstimator, Any] = WeakKeyDictionary()


class Estimator[Model](BaseEstimator):
    """An estimator that publishes a fit as attributes, and scores with a model built from them."""

    # A notebook shows each parameter's help only beside a link. The help is in the class's file.
    _doc_link_module = "svdd"
    _doc_link_template = "{source}"

    def _doc_link_url_param_generator(self) -> dict[str, str]:
        return {"source": Path(inspect.getfile(type(self))).as_uri()}

    @property
    def model_(self) -> Model:
        """What scoring needs, packed on first use and again after any attribute is set."""
        model = _models.get(self)
        if model is None:
            self._check_fitted()
            model = self._build_model()
            _models[self] = model
        return model

    def _build_model(self) -> Model:
        """The model that the fitted attributes describe."""
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        # A fit on texts or other objects has no columns to count.
        return "n_features_in_" in vars(self) or "support_" in vars(self)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")

    @property
    def _header(self) -> Header:
        """The columns that were seen in training."""
        self._check_fitted()
        names = vars(self).get("feature_names_in_")
        return Header(type(self), self.n_features_in_, None if names is None else list(names))

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Put the old state back if the block raises, or is interrupted."""
        before = dict(self.__dict__)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        _models.pop(self, None)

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
        if version < FORMAT_VERSION:
            defaults = vars(type(self)())  # for the parameters that came later
            state = defaults | migrate(self, state, version)
        super().__setstate__(state)


@singledispatch
def migrate(estimator: object, state: dict[str, Any], version: int) -> dict[str, Any]:
    """The state of an earlier format, in today's. `svdd.migration` registers what has changed."""
    return state


class KernelModel(Protocol):
    """A model that scores rows by their kernel values against one basis."""

    @property
    def basis(self) -> Basis: ...


class KernelMachine[Model: KernelModel](Estimator[Model]):
    """An estimator that poses a quadratic programme over a kernel."""

    kernel: str | KernelFunction
    degree: int
    coef0: float
    solver: str
    tol: float | str
    max_iter: int
    cache_size: float
    n_jobs: int | None
    verbose: bool
    support_: NDArray[np.integer]
    support_vectors_: Matrix
    dual_coef_: Matrix
    # The fields of the fitted `Kernel`. A plain dict keeps saved models free of inner classes.
    _kernel_fields: dict[str, Any]

    @contextmanager
    def _fitting(self) -> Iterator[Settings]:
        """Run a whole-or-nothing fit on ``n_jobs`` threads, with the solver's settings."""
        self._check_shared_parameters()
        max_iter = None if self.max_iter == -1 else self.max_iter
        with self._all_or_nothing(), threads(self.n_jobs):
            yield Settings(self.solver, max_iter, self._solver_tol, self.cache_size, self.verbose)

    @property
    def _solver_tol(self) -> float:
        """``tol`` as a number. An estimator that takes a name for it says what that means."""
        return cast(float, self.tol)

    def _check_shared_parameters(self) -> None:
        check_number("degree", self.degree, 0, ends="[)", integer=True)
        check_number("coef0", self.coef0, -math.inf)
        check_option("solver", self.solver, SOLVERS)
        check_number("tol", self._solver_tol)
        check_number("cache_size", self.cache_size, ends="[)")
        if self.max_iter != -1:
            check_number(
                "max_iter (unless -1, for no fixed limit)", self.max_iter, ends="[)", integer=True
            )
        if self.n_jobs is not None:
            check_number("n_jobs", self.n_jobs, -math.inf, integer=True)
            if self.n_jobs == 0:
                raise ValueError("n_jobs must not be 0. Use None, a thread count, or -1 for all.")

    def _read_training_rows(self, X: Data) -> Matrix:
        """Check ``X``, and publish its columns."""
        items = as_items(X) if callable(self.kernel) else None
        if items is not None:  # texts or other objects, which have no columns
            for name in "n_features_in_", "feature_names_in_":
                if name in vars(self):  # from an earlier fit
                    delattr(self, name)
            return items
        rows = as_rows(X)
        values = as_matrix(rows)
        Header.of(type(self), rows).publish(self)
        return values

    def _check_training_matrix(self, X: Matrix) -> None:
        if self._is_precomputed:
            check_precomputed(X, distances=self.kernel != "precomputed", training=True)

    @property
    def _is_precomputed(self) -> bool:
        return self.kernel == "precomputed"

    def _basis(self) -> Basis:
        """The fitted kernel against the support vectors."""
        kernel = Kernel(**self._kernel_fields)
        return Basis.checked(kernel, self.support_vectors_, self.support_)

    def _expansion(self) -> Expansion:
        """The kernel sum of a machine that has only one."""
        weights = np.asarray(dense(self.dual_coef_))[0]
        return Expansion(self._basis(), weights).merged()

    def _map_rows(self, score: Callable[[Matrix], np.ndarray], X: Data, width: int = 1) -> Results:
        """Check ``X`` and apply a model's method. ``width`` is how many values a row takes."""
        basis = self.model_.basis
        if "n_features_in_" not in vars(self):  # only the user's kernel can read such rows
            return score(as_items(X, always=True))
        function = partial(_read_and_score, self._header, basis.kernel, score)
        return map_rows(function, X, self.n_jobs, max(width, basis.row_width))

    def _warn_unless_converged(self, outcome: Outcome, easing_advice: str) -> None:
        """``easing_advice`` says which parameter makes this estimator's problem easier."""
        if outcome.status is Status.CONVERGED:
            return
        if outcome.status is Status.MAX_ITER:
            cause = f"reached max_iter={self.max_iter}"
            remedy = "Raise max_iter, or set it to -1"
        else:
            cause = "stalled on an ill-conditioned problem"
            remedy = f"Scale the columns (StandardScaler does), {easing_advice}, or raise tol"
        warn(
            f"The {outcome.backend} solver {cause}, at a KKT gap of {outcome.gap:.2g}, so the "
            f"model is not optimal. {remedy}.",
            ConvergenceWarning,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._is_precomputed
        tags.input_tags.sparse = not self._is_precomputed
        return tags


def _read_and_score(
    header: Header, kernel: Kernel, score: Callable[[Matrix], np.ndarray], rows: Rows
) -> np.ndarray:
    """Check and score one batch. It is no method, so that Dask need not send the estimator."""
    X = header.read(rows)
    if kernel.precomputed:
        check_precomputed(X, distances=kernel.radial, training=False)
    return score(X)
