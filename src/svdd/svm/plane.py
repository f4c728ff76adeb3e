"""The one-class SVM: the plane in feature space that parts the rows from the origin.

It is the sphere's problem with ``p = 0``. It is solved with coefficients that sum to 1, and then
scaled to LIBSVM's, which sum to nu times the total weight.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svdd.inputs.merging import merge_rows
from svdd.kernels import Basis, Expansion, Gram
from svdd.kernels.origins import subtract_row
from svdd.kernels.parameters import KernelParameters
from svdd.qp import Outcome, Problem, Settings, solve
from svdd.runtime.arrays import Floats, Indices, Matrix, like_rows
from svdd.runtime.progress import progress


@dataclass(frozen=True)
class PlaneModel:
    expansion: Expansion
    level: float  # of the expansion on the plane

    @property
    def basis(self) -> Basis:
        return self.expansion.basis

    def normal(self) -> Matrix:
        """A linear kernel's weights on the columns, as one row."""
        vectors, origin = self.basis.vectors, self.basis.kernel.origin
        centred = vectors if origin is None else subtract_row(vectors, origin)
        return like_rows(self.expansion.weights[None], vectors) @ centred

    def intercept(self) -> float:
        """The constant of the textbook function, whose kernel has no shift and no origin."""
        origin, level = self.basis.kernel.origin, self.expansion.as_textbook(np.array(self.level))
        return -float(level if origin is None else level + (self.normal() @ origin.T).sum())

    def decisions(self, X: Matrix) -> Floats:
        return self.expansion.sums(X) - self.level

    def scores(self, X: Matrix) -> Floats:
        return self.expansion.as_textbook(self.expansion.sums(X))

    def labels(self, X: Matrix) -> Indices:
        return np.where(self.expansion.sums_beside(X, self.level) > self.level, 1, -1)


class PlaneFit(NamedTuple):
    model: PlaneModel
    support: Indices
    outcome: Outcome


def train_plane(
    X: Matrix, weights: Floats, nu: float, parameters: KernelParameters, settings: Settings
) -> PlaneFit:
    merged = merge_rows(X, np.zeros(len(weights), np.intp), weights)
    # Unlike a sphere or a margin, this plane depends on where the origin is.
    kernel = replace(parameters.fitted(X, merged.index, merged.weights), origin=None)
    gram, total = Gram.of(kernel, X, merged.index).cached(settings.cache_size), nu * weights.sum()
    zeros, bounds = np.zeros(len(gram)), merged.weights / total
    problem = Problem(gram, zeros, zeros, bounds, 1.0, lambda offset: settings.tol / total)
    with progress("Fitting", settings.verbose) as report:
        solution = solve(problem, settings, report=report)
    support, _, b = merged.share_out(solution.coefficients[None], bounds)
    expansion = Expansion(Basis.among(kernel, X, support), total * b[0])
    outcome = solution.outcome._replace(gap=total * solution.outcome.gap)
    return PlaneFit(PlaneModel(expansion, total * solution.offset), support, outcome)
