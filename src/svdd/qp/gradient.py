"""The gradient, kept current on the active rows and brought up to date on the others when asked.

The rows fall into three groups.

- *Active* rows have a current gradient after every move.
- *Shrunk* rows were active, and have been set aside. They catch up from a log of the moves. The
  active and the shrunk rows together are the *near* ones.
- *Far* rows are those that the start expects to stay put. On a large sphere they remain far while
  bounds prove them on their side. No gradient moves by more than the centre does: its *drift*.

The search begins in float32, with a running bound on each row's error. Once it is as close as that
can tell, the rows that could break the KKT conditions are made exact.
"""

import math
from typing import NamedTuple

import numpy as np

from svdd.kernels.bounds.surrogate import ROUNDING
from svdd.qp.kkt import kkt_interval
from svdd.qp.problem import Estimates, Problem
from svdd.qp.screening import Interval, Screen, can_screen, guesses, in_doubt
from svdd.runtime.arrays import Floats, Indices, Mask

# What a search's float32 sums are usually off by in the end, relative to the Euclidean norm of the
# coefficients. Steps that narrow the gap further would be taken again on the exact values.
FLOAT32_NOISE = 3e-5


class Move(NamedTuple):
    """A change of some coefficients."""

    rows: Indices
    changes: Floats


class Shrunk(NamedTuple):
    """Rows set aside together, and the length that the log of moves had then."""

    rows: Indices
    n_moves: int


class LazyGradient:
    """Coefficients ``b`` and their gradient ``values``, which is current on ``active``."""

    def __init__(self, problem: Problem, b: Floats, active: Indices) -> None:
        self.problem = problem
        self.b = b
        self.values = problem.linear.copy()
        self.errors = np.zeros(len(b))  # bounds on those of `values`

        self.active = active
        self.near = active
        self.is_far = np.ones(len(b), bool)
        self.is_far[active] = False
        self.shrunk: list[Shrunk] = []
        self.moves: list[Move] = []
        self.screen: Screen | None = None
        self.drift = 0.0  # since the screen was made

        self.has_float32 = problem.gram.float32 is not None
        self.in_float32 = self.has_float32  # whether the search is still in its first phase
        self.last_move_error = 0.0  # what it added to the errors of the rows that moved
        # Whether `values` can show that b is optimal.
        self.is_conclusive = len(active) == len(b) and not self.in_float32

        support, weights = _nonzero(b)
        self.n_support = len(support)
        guessed = guesses(problem, support, weights, active) if len(active) < len(b) else None
        self.is_guessed = guessed is not None  # then the screen must bound the active rows too
        if guessed is None:
            self._add_product(active, support, weights)
        else:
            self.values[active] = guessed

    @property
    def noise(self) -> float:
        """The KKT gap that `values` can resolve. Long moves along a flat optimum keep it high."""
        if not self.in_float32:
            return 0.0
        b = self.b.take(self.active)
        norm = math.sqrt(np.einsum("i,i", b, b))  # without BLAS, whose threads would spin
        return max(FLOAT32_NOISE * norm, self.last_move_error)

    @property
    def is_whole(self) -> bool:
        """Whether all the rows are active that are not proven far."""
        are_all_seen = self.screen is not None or len(self.near) == len(self.b)
        return are_all_seen and len(self.active) == len(self.near)

    def move(self, rows: Indices, new: Floats) -> bool:
        """Set some coefficients; return whether any changed."""
        old = self.b[rows]
        places, changes = _nonzero(new - old)
        self.b[rows] = new
        self.n_support += int(np.count_nonzero(new) - np.count_nonzero(old))

        errors_before = self.errors[rows].sum()
        self._add_product(self.active, rows[places], changes)
        self.last_move_error = float(self.errors[rows].sum() - errors_before) / len(rows)
        if self.shrunk:
            self.moves.append(Move(rows[places], changes))
        if self.is_conclusive:
            self.is_conclusive = len(self.near) == len(self.b) and not self.errors.any()
        return len(places) > 0

    def shrink(self, is_kept: Mask) -> None:
        """Set aside the active rows that are not kept."""
        self.shrunk.append(Shrunk(self.active.compress(~is_kept), len(self.moves)))
        self.active = self.active.compress(is_kept)
        self.is_conclusive = False

    def restore(self) -> None:
        """Make every row active that could matter. If all were, leave the float32 search too."""
        if self.is_whole:
            self.in_float32 = False
        self._catch_up_shrunk()

        is_screened = can_screen(self.problem)
        has_errors = is_screened or self.has_float32
        must_be_exact = has_errors and not self.in_float32
        if len(self.near) < len(self.b):
            if must_be_exact and is_screened:
                # Far rows are proven against exact values, before the search can end.
                interval = self._make_doubtful_exact()
            else:
                interval = self._interval(self.near)
            self._admit_far(interval)
        if must_be_exact:
            self._make_doubtful_exact()
        self.active = self.near
        self.is_conclusive = not self.in_float32

    def final_errors(self) -> Floats:
        """The errors, in which the far rows are charged for the drift. Call it once, at the end."""
        if self.drift:
            np.add(self.errors, self.drift, out=self.errors, where=self.is_far)
        return self.errors

    def _catch_up_shrunk(self) -> None:
        """Give each shrunk group the coefficients' net change since it was set aside."""
        net_change = np.zeros(len(self.near))
        while self.shrunk:
            group = self.shrunk.pop()
            while len(self.moves) > group.n_moves:
                move = self.moves.pop()
                net_change[np.searchsorted(self.near, move.rows)] += move.changes
            places, changes = _nonzero(net_change)
            self._add_product(group.rows, self.near[places], changes)

    def _add_product(self, rows: Indices, columns: Indices, weights: Floats) -> None:
        """Add a kernel sum to some values. After the float32 search, exact ones stay exact."""
        gram = self.problem.gram
        if not self.has_float32:
            self.values[rows] += gram.product(rows, columns, weights)
            return
        if not self.in_float32:
            is_exact = self.errors[rows] == 0
            exact = rows[is_exact]
            self.values[exact] += gram.product(exact, columns, weights)
            rows = rows[~is_exact]
        if len(rows):
            sums, errors = gram.estimate(rows, columns, weights)
            np.add.at(self.values, rows, sums)  # one pass, where += takes three
            np.add.at(self.errors, rows, errors)

    def _admit_far(self, interval: Interval) -> None:
        """Bring near the far rows that could break the conditions, with current values."""
        problem = self.problem
        if self.screen is not None:
            admitted, doubtful = self._follow_drift(self.screen, interval)
        elif can_screen(problem):
            self.screen = Screen(problem, self.b, Estimates(self.values, self.errors))
            is_unknown = self.is_far | self.is_guessed
            self.errors[is_unknown] = np.inf
            doubtful = self.screen.run(is_unknown, self.near, interval)
            admitted = doubtful
        else:
            doubtful = np.flatnonzero(self.is_far)
            admitted = doubtful
        if self.screen is not None and self.has_float32:  # the screen's bound may be the closer
            doubtful = doubtful[self.errors[doubtful] >= problem.gram.float32_errors(doubtful)]

        sums, errors = problem.gram.estimate(doubtful, *_nonzero(self.b))
        self.values[doubtful] = sums + problem.linear[doubtful]
        self.errors[doubtful] = errors
        self.is_far[admitted] = False
        self.near = np.flatnonzero(~self.is_far)

    def _follow_drift(self, screen: Screen, interval: Interval) -> tuple[Indices, Indices]:
        """Update the far rows that the drift could reach; return them, and those still in doubt."""
        problem = self.problem
        places, changes = _nonzero(self.b[self.near] - screen.coefficients_of(self.near))
        moved = self.near[places]
        rounding = ROUNDING * np.abs(changes).sum() ** 2
        self.drift = math.sqrt(problem.gram.quadratic_form(moved, changes) + rounding)

        reach = (min(interval) - self.drift, max(interval) + self.drift)
        is_reached = in_doubt(problem, self.b, slice(None), screen.known, reach)
        rows = np.flatnonzero(is_reached & self.is_far)
        sums, errors = problem.gram.estimate(rows, moved, changes)
        self.values[rows] += sums
        self.errors[rows] += errors

        is_doubtful = self._in_doubt(rows, interval)
        change = Estimates(sums[is_doubtful], errors[is_doubtful])
        return rows, screen.left_by_surrogate(rows[is_doubtful], change, interval)

    def _make_doubtful_exact(self) -> Interval:
        """Make exact each near value that could break the conditions. Return their interval."""
        rows = self.near
        b = self.b[rows]
        values = self.values[rows]
        can_rise = b < self.problem.upper[rows]
        can_fall = b > self.problem.lower[rows]

        # The free rows and the two extremes fix an interval, which settles most other rows.
        is_needed = can_rise & can_fall
        is_needed[np.where(can_rise, values, np.inf).argmin()] = True
        is_needed[np.where(can_fall, values, -np.inf).argmax()] = True
        self._make_exact(rows[is_needed])
        interval = self._interval(rows[self.errors[rows] == 0])
        self._make_exact(rows[self._in_doubt(rows, interval)])
        return interval

    def _make_exact(self, rows: Indices) -> None:
        inexact = rows[self.errors[rows] > 0]
        if len(inexact):
            self.values[inexact] = self.problem.gradient(self.b, inexact)
            self.errors[inexact] = 0.0

    def _in_doubt(self, rows: Indices, interval: Interval) -> Mask:
        known = Estimates(self.values[rows], self.errors[rows])
        return in_doubt(self.problem, self.b, rows, known, interval)

    def _interval(self, rows: Indices) -> Interval:
        lower = self.problem.lower[rows]
        upper = self.problem.upper[rows]
        return kkt_interval(self.b[rows], self.values[rows], lower, upper)


def _nonzero(values: Floats) -> tuple[Indices, Floats]:
    """The places of the values that are not zero, and those values."""
    places = (values != 0).nonzero()[0]
    return places, values[places]
