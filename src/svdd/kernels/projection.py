"""Project a point in feature space on a few landmark rows.

The point is ``c = sum_j b[j] phi(x[j])``. It is known by its ``total``, which is sum(b), and by its
``sums``, which are <phi(landmark), c>. ``K`` is the kernel matrix among the landmarks.

The projection's coefficients must add up to the same total. So every vector is measured from one
landmark, the *anchor*, which leaves plain least squares in the others' coefficients.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from svdd.kernels.origins import trial_rows
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.blas import serial_blas

RIDGE = 1e-10  # relative to the diagonal; it lets nearly equal landmarks be factorised


class Anchored(NamedTuple):
    """Inner products of the vectors ``v[i] = phi(landmark i) - phi(anchor)``."""

    anchor: int
    gram: Floats  # <v[i], v[j]>, with a ridge
    overlaps: Floats  # <v[i], c - total * phi(anchor)>

    @classmethod
    def of(cls, K: Floats, sums: Floats, total: float) -> Anchored:
        """The anchor is the most central landmark, from which the differences cancel least."""
        typical_values = np.median(K[trial_rows(len(K))], axis=0)
        anchor = int(np.argmin(K.diagonal() - 2 * typical_values))
        along_anchor = K[anchor] - K[anchor, anchor]  # <v[i], phi(anchor)>
        gram = K - K[anchor]
        gram -= along_anchor[:, None]
        squares = gram.diagonal()
        typical_square = np.median(squares) or squares.max() or 1.0  # the first that is not 0
        gram[np.diag_indices_from(gram)] += RIDGE * np.maximum(squares, typical_square)
        overlaps = sums - sums[anchor] - total * along_anchor
        return cls(anchor, gram, overlaps)


def project(K: Floats, sums: Floats, total: float) -> Floats:
    """The landmarks' coefficients, summing to ``total``, for the point that is nearest to c."""
    anchor, gram, overlaps = Anchored.of(K, sums, total)
    try:
        with serial_blas():
            factor = cho_factor(gram.T, overwrite_a=True)  # in Fortran's order, it needs no copy
            coefficients = cho_solve(factor, overlaps)
    except np.linalg.LinAlgError as error:
        raise ValueError(
            "The kernel is not positive semidefinite on this data, to working precision. "
            "Standardise the columns, or use another kernel."
        ) from error
    coefficients[anchor] += total - coefficients.sum()
    return coefficients


NEGLIGIBLE_GAIN = 1e-14  # relative to a typical squared length, so it is about the rounding


def best_landmarks(K: Floats, sums: Floats, total: float, count: int) -> Indices:
    """Up to ``count`` landmarks, each the one that brings the projection closest to c.

    This is a pivoted Cholesky factorisation. A landmark would lower the squared distance to c by
    its *gain*, overlap**2 / length**2, where both are what is left after projecting out those that
    are chosen already. The last row of ``K`` is always taken, and is neither counted nor returned.
    """
    anchor, gram, overlaps = Anchored.of(K, sums, total)
    squares = gram.diagonal().copy()
    least_squares = RIDGE * squares / 2  # the ridge leaves this much, whatever the rounding says
    least_gain = NEGLIGIBLE_GAIN * np.median(squares)
    factor = np.empty((count + 1, len(K)))
    is_chosen = np.arange(len(K)) == anchor
    pivot = len(K) - 1
    with serial_blas():
        for step in range(count + 1):
            is_chosen[pivot] = True
            length = np.sqrt(squares[pivot])
            explained = factor[:step, pivot] @ factor[:step]
            factor[step] = (gram[pivot] - explained) / length
            overlaps -= factor[step] * (overlaps[pivot] / length)
            squares = np.maximum(squares - factor[step] ** 2, least_squares)

            gains = np.where(is_chosen, 0.0, overlaps**2 / squares)
            pivot = int(gains.argmax())
            is_worth_adding = gains[pivot] > least_gain
            if is_chosen[:-1].sum() == count or not is_worth_adding:
                break
    return np.flatnonzero(is_chosen[:-1])
