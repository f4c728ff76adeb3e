"""Small Cholesky factorisations, ``A = R'R`` with ``R`` upper triangular and stored in place.

LAPACK cannot drop a row from a factor, and its threads would compete with the kernel's.
Every inner loop runs along a row, where it vectorises.
"""

import math

from svdd.runtime.arrays import Floats
from svdd.runtime.jit import compiled, subroutine


@subroutine
def subtract_multiple(target: Floats, multiple: float, source: Floats) -> None:
    """``target -= multiple * source``."""
    for k in range(len(target)):
        target[k] -= multiple * source[k]


@compiled
def factorise(A: Floats) -> bool:
    """Overwrite the upper triangle with ``R``; return whether ``A`` was positive definite."""
    for i in range(len(A)):
        row = A[i, i:]
        for above in range(i):
            subtract_multiple(row, A[above, i], A[above, i:])
        if not row[0] > 0.0:
            return False
        scale = 1.0 / math.sqrt(row[0])
        for k in range(len(row)):
            row[k] *= scale
    return True


@compiled
def substitute(R: Floats, x: Floats) -> None:
    """Overwrite ``x`` with ``inverse(A) @ x``."""
    for i in range(len(x)):
        x[i] /= R[i, i]
        subtract_multiple(x[i + 1 :], x[i], R[i, i + 1 :])
    for i in range(len(x) - 1, -1, -1):
        row, known, total = R[i, i + 1 :], x[i + 1 :], x[i]
        for k in range(len(row)):
            total -= row[k] * known[k]
        x[i] = total / R[i, i]


@subroutine
def drop(R: Floats, dropped: int) -> None:
    """Make ``R`` the factor of ``A`` with one row and column replaced by the identity's.

    The dropped row of ``R`` is folded into the rows below it by Givens rotations.
    """
    spare = R[dropped]
    for i in range(dropped + 1, len(R)):
        length = math.hypot(R[i, i], spare[i])
        cosine, sine = R[i, i] / length, spare[i] / length
        row, rest = R[i, i:], spare[i:]
        for k in range(len(row)):
            row[k], rest[k] = cosine * row[k] + sine * rest[k], cosine * rest[k] - sine * row[k]
    for i in range(len(R)):
        R[i, dropped] = R[dropped, i] = 0.0
    R[dropped, dropped] = 1.0
