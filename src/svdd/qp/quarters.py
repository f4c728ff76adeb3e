"""A block that is put together row by row, from parts that many problems share."""

from typing import NamedTuple

import numpy as np

from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.jit import subroutine


class Quarters(NamedTuple):
    """The symmetric matrix ``[[first, cross], [cross', second]]``, for two ranges of rows."""

    first: Floats
    cross: Floats
    second: Floats
    ranges: tuple[int, int, int, int]  # the start and the length in ``first``, then in ``second``
    lines: Indices  # where each row has been written, or -1; the last entry counts them


@subroutine
def line_of(K: Floats, quarters: Quarters | None, row: int) -> int:
    """The line of ``K`` that holds ``row``, which is written there when it is first needed."""
    if quarters is None:
        return row
    first, cross, second, (a, n_first, c, n_second), lines = quarters
    if lines[row] < 0:
        lines[row] = line = lines[len(lines) - 1]
        lines[len(lines) - 1] += 1
        if row < n_first:
            _copy(first, a + row, a, n_first, K, line, 0)
            _copy(cross, a + row, c, n_second, K, line, n_first)
        else:
            for k in range(n_first):
                K[np.uintp(line), np.uintp(k)] = cross[np.uintp(a + k), np.uintp(c + row - n_first)]
            _copy(second, c + row - n_first, c, n_second, K, line, n_first)
        for k in range(n_first + n_second, len(lines) - 1):
            K[line, k] = 0.0
    return lines[row]


@subroutine
def _copy(source: Floats, row: int, start: int, n: int, K: Floats, line: int, at: int) -> None:
    for k in range(n):
        K[np.uintp(line), np.uintp(at + k)] = source[np.uintp(row), np.uintp(start + k)]
