"""Points in the span of landmarks, which are chosen from a fixed pool of candidate rows.

A sum over any number of rows is known, for this purpose, by its kernel sums at the candidates.
"""

from dataclasses import dataclass

import numpy as np

from svdd.kernels import Kernel
from svdd.qp.projection import best_landmarks, project
from svdd.runtime.arrays import Floats, Indices, Matrix
from svdd.sphere.detector import squared_distances


@dataclass(frozen=True)
class Pool:
    kernel: Kernel
    X: Matrix

    def sums(self, X: Matrix, weights: Floats) -> Floats:
        """``sum_i weights[i] * k(candidate, X[i])`` for each candidate."""
        rows = np.flatnonzero(weights)
        if len(rows) == 0:
            return np.zeros(self.X.shape[0])
        return self.kernel.sums(self.X, X[rows], weights[rows])

    def choose(self, sums: Floats, n_landmarks: int) -> Indices:
        """The candidates that best span the centre with these sums."""
        everyone = np.arange(self.X.shape[0])
        chosen = best_landmarks(*self._with_origin(everyone, sums, 1.0), n_landmarks)
        return chosen if len(chosen) else everyone[:1]

    def project(self, chosen: Indices, sums: Floats, mass: float = 1.0) -> "Centre":
        """The nearest point in the span of ``chosen`` to a sum of rows with this total mass."""
        K, sums, mass = self._with_origin(chosen, sums, mass)
        b = project(K, sums, mass)[:-1]
        square = np.sum(b * np.einsum("ij,j->i", K[:-1, :-1], b))
        return Centre(self, chosen, b, float(self.kernel.shift * (1 - b.sum()) ** 2 + square))

    def _with_origin(
        self, rows: Indices, sums: Floats, mass: float
    ) -> tuple[Floats, Floats, float]:
        """The origin of feature space, as one more landmark, frees the coefficients' sum."""
        K, shift = self.kernel.block(self.X[rows], self.X[rows]), self.kernel.shift
        return np.pad(K, (0, 1), constant_values=-shift), np.append(sums[rows], -shift * mass), mass


@dataclass(frozen=True)
class Centre:
    """The point ``sum_j coefficients[j] * phi(landmarks[j])``."""

    pool: Pool
    chosen: Indices
    coefficients: Floats
    term: float  # the part of the squared distance that is the same for every row

    @property
    def landmarks(self) -> Matrix:
        return self.pool.X[self.chosen]

    def sums(self, X: Matrix) -> Floats:
        return self.pool.kernel.sums(X, self.landmarks, self.coefficients)

    def squared_distances(self, X: Matrix) -> Floats:
        return squared_distances(self.pool.kernel, X, self.sums(X), self.term)
