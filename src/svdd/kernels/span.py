"""Points in the span of landmarks, which are chosen from a fixed pool of candidate rows.

A sum over any number of rows is known, for this purpose, by its kernel sums at the candidates.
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
    kernel: Kernel
    X: Matrix

    def sums(self, X: Matrix, weights: Floats) -> Floats:
        """``sum_i weights[i] * k(candidate, X[i])`` for each candidate."""
        rows = np.flatnonzero(weights)
        return Expansion(Basis(self.kernel, X[rows]), weights[rows]).sums(self.X)

    def choose(self, sums: Floats, n_landmarks: int) -> Indices:
        """The candidates that best span the centre with these sums."""
        chosen = best_landmarks(
            *self._with_origin(Basis(self.kernel, self.X), sums, 1.0), n_landmarks
        )
        return chosen if len(chosen) else np.arange(1)

    def project(self, chosen: Indices, sums: Floats, mass: float = 1.0) -> Point:
        """The nearest point in the span of ``chosen`` to a sum of rows with this total mass."""
        basis = Basis(self.kernel, self.X[chosen])
        K, sums, mass = self._with_origin(basis, sums[chosen], mass)
        b = project(K, sums, mass)[:-1]
        square = np.sum(b * np.einsum("ij,j->i", K[:-1, :-1], b))
        return Point(Expansion(basis, b), float(self.kernel.shift * (1 - b.sum()) ** 2 + square))

    def estimate_sums(self, X: Matrix, chosen: Indices, sums: Floats, mass: float) -> Floats:
        """What a sum of rows that is known at the candidates comes to at the rows ``X``."""
        expansion = self.project(chosen, sums, mass).expansion
        return expansion.sums(X) + self.kernel.shift * (expansion.weights.sum() - mass)

    def _with_origin(self, basis: Basis, sums: Floats, mass: float) -> tuple[Floats, Floats, float]:
        """The origin of feature space, as one more landmark, frees the coefficients' sum."""
        K, shift = basis.values(basis.vectors), self.kernel.shift
        return np.pad(K, (0, 1), constant_values=-shift), np.append(sums, -shift * mass), mass
