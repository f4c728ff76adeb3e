"""Distances as they would be if the whitening had not seen a row.

Whitening pulls in the rows that it is learnt from, by far with many columns. So a row that stands
in for an unseen one has to be left out of the covariance too, and that needs no refit.

The whitened covariance is I. Let the rows of A be the whitened rows that are left out, each times
the root of its part in that covariance. What remains is I - A'A, and by Woodbury's identity a
difference d between two whitened rows then has the squared length

    |d|**2 + |F d|**2,  where  F = (I - A A')**-0.5 A.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svdd.inputs.batches import batches
from svdd.qp.kkt import TINY
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.blas import serial_blas
from svdd.sphere.calibration import CalibrationRows

# Leaving out a row of less leverage lengthens its distances too little to change the rate.
LEAST_LEVERAGE = 0.003


@dataclass(frozen=True)
class Leverage:
    """The calibration rows' hold on the whitening."""

    white: Floats  # all the caller's rows
    index: Indices  # the distinct ones among those
    parts: Floats  # of each distinct target in the covariance
    calibration: CalibrationRows

    @cached_property
    def is_material(self) -> Mask:
        """Which calibration rows have enough leverage to matter."""
        own_rows = self.white[self.index[self.calibration.rows]]
        leverages = self._parts_given_up.sum(axis=1) * np.sum(own_rows**2, axis=1)
        return leverages > LEAST_LEVERAGE

    @cached_property
    def neighbour_squares(self) -> Floats:
        """The squared distances to each calibration row's neighbours, once it is left out."""
        neighbours = self.calibration.neighbours
        squares = neighbours.squares.copy()
        for batch in batches(squares, width=squares.shape[1] * self.white.shape[1]):
            others = self.white[self.index[neighbours.positions[batch]]]
            squares[batch] += self.added_squares(batch, others)
        return squares

    def added_squares(self, chosen: Indices | slice, others: Floats) -> Floats:
        """``|F d|**2`` from some calibration rows to the whitened rows ``others``.

        Those are one matrix for all of them, or one for each.
        """
        parts = self._parts_given_up[chosen]
        groups = self.calibration.neighbours.positions[chosen, : parts.shape[1]]
        group_rows = self.white[self.index[groups]]
        A = self._from_remaining_mean(group_rows, parts) * np.sqrt(parts)[:, :, None]
        with serial_blas():
            leverages, directions = np.linalg.eigh(A @ A.mT)
            F = directions.mT @ A / np.sqrt(1 - leverages)[:, :, None]
            own = F @ group_rows[:, 0, :, None]
            is_shared = others.ndim == 2  # then one large product beats many small ones
            theirs = np.tensordot(F, others.T, axes=1) if is_shared else F @ others.mT
        return np.sum((theirs - own) ** 2, axis=1)

    def _from_remaining_mean(self, group_rows: Floats, parts: Floats) -> Floats:
        """Move each group outwards, since the mean moves away from it when it is left out.

        A group of weight w and mean m takes a further ``m m' w**2 / (1 - w)`` from the covariance.
        That is what its rows take once they have moved by ``m (1 / sqrt(1 - w) - 1)``.
        """
        shares = parts / max(self.parts.sum(), TINY)
        group_shares = shares.sum(axis=1)
        # This is (1 / root - 1) / w, in a form that holds for w = 0 too.
        root = np.sqrt(np.maximum(1 - group_shares, TINY))
        factors = 1 / (root * (1 + root))
        moves = np.einsum("ig,igk->ik", shares, group_rows) * factors[:, None]
        return group_rows + moves[:, None, :]

    @cached_property
    def _parts_given_up(self) -> Floats:
        """One line for each calibration row: its own part, and those of its near copies."""
        calibration = self.calibration
        parts = self.parts[calibration.neighbours.positions] * calibration.is_left_out
        parts[calibration.has_copies_that_stay] = 0.0
        largest_group = calibration.is_left_out.sum(axis=1).max()
        return parts[:, :largest_group]
