"""The one-class SVM: the plane in feature space that parts the rows from the origin.

It is the sphere's problem with ``p = 0``. It is solved with coefficients that sum to 1, and then
scaled to LIBSVM's, which sum to nu times the total weight.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svdd.inputs.merging import merge_rows
from svdd.inputs.sampling import cut
from svdd.kernels import Basis, Expansion, Gram
from svdd.kernels.origins import subtract_row
from svdd.kernels.parameters import KernelParameters
from svdd.qp import Outcome, Problem, Settings, Solution, solve
from svdd.runtime.arrays import Floats, Indices, Matrix, like_rows
from svdd.runtime.progress import progress


@dataclass(frozen=True)
class PlaneModel:
    """A kernel sum, and its value on the plane."""

    expansion: Expansion
    level: float

    @property
    def basis(self) -> Basis:
        return self.expansion.basis

    def normal(self) -> Matrix:
        """A linear kernel's weights on the columns, as one row."""
        vectors = self.basis.vectors
        origin = self.basis.kernel.origin
        centred = vectors if origin is None else subtract_row(vectors, origin)
        return like_rows(self.expansion.weights[None], vectors) @ centred

    def intercept(self) -> float:
        """The constant of the textbook function, whose kernel has no shift and no origin."""
        level = self.expansion.as_textbook(np.array(self.level))
        origin = self.basis.kernel.origin
        if origin is not None:
            level = level + (self.normal() @ origin.T).sum()
        return -float(level)

    def decisions(self, X: Matrix) -> Floats:
        return self.expansion.sums(X) - self.level

    def scores(self, X: Matrix) -> Floats:
        return self.expansion.as_textbook(self.expansion.sums(X))

    def labels(self, X: Matrix) -> Indices:
        return np.where(self.expansion.sums_beside(X, self.level) > self.level, 1, -1)


class PlaneFit(NamedTuple):
    """A model, and the record of how it was found."""

    model: PlaneModel
    support: Indices
    outcome: Outcome


def train_plane(
    X: Matrix, weights: Floats, nu: float, parameters: KernelParameters, settings: Settings
) -> PlaneFit:
    """The plane that leaves about the share ``nu`` of the weight on the origin's side."""
    merged = merge_rows(X, np.zeros(len(weights), np.intp), weights)
    # Unlike a sphere or a margin, this plane depends on where the origin is.
    kernel = replace(parameters.fitted(X, merged.index, merged.weights), origin=None)
    gram = Gram.of(kernel, X, merged.index).cached(settings.cache_size)

    total = nu * weights.sum()
    bounds = merged.weights / total
    zeros = np.zeros(len(gram))
    tolerance = settings.tol / total
    problem = Problem(gram, zeros, zeros, bounds, total=1.0, tolerance=lambda offset: tolerance)
    with progress("Fitting", settings.verbose) as report:
        solution = solve(problem, settings, report=report)

    support, _, coefficients = merged.share_out(solution.coefficients[None], bounds)
    expansion = Expansion(Basis.among(kernel, X, support), total * coefficients[0])
    level = total * _level(solution, merged.weights, nu, tolerance)
    outcome = solution.outcome._replace(gap=total * solution.outcome.gap)
    return PlaneFit(PlaneModel(expansion, level), support, outcome)


# Up to this many times the share nu, the level stays exactly where LIBSVM puts it.
TOLERATED_EXCESS = 1.5


def _level(solution: Solution, weights: Floats, nu: float, tolerance: float) -> float:
    """The solver's offset; or a little less, if it would reject far more than the share ``nu``.

    A row on the plane falls to either side by the solver's tolerance, with all of its copies.
    """
    margin = tolerance / 100  # more than rounding leaves in a gradient
    low = np.flatnonzero(solution.gradient <= solution.offset + margin)
    allowed_weight = nu * weights.sum()
    if weights[low].sum() <= TOLERATED_EXCESS * allowed_weight:
        return solution.offset
    gradient = solution.gradient[low]
    _, first_inside = cut(allowed_weight / weights[low].sum(), gradient, weights[low])
    return min(solution.offset, float(gradient[first_inside]) - margin)
