"""The soft-margin SVM between two classes, as a quadratic programme.

With signs y = +-1 and p = -y, a free row's gradient is ``sum_j b[j] k(x[j], x) - y``, so the
decision function is that sum less the offset.
"""

import numpy as np

from svdd.kernels import Gram
from svdd.qp import Problem, Settings, Solution, solve
from svdd.runtime.arrays import Floats, Mask


def separate(
    gram: Gram, is_positive: Mask, bounds: Floats, tol: float, settings: Settings
) -> Solution:
    """Find the coefficients, each of its row's sign and at most its bound in size."""
    lower, upper = np.where(is_positive, 0.0, -bounds), np.where(is_positive, bounds, 0.0)
    linear = np.where(is_positive, -1.0, 1.0)
    return solve(Problem(gram, linear, lower, upper, 0.0, lambda offset: tol), settings)
