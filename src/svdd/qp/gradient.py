"""The gradient, kept exact on the active rows and brought up to date on the others when asked."""

from typing import NamedTuple

import numpy as np

from svdd.qp.kkt import kkt_interval
from svdd.qp.problem import Problem
from svdd.qp.screening import Sketch, can_screen
from svdd.runtime.arrays import Floats, Indices, Mask


class Shelf(NamedTuple):
    """Rows set aside together, and the point in the log of moves at which that happened."""

    rows: Indices
    n_moves: int


class LazyGradient:
    """Coefficients ``b`` and their gradient ``values``, which is current on ``active``."""

    def __init__(self, problem: Problem, b: Floats, active: Indices) -> None:
        self.problem, self.b, self.active = problem, b.copy(), active
        self.values = np.zeros(len(b))
        self.errors = np.zeros(len(b))  # how far off the values of screened rows may be
        self._compute(active)
        self.unseen = np.delete(np.arange(len(b)), active)  # no gradient has been computed yet
        self.shelves: list[Shelf] = []
        self.moves: list[tuple[Indices, Floats]] = []
        self.conclusive = len(active) == len(b)  # whether `values` can show that b is optimal

    def move(self, rows: Indices, new: Floats) -> bool:
        """Set some coefficients; return whether any changed."""
        change = new - self.b[rows]
        moved, change = rows[change != 0], change[change != 0]
        self.b[rows] = new
        self.values[self.active] += self.problem.gram.product(self.active, moved, change)
        if self.shelves:
            self.moves.append((moved, change))
        self.conclusive = self.conclusive and not self.errors.any()
        return len(moved) > 0

    def shrink(self, keep: Mask) -> None:
        """Set aside the active rows outside ``keep``."""
        self.shelves.append(Shelf(self.active[~keep], len(self.moves)))
        self.active, self.conclusive = self.active[keep], False

    def restore(self) -> None:
        """Make every row active. A shelf pays for each coefficient's net change alone."""
        change = np.zeros(len(self.b))
        for shelf in reversed(self.shelves):
            while len(self.moves) > shelf.n_moves:
                rows, step = self.moves.pop()
                change[rows] += step
            moved = np.flatnonzero(change)
            self.values[shelf.rows] += self.problem.gram.product(shelf.rows, moved, change[moved])
        self._meet_unseen()
        self._sharpen()
        self.shelves, self.active, self.conclusive = [], np.arange(len(self.b)), True

    def _meet_unseen(self) -> None:
        problem, b, rows = self.problem, self.b, self.unseen
        self.unseen = rows[:0]
        if len(rows) > np.count_nonzero(b) and can_screen(problem, b):
            self._compute(rows[b[rows] != 0])
            rows, sketch = rows[b[rows] == 0], Sketch(problem, b, self.values)
            if sketch.pays(rows, self.values[b > 0].max()):
                self.values[rows], self.errors[rows] = sketch.gradient(rows)
                return
        self._compute(rows)

    def _sharpen(self) -> None:
        """Replace each estimate that could break the KKT conditions by the exact value.

        Updates are exact, so an estimate's error bound holds however the coefficients move.
        """
        if not self.errors.any():
            return
        problem, exact = self.problem, self.errors == 0
        top, bottom = kkt_interval(
            self.b[exact], self.values[exact], problem.lower[exact], problem.upper[exact]
        )
        could_rise = (self.b < problem.upper) & (self.values - self.errors <= max(top, bottom))
        could_fall = (self.b > problem.lower) & (self.values + self.errors >= min(top, bottom))
        self._compute(np.flatnonzero((could_rise | could_fall | (self.b != 0)) & ~exact))

    def _compute(self, rows: Indices) -> None:
        self.values[rows], self.errors[rows] = self.problem.gradient(self.b, rows), 0.0
