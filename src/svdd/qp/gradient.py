"""The gradient, kept exact on the active rows and brought up to date on the others when asked."""

from typing import NamedTuple

import numpy as np

from svdd.qp.problem import Problem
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
        self.values[active] = problem.gradient(b, active)
        self.unseen = np.delete(np.arange(len(b)), active)  # no gradient has been computed yet
        self.shelves: list[Shelf] = []
        self.moves: list[tuple[Indices, Floats]] = []

    @property
    def complete(self) -> bool:
        return len(self.active) == len(self.b)

    def move(self, rows: Indices, new: Floats) -> bool:
        """Set some coefficients; return whether any changed."""
        change = new - self.b[rows]
        moved, change = rows[change != 0], change[change != 0]
        self.b[rows] = new
        self.values[self.active] += self.problem.gram.product(self.active, moved, change)
        if self.shelves:
            self.moves.append((moved, change))
        return len(moved) > 0

    def shrink(self, keep: Mask) -> None:
        """Set aside the active rows outside ``keep``."""
        self.shelves.append(Shelf(self.active[~keep], len(self.moves)))
        self.active = self.active[keep]

    def restore(self) -> None:
        """Make every row active. A shelf pays for each coefficient's net change alone."""
        change = np.zeros(len(self.b))
        for shelf in reversed(self.shelves):
            while len(self.moves) > shelf.n_moves:
                rows, step = self.moves.pop()
                change[rows] += step
            moved = np.flatnonzero(change)
            self.values[shelf.rows] += self.problem.gram.product(shelf.rows, moved, change[moved])
        self.values[self.unseen] = self.problem.gradient(self.b, self.unseen)
        self.shelves, self.unseen = [], self.unseen[:0]
        self.active = np.arange(len(self.b))
