"""Squared Euclidean distances, from the loops that evaluate the kernels."""

import numpy as np

from svdd.kernels.backends.chooser import profile_backend
from svdd.kernels.profiles import SQUARED_DISTANCE
from svdd.runtime.arrays import Floats, Indices, Matrix


class Distances:
    """Squared distances to the rows ``X[columns]``. A ``precomputed`` ``X`` holds distances."""

    def __init__(self, X: Matrix, columns: Indices, precomputed: bool = False) -> None:
        if not precomputed:
            X, columns = X[columns], np.arange(len(columns))
        self.backend, self.columns = profile_backend(SQUARED_DISTANCE, X, precomputed), columns
        self.pack = self.backend.pack(columns)

    def among(self) -> Floats:
        """Between those rows themselves."""
        return self.backend.block(self.backend.own, self.columns, self.pack)

    def of(self, X: Matrix) -> Floats:
        """From each row of ``X``."""
        return self.backend.block(self.backend.read(X), np.arange(X.shape[0]), self.pack)

    def weighted_sums(self, X: Matrix, rows: Indices, weights: Floats) -> Floats:
        """``of(X[rows]) @ weights``."""
        pack = self.backend.pack(self.columns, weights)
        return self.backend.product(self.backend.read(X), rows, pack)
