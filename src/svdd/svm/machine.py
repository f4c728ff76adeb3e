"""What the SVMs with a single kernel sum share."""

import numpy as np

from svdd.classifier.machine import SupportVectorMachine
from svdd.qp import Status
from svdd.runtime.arrays import Matrix, like_rows
from svdd.svm.conventions import ConverterAttributes, read_only_like
from svdd.svm.plane import PlaneFit, PlaneModel


class PlaneMachine(ConverterAttributes, SupportVectorMachine[PlaneModel]):
    """``sum_i dual_coef_[i] * k(support_vectors_[i], x) + intercept_``."""

    # scikit-learn's classes have no such parameters.
    solver = "auto"
    n_jobs = None

    @property
    def coef_(self) -> Matrix:
        """The weights of the columns, of shape (1, n_features). Linear kernel only."""
        if self.model_.basis.kernel.function != "linear":
            raise AttributeError("coef_ exists only for kernel='linear'.")
        return read_only_like(self.model_.normal(), self.support_vectors_)

    def _publish(self, fit: PlaneFit, X: Matrix, easing_advice: str) -> None:
        """Write the fit's attributes, in scikit-learn's shapes and types."""
        model = fit.model
        self.shape_fit_ = X.shape
        self._kernel_fields = model.basis.kernel.fields

        self.support_ = fit.support.astype(np.int32)
        self.support_vectors_ = like_rows(model.basis.vectors, X)
        self.n_support_ = np.array([len(model.basis)], np.int32)
        self.dual_coef_ = like_rows(model.expansion.weights[None], X)
        self.intercept_ = np.array([model.intercept()])
        self._level = model.level

        self.n_iter_ = fit.outcome.n_iter
        self.fit_status_ = int(fit.outcome.status is not Status.CONVERGED)
        self._warn_unless_converged(fit.outcome, easing_advice)

    def _build_model(self) -> PlaneModel:
        return PlaneModel(self._expansion(), self._level)
