"""Points in the span of landmarks, which are chosen from a fixed pool of candidate rows.

A weighted sum of any number of rows in feature space is known here by its kernel sums at the
candidates, and by its *mass*, which is the sum of its weights.
"""

from dataclasses import dataclass

import numpy as np

from svdd.kernels.basis import Basis
from svdd.kernels.expansion import Expansion
from svdd.kernels.kernel import Kernel
from svdd.kernels.points import Point
from svdd.kernels.projection import best_landmarks, project
from svdd.runtime.arrays import Floats, Indices, Matrix


@dataclass(frozen=True)
class Pool:
    """The candidates ``X``."""

    kernel: Kernel
    X: Matrix

    def sums(self, X: Matrix, weights: Floats) -> Floats:
        """``sum_i weights[i] * k(candidate, X[i])`` for each candidate."""
        rows = np.flatnonzero(weights)
        expansion = Expansion(Basis(self.kernel, X[rows]), weights[rows])
        return expansion.sums(self.X)

    def choose(self, sums: Floats, n_landmarks: int) -> Indices:
        """The candidates that best span the centre with these sums. There is at least one."""
        mass = 1.0  # of any sphere's centre
        K, sums = self._with_origin(Basis(self.kernel, self.X), sums, mass)
        chosen = best_landmarks(K, sums, mass, n_landmarks)
        return chosen if len(chosen) else np.arange(1)

    def project(self, chosen: Indices, sums: Floats, mass: float = 1.0) -> Point:
        """The nearest point in the span of ``chosen`` to a sum of rows with this mass."""
        basis = Basis(self.kernel, self.X[chosen])
        K, sums = self._with_origin(basis, sums[chosen], mass)
        b = project(K, sums, mass)[:-1]  # the origin's term is zero
        quadratic_form = np.sum(b * np.einsum("ij,j->i", K[:-1, :-1], b))
        # The shift cancels in a squared distance, but for the mass that the origin took.
        constant = self.kernel.shift * (1 - b.sum()) ** 2 + quadratic_form
        return Point(Expansion(basis, b), float(constant))

    def estimate_sums(self, X: Matrix, chosen: Indices, sums: Floats, mass: float) -> Floats:
        """What a sum of rows that is known at the candidates comes to at the rows ``X``."""
        expansion = self.project(chosen, sums, mass).expansion
        origin_mass = mass - expansion.weights.sum()
        return expansion.sums(X) - self.kernel.shift * origin_mass

    def _with_origin(self, basis: Basis, sums: Floats, mass: float) -> tuple[Floats, Floats]:
        """The landmarks' kernel matrix and sums, with the origin of feature space as a last one.

        It takes up any mass, and so frees the sum of the others' coefficients. Its textbook kernel
        value with any row is 0, which is ``-shift`` here.
        """
        at_origin = -self.kernel.shift
        K = basis.values(basis.vectors)
        return np.pad(K, (0, 1), constant_values=at_origin), np.append(sums, at_origin * mass)
