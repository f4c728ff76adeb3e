"""A Gaussian kernel sum from a few landmarks, with a bound on its error.

Let c be the sum's point in feature space, and r what is left of c after projecting it on the span
of the landmarks. Then r is at right angles to the span, so by Cauchy-Schwarz

    |<phi(x), c> - <phi(x), c - r>| <= power(x) |r|,

where the *power* is the distance of phi(x) from the span, and is at most 1. The length of r takes
all pairs of c's vectors. So those are dealt into groups, and |r| is at most the sum of the groups'.
A ridge gives each landmark a small dimension of its own, in which all of this still holds.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve_triangular

from svdd.kernels.gram import Gram
from svdd.kernels.linear_map import LinearMap
from svdd.kernels.origins import squared_norms
from svdd.kernels.tiles import SECONDS_PER_TERM
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.blas import serial_blas
from svdd.runtime.threads import in_parts

RIDGE = 1e-10
MAX_LANDMARKS = 1200
CANDIDATES = 1.5  # for each landmark
GROUP = 5  # vectors in a group, for each landmark
# Generous bounds on rounding: in a kernel value, and relative to what a projection leaves.
ROUNDING, MARGIN = 1e-13, 1.05
LEAST_SQUARED_POWER = 1e-6
SECONDS_PER_GROUP = 1e-3
MIN_ENERGY_COLUMNS, NEGLIGIBLE = 30_000, 1e-11


def count_landmarks(n_vectors: int) -> int:
    return min(int(3 * math.sqrt(n_vectors)), MAX_LANDMARKS)


def energy(gram: Gram, weights: Floats) -> float:
    """``weights @ K @ weights``; from landmarks where they leave nothing, as with few columns."""
    columns = np.arange(len(gram))
    if len(columns) > MIN_ENERGY_COLUMNS:
        surrogate = Surrogate(gram, columns, weights, count_landmarks(len(columns)))
        if surrogate.residual**2 < NEGLIGIBLE:
            return float(np.sum(surrogate.parts.sum(axis=1) ** 2) - surrogate.mass**2)
    return gram.energy(columns, weights)


class Surrogate:
    """Stands in for ``gram.product(rows, columns, weights)``."""

    def __init__(self, gram: Gram, columns: Indices, weights: Floats, n_landmarks: int) -> None:
        self.gram, self.mass = gram, weights.sum()
        size = min(int(CANDIDATES * n_landmarks), len(columns))
        candidates = columns[np.arange(size) * len(columns) // size]
        K = gram.block(candidates, candidates)
        K += 1
        K.flat[:: size + 1] += RIDGE
        with serial_blas():  # each pivot is the candidate that is farthest from the span so far
            factor, order, rank, _ = lapack.dpstrf(K.T, 10 * RIDGE, lower=True, overwrite_a=True)
        count = min(rank, n_landmarks)
        self.landmarks, self.factor = candidates[order[:count] - 1], np.tril(factor[:count, :count])

        step = -(-len(columns) // (GROUP * count))
        self.groups = [(columns[first::step], weights[first::step]) for first in range(step)]
        sums = self._for_each_group(lambda z, w: gram.product(self.landmarks, z, w) + w.sum())
        with serial_blas():
            self.parts = solve_triangular(self.factor, sums.T, lower=True, check_finite=False)
            total = self.parts.sum(axis=1)
            self.coefficients = solve_triangular(self.factor, total, "T", True, check_finite=False)

    def values(self, rows: Indices) -> Floats:
        sums = self.gram.product(rows, self.landmarks, self.coefficients)
        return sums + (self.coefficients.sum() - self.mass)

    def errors(self, rows: Indices, n_landmarks: int = 0) -> Floats:
        """A bound for each row. It tightens with the landmarks that are spent on the power."""
        powers = self._powers(rows, n_landmarks) if n_landmarks else np.ones(len(rows))
        return powers * self.residual + ROUNDING * np.abs(self.coefficients).sum()

    @cached_property
    def residual(self) -> float:
        """At least the length of r."""

        def squares(z: Indices, w: Floats) -> Floats:
            return np.array([self.gram.energy(z, w) + w.sum() ** 2, np.abs(w).sum() ** 2])

        whole, masses = self._for_each_group(squares).T
        left = np.maximum(whole - squared_norms(self.parts.T), 0.0)
        return float(MARGIN * np.sqrt(left + ROUNDING * masses).sum())

    def _powers(self, rows: Indices, n_landmarks: int) -> Floats:
        """The distances from the span of the first landmarks, which are at least those from all."""
        landmarks = self.landmarks[:n_landmarks]
        with serial_blas():
            inverse = lapack.dtrtri(self.factor[:n_landmarks, :n_landmarks], lower=True)[0]
        coordinates = LinearMap(inverse)

        def squares(some: slice) -> Floats:
            return 1 - squared_norms(coordinates(self.gram.block(rows[some], landmarks) + 1))

        left = in_parts(squares, len(rows), inverse.size * SECONDS_PER_TERM, 512)
        return np.sqrt(np.maximum(left, 0.0) + LEAST_SQUARED_POWER)

    def _for_each_group(self, function: Callable[[Indices, Floats], Floats]) -> Floats:
        def results(some: slice) -> Floats:
            return np.array([function(*group) for group in self.groups[some]])

        return in_parts(results, len(self.groups), SECONDS_PER_GROUP, 1)
