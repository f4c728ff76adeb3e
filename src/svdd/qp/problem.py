"""The problem, the solution record, and the one check that every backend's answer goes through.

    minimise  1/2 b'Kb + p'b    subject to  lower <= b <= upper,  sum(b) = total

Its gradient is g = Kb + p. A coefficient that lies on neither of its bounds is *free*.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from svdd.kernels import Gram
from svdd.qp.kkt import EPSILON, kkt_interval, settle
from svdd.runtime.arrays import Floats, Indices, Mask


@dataclass(frozen=True)
class Problem:
    gram: Gram  # K
    linear: Floats  # p
    lower: Floats
    upper: Floats
    total: float
    tolerance: Callable[[float], float]  # the gap that counts as solved, given the offset

    def __len__(self) -> int:
        return len(self.linear)

    def gradient(self, b: Floats, rows: Indices | None = None) -> Floats:
        """``(Kb + p)[rows]``, from scratch."""
        if rows is None:
            rows = np.arange(len(self))
        support = (b != 0).nonzero()[0]
        return self.gram.product(rows, support, b[support]) + self.linear[rows]

    def take(self, rows: Indices) -> Problem:
        """The problem in which all other rows have a coefficient of zero."""
        return replace(
            self,
            gram=self.gram.take(rows),
            linear=self.linear[rows],
            lower=self.lower[rows],
            upper=self.upper[rows],
        )

    def is_free(self, b: Floats) -> Mask:
        return (b > self.lower) & (b < self.upper)

    def feasible(self, b: Floats) -> Floats:
        """Clip ``b`` to its bounds, then restore its sum, through the free rows if they can."""
        b = np.clip(b, self.lower, self.upper)
        for is_movable in (self.is_free(b), True):
            missing = self.total - b.sum()
            if abs(missing) <= 16 * EPSILON * np.abs(b).sum():  # the sum's own rounding
                break
            room = self.upper - b if missing > 0 else b - self.lower
            room = np.minimum(room, abs(missing)) * is_movable
            if room.any():
                change = room * missing / max(room.sum(), abs(missing))
                b = np.clip(b + change, self.lower, self.upper)
        return b


class Status(Enum):
    CONVERGED = "converged"
    MAX_ITER = "reached the caller's max_iter"
    STALLED = "stalled"


class Estimates(NamedTuple):
    """The gradient on some rows lies within ``errors`` of ``values``."""

    values: Floats
    errors: Floats


class Start(NamedTuple):
    """Feasible coefficients, and the rows that are likely to move from them."""

    coefficients: Floats
    active: Indices
    known: Estimates | None = None  # their gradient, from a looser solve of the same problem


class Outcome(NamedTuple):
    """How a solve ended."""

    backend: str
    status: Status
    gap: float
    n_iter: int

    def followed_by(self, later: Outcome) -> Outcome:
        """The steps of both solves, and the ending of the first that failed, if one did."""
        failed_later = self.status is Status.CONVERGED and later.status is not Status.CONVERGED
        ending = later if failed_later else self
        return ending._replace(n_iter=self.n_iter + later.n_iter)


@dataclass(frozen=True)
class Solution:
    """``gradient`` is exact near the offset. Elsewhere its ``errors`` cannot change its side."""

    coefficients: Floats
    gradient: Floats
    errors: Floats
    offset: float
    outcome: Outcome

    @property
    def converged(self) -> bool:
        return self.outcome.status is Status.CONVERGED


def conclude(
    problem: Problem,
    b: Floats,
    gradient: Floats,
    n_iter: int,
    backend: str,
    failure: Status = Status.STALLED,
    errors: Floats | None = None,
) -> Solution:
    """Snap ``b`` to its bounds in place, and judge it by the KKT gap alone.

    ``failure`` is the status if the gap is too wide, and ``errors`` are those of the ``gradient``.
    """
    lower = problem.lower
    upper = problem.upper
    lengths = problem.gram.lengths
    top, bottom = kkt_interval(b, gradient, lower, upper)
    tolerance = problem.tolerance((top + bottom) / 2)
    gap, offset, is_trusted = settle(b, gradient, lower, upper, lengths, tolerance)
    if not is_trusted:
        gradient = problem.gradient(b)
        errors = None
        gap, offset, _ = settle(b, gradient, lower, upper, lengths, tolerance)
    if errors is None:
        errors = np.zeros(len(b))
    status = Status.CONVERGED if gap <= problem.tolerance(offset) else failure
    return Solution(b, gradient, errors, offset, Outcome(backend, status, gap, n_iter))
