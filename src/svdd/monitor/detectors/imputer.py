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
from svdd.monitor.detectors.lenses import MAX_ROWS, Whitening
from svdd.runtime.arrays import Floats, Mask
from svdd.runtime.blas import serial_blas
from svdd.runtime.plain import Plain

N_DONORS = 500
# Each round of filling and measuring again takes most of the error off an exact relation.
N_ROUNDS, ROUND_ROWS = 6, 500


@dataclass(frozen=True)
class Imputer(Plain, tag="imputer"):
    references: Floats
    whitening: Whitening
    farthest: float = 1e6  # standard deviations; a cell beyond this says no more about the donor
    tie_break: float = 1e-9  # so that rounding never chooses between equally near donors

    def __post_init__(self) -> None:
        if not self.references.shape[1:] == self.whitening.mean.shape:
            raise ValueError("an imputer's rows lack some columns")

    @classmethod
    def learn(cls, X: Floats, dither: Floats) -> tuple[Self, Floats]:
        """An imputer for rows such as these, and a sample of them with its gaps filled.

        Where there are gaps, the relations come from expectation maximisation: a gap is filled by
        regression, and the variance that this leaves out is added to the dither.
        """
        sample = thin(X, MAX_ROWS)
        if not (is_gap := np.isnan(sample)).any():
            return cls(thin(sample, N_DONORS).copy(), Whitening.learn(sample, dither)), sample
        readings = np.ma.masked_invalid(X)
        mean, unknown = (m.filled(0.0) for m in (readings.mean(axis=0), readings.std(axis=0)))
        some, gap_shares = thin(sample, ROUND_ROWS + 10 * X.shape[1]), is_gap.mean(axis=0)
        filled = np.where(np.isnan(some), mean, some)
        for _ in range(N_ROUNDS):
            whitening = Whitening.learn(filled, np.hypot(dither, np.sqrt(gap_shares) * unknown))
            regression = cls(mean[None], whitening)
            filled = regression.fill(some)
            unknown = whitening.scale / np.sqrt(whitening.precision.diagonal())
        # Each stretch of the history gives its most complete row.
        stretches = np.array_split(np.arange(len(sample)), min(N_DONORS, len(sample) // 4 + 1))
        n_gaps = is_gap.sum(axis=1)
        donors = sample[[rows[n_gaps[rows].argmin()] for rows in stretches]]
        imputer = cls(regression.fill(donors), whitening)
        return imputer, imputer.fill(sample)

    def fill(self, X: Floats) -> Floats:
        is_gap = np.isnan(X)
        if not is_gap.any():
            return X
        filled, gapped, scale = X.copy(), np.flatnonzero(is_gap.any(axis=1)), self.whitening.scale
        for batch in batches(X[: len(gapped)], width=len(self.references)):
            rows = gapped[batch]
            donors = self._donors(X[rows])
            by_donor = np.where(is_gap[rows], donors, X[rows])
            filled[rows] = by_donor + self._moves((by_donor - donors) / scale, is_gap[rows]) * scale
        return filled

    @cached_property
    def donor_terms(self) -> Floats:
        """A row's ``[standardised readings, which are present]`` times these rank its donors."""
        standard = (self.references - self.whitening.mean) / self.whitening.scale
        tie_breaks = self.tie_break * np.arange(len(standard))[:, None]
        return np.hstack([-2 * standard, standard**2 + tie_breaks])

    @cached_property
    def _maps(self) -> tuple[LinearMap, LinearMap]:
        return LinearMap(self.donor_terms), LinearMap(self.whitening.precision)

    def _donors(self, X: Floats) -> Floats:
        standard = (X - self.whitening.mean) / self.whitening.scale
        standard = np.clip(standard, -self.farthest, self.farthest)
        is_present = standard == standard
        ranks = self._maps[0](np.hstack([np.where(is_present, standard, 0.0), is_present]))
        return self.references[ranks.argmin(axis=1)]

    def _moves(self, differences: Floats, is_gap: Mask) -> Floats:
        """Solve the regressions of all rows with equally many gaps at once."""
        pulls, moves = self._maps[1](differences), np.zeros(is_gap.shape)
        counts = is_gap.sum(axis=1)
        with serial_blas():
            for count in np.unique(counts).tolist():
                alike = np.flatnonzero(counts == count)
                n_batches = min(len(alike), len(alike) * count**2 // BATCH_VALUES + 1)
                for rows in np.array_split(alike, n_batches):
                    columns = np.nonzero(is_gap[rows])[1].reshape(len(rows), count)
                    systems = self.whitening.precision[columns[:, :, None], columns[:, None, :]]
                    sides = pulls[rows[:, None], columns, None]
                    moves[rows[:, None], columns] = -np.linalg.solve(systems, sides)[:, :, 0]
        return moves
