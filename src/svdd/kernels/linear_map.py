"""A matrix product by the kernels' own loop.

Unlike BLAS, it follows ``n_jobs``, takes no lock, and rounds a row alike in any batch.
"""

import numpy as np

from svdd.kernels.backends.dense import DenseBackend
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Floats, read_only


class LinearMap:
    """The function ``X @ matrix.T``."""

    def __init__(self, matrix: Floats) -> None:
        dot_product = Profile(radial=False)
        origin = np.zeros(matrix.shape[1])
        self.backend = DenseBackend(dot_product, read_only(matrix), origin)
        self.pack = self.backend.pack(np.arange(len(matrix)))

    def __call__(self, X: Floats) -> Floats:
        if X.shape[1:] != self.backend.Z.shape[1:]:
            raise ValueError("The model is damaged: a matrix does not match its columns.")
        return self.backend.block(read_only(X), np.arange(len(X)), self.pack)
