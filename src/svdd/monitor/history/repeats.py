"""Tell a row that was logged twice from one that the process produced twice."""

from typing import NamedTuple

import numpy as np

from svdd.inputs.merging import fingerprints
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix

# A row is a state of the process if it fills more than this share, and has more than these copies.
COMMON = 0.01
FEW_COPIES = 3
CHANCE = 1e-2  # the expected number of chance copies below which a copy is no chance

N_REMEMBERED = 1024  # fingerprints, which add 8 kB to a saved monitor
SEEN_BEFORE = 0.5  # by chance, at most 1 / e of new rows equal a row that was seen only once


class Repeats(NamedTuple):
    prints: Indices  # equal for equal rows
    originals: Indices  # each row itself, or the first of which it is a logged copy
    is_unique: Mask  # whether a new row should never equal it

    @classmethod
    def of(cls, values: Matrix) -> Repeats:
        n_rows = values.shape[0]
        prints = fingerprints(values)
        distinct = np.unique_all(prints)
        first_copy = distinct.indices[distinct.inverse_indices]
        n_copies = distinct.counts[distinct.inverse_indices]

        is_copied = (n_copies > 1) & (n_copies <= max(FEW_COPIES, COMMON * n_rows))
        if is_copied.any() and isinstance(values, np.ndarray):
            log_chance_copies = _log_probabilities(values) + np.log(n_rows)
            is_copied &= log_chance_copies < np.log(CHANCE)
        originals = np.where(is_copied, first_copy, np.arange(n_rows))
        return cls(prints, originals, is_unique=is_copied | (n_copies == 1))

    def memory(self) -> Indices:
        """The lowest fingerprints of the unique rows, which are a fair sample of them."""
        return np.unique(self.prints[self.is_unique])[:N_REMEMBERED]


def were_seen(memory: Indices, values: Matrix) -> bool:
    """Whether most of these rows are training rows."""
    prints = fingerprints(values)
    if len(memory) == N_REMEMBERED:  # only a sample is remembered, so take the same sample here
        prints = prints[prints <= memory[-1]]
    return len(prints) > 0 and bool(np.isin(prints, memory).mean() > SEEN_BEFORE)


def _log_probabilities(values: Floats) -> Floats:
    """The log of each row's probability, were its columns independent."""
    total = np.zeros(len(values))
    for column in values.T:
        _, positions, counts = np.unique(column, return_inverse=True, return_counts=True)
        total += np.log(counts / len(values))[positions]
    return total
