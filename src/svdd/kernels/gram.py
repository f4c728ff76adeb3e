"""The kernel matrix of a training set, as the solvers see it."""

from dataclasses import dataclass, replace

import numpy as np

from svdd.kernels.cache import MIN_TERMS, CachedMatrix
from svdd.kernels.kernel import Kernel
from svdd.kernels.matrices import CompiledMatrix, KernelMatrix
from svdd.runtime.arrays import Floats, Indices, Matrix


@dataclass(frozen=True)
class Gram:
    """The symmetric matrix ``K`` among chosen rows of the training data."""

    kernel: Kernel
    matrix: KernelMatrix
    index: Indices
    diagonal: Floats

    @classmethod
    def of(cls, kernel: Kernel, X: Matrix, index: Indices) -> "Gram":
        """The Gram matrix of ``X[index]``."""
        if not kernel.precomputed:  # so that no other row, nor their order, affects rounding
            X, index = X[index], np.arange(len(index))
        diagonal = kernel.diagonal(X)[index]
        if not np.abs(diagonal).max() < 1e250:
            raise ValueError(
                "The kernel overflows on this data. Standardise the columns, or lower its degree."
            )
        return cls(kernel, kernel.matrix(X, X), index, diagonal)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def lengths(self) -> Floats:
        """Each row's length in feature space; ``|K[i, j]|`` is at most the product of two."""
        return np.sqrt(np.abs(self.diagonal) + self.kernel.shift)

    def take(self, rows: Indices) -> "Gram":
        """The Gram matrix of some of the rows."""
        return Gram(self.kernel, self.matrix, self.index[rows], self.diagonal[rows])

    def with_kernel(self, kernel: Kernel) -> "Gram":
        """Another function of the same distances, which reuses the stored rows."""
        assert isinstance(self.matrix, CompiledMatrix | CachedMatrix)
        return replace(self, kernel=kernel, matrix=self.matrix.with_profile(kernel.profile))

    def cached(self, megabytes: float) -> "Gram":
        """The same matrix with a cache, where its rows are wide enough for one to pay."""
        if not isinstance(self.matrix, CompiledMatrix) or self.matrix.n_terms < MIN_TERMS:
            return self
        matrix = CachedMatrix.empty(self.matrix, self.index, megabytes)
        return replace(self, matrix=matrix, index=np.arange(len(self)))

    def block(self, rows: Indices, columns: Indices) -> Floats:
        """``K[rows][:, columns]``."""
        return self.matrix.block(self.index[rows], self.index[columns])

    def product(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        """``K[rows][:, columns] @ weights``."""
        if len(rows) == 0 or len(columns) == 0:
            return np.zeros(len(rows))
        return self.matrix.product(self.index[rows], self.index[columns], weights[None])[0]
