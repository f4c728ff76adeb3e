"""Settle which side of a large sphere most rows are on, without their kernel sums.

Each stage narrows the bounds of the rows that are still in doubt, at a higher price than the last:
Jensen's floor, a surrogate on landmarks, and the same with each row's own power function.
"""

import math

import numpy as np

from svdd.inputs.sampling import evenly
from svdd.kernels import Gram
from svdd.kernels.bounds.jensen import FLOOR_ROWS, SECONDS_PER_FLOOR
from svdd.kernels.bounds.surrogate import Surrogate
from svdd.kernels.origins import trial_rows
from svdd.qp.problem import Estimates, Problem
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.threads import in_parts

# The largest gradient that can fall and the smallest that can rise, in either order.
type Interval = tuple[float, float]

MIN_ROWS = 20_000  # from which screening pays where there is no float32
# Costs are counted in float32 kernel values.
FLOAT64_COST = 3
LANDMARK_COST = 4  # the float64 values that a landmark takes, for each support vector
MIN_SURROGATE_COST = 6000  # for cheaper sums, finding landmarks costs what they save
MIN_GUESSED_COLUMNS = 25_000  # shorter sums are as fast in float32
N_TRIAL_ROWS = 128  # enough to tell the share of rows that a surrogate would settle


def can_screen(problem: Problem) -> bool:
    """Whether it is a large sphere's problem, in a feature space where rows have length 1."""
    kernel = problem.gram.kernel
    is_large = problem.gram.float32 is not None or len(problem) >= MIN_ROWS
    return problem.total > 0 and kernel.radial and not kernel.precomputed and is_large


def _cost_of_sum(gram: Gram, columns: Indices) -> int:
    """For one row."""
    return len(columns) * (FLOAT64_COST if gram.float32 is None else 1)


def in_doubt(
    problem: Problem, b: Floats, rows: Indices | slice, known: Estimates, interval: Interval
) -> Mask:
    """Which of ``rows`` could break the KKT conditions, beside rows that span this interval."""
    b = b[rows]
    could_rise = (b < problem.upper[rows]) & (known.values - known.errors <= max(interval))
    could_fall = (b > problem.lower[rows]) & (known.values + known.errors >= min(interval))
    return could_rise | could_fall


class Screen:
    """Bounds on the gradient of the coefficients ``b``, which it writes into ``known``."""

    def __init__(self, problem: Problem, b: Floats, known: Estimates) -> None:
        self.problem = problem
        self.b = b
        self.known = known
        self.support = np.flatnonzero(b != 0)
        self.weights = b[self.support]
        self.surrogate: Surrogate | None = None

    def run(self, is_chosen: Mask, focus: Indices, interval: Interval) -> Indices:
        """Bound the chosen rows, and return those that are left in doubt.

        The bounds are tightest around the rows in ``focus``.
        """
        rows = self._left_by_floor(is_chosen, interval)
        self.surrogate = self._surrogate_if_it_pays(rows, focus, interval)
        no_change = Estimates(np.zeros(len(rows)), np.zeros(len(rows)))
        return self.left_by_surrogate(rows, no_change, interval)

    def left_by_surrogate(self, rows: Indices, change: Estimates, interval: Interval) -> Indices:
        """Those of ``rows`` that stay in doubt, after ``change`` since the screen was made."""
        surrogate = self.surrogate
        if surrogate is None:
            return rows
        sums = surrogate.values(rows) + change.values
        worst_errors = surrogate.errors(np.ones(len(rows))) + change.errors
        is_left = self._record(rows, sums, worst_errors, interval)

        rows = rows[is_left]
        own_errors = surrogate.errors(surrogate.powers(rows)) + change.errors[is_left]
        return rows[self._record(rows, sums[is_left], own_errors, interval)]

    def coefficients_of(self, rows: Indices) -> Floats:
        """As they were when the screen was made."""
        places = np.searchsorted(self.support[:-1], rows)
        return np.where(self.support[places] == rows, self.weights[places], 0.0)

    def _left_by_floor(self, is_chosen: Mask, interval: Interval) -> Indices:
        """The chosen rows, less those that Jensen's floor shows to be well inside."""
        problem = self.problem
        inner = np.flatnonzero(is_chosen & (self.b == problem.lower))
        floor = problem.gram.floor(inner, self.support, self.weights, max(interval), problem.linear)
        if floor is None:
            return np.flatnonzero(is_chosen)
        # No kernel value is above 0, so only negative terms raise a sum.
        ceiling = -self.weights[self.weights < 0].sum()

        def stay_in_doubt(part: slice) -> Mask:
            floors = floor(inner[part])
            middles = (ceiling + floors) / 2
            half_widths = (ceiling - floors) / 2
            return self._record(inner[part], middles, half_widths, interval)

        is_left = is_chosen.copy()
        is_left[inner] = in_parts(stay_in_doubt, len(inner), SECONDS_PER_FLOOR, FLOOR_ROWS)
        return np.flatnonzero(is_left)

    def _surrogate_if_it_pays(
        self, rows: Indices, focus: Indices, interval: Interval
    ) -> Surrogate | None:
        """A surrogate with the number of groups that a trial on a few ``rows`` finds best."""
        problem = self.problem
        n_support = len(self.support)
        cost_of_sum = _cost_of_sum(problem.gram, self.support)
        if cost_of_sum < MIN_SURROGATE_COST or len(rows) < n_support / 2:
            return None

        surrogate = Surrogate(problem.gram, self.support, self.weights, focus, len(rows))
        trial = evenly(rows, N_TRIAL_ROWS)
        sums, _ = problem.gram.estimate(trial, self.support, self.weights)
        values = sums + problem.linear[trial]
        errors = surrogate.likely_errors(trial)
        most_groups = surrogate.n_groups

        def saving(n_groups: int) -> float:
            """The sums that the trial says would be spared, less the surrogate's own work."""
            likely = Estimates(values, errors * math.sqrt(n_groups / most_groups))
            n_settled = len(rows) * np.mean(~in_doubt(problem, self.b, trial, likely, interval))
            for_landmarks = LANDMARK_COST * len(surrogate.landmarks)
            for_group = n_support / n_groups / 2
            own_cost = FLOAT64_COST * n_support * (for_landmarks + for_group)
            return float(n_settled * cost_of_sum - own_cost)

        halvings = [most_groups // 2**k for k in range(most_groups.bit_length())]
        surrogate.n_groups = max(halvings, key=saving)
        return surrogate if saving(surrogate.n_groups) >= 0 else None

    def _record(self, rows: Indices, sums: Floats, errors: Floats, interval: Interval) -> Mask:
        """Write down these bounds on the rows' kernel sums, and tell which rows stay in doubt."""
        found = Estimates(sums + self.problem.linear[rows], errors)
        self.known.values[rows] = found.values
        self.known.errors[rows] = found.errors
        return in_doubt(self.problem, self.b, rows, found, interval)


def guesses(problem: Problem, support: Indices, weights: Floats, rows: Indices) -> Floats | None:
    """The gradient from landmarks, without a bound, if that is faster than float32 and as close."""
    gram = problem.gram
    if gram.float32 is None or not can_screen(problem) or len(support) < MIN_GUESSED_COLUMNS:
        return None
    surrogate = Surrogate(gram, support, weights, rows)
    trial = rows[trial_rows(len(rows))]
    if np.median(surrogate.likely_errors(trial)) > np.median(gram.float32_errors(trial)):
        return None
    return surrogate.values(rows) + problem.linear[rows]


def ranking(problem: Problem, columns: Indices, weights: Floats, offset: float) -> Floats:
    """About the gradient of these coefficients near ``offset``, and elsewhere on its side."""
    gram = problem.gram
    linear = problem.linear
    values = np.empty(len(problem))
    rows = np.arange(len(problem))  # those that still need a value
    if can_screen(problem):
        rows = _rank_by_floor(problem, columns, weights, offset, values)
        # A surrogate pays sooner here than in a screen, since it needs no bound.
        is_dear = _cost_of_sum(gram, columns) > MIN_SURROGATE_COST / 3
        if is_dear and len(rows) > N_TRIAL_ROWS:
            values[rows] = Surrogate(gram, columns, weights, rows).values(rows) + linear[rows]
            distances = np.abs(values[rows] - offset)
            closest = rows[np.argpartition(distances, N_TRIAL_ROWS)[:N_TRIAL_ROWS]]
            exact = gram.product(closest, columns, weights) + linear[closest]
            worst_miss = np.abs(exact - values[closest]).max()
            rows = rows[distances < worst_miss]  # where its ranking cannot be believed
    sums, _ = gram.estimate(rows, columns, weights)
    values[rows] = sums + linear[rows]
    return values


def _rank_by_floor(
    problem: Problem, columns: Indices, weights: Floats, offset: float, values: Floats
) -> Indices:
    """Fill ``values`` where Jensen's floor is above ``offset``, and return the other rows."""
    rows = np.arange(len(problem))
    floor = problem.gram.floor(rows, columns, weights, offset, problem.linear)
    if floor is None:
        return rows

    def left_by_floor(part: slice) -> Indices:
        floors = floor(rows[part]) + problem.linear[part]
        values[part] = floors + 1  # even a floor just above it belongs to a row well above
        return rows[part][floors <= offset]

    return in_parts(left_by_floor, len(rows), SECONDS_PER_FLOOR, FLOOR_ROWS)
