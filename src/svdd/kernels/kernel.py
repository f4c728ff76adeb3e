"""A kernel and its parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from svdd.kernels import profiles
from svdd.kernels.matrices import CallableMatrix, CompiledMatrix, KernelMatrix, LinearMatrix
from svdd.kernels.profiles import Profile
from svdd.kernels.tables import squared_norms, subtract_row
from svdd.runtime.arrays import Floats, Indices, Matrix

RADIAL = ("rbf", "laplacian")
SHAPES = {
    "rbf": profiles.GAUSSIAN,
    "laplacian": profiles.LAPLACIAN,
    "linear": profiles.IDENTITY,
    "poly": profiles.POLYNOMIAL,
    "sigmoid": profiles.SIGMOID,
    "precomputed": profiles.IDENTITY,
    "squared_distance": profiles.IDENTITY,  # no kernel, but evaluated in the same way
}


@dataclass(frozen=True)
class Kernel:
    """A kernel function, less the constant `shift`.

    ===========  ====================================
    rbf          ``exp(-gamma * d**2) - 1``
    laplacian    ``exp(-sqrt(gamma) * d) - 1``
    linear       ``(x - origin) . (z - origin)``
    poly         ``(gamma * x . z + coef0) ** degree``
    sigmoid      ``tanh(gamma * x . z + coef0)``
    ===========  ====================================

    Neither the shift nor the origin changes a solution; both keep sums from cancelling.
    ``precomputed`` means that ``X`` holds distances to the training rows, or, for the kernel of
    that name, kernel values.
    """

    function: str | Callable[[Any, Any], Any]
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    origin: Floats | None = None
    precomputed: bool = False

    @property
    def radial(self) -> bool:
        return self.function in RADIAL

    @property
    def shift(self) -> float:
        """What must be added to this kernel's values to give the textbook ones."""
        return float(self.radial)

    @property
    def profile(self) -> Profile:
        assert isinstance(self.function, str)
        radial = self.radial or self.function == "squared_distance"
        shape = SHAPES[self.function]
        return Profile(radial, shape, float(self.gamma), float(self.coef0), int(self.degree))

    def matrix(self, X: Matrix, Z: Matrix) -> KernelMatrix:
        """The kernel between the rows of ``X`` and ``Z``. Precomputed input needs no ``Z``."""
        if callable(self.function):
            return CallableMatrix(self.function, X, Z)
        profile = self.profile
        if self.precomputed:
            return CompiledMatrix.stored(X, profile, needs_squaring=profile.radial)
        if self.origin is not None:
            centred = subtract_row(X, self.origin)
            X, Z = centred, centred if Z is X else subtract_row(Z, self.origin)
        matrix = CompiledMatrix.between(X, Z, profile)
        return LinearMatrix(X, Z, matrix) if self.function == "linear" else matrix

    def diagonal(self, X: Matrix) -> Floats:
        """``k(x, x)`` for each row."""
        if self.radial or self.function == "squared_distance":
            return np.zeros(X.shape[0])
        if self.function == "linear":
            return squared_norms(X if self.origin is None else subtract_row(X, self.origin))
        matrix = self.matrix(X, X)
        groups = np.array_split(np.arange(X.shape[0]), -(-X.shape[0] // 32))
        return np.concatenate([matrix.block(rows, rows).diagonal() for rows in groups])

    def sums(self, X: Matrix, Z: Matrix, weights: Floats, support: Indices | None = None) -> Floats:
        """``sum_j weights[j] * k(x, Z[j])`` for each row ``x``.

        Precomputed input needs ``support``: the positions of ``Z`` among its columns.
        """
        columns = np.arange(len(weights)) if support is None else self.columns(support)
        return self.matrix(X, Z).product(np.arange(X.shape[0]), columns, weights[None])[0]

    def block(self, X: Matrix, Z: Matrix) -> Floats:
        """All values between the rows of ``X`` and ``Z``, which must be few."""
        return self.matrix(X, Z).block(np.arange(X.shape[0]), np.arange(Z.shape[0]))

    def support_vectors(self, X: Matrix, support: Indices) -> Matrix:
        """A copy of the training rows that scoring needs: none for precomputed input."""
        return np.empty((0, 0)) if self.precomputed else X[support]

    def columns(self, support: Indices) -> Indices:
        """Which columns of `matrix` belong to the support vectors."""
        return support if self.precomputed else np.arange(len(support))
