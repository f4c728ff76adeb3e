"""Settle which side of a large sphere most rows are on, without their kernel sums.

Each *stage* narrows the bounds of the rows that are still in doubt, at a higher price than the
last: Jensen's floor, a surrogate on landmarks, and the same with each row's own power.
"""

import math
from typing import NamedTuple

import numpy as np

from svdd.kernels.jensen import FLOOR_ROWS, SECONDS_PER_FLOOR
from svdd.kernels.origins import trial_rows
from svdd.kernels.surrogate import Surrogate, count_landmarks
from svdd.qp.problem import Problem
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.threads import in_parts

EVERY = slice(None)
MIN_SURROGATE_COLUMNS = 6000  # with fewer support vectors, finding landmarks costs what they save
N_TRIAL_ROWS = 128
POWER_LANDMARKS = 1.2  # times the root of the number of support vectors
MIN_SETTLED_SHARE = 0.15  # that the power must settle of a trial's rows
MISTRUST = 2.0  # times the largest error in a trial: where a surrogate's ranking is not believed


class Estimates(NamedTuple):
    """The gradient on some rows lies within ``errors`` of ``values``."""

    values: Floats
    errors: Floats


def can_screen(problem: Problem) -> bool:
    """Whether it is a sphere's problem with a Gaussian kernel, and large enough for float32."""
    return problem.total > 0 and problem.gram.rough is not None


def in_doubt(
    problem: Problem, b: Floats, rows: Indices | slice, known: Estimates, ends: tuple[float, float]
) -> Mask:
    """The rows that could break the KKT conditions among those whose gradients have these ends."""
    b, (values, errors) = b[rows], known
    could_rise = (b < problem.upper[rows]) & (values - errors <= max(ends))
    return could_rise | (b > problem.lower[rows]) & (values + errors >= min(ends))


def screen(
    problem: Problem, b: Floats, chosen: Mask, known: Estimates, ends: tuple[float, float]
) -> Indices:
    """Write bounds for the ``chosen`` rows into ``known``, and return those left in doubt."""
    gram, columns = problem.gram, np.flatnonzero(b != 0)

    def is_open(rows: Indices, sums: Floats, errors: Floats) -> Mask:
        return in_doubt(problem, b, rows, Estimates(sums + problem.linear[rows], errors), ends)

    def narrow(rows: Indices, sums: Floats, errors: Floats) -> Mask:
        known.values[rows], known.errors[rows] = sums + problem.linear[rows], errors
        return is_open(rows, sums, errors)

    inner, is_left = np.flatnonzero(chosen & (b == problem.lower)), chosen.copy()
    if floor := gram.floor(inner, columns, b[columns], max(ends) - problem.linear):
        ceiling = -b[b < 0].sum()  # no kernel value is above 0, so only negative terms raise a sum

        def left_by_floor(some: slice) -> Mask:
            floors = floor(inner[some])
            return narrow(inner[some], (ceiling + floors) / 2, (ceiling - floors) / 2)

        is_left[inner] = in_parts(left_by_floor, len(inner), SECONDS_PER_FLOOR, FLOOR_ROWS)
    doubt = np.flatnonzero(is_left)
    if len(columns) < MIN_SURROGATE_COLUMNS or len(doubt) < len(columns) / 2:
        return doubt

    surrogate = Surrogate(gram, columns, b[columns], count_landmarks(len(columns)))
    sums = surrogate.values(doubt)
    is_left = narrow(doubt, sums, surrogate.errors(doubt))
    doubt, sums = doubt[is_left], sums[is_left]
    if len(doubt) < N_TRIAL_ROWS:
        return doubt
    count, trial = int(POWER_LANDMARKS * math.sqrt(len(columns))), trial_rows(len(doubt))
    is_left = is_open(doubt[trial], sums[trial], surrogate.errors(doubt[trial], count))
    if np.mean(~is_left) < MIN_SETTLED_SHARE:
        return doubt
    return doubt[narrow(doubt, sums, surrogate.errors(doubt, count))]


def ranking(problem: Problem, columns: Indices, weights: Floats, offset: float) -> Floats:
    """About the gradient of these coefficients near ``offset``, and elsewhere on its side."""
    gram, rows, sums = problem.gram, np.arange(len(problem)), np.empty(len(problem))
    if can_screen(problem):
        levels = offset - problem.linear
        if floor := gram.floor(rows, columns, weights, levels):
            sums = in_parts(
                lambda some: floor(rows[some]), len(rows), SECONDS_PER_FLOOR, FLOOR_ROWS
            )
            rows = np.flatnonzero(sums <= levels)
            sums += 1  # a floor just above the level belongs to a row that is well above it
        if len(columns) > MIN_SURROGATE_COLUMNS / 3 and len(rows) > N_TRIAL_ROWS:
            sums[rows] = Surrogate(gram, columns, weights, count_landmarks(len(columns))).values(
                rows
            )
            gaps = np.abs(sums[rows] - levels[rows])
            trial = rows[np.argpartition(gaps, N_TRIAL_ROWS)[:N_TRIAL_ROWS]]
            misses = np.abs(gram.product(trial, columns, weights) - sums[trial])
            rows = rows[gaps < MISTRUST * misses.max()]
    sums[rows] = gram.estimate(rows, columns, weights)[0]
    return np.add(sums, problem.linear, out=sums)
