"""Settle which side of a large sphere most rows are on, without their kernel sums.

Each *stage* narrows the bounds of the rows that are still in doubt, at a higher price than the
last: Jensen's floor, a surrogate on landmarks, and the same with each row's own power.
"""

import math
from typing import NamedTuple

import numpy as np

from svdd.inputs.sampling import evenly
from svdd.kernels import Gram
from svdd.kernels.bounds.jensen import FLOOR_ROWS, SECONDS_PER_FLOOR
from svdd.kernels.bounds.surrogate import Surrogate
from svdd.kernels.origins import trial_rows
from svdd.qp.problem import Problem
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.threads import in_parts

type Ends = tuple[float, float]  # of the gradients that can fall and that can rise

EVERY = slice(None)
MIN_ROWS, FLOAT64_COST = 20_000, 3  # where there is no float32
MIN_SURROGATE_COST = 6000  # for cheaper sums, finding landmarks costs what they save
MIN_GUESSED_COLUMNS = 25_000
N_TRIAL_ROWS = 128
LANDMARK_COST = 4  # the kernel values that a landmark takes, for each support vector


class Estimates(NamedTuple):
    """The gradient on some rows lies within ``errors`` of ``values``."""

    values: Floats
    errors: Floats


def can_screen(problem: Problem) -> bool:
    """Whether it is a large sphere's problem, in a feature space where rows have length 1."""
    kernel = problem.gram.kernel
    is_large = problem.gram.float32 is not None or len(problem) >= MIN_ROWS
    return problem.total > 0 and kernel.radial and not kernel.precomputed and is_large


def _cost(gram: Gram, columns: Indices) -> int:
    """Of one row's sum, in float32 values."""
    return len(columns) * (FLOAT64_COST if gram.float32 is None else 1)


def in_doubt(
    problem: Problem, b: Floats, rows: Indices | slice, known: Estimates, ends: Ends
) -> Mask:
    """The rows that could break the KKT conditions among those whose gradients have these ends."""
    b, (values, errors) = b[rows], known
    could_rise = (b < problem.upper[rows]) & (values - errors <= max(ends))
    return could_rise | (b > problem.lower[rows]) & (values + errors >= min(ends))


class Screen:
    """Bounds on the gradient of the coefficients ``b``, which it writes into ``known``."""

    def __init__(self, problem: Problem, b: Floats, known: Estimates) -> None:
        self.problem, self.b, self.known = problem, b, known
        self.support = np.flatnonzero(b != 0)
        self.weights = b[self.support]
        self.surrogate: Surrogate | None = None

    def run(self, chosen: Mask, focus: Indices, ends: Ends) -> Indices:
        """Bound the ``chosen`` rows, and return those that are left in doubt."""
        rows = self._left_by_floor(chosen, ends)
        gram, support = self.problem.gram, self.support
        cost = _cost(gram, support)
        if cost < MIN_SURROGATE_COST or len(rows) < len(support) / 2:
            return rows
        surrogate = Surrogate(gram, support, self.weights, focus, len(rows))
        trial = evenly(rows, N_TRIAL_ROWS)
        values = gram.estimate(trial, support, self.weights)[0] + self.problem.linear[trial]
        errors, most = surrogate.likely_errors(trial), surrogate.n_groups

        def saving(n_groups: int) -> float:
            """The sums that the trial says would be spared, less the surrogate's own work."""
            likely = Estimates(values, errors * math.sqrt(n_groups / most))
            settled = len(rows) * np.mean(~in_doubt(self.problem, self.b, trial, likely, ends))
            each_vector = LANDMARK_COST * len(surrogate.landmarks) + len(support) / n_groups / 2
            return float(settled * cost - FLOAT64_COST * len(support) * each_vector)

        surrogate.n_groups = max((most >> k for k in range(most.bit_length())), key=saving)
        if saving(surrogate.n_groups) < 0:
            return rows
        self.surrogate = surrogate
        return self.left_by_surrogate(rows, Estimates(*np.zeros((2, len(rows)))), ends)

    def left_by_surrogate(self, rows: Indices, change: Estimates, ends: Ends) -> Indices:
        """``change`` is what has been added to the gradient since the screen was made."""
        if self.surrogate is None:
            return rows
        surrogate, sums = self.surrogate, self.surrogate.values(rows) + change.values
        errors = surrogate.errors(np.ones(len(rows))) + change.errors
        left = self._narrow(rows, sums, errors, ends)
        errors = surrogate.errors(surrogate.powers(rows[left])) + change.errors[left]
        return rows[left][self._narrow(rows[left], sums[left], errors, ends)]

    def coefficients_of(self, rows: Indices) -> Floats:
        """As they were when the screen was made."""
        places = np.searchsorted(self.support[:-1], rows)
        return np.where(self.support[places] == rows, self.weights[places], 0.0)

    def _left_by_floor(self, chosen: Mask, ends: Ends) -> Indices:
        problem, is_left = self.problem, chosen.copy()
        inner = np.flatnonzero(chosen & (self.b == problem.lower))
        floor = problem.gram.floor(inner, self.support, self.weights, max(ends), problem.linear)
        # No kernel value is above 0, so only negative terms raise a sum.
        ceiling = -self.weights[self.weights < 0].sum()

        def narrow(some: slice) -> Mask:
            assert floor is not None
            floors = floor(inner[some])
            return self._narrow(inner[some], (ceiling + floors) / 2, (ceiling - floors) / 2, ends)

        if floor:
            is_left[inner] = in_parts(narrow, len(inner), SECONDS_PER_FLOOR, FLOOR_ROWS)
        return np.flatnonzero(is_left)

    def _narrow(self, rows: Indices, sums: Floats, errors: Floats, ends: Ends) -> Mask:
        found = Estimates(sums + self.problem.linear[rows], errors)
        self.known.values[rows], self.known.errors[rows] = found
        return in_doubt(self.problem, self.b, rows, found, ends)


def guesses(problem: Problem, support: Indices, weights: Floats, rows: Indices) -> Floats | None:
    """The gradient from landmarks, without a bound, if that is faster than float32 and as close."""
    gram = problem.gram
    if gram.float32 is None or not can_screen(problem) or len(support) < MIN_GUESSED_COLUMNS:
        return None
    surrogate, trial = Surrogate(gram, support, weights, rows), rows[trial_rows(len(rows))]
    if np.median(surrogate.likely_errors(trial)) > np.median(gram.float32_errors(trial)):
        return None
    return surrogate.values(rows) + problem.linear[rows]


def ranking(problem: Problem, columns: Indices, weights: Floats, offset: float) -> Floats:
    """About the gradient of these coefficients near ``offset``, and elsewhere on its side."""
    gram, linear, rows = problem.gram, problem.linear, np.arange(len(problem))
    if not can_screen(problem):
        return gram.estimate(rows, columns, weights)[0] + linear
    values = np.empty(len(rows))
    if floor := gram.floor(rows, columns, weights, offset, linear):

        def left_by_floor(some: slice) -> Indices:
            floors = floor(rows[some]) + linear[some]
            values[some] = floors + 1  # even a floor just above it belongs to a row well above
            return rows[some][floors <= offset]

        rows = in_parts(left_by_floor, len(rows), SECONDS_PER_FLOOR, FLOOR_ROWS)
    if _cost(gram, columns) > MIN_SURROGATE_COST / 3 and len(rows) > N_TRIAL_ROWS:
        values[rows] = Surrogate(gram, columns, weights, rows).values(rows) + linear[rows]
        gaps = np.abs(values[rows] - offset)
        trial = rows[np.argpartition(gaps, N_TRIAL_ROWS)[:N_TRIAL_ROWS]]
        misses = np.abs(gram.product(trial, columns, weights) + linear[trial] - values[trial])
        rows = rows[gaps < misses.max()]  # where its ranking cannot be believed
    values[rows] = gram.estimate(rows, columns, weights)[0] + linear[rows]
    return values
