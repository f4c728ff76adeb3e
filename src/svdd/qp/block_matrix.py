"""A kernel matrix that is put together row by row, from blocks that many problems share.

A classifier solves one problem for each pair of classes. Most rows of such a problem are never
used by a step, so a row is copied out of the blocks only when it is first needed.
"""

from typing import NamedTuple

import numpy as np

from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.jit import subroutine


class BlockMatrix(NamedTuple):
    """The symmetric matrix ``[[first, cross], [cross', second]]``, for two ranges of rows."""

    first: Floats
    cross: Floats
    second: Floats
    ranges: tuple[int, int, int, int]  # the start and the length in ``first``, then in ``second``
    lines: Indices  # where each row has been written, or -1; the last entry counts them


@subroutine
def line_of(K: Floats, matrix: BlockMatrix | None, row: int) -> int:
    """The line of ``K`` that holds ``row``. Without a ``matrix``, ``K`` is complete already."""
    if matrix is None:
        return row
    lines = matrix.lines
    if lines[row] >= 0:
        return lines[row]

    width = len(lines) - 1
    line = lines[width]
    lines[width] += 1
    lines[row] = line

    first_start, n_first, second_start, n_second = matrix.ranges
    if row < n_first:
        source = first_start + row
        _copy(matrix.first, source, first_start, n_first, K, line, 0)
        _copy(matrix.cross, source, second_start, n_second, K, line, n_first)
    else:
        source = second_start + row - n_first
        for k in range(n_first):  # a row of cross' is a column of cross
            value = matrix.cross[np.uintp(first_start + k), np.uintp(source)]
            K[np.uintp(line), np.uintp(k)] = value
        _copy(matrix.second, source, second_start, n_second, K, line, n_first)
    for padding in range(n_first + n_second, width):
        K[line, padding] = 0.0
    return line


@subroutine
def _copy(source: Floats, row: int, start: int, n: int, K: Floats, line: int, at: int) -> None:
    """``K[line, at : at + n] = source[row, start : start + n]``."""
    for k in range(n):  # unsigned indices need no check for a minus sign, so this vectorises
        K[np.uintp(line), np.uintp(at + k)] = source[np.uintp(row), np.uintp(start + k)]
