"""The problem, the solution record, and the one check that every backend's answer goes through.

    minimise  1/2 b'Kb + p'b    subject to  lower <= b <= upper,  sum(b) = total

Its gradient is g = Kb + p.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from svdd.kernels import Gram
from svdd.qp.kkt import EPSILON, kkt_interval, settle
from svdd.runtime.arrays import Floats, Indices


@dataclass(frozen=True)
class Problem:
    gram: Gram
    linear: Floats
    lower: Floats
    upper: Floats
    total: float
    tolerance: Callable[[float], float]  # the gap that counts as solved, given the offset

    def __len__(self) -> int:
        return len(self.linear)

    def gradient(self, b: Floats, rows: Indices | None = None) -> Floats:
        """``(Kb + p)[rows]``, from scratch."""
        rows = np.arange(len(self)) if rows is None else rows
        support = (b != 0).nonzero()[0]
        return self.gram.product(rows, support, b[support]) + self.linear[rows]

    def feasible(self, b: Floats) -> Floats:
        """Clip ``b`` to its bounds, then restore its sum, through the free rows if they can."""
        b = np.clip(b, self.lower, self.upper)
        for movable in (b > self.lower) & (b < self.upper), True:
            missing = self.total - b.sum()
            if abs(missing) <= 16 * EPSILON * np.abs(b).sum():  # the sum's own rounding
                break
            room = self.upper - b if missing > 0 else b - self.lower
            room = np.minimum(room, abs(missing)) * movable
            if room.any():
                b = np.clip(
                    b + room * missing / max(room.sum(), abs(missing)), self.lower, self.upper
                )
        return b


class Status(Enum):
    CONVERGED = "converged"
    MAX_ITER = "reached the caller's max_iter"
    STALLED = "stalled"


class Start(NamedTuple):
    """Feasible coefficients, and the rows that are likely to move from them."""

    coefficients: Floats
    active: Indices


class Outcome(NamedTuple):
    """How a solve ended."""

    backend: str
    status: Status
    gap: float
    n_iter: int

    def followed_by(self, later: Outcome) -> Outcome:
        """The steps of both solves, and the ending of the first that failed, if one did."""
        failed_later = self.status is Status.CONVERGED and later.status is not Status.CONVERGED
        return (later if failed_later else self)._replace(n_iter=self.n_iter + later.n_iter)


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
    """Snap ``b`` to its bounds in place, and judge it by the KKT gap alone."""
    lower, upper = problem.lower, problem.upper
    tolerance = problem.tolerance(sum(kkt_interval(b, gradient, lower, upper)) / 2)
    lengths = problem.gram.lengths
    gap, offset, is_trusted = settle(b, gradient, lower, upper, lengths, tolerance)
    if errors is None or not is_trusted:
        errors = np.zeros(len(b))
    if not is_trusted:
        gradient = problem.gradient(b)
        gap, offset, _ = settle(b, gradient, lower, upper, lengths, tolerance)
    status = Status.CONVERGED if gap <= problem.tolerance(offset) else failure
    return Solution(b, gradient, errors, offset, Outcome(backend, status, gap, n_iter))
