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

# A landmark costs a kernel value for each row and each vector, and the factor costs their cube. So
# their number grows as the root of the vectors', up to a limit.
LANDMARKS_PER_ROOT = 3
MAX_LANDMARKS = 1200
# A row's power costs the square of the landmarks that it is measured from, so only this share is.
POWER_SHARE = 0.4
CANDIDATES_PER_LANDMARK = 1.5  # so that the pivoting has a choice
GROUP_SIZE_PER_LANDMARK = 2  # in smaller groups, the pairs cost less than the projection does

# Generous bounds on rounding:
ROUNDING = 1e-13  # in a kernel value
RESIDUAL_MARGIN = 1.05  # as a factor on the length that a projection leaves
LEAST_SQUARED_POWER = 1e-6  # in a squared power, which passes through the factor's inverse

POWER_ROWS = 512  # at a time, so that their kernel values stay in the cache
SECONDS_PER_GROUP = 1e-3


class Surrogate:
    """Stands in for ``gram.product(rows, columns, weights)``; best for rows like the ``focus``.

    ``n_rows`` is about how many rows it will be asked for. The projection works with the textbook
    kernel, which is the Gram matrix's plus 1.
    """

    def __init__(
        self, gram: Gram, columns: Indices, weights: Floats, focus: Indices, n_rows: int = 0
    ) -> None:
        self.gram = gram.uncached  # several threads will use it
        self.columns = columns
        self.weights = weights
        self.mass = weights.sum()

        for_vectors = LANDMARKS_PER_ROOT * math.sqrt(len(columns))
        for_rows = LANDMARKS_PER_ROOT * math.sqrt(n_rows / 2)  # more pay on many rows
        n_landmarks = min(int(max(for_vectors, for_rows)), MAX_LANDMARKS, len(columns))
        self.n_first = int(POWER_SHARE * min(for_vectors, n_landmarks)) + 1

        # The first landmarks, which give the powers, should be like the rows that are scored.
        preferred = evenly(focus, self.n_first)
        n_candidates = int(CANDIDATES_PER_LANDMARK * n_landmarks)
        others = evenly(columns, n_candidates - len(preferred))
        self.landmarks, self.factor = _choose_landmarks(self.gram, preferred, others, n_landmarks)

        # Fewer groups bound |r| more closely, and cost more. A caller may lower their number,
        # until it first asks for `values` or `errors`.
        group_size = GROUP_SIZE_PER_LANDMARK * len(self.landmarks)
        self.n_groups = math.ceil(len(columns) / group_size)

    def values(self, rows: Indices) -> Floats:
        """The estimate of each row's sum."""
        sums = self.gram.product(rows, self.landmarks, self.coefficients)
        # To the textbook kernel with these coefficients, and back with the true ones.
        return sums + (self.coefficients.sum() - self.mass)

    def errors(self, powers: Floats) -> Floats:
        """A bound on the error of `values`, for rows with at most these powers."""
        return powers * self.residual + ROUNDING * np.abs(self.coefficients).sum()

    def likely_errors(self, rows: Indices) -> Floats:
        """A cheap guess at `errors`, as if what is left of the vectors were at right angles."""
        sample = evenly(self.columns[1:], N_PROBED_ROWS)  # from 1, to miss the candidates
        squared_power = np.mean(self.powers(sample, len(self.landmarks)) ** 2)
        likely_residual = math.sqrt(squared_power * self.n_groups * np.sum(self.weights**2))
        return self.powers(rows) * likely_residual

    def powers(self, rows: Indices, n_landmarks: int = 0) -> Floats:
        """The distances from the span of the first landmarks, which are at least those from all.

        With their factor L and a row's kernel values k, its squared power is ``1 - |L^-1 k|**2``.
        """
        landmarks = self.landmarks[: n_landmarks or self.n_first]
        factor = self.factor[: len(landmarks), : len(landmarks)]
        with serial_blas():
            inverse, _ = lapack.dtrtri(factor, lower=True)
        to_coordinates = LinearMap(inverse)

        def squared_powers(part: slice) -> Floats:
            values = self.gram.block(rows[part], landmarks) + 1
            return 1 - squared_norms(to_coordinates(values))

        seconds_per_row = inverse.size * SECONDS_PER_TERM
        squares = in_parts(squared_powers, len(rows), seconds_per_row, POWER_ROWS)
        return np.sqrt(np.maximum(squares, 0.0) + LEAST_SQUARED_POWER)

    @cached_property
    def projections(self) -> Floats:
        """Each group's projection, as a column of orthonormal coordinates in the span."""

        def sums_at_landmarks(columns: Indices, weights: Floats) -> Floats:
            return self.gram.product(self.landmarks, columns, weights) + weights.sum()

        sums = self._for_each_group(sums_at_landmarks)
        with serial_blas():
            return solve_triangular(self.factor, sums.T, lower=True, check_finite=False)

    @cached_property
    def coefficients(self) -> Floats:
        """The whole projection, as weights on the landmarks."""
        projection = self.projections.sum(axis=1)
        with serial_blas():
            return solve_triangular(self.factor, projection, "T", lower=True, check_finite=False)

    @cached_property
    def residual(self) -> float:
        """At least the length of r. By Pythagoras, each group's is what its projection lacks."""

        def squared_length_and_mass(columns: Indices, weights: Floats) -> Floats:
            squared_length = self.gram.quadratic_form(columns, weights) + weights.sum() ** 2
            return np.array([squared_length, np.abs(weights).sum()])

        squared_lengths, masses = self._for_each_group(squared_length_and_mass).T
        squared_residuals = np.maximum(squared_lengths - squared_norms(self.projections.T), 0.0)
        residuals = np.sqrt(squared_residuals + ROUNDING * masses**2)
        return float(RESIDUAL_MARGIN * residuals.sum())

    def _for_each_group(self, function: Callable[[Indices, Floats], Floats]) -> Floats:
        """A row of ``function(columns, weights)`` for each group. They are dealt out like cards."""

        def results(part: slice) -> Floats:
            rows = []
            for group in range(part.start, part.stop):
                members = slice(group, None, self.n_groups)
                rows.append(function(self.columns[members], self.weights[members]))
            return np.array(rows)

        return in_parts(results, self.n_groups, SECONDS_PER_GROUP, size=1)


RIDGE = 1e-10  # the squared length of a landmark's own dimension; far above the rounding
LOW_PRIORITY = 0.1  # a candidate that is not preferred must be ten times as far out to be taken


def _choose_landmarks(
    gram: Gram, preferred: Indices, others: Indices, count: int
) -> tuple[Indices, Floats]:
    """Up to ``count`` landmarks, and the lower Cholesky factor of their kernel matrix.

    Each is the candidate that is farthest from the span so far, times its priority. That is the
    pivoted Cholesky factorisation of the matrix with its rows and columns scaled by the priorities.
    """
    candidates = np.concatenate([preferred, others])
    priorities = np.full(len(candidates), LOW_PRIORITY)
    priorities[: len(preferred)] = 1.0
    K = gram.block(candidates, candidates)
    K += 1
    K[np.diag_indices_from(K)] += RIDGE
    K *= priorities
    K *= priorities[:, None]
    with serial_blas():  # it stops once only the ridge is left
        scaled_factor, pivots, rank, _ = lapack.dpstrf(K.T, RIDGE, lower=True, overwrite_a=True)
    n_chosen = min(rank, count)
    chosen = pivots[:n_chosen] - 1  # LAPACK counts from 1
    factor = np.tril(scaled_factor[:n_chosen, :n_chosen]) / priorities[chosen, None]
    return candidates[chosen], factor


MIN_SURROGATE_COLUMNS = 200_000  # with fewer, all the pairs take little longer than a surrogate
NEGLIGIBLE_SQUARED_RESIDUAL = 1e-7  # below the solver's default tolerance


def quadratic_form(gram: Gram, weights: Floats) -> float:
    """``weights @ K @ weights``; from landmarks where they leave nothing, as with few columns."""
    columns = np.arange(len(gram))
    if len(columns) > MIN_SURROGATE_COLUMNS:
        surrogate = Surrogate(gram, columns, weights, focus=columns[:0])
        if surrogate.residual**2 < NEGLIGIBLE_SQUARED_RESIDUAL:
            projection = surrogate.projections.sum(axis=1)
            return float(np.sum(projection**2) - surrogate.mass**2)
    return gram.quadratic_form(columns, weights)
