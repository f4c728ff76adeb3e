"""A point in feature space, such as a sphere's centre, and distances from it."""

from dataclasses import dataclass

import numpy as np

from svdd.kernels.expansion import Expansion, diagonal
from svdd.kernels.kernel import Kernel
from svdd.runtime.arrays import Floats, Matrix


@dataclass(frozen=True)
class Point:
    """``c = sum_j weights[j] * phi(z[j])``."""

    expansion: Expansion
    constant: float  # the part of the squared distance that is the same for every row

    @property
    def kernel(self) -> Kernel:
        return self.expansion.basis.kernel

    @property
    def horizon(self) -> float:
        """The squared distance of a row that is infinitely far from the data."""
        if not self.kernel.radial:
            return np.inf
        return self.constant + 2 * self.kernel.shift * float(self.expansion.weights.sum())

    def horizon_beyond(self, other: Point) -> float:
        """The difference of two horizons, without the cancellation of a very wide sigma."""
        masses = self.expansion.weights.sum() - other.expansion.weights.sum()
        return self.constant - other.constant + 2 * self.kernel.shift * round(float(masses), 12)

    def squared_distances(self, X: Matrix) -> Floats:
        """``k(x, x) - 2 <phi(x), c> + |c|**2``; infinite where the kernel overflows."""
        return self._from_sums(X, self.expansion.sums(X))

    def squared_distances_beside(
        self, X: Matrix, level: float, margin: float | None = None
    ) -> Floats:
        """Faster values, which are on the right side of ``level`` and exact within ``margin``."""
        sums = self.expansion.sums_beside(X, (self.constant - level) / 2, margin and margin / 2)
        return self._from_sums(X, sums)

    def _from_sums(self, X: Matrix, sums: Floats) -> Floats:
        if self.kernel.radial:
            return np.maximum(self.constant - 2 * sums, 0.0)
        with np.errstate(invalid="ignore", over="ignore"):
            squares = diagonal(self.kernel, X) - 2 * sums + self.constant
        return np.where(np.isfinite(squares), np.maximum(squares, 0.0), np.inf)
