"""Fill a row's missing cells with what is most normal, given the readings that it has.

The *donor* is the reference row that is nearest in those readings. Its values keep the row in its
regime. To keep the relations between columns too, they are then moved by the regression on what
the row and its donor differ in: with P the inverse covariance, and m and o the missing and the
observed columns, by ``-inv(P[m, m]) @ P[m, o] @ (x - donor)[o]``.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from svdd.inputs.batches import BATCH_VALUES, batches
from svdd.kernels.linear_map import LinearMap
from svdd.monitor.folds import contiguous_folds, folds_of
from svdd.monitor.neighbours import N_REFERENCES, thin
from svdd.monitor.whitening import Whitening, learn_whitenings
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.blas import serial_blas
from svdd.runtime.plain import Plain

N_ROUNDS = 6  # of filling and measuring again; each takes most of the error off an exact relation
MAX_ROWS = 5000
TIE_BREAK = 1e-9  # so that rounding never chooses between equally near donors
FARTHEST = 1e6  # standard deviations; a cell beyond this says nothing more about the donor


class Filled(NamedTuple):
    by_donor: Floats
    by_relations: Floats

    def take(self, rows: Indices) -> "Filled":
        by_donor = self.by_donor[rows]
        return Filled(
            by_donor, by_donor if self.by_donor is self.by_relations else self.by_relations[rows]
        )


@dataclass(frozen=True)
class Filler(Plain):
    references: Floats
    whitening: Whitening

    @classmethod
    def learn(cls, values: Floats, scale: Floats) -> tuple[Self, Filled]:
        """A filler for rows such as these, and the rows with their own gaps filled."""
        rows = thin(np.arange(len(values)), MAX_ROWS)
        sample, filled = values[rows], _filled_at_random(values, rows)
        folds, chosen = (
            folds_of(contiguous_folds(len(rows))),
            thin(np.arange(len(rows)), N_REFERENCES),
        )
        own_places = np.full(len(values), -1)
        own_places[rows[chosen]] = np.arange(len(chosen))
        filler = cls(filled[chosen], learn_whitenings(filled, scale, folds)[0])
        for _ in range(N_ROUNDS if np.isnan(sample).any() else 0):
            filled = filler.fill(sample, own_places[rows]).by_relations
            filler = cls(filled[chosen], learn_whitenings(filled, scale, folds)[0])
        return filler, filler.fill(values, own_places)

    def fill(self, values: Floats, own_places: Indices | None = None) -> Filled:
        """``own_places`` gives each row's place among the references, if it has one."""
        is_gap = np.isnan(values)
        if not is_gap.any():
            return Filled(values, values)
        filled, gapped = Filled(values.copy(), values.copy()), np.flatnonzero(is_gap.any(axis=1))
        for batch in batches(values[: len(gapped)], width=len(self.references)):
            rows = gapped[batch]
            donors = self.references[
                self._donors(values[rows], None if own_places is None else own_places[rows])
            ]
            filled.by_donor[rows] = by_donor = np.where(is_gap[rows], donors, values[rows])
            moves = self._moves((by_donor - donors) / self.whitening.scale, is_gap[rows])
            filled.by_relations[rows] = by_donor + moves * self.whitening.scale
        return filled

    @cached_property
    def precision(self) -> Floats:
        return self.whitening.stretch(self.whitening.matrix)

    @cached_property
    def donor_terms(self) -> Floats:
        """A row's ``[standardised readings, which are present]`` times these rank its donors."""
        standard = (self.references - self.whitening.mean) / self.whitening.scale
        tie_breaks = TIE_BREAK * np.arange(len(standard))[:, None]
        return np.hstack([-2 * standard, standard**2 + tie_breaks])

    @cached_property
    def _maps(self) -> tuple[LinearMap, LinearMap]:
        return LinearMap(self.donor_terms), LinearMap(self.precision)

    def _donors(self, values: Floats, own_places: Indices | None) -> Indices:
        standard = np.clip(
            (values - self.whitening.mean) / self.whitening.scale, -FARTHEST, FARTHEST
        )
        ranks = self._maps[0](np.hstack([np.nan_to_num(standard), ~np.isnan(standard)]))
        if own_places is not None:
            rows = np.flatnonzero(own_places >= 0)
            ranks[rows, own_places[rows]] = np.inf
        return ranks.argmin(axis=1)

    def _moves(self, differences: Floats, is_gap: Mask) -> Floats:
        """Solve the regressions of all rows with equally many gaps at once."""
        pulls, moves, counts = (
            self._maps[1](differences),
            np.zeros(is_gap.shape),
            is_gap.sum(axis=1),
        )
        with serial_blas():
            for count in np.unique(counts).tolist():
                alike = np.flatnonzero(counts == count)
                for rows in np.array_split(
                    alike, min(len(alike), len(alike) * count**2 // BATCH_VALUES + 1)
                ):
                    columns = np.nonzero(is_gap[rows])[1].reshape(len(rows), count)
                    systems = self.precision[columns[:, :, None], columns[:, None, :]]
                    sides = pulls[rows[:, None], columns, None]
                    moves[rows[:, None], columns] = -np.linalg.solve(systems, sides)[:, :, 0]
        return moves


def _filled_at_random(values: Floats, rows: Indices) -> Floats:
    """``values[rows]``, with other readings of the same column in the gaps."""
    filled, rng = values[rows], np.random.default_rng(0)
    for column in np.flatnonzero(np.isnan(filled).any(axis=0)):
        readings, is_gap = values[:, column], np.isnan(filled[:, column])
        filled[is_gap, column] = rng.choice(readings[~np.isnan(readings)], is_gap.sum())
    return filled
