"""Support vector regression: the flattest function that keeps the rows within a tube.

Each row stands twice. One coefficient, in ``0 .. C`` with ``p = epsilon - y``, lifts the function
towards a row above the tube. The other, in ``-C .. 0`` with ``p = -epsilon - y``, lowers it.
"""

import numpy as np

from svdd.classifier.training import HARD_MARGIN
from svdd.inputs.merging import merge_rows
from svdd.kernels import Basis, Expansion, Gram
from svdd.kernels.parameters import KernelParameters
from svdd.qp import Problem, Settings, solve
from svdd.runtime.arrays import Floats, Matrix
from svdd.runtime.progress import progress
from svdd.svm.plane import PlaneFit, PlaneModel


def train_tube(
    X: Matrix,
    y: Floats,
    weights: Floats,
    C: float,
    epsilon: float,
    parameters: KernelParameters,
    settings: Settings,
) -> PlaneFit:
    values, codes = np.unique(y, return_inverse=True)
    merged = merge_rows(X, codes, weights)
    n, bounds = len(merged.index), min(C, HARD_MARGIN) * merged.weights
    middle = values[merged.labels[n // 2]]  # measured from it, a large offset costs no digits
    y, kernel = values[merged.labels] - middle, parameters.fitted(X, merged.index, merged.weights)
    gram, zeros = Gram.of(kernel, X, merged.index).cached(settings.cache_size).twice(), np.zeros(n)
    lower, upper = np.concatenate([zeros, -bounds]), np.concatenate([bounds, zeros])
    linear = np.concatenate([epsilon - y, -epsilon - y])
    problem = Problem(gram, linear, lower, upper, 0.0, lambda offset: settings.tol)
    with progress("Fitting", settings.verbose) as report:
        solution = solve(problem, settings, report=report)
    support, _, b = merged.share_out(solution.coefficients.reshape(2, n).sum(0)[None], bounds)
    model = PlaneModel(Expansion(Basis.among(kernel, X, support), b[0]), solution.offset - middle)
    return PlaneFit(model, support, solution.outcome)
