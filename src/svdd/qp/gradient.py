"""The gradient, kept current on the active rows and brought up to date on the others when asked.

The search begins in float32, with a running bound on each row's error. Once it is as close as that
can tell, the rows that could break the KKT conditions are made exact.

Rows that the start expects to stay put are *far*. Those of a large sphere remain so while bounds
prove them on their side. No gradient moves by more than the centre does, which is its *drift*.
"""

import math
from typing import NamedTuple

import numpy as np

from svdd.kernels.bounds.surrogate import ROUNDING
from svdd.qp.kkt import kkt_interval
from svdd.qp.problem import Problem
from svdd.qp.screening import EVERY, Ends, Estimates, Screen, can_screen, guesses, in_doubt
from svdd.runtime.arrays import Floats, Indices, Mask

ROUGH_NOISE = 1e-6  # the usual error of a float32 sum, relative to its weights' Euclidean norm


class Shrunk(NamedTuple):
    """Rows set aside together, and the point in the log of moves at which that happened."""

    rows: Indices
    n_moves: int


class LazyGradient:
    """Coefficients ``b`` and their gradient ``values``, which is current on ``active``."""

    def __init__(self, problem: Problem, b: Floats, active: Indices) -> None:
        self.problem, self.b, self.active = problem, b, active
        self.values, self.errors = problem.linear.copy(), np.zeros(len(b))
        self.is_rough, self.last_error = problem.gram.float32 is not None, 0.0
        support, weights = _nonzero(b)
        self.n_support = len(support)
        guessed = guesses(problem, support, weights, active) if len(active) < len(b) else None
        self.is_guessed = guessed is not None  # then the screen bounds the active rows too
        if guessed is None:
            self._add(active, support, weights)
        else:
            self.values[active] = guessed
        self.near, self.is_far = active, np.ones(len(b), bool)
        self.is_far[active] = False
        self.screen: Screen | None = None
        self.drift = 0.0  # since the screen was made
        self.shrunk: list[Shrunk] = []
        self.moves: list[tuple[Indices, Floats]] = []
        # Whether `values` can show that b is optimal.
        self.conclusive = len(active) == len(b) and not self.is_rough

    @property
    def noise(self) -> float:
        """The KKT gap that `values` can resolve. Long moves along a flat optimum keep it high."""
        if not self.is_rough:
            return 0.0
        b = self.b.take(self.active)
        return max(ROUGH_NOISE * math.sqrt(np.einsum("i,i", b, b)), self.last_error)

    @property
    def is_whole(self) -> bool:
        """Whether all the rows are active that are not proven far."""
        is_seen = self.screen is not None or len(self.near) == len(self.b)
        return is_seen and len(self.active) == len(self.near)

    def move(self, rows: Indices, new: Floats) -> bool:
        """Set some coefficients; return whether any changed."""
        places, change = _nonzero(new - self.b[rows])
        self.n_support += int(np.count_nonzero(new) - np.count_nonzero(self.b[rows]))
        self.b[rows], before = new, self.errors[rows].sum()
        self._add(self.active, rows[places], change)
        self.last_error = float(self.errors[rows].sum() - before) / len(rows)
        if self.shrunk:
            self.moves.append((rows[places], change))
        if self.conclusive:
            self.conclusive = len(self.near) == len(self.b) and not self.errors.any()
        return len(places) > 0

    def shrink(self, keep: Mask) -> None:
        """Set aside the active rows outside ``keep``."""
        self.shrunk.append(Shrunk(self.active.compress(~keep), len(self.moves)))
        self.active, self.conclusive = self.active.compress(keep), False

    def restore(self) -> None:
        """Make every row active that could matter. If all were, leave the float32 search too.

        Rows that were set aside pay for each coefficient's net change alone.
        """
        self.is_rough = self.is_rough and not self.is_whole
        change = np.zeros(len(self.near))
        for group in reversed(self.shrunk):
            while len(self.moves) > group.n_moves:
                rows, step = self.moves.pop()
                change[np.searchsorted(self.near, rows)] += step
            places, weights = _nonzero(change)
            self._add(group.rows, self.near[places], weights)
        is_screened = can_screen(self.problem)
        is_final = not self.is_rough and (is_screened or self.problem.gram.float32 is not None)
        if len(self.near) < len(self.b):
            # Far rows are proven against exact values, before the search can end.
            self._admit(self._sharpen() if is_final and is_screened else self._ends(self.near))
        if is_final:
            self._sharpen()
        self.shrunk, self.active, self.conclusive = [], self.near, not self.is_rough

    def _add(self, rows: Indices, columns: Indices, weights: Floats) -> None:
        """Add a product to some values. After the float32 search, exact ones stay exact."""
        if self.problem.gram.float32 is None:
            self.values[rows] += self.problem.gram.product(rows, columns, weights)
            return
        if not self.is_rough:
            is_exact = self.errors[rows] == 0
            exact, rows = rows[is_exact], rows[~is_exact]
            self.values[exact] += self.problem.gram.product(exact, columns, weights)
        if len(rows):
            sums, errors = self.problem.gram.estimate(rows, columns, weights)
            np.add.at(self.values, rows, sums)  # one pass, where += takes three
            np.add.at(self.errors, rows, errors)

    def _admit(self, ends: Ends) -> None:
        """Bring near the far rows that could break the conditions, with current values."""
        problem, b, known = self.problem, self.b, Estimates(self.values, self.errors)
        if self.screen is not None:
            rows, doubt = self._follow_drift(self.screen, ends)
        elif can_screen(problem):
            self.screen, chosen = Screen(problem, b, known), self.is_far | self.is_guessed
            self.errors[chosen] = np.inf
            rows = doubt = self.screen.run(chosen, self.near, ends)
        else:
            rows = doubt = np.flatnonzero(self.is_far)
        if self.screen is not None and problem.gram.float32:  # its bound may be the closer one
            doubt = doubt[self.errors[doubt] >= problem.gram.float32_errors(doubt)]
        sums, self.errors[doubt] = problem.gram.estimate(doubt, *_nonzero(b))
        self.values[doubt], self.is_far[rows] = sums + problem.linear[doubt], False
        self.near = np.flatnonzero(~self.is_far)

    def _follow_drift(self, screen: Screen, ends: Ends) -> tuple[Indices, Indices]:
        """Update the far rows that the drift could reach; return them, and those in doubt."""
        problem, b, near = self.problem, self.b, self.near
        places, step = _nonzero(b[near] - screen.coefficients_of(near))
        moved, rounding = near[places], ROUNDING * np.abs(step).sum() ** 2
        self.drift = math.sqrt(problem.gram.quadratic_form(moved, step) + rounding)
        reach = min(ends) - self.drift, max(ends) + self.drift
        rows = np.flatnonzero(in_doubt(problem, b, EVERY, screen.known, reach) & self.is_far)
        sums, errors = problem.gram.estimate(rows, moved, step)
        current = Estimates(self.values[rows] + sums, self.errors[rows] + errors)
        self.values[rows], self.errors[rows] = current
        left = in_doubt(problem, b, rows, current, ends)
        return rows, screen.left_by_surrogate(rows[left], Estimates(sums[left], errors[left]), ends)

    def _sharpen(self) -> Ends:
        """Make exact each near value that could break the conditions; return `_ends` of those."""
        rows, problem = self.near, self.problem
        b, values = self.b[rows], self.values[rows]
        can_rise, can_fall = b < problem.upper[rows], b > problem.lower[rows]
        needed = can_rise & can_fall
        needed[np.where(can_rise, values, np.inf).argmin()] = True
        needed[np.where(can_fall, values, -np.inf).argmax()] = True
        self._compute(rows[needed])
        known = Estimates(self.values[rows], self.errors[rows])
        ends = self._ends(rows[known.errors == 0])
        self._compute(rows[in_doubt(problem, self.b, rows, known, ends)])
        return ends

    def _ends(self, rows: Indices) -> Ends:
        lower, upper = self.problem.lower[rows], self.problem.upper[rows]
        return kkt_interval(self.b[rows], self.values[rows], lower, upper)

    def _compute(self, rows: Indices) -> None:
        if len(rows := rows[self.errors[rows] > 0]):
            self.values[rows], self.errors[rows] = self.problem.gradient(self.b, rows), 0.0


def _nonzero(values: Floats) -> tuple[Indices, Floats]:
    places = (values != 0).nonzero()[0]
    return places, values[places]
