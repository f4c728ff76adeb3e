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
        mass = float(self.expansion.weights.sum())
        return self.constant + 2 * self.kernel.shift * mass

    def horizon_beyond(self, other: Point) -> float:
        """The difference of two horizons, without the cancellation of a very wide sigma."""
        extra_mass = float(self.expansion.weights.sum() - other.expansion.weights.sum())
        extra_mass = round(extra_mass, 12)  # two masses of 1 differ by their rounding alone
        return self.constant - other.constant + 2 * self.kernel.shift * extra_mass

    def squared_distances(self, X: Matrix) -> Floats:
        """``k(x, x) - 2 <phi(x), c> + |c|**2``; infinite where the kernel overflows."""
        return self._from_sums(X, self.expansion.sums(X))

    def squared_distances_beside(
        self, X: Matrix, level: float, margin: float | None = None
    ) -> Floats:
        """Faster values, which are on the right side of ``level`` and exact within ``margin``."""
        # Only radial kernels have a faster way, and their squared distance is constant - 2 * sum.
        sum_level = (self.constant - level) / 2
        sum_margin = None if margin is None else margin / 2
        sums = self.expansion.sums_beside(X, sum_level, sum_margin)
        return self._from_sums(X, sums)

    def _from_sums(self, X: Matrix, sums: Floats) -> Floats:
        """Squared distances from the expansion's sums. Rounding must not take them below zero."""
        if self.kernel.radial:
            return np.maximum(self.constant - 2 * sums, 0.0)
        with np.errstate(invalid="ignore", over="ignore"):
            squares = diagonal(self.kernel, X) - 2 * sums + self.constant
        return np.where(np.isfinite(squares), np.maximum(squares, 0.0), np.inf)
