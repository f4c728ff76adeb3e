"""The gradient, kept current on the active rows and brought up to date on the others when asked.

The search begins *rough*, with float32 products and a running bound on each row's error. Once it
is as close as they can tell, the rows that could break the KKT conditions are made exact.
"""

from typing import NamedTuple

import numpy as np

from svdd.qp.kkt import kkt_interval
from svdd.qp.problem import Problem
from svdd.qp.screening import Sketch, can_screen
from svdd.runtime.arrays import Floats, Indices, Mask

ROUGH_NOISE = 1e-6  # the usual error of a float32 sum, relative to its weights' Euclidean norm


class Shelf(NamedTuple):
    """Rows set aside together, and the point in the log of moves at which that happened."""

    rows: Indices
    n_moves: int


class LazyGradient:
    """Coefficients ``b`` and their gradient ``values``, which is current on ``active``."""

    def __init__(self, problem: Problem, b: Floats, active: Indices) -> None:
        self.problem, self.b, self.active = problem, b.copy(), active
        self.values, self.errors = problem.linear.copy(), np.zeros(len(b))
        self.is_rough, self.last_error = problem.gram.rough is not None, 0.0
        self._add(active, *_nonzero(b))
        # The rows for which no gradient has been computed yet.
        self.unseen = (np.bincount(active, minlength=len(b)) == 0).nonzero()[0]
        self.shelves: list[Shelf] = []
        self.moves: list[tuple[Indices, Floats]] = []
        # Whether `values` can show that b is optimal.
        self.conclusive = len(active) == len(b) and not self.is_rough

    @property
    def noise(self) -> float:
        """The KKT gap that `values` can resolve. Long moves along a flat optimum keep it high."""
        if not self.is_rough:
            return 0.0
        return max(ROUGH_NOISE * float(np.sqrt(np.sum(self.b[self.active] ** 2))), self.last_error)

    def move(self, rows: Indices, new: Floats) -> bool:
        """Set some coefficients; return whether any changed."""
        places, change = _nonzero(new - self.b[rows])
        self.b[rows], before = new, self.errors[rows].sum()
        self._add(self.active, rows[places], change)
        self.last_error = float(self.errors[rows].sum() - before) / len(rows)
        if self.shelves:
            self.moves.append((rows[places], change))
        self.conclusive = self.conclusive and not self.errors.any()
        return len(places) > 0

    def shrink(self, keep: Mask) -> None:
        """Set aside the active rows outside ``keep``."""
        self.shelves.append(Shelf(self.active[~keep], len(self.moves)))
        self.active, self.conclusive = self.active[keep], False

    def restore(self) -> None:
        """Make every row active. If all were, leave the rough search too.

        A shelf pays for each coefficient's net change alone.
        """
        self.is_rough = self.is_rough and len(self.active) < len(self.b)
        change = np.zeros(len(self.b))
        for shelf in reversed(self.shelves):
            while len(self.moves) > shelf.n_moves:
                rows, step = self.moves.pop()
                change[rows] += step
            self._add(shelf.rows, *_nonzero(change))
        self._meet_unseen()
        if not self.is_rough:
            self._sharpen()
        self.shelves, self.active, self.conclusive = [], np.arange(len(self.b)), not self.is_rough

    def _add(self, rows: Indices, columns: Indices, weights: Floats) -> None:
        """Add a product to some values. After the rough search, exact ones stay exact."""
        if self.problem.gram.rough is None:
            self.values[rows] += self.problem.gram.product(rows, columns, weights)
            return
        if not self.is_rough:
            is_exact = self.errors[rows] == 0
            exact, rows = rows[is_exact], rows[~is_exact]
            self.values[exact] += self.problem.gram.product(exact, columns, weights)
        if len(rows):
            sums, errors = self.problem.gram.estimate(rows, columns, weights)
            self.values[rows] += sums
            self.errors[rows] += errors

    def _meet_unseen(self) -> None:
        problem, b, rows = self.problem, self.b, self.unseen
        self.unseen = rows[:0]
        if len(rows) > np.count_nonzero(b) and can_screen(problem, b):
            self.errors[rows], self.is_rough = np.inf, False
            self._compute(b != 0)
            rows, sketch = rows[b[rows] == 0], Sketch(problem, b, self.values)
            if sketch.pays(rows, self.values[b > 0].max()):
                self.values[rows], self.errors[rows] = sketch.gradient(rows)
                self._refine(rows[self._unsure()[rows]])
                return
        self._refine(rows)

    def _refine(self, rows: Indices) -> None:
        sums, self.errors[rows] = self.problem.gram.estimate(rows, *_nonzero(self.b))
        self.values[rows] = sums + self.problem.linear[rows]

    def _sharpen(self) -> None:
        """Replace each estimate that could break the KKT conditions by the exact value."""
        if not self.errors.any():
            return
        problem, b = self.problem, self.b
        can_rise, can_fall = b < problem.upper, b > problem.lower
        # A sphere's radius takes the gradient on all its support.
        needed = (b != 0) if problem.total else can_rise & can_fall
        needed[np.where(can_rise, self.values, np.inf).argmin()] = True
        needed[np.where(can_fall, self.values, -np.inf).argmax()] = True
        self._compute(needed)
        self._compute(self._unsure())

    def _unsure(self) -> Mask:
        """The rows whose error leaves open that they break the conditions among the exact ones."""
        problem, b, exact = self.problem, self.b, self.errors == 0
        ends = kkt_interval(
            b[exact], self.values[exact], problem.lower[exact], problem.upper[exact]
        )
        could_rise = (b < problem.upper) & (self.values - self.errors <= max(ends))
        return could_rise | (b > problem.lower) & (self.values + self.errors >= min(ends))

    def _compute(self, chosen: Mask) -> None:
        rows = np.flatnonzero(chosen & (self.errors > 0))
        self.values[rows], self.errors[rows] = self.problem.gradient(self.b, rows), 0.0


def _nonzero(values: Floats) -> tuple[Indices, Floats]:
    places = values.nonzero()[0]
    return places, values[places]
