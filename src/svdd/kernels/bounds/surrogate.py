"""A radial kernel's sum from a few landmarks, with a bound on its error.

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

from svdd.inputs.sampling import evenly
from svdd.kernels.backends.costs import SECONDS_PER_TERM
from svdd.kernels.gram import Gram
from svdd.kernels.linear_map import LinearMap
from svdd.kernels.origins import N_PROBED_ROWS, squared_norms
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.blas import serial_blas
from svdd.runtime.threads import in_parts

RIDGE = 1e-10
LOW_PRIORITY, LEAST_PIVOT = 0.1, 1e-10
LANDMARKS, MAX_LANDMARKS = 3, 1200  # the first, times the root of the number of vectors
FIRST_SHARE = 0.4  # of the landmarks, which are spent on a row's power
POWER_ROWS = 512
CANDIDATES = 1.5  # for each landmark
GROUP = 2  # the fewest vectors in a group, for each landmark
# Generous bounds on rounding: in a kernel value, and relative to what a projection leaves.
ROUNDING, MARGIN = 1e-13, 1.05
LEAST_SQUARED_POWER = 1e-6
SECONDS_PER_GROUP = 1e-3
MIN_SURROGATE_COLUMNS, NEGLIGIBLE = 200_000, 1e-7


def quadratic_form(gram: Gram, weights: Floats) -> float:
    """``weights @ K @ weights``; from landmarks where they leave nothing, as with few columns."""
    columns = np.arange(len(gram))
    if len(columns) > MIN_SURROGATE_COLUMNS:
        surrogate = Surrogate(gram, columns, weights, columns[:0])
        if surrogate.residual**2 < NEGLIGIBLE:
            return float(np.sum(surrogate.parts.sum(axis=1) ** 2) - surrogate.mass**2)
    return gram.quadratic_form(columns, weights)


class Surrogate:
    """Stands in for ``gram.product(rows, columns, weights)``; best for rows like the ``focus``."""

    def __init__(
        self, gram: Gram, columns: Indices, weights: Floats, focus: Indices, n_rows: int = 0
    ) -> None:
        gram = gram.uncached
        self.gram, self.columns, self.weights, self.mass = gram, columns, weights, weights.sum()
        # More landmarks pay where there are many rows to settle.
        root = math.sqrt(len(columns))
        count = min(int(LANDMARKS * max(root, math.sqrt(n_rows / 2))), MAX_LANDMARKS, len(columns))
        self.n_first = int(FIRST_SHARE * min(LANDMARKS * root, count)) + 1
        focus = evenly(focus, self.n_first)
        candidates = np.concatenate([focus, evenly(columns, int(CANDIDATES * count) - len(focus))])
        # Each pivot is the candidate that is farthest from the span so far, times its priority.
        priorities = np.where(np.arange(len(candidates)) < len(focus), 1.0, LOW_PRIORITY)
        K = gram.block(candidates, candidates)
        K += 1
        K.flat[:: len(K) + 1] += RIDGE
        K *= priorities
        K *= priorities[:, None]
        with serial_blas():
            factor, order, rank, _ = lapack.dpstrf(K.T, LEAST_PIVOT, lower=True, overwrite_a=True)
        order = order[: min(rank, count)] - 1
        self.landmarks = candidates[order]
        self.factor = np.tril(factor[: len(order), : len(order)]) / priorities[order, None]
        # Fewer groups bound |r| more closely, and cost more. It may be set until that is used.
        self.n_groups = -(-len(columns) // (GROUP * len(order)))

    def values(self, rows: Indices) -> Floats:
        sums = self.gram.product(rows, self.landmarks, self.coefficients)
        return sums + (self.coefficients.sum() - self.mass)

    def errors(self, powers: Floats) -> Floats:
        """A bound on the error of `values`, for rows with at most these powers."""
        return powers * self.residual + ROUNDING * np.abs(self.coefficients).sum()

    def likely_errors(self, rows: Indices) -> Floats:
        """A cheap guess at `errors`, as if what is left of the vectors were at right angles."""
        left = np.mean(self.powers(evenly(self.columns[1:], N_PROBED_ROWS), len(self.factor)) ** 2)
        return self.powers(rows) * math.sqrt(left * self.n_groups * np.sum(self.weights**2))

    def powers(self, rows: Indices, n_landmarks: int = 0) -> Floats:
        """The distances from the span of the first landmarks, which are at least those from all."""
        landmarks = self.landmarks[: n_landmarks or self.n_first]
        with serial_blas():
            inverse = lapack.dtrtri(self.factor[: len(landmarks), : len(landmarks)], lower=True)[0]
        coordinates = LinearMap(inverse)

        def squares(some: slice) -> Floats:
            return 1 - squared_norms(coordinates(self.gram.block(rows[some], landmarks) + 1))

        left = in_parts(squares, len(rows), inverse.size * SECONDS_PER_TERM, POWER_ROWS)
        return np.sqrt(np.maximum(left, 0.0) + LEAST_SQUARED_POWER)

    @cached_property
    def parts(self) -> Floats:
        """Each group's projection, as a column of coordinates in the span."""
        sums = self._for_each_group(lambda z, w: self.gram.product(self.landmarks, z, w) + w.sum())
        with serial_blas():
            return solve_triangular(self.factor, sums.T, lower=True, check_finite=False)

    @cached_property
    def coefficients(self) -> Floats:
        total = self.parts.sum(axis=1)
        with serial_blas():
            return solve_triangular(self.factor, total, "T", lower=True, check_finite=False)

    @cached_property
    def residual(self) -> float:
        """At least the length of r."""

        def squares(z: Indices, w: Floats) -> Floats:
            return np.array([self.gram.quadratic_form(z, w) + w.sum() ** 2, np.abs(w).sum() ** 2])

        whole, masses = self._for_each_group(squares).T
        left = np.maximum(whole - squared_norms(self.parts.T), 0.0)
        return float(MARGIN * np.sqrt(left + ROUNDING * masses).sum())

    def _for_each_group(self, function: Callable[[Indices, Floats], Floats]) -> Floats:
        def results(some: slice) -> Floats:
            groups = (slice(first, None, self.n_groups) for first in range(self.n_groups)[some])
            return np.array(
                [function(self.columns[group], self.weights[group]) for group in groups]
            )

        return in_parts(results, self.n_groups, SECONDS_PER_GROUP, 1)
