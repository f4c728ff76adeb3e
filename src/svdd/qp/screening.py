"""Certified screening: bound the gradient of rows far from a sphere's boundary, cheaply.

Let c be the centre, a its projection on a few of the support vectors, and r = c - a. Then

    <phi(x), c> = <phi(x), a> + <a, r> + <phi(x) - a, r>,

and by Cauchy-Schwarz the last term is at most |phi(x) - a| |r| in size. Everything else takes
kernel values against those few rows alone.
"""

import numpy as np

from svdd.kernels.projection import project
from svdd.qp.kkt import EPSILON
from svdd.qp.problem import Problem
from svdd.runtime.arrays import Floats, Indices

MIN_SUPPORT = 1000
THINNING = 12  # support vectors for each landmark
MAX_LANDMARKS = 1024
N_TRIAL_ROWS = 256
ROUGH_COST = 0.4  # of a float32 value, beside an exact one


def can_screen(problem: Problem, b: Floats) -> bool:
    """Whether the bound holds, which takes a true feature space, and may save work."""
    kernel = problem.gram.kernel
    is_sphere = problem.total > 0 and kernel.radial and not kernel.precomputed
    return is_sphere and int(np.count_nonzero(b)) >= MIN_SUPPORT


class Sketch:
    """The projection of the centre ``b``, given a gradient that is exact on its support."""

    def __init__(self, problem: Problem, b: Floats, gradient: Floats) -> None:
        support, sums = np.flatnonzero(b), gradient - problem.linear
        self.problem = problem
        self.landmarks = support[:: max(THINNING, -(-len(support) // MAX_LANDMARKS))]
        K = problem.gram.block(self.landmarks, self.landmarks)
        self.coefficients = a = project(K, sums[self.landmarks], problem.total)
        self.cc, self.ac = np.sum(b * sums), np.sum(a * sums[self.landmarks])
        self.aa = np.sum(a * np.einsum("ij,j->i", K, a))
        # A generous bound on the rounding in those three sums.
        self.rounding = 100 * EPSILON * (np.abs(a).sum() + np.abs(b).sum()) ** 2 * np.abs(K).max()

    def gradient(self, rows: Indices) -> tuple[Floats, Floats]:
        """An estimate for each row, and a bound on its error."""
        sums = self.problem.gram.product(rows, self.landmarks, self.coefficients)
        squared_residual = max(self.cc - 2 * self.ac + self.aa, 0.0) + self.rounding
        squared_distances = np.maximum(self.aa - 2 * sums, 0.0) + self.rounding
        errors = np.sqrt(squared_distances * squared_residual) + self.rounding
        return sums + (self.ac - self.aa) + self.problem.linear[rows], errors

    def pays(self, rows: Indices, offset: float) -> bool:
        """Whether it clears enough of a few ``rows``. With many columns, the bound is too loose."""
        values, errors = self.gradient(rows[:: len(rows) // N_TRIAL_ROWS + 1])
        # An estimate costs 1 / THINNING of an exact value, and must save twice that.
        saved = ROUGH_COST if self.problem.gram.rough else 1.0
        return bool(saved * np.mean(np.abs(values - offset) > errors) > 2 / THINNING)
