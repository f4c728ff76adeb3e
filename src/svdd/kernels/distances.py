"""Squared Euclidean distances, from the loops that evaluate the kernels."""

import numpy as np

from svdd.kernels.backends.chooser import profile_backend
from svdd.kernels.profiles import SQUARED_DISTANCE
from svdd.runtime.arrays import Floats, Indices, Matrix


class Distances:
    """Squared distances to the rows ``X[columns]``. A ``precomputed`` ``X`` holds distances."""

    def __init__(self, X: Matrix, columns: Indices, precomputed: bool = False) -> None:
        if not precomputed:  # so that the back end reads no other row
            X = X[columns]
            columns = np.arange(len(columns))
        self.backend = profile_backend(SQUARED_DISTANCE, X, precomputed)
        self.columns = columns
        self.pack = self.backend.pack(columns)

    def among(self) -> Floats:
        """Between those rows themselves."""
        return self.backend.block(self.backend.own, self.columns, self.pack)

    def of(self, X: Matrix) -> Floats:
        """From each row of ``X``."""
        table = self.backend.read(X)
        return self.backend.block(table, np.arange(X.shape[0]), self.pack)

    def weighted_sums(self, X: Matrix, rows: Indices, weights: Floats) -> Floats:
        """``of(X[rows]) @ weights``."""
        table = self.backend.read(X)
        pack = self.backend.pack(self.columns, weights)
        return self.backend.product(table, rows, pack)
