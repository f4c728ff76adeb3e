"""Fill a row's missing cells with what is most normal, given the readings that it has.

The *donor* is the row's nearest neighbour in those readings, among some reference rows. Its values
keep the row in its regime. To keep the relations between columns too, they are then moved by the
regression on what the row and its donor differ in: with P the inverse covariance, and m and o the
missing and the observed columns, by ``-inv(P[m, m]) @ P[m, o] @ (x - donor)[o]``.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from svdd.inputs.batches import BATCH_VALUES, batches
from svdd.inputs.sampling import thin
from svdd.kernels.linear_map import LinearMap
from svdd.monitor.detectors.transforms import MAX_ROWS, Whitening
from svdd.runtime.arrays import Floats, Mask
from svdd.runtime.blas import serial_blas
from svdd.runtime.plain import Plain

N_DONORS = 500  # enough to reach every regime, and few enough to search for each gap
N_ROUNDS = 6  # each round of filling and measuring takes most of the error off an exact relation


@dataclass(frozen=True)
class Imputer(Plain, tag="imputer"):
    references: Floats
    whitening: Whitening
    farthest: float = 1e6  # standard deviations; a cell beyond this says no more about the donor
    tie_break: float = 1e-9  # so that rounding never chooses between equally near donors

    def __post_init__(self) -> None:
        if self.references.shape[1:] != self.whitening.mean.shape:
            raise ValueError("an imputer's rows lack some columns")

    @classmethod
    def learn(cls, X: Floats, dither: Floats) -> tuple[Self, Floats]:
        """An imputer for rows such as these, and a sample of them with its gaps filled."""
        sample = thin(X, MAX_ROWS)
        n_gaps = np.isnan(sample).sum(axis=1)
        if not n_gaps.any():
            return cls(thin(sample, N_DONORS).copy(), Whitening.learn(sample, dither)), sample

        regression = cls._regression_despite_gaps(X, sample, dither)
        # Each stretch of the history gives its most complete row.
        n_stretches = min(N_DONORS, len(sample) // 4 + 1)
        stretches = np.array_split(np.arange(len(sample)), n_stretches)
        donors = sample[[rows[n_gaps[rows].argmin()] for rows in stretches]]
        imputer = cls(regression.fill(donors), regression.whitening)
        return imputer, imputer.fill(sample)

    @classmethod
    def _regression_despite_gaps(cls, X: Floats, sample: Floats, dither: Floats) -> Self:
        """An imputer whose one donor is the mean, by expectation maximisation.

        A gap is filled by regression, and the variance that this leaves out is added to the dither.
        """
        readings = np.ma.masked_invalid(X)
        mean = readings.mean(axis=0).filled(0.0)
        unexplained = readings.std(axis=0).filled(0.0)
        gap_shares = np.isnan(sample).mean(axis=0)
        rows = thin(sample, 500 + 10 * X.shape[1])  # enough for a covariance
        filled = np.where(np.isnan(rows), mean, rows)
        for _ in range(N_ROUNDS):
            whitening = Whitening.learn(filled, np.hypot(dither, np.sqrt(gap_shares) * unexplained))
            regression = cls(mean[None], whitening)
            filled = regression.fill(rows)
            unexplained = whitening.scale / np.sqrt(whitening.precision.diagonal())
        return regression

    def fill(self, X: Floats) -> Floats:
        is_gap = np.isnan(X)
        if not is_gap.any():
            return X
        filled = X.copy()
        gapped = np.flatnonzero(is_gap.any(axis=1))
        scale = self.whitening.scale
        for batch in batches(X[: len(gapped)], width=len(self.references)):
            rows = gapped[batch]
            donors = self._donors(X[rows])
            by_donor = np.where(is_gap[rows], donors, X[rows])
            differences = (by_donor - donors) / scale
            filled[rows] = by_donor + self._moves(differences, is_gap[rows]) * scale
        return filled

    @cached_property
    def donor_terms(self) -> Floats:
        """A row's ``[standardised readings, which are present]`` times these rank its donors."""
        standard = (self.references - self.whitening.mean) / self.whitening.scale
        tie_breaks = self.tie_break * np.arange(len(standard))[:, None]
        return np.hstack([-2 * standard, standard**2 + tie_breaks])

    @cached_property
    def _rank_donors(self) -> LinearMap:
        return LinearMap(self.donor_terms)

    @cached_property
    def _times_precision(self) -> LinearMap:
        return LinearMap(self.whitening.precision)

    def _donors(self, X: Floats) -> Floats:
        standard = (X - self.whitening.mean) / self.whitening.scale
        standard = np.clip(standard, -self.farthest, self.farthest)
        is_present = ~np.isnan(standard)
        ranks = self._rank_donors(np.hstack([np.where(is_present, standard, 0.0), is_present]))
        return self.references[ranks.argmin(axis=1)]

    def _moves(self, differences: Floats, is_gap: Mask) -> Floats:
        """Solve the regressions of all rows with equally many gaps at once."""
        right_sides = self._times_precision(differences)
        moves = np.zeros(is_gap.shape)
        counts = is_gap.sum(axis=1)
        with serial_blas():
            for count in np.unique(counts).tolist():
                alike = np.flatnonzero(counts == count)
                n_batches = min(len(alike), len(alike) * count**2 // BATCH_VALUES + 1)
                for rows in np.array_split(alike, n_batches):
                    gaps = np.nonzero(is_gap[rows])[1].reshape(len(rows), count)
                    systems = self.whitening.precision[gaps[:, :, None], gaps[:, None, :]]
                    sides = right_sides[rows[:, None], gaps, None]
                    moves[rows[:, None], gaps] = -np.linalg.solve(systems, sides)[:, :, 0]
        return moves
