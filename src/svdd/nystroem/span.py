"""Points in the span of the landmarks."""

from dataclasses import dataclass

import numpy as np

from svdd.kernels import Kernel
from svdd.qp.projection import project
from svdd.runtime.arrays import Floats, Matrix
from svdd.sphere.detector import squared_distances


@dataclass(frozen=True)
class Centre:
    """The point ``sum_j coefficients[j] * phi(landmarks[j])``."""

    kernel: Kernel
    landmarks: Matrix
    coefficients: Floats
    term: float  # the part of the squared distance that is the same for every row

    @classmethod
    def nearest(cls, kernel: Kernel, landmarks: Matrix, sums: Floats, mass: float) -> "Centre":
        """Project a sum of rows, given its kernel ``sums`` at the landmarks and its total mass."""
        K = kernel.block(landmarks, landmarks)
        # The origin of feature space, as one more landmark, frees the coefficients' sum.
        with_origin = np.pad(K, (0, 1), constant_values=-kernel.shift)
        b = project(with_origin, np.append(sums, -kernel.shift * mass), mass)[:-1]
        term = kernel.shift * (1 - b.sum()) ** 2 + np.sum(b * np.einsum("ij,j->i", K, b))
        return cls(kernel, landmarks, b, float(term))

    def sums(self, X: Matrix) -> Floats:
        return self.kernel.sums(X, self.landmarks, self.coefficients)

    def squared_distances(self, X: Matrix) -> Floats:
        return squared_distances(self.kernel, X, self.sums(X), self.term)
