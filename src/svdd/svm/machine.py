"""What the SVMs with a single kernel sum share."""

import numpy as np

from svdd.base import KernelMachine
from svdd.qp import Status
from svdd.runtime.arrays import Matrix, like_rows
from svdd.svm.conventions import read_only_like
from svdd.svm.plane import PlaneFit, PlaneModel


class PlaneMachine(KernelMachine[PlaneModel]):
    """``sum_i dual_coef_[i] * k(support_vectors_[i], x) + intercept_``."""

    solver, n_jobs = "auto", None

    @property
    def coef_(self) -> Matrix:
        """The weights of the columns, of shape (1, n_features). Linear kernel only."""
        if self.model_.basis.kernel.function != "linear":
            raise AttributeError("coef_ exists only for kernel='linear'.")
        return read_only_like(self.model_.normal(), self.support_vectors_)

    def _publish(self, fit: PlaneFit, X: Matrix, easing_advice: str) -> None:
        model, basis = fit.model, fit.model.basis
        self._kernel_fields, self._level = basis.kernel.fields, model.level
        self.support_ = fit.support.astype(np.int32)
        self.n_support_ = np.array([len(basis)], np.int32)
        self.support_vectors_ = like_rows(basis.vectors, X)
        self.dual_coef_ = like_rows(model.expansion.weights[None], X)
        self.intercept_, self.shape_fit_ = np.array([model.intercept()]), X.shape
        self.n_iter_ = fit.outcome.n_iter
        self.fit_status_ = int(fit.outcome.status is not Status.CONVERGED)
        self._warn_unless_converged(fit.outcome, easing_advice)

    def _build_model(self) -> PlaneModel:
        return PlaneModel(self._expansion(), self._level)
