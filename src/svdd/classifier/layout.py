"""Any number of classes, by one two-class machine for each pair, in LIBSVM's layout.

Pairs i < j come in the order (0, 1), (0, 2), ... (1, 2), ... Support vectors are grouped by class.
A class has one row of coefficients for each other class, in order, so the machine for i < j finds
class i's in row j - 1, and class j's in row i. Its decision is positive for class i, except that
with only two classes it is positive for the second.
"""

from functools import cache

import numpy as np
from numba.extending import register_jitable
from scipy import sparse

from svdd.runtime.arrays import Floats, Indices, Sparse


def pairs(n_classes: int) -> tuple[Indices, Indices]:
    """The first and the second class of each pair."""
    classes = np.arange(n_classes)
    first, second = np.nonzero(classes[:, None] < classes)
    return first, second


@cache
def members(n_classes: int) -> tuple[Sparse, Sparse]:
    """The same as two matrices, with a row for each pair and a 1 in the column of the class."""
    identity = sparse.eye_array(n_classes, format="csr")
    first, second = pairs(n_classes)
    return identity[first], identity[second]


@register_jitable
def pair_number(first: int, second: int, n_classes: int) -> int:
    """The position in `pairs` of the classes ``first < second``."""
    n_earlier_pairs = first * (2 * n_classes - first - 1) // 2  # those of the classes before first
    return n_earlier_pairs + (second - first - 1)


def pair_numbers(n_classes: int) -> Indices:
    """`pair_number` as a symmetric table. Its diagonal means nothing."""
    first, second = pairs(n_classes)
    numbers = np.zeros((n_classes, n_classes), np.intp)
    numbers[first, second] = np.arange(len(first))
    return numbers + numbers.T


@register_jitable
def row_against[Class: (int, Indices)](own: Class, other: Class) -> Class:
    """The row that holds class ``own``'s coefficients in its machine against ``other``."""
    return other - (other > own)


def by_pair(coefficients: Floats, n_support: Indices) -> Sparse:
    """The coefficients as a matrix with a row for each pair, and a column for each vector."""
    n_classes = len(n_support)
    rows, vectors = np.nonzero(coefficients)
    own = np.repeat(np.arange(n_classes), n_support)[vectors]
    other = rows + (rows >= own)  # the inverse of `row_against`
    pair = pair_numbers(n_classes)[own, other]
    shape = n_classes * (n_classes - 1) // 2, coefficients.shape[1]
    return sparse.csr_array((coefficients[rows, vectors], (pair, vectors)), shape=shape)
