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
    """The function that errs by more than ``epsilon`` only at a price of ``C`` times the weight."""
    # Rows are merged only where their responses are equal too, so each response is a label.
    responses, labels = np.unique(y, return_inverse=True)
    merged = merge_rows(X, labels, weights)
    n_rows = len(merged.index)
    median = responses[merged.labels[n_rows // 2]]
    centred = responses[merged.labels] - median  # so that a large offset costs no digits

    kernel = parameters.fitted(X, merged.index, merged.weights)
    bounds = min(float(C), HARD_MARGIN) * merged.weights
    zeros = np.zeros(n_rows)
    problem = Problem(
        gram=Gram.of(kernel, X, merged.index).cached(settings.cache_size).twice(),
        linear=np.concatenate([epsilon - centred, -epsilon - centred]),
        lower=np.concatenate([zeros, -bounds]),
        upper=np.concatenate([bounds, zeros]),
        total=0.0,
        tolerance=lambda offset: settings.tol,
    )
    with progress("Fitting", settings.verbose) as report:
        solution = solve(problem, settings, report=report)

    lifting, lowering = solution.coefficients.reshape(2, n_rows)
    support, _, coefficients = merged.share_out((lifting + lowering)[None], bounds)
    expansion = Expansion(Basis.among(kernel, X, support), coefficients[0])
    return PlaneFit(PlaneModel(expansion, solution.offset - median), support, solution.outcome)
