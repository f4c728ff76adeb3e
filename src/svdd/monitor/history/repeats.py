"""Tell a row that was logged twice from one that the process produced twice."""

from typing import NamedTuple

import numpy as np

from svdd.inputs.merging import fingerprints
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix

COMMON = 0.01  # a row that fills this share of a history is a state of the process
FEW_COPIES = 3
CHANCE = 1e-2  # the expected number of chance copies below which a copy is no chance
N_REMEMBERED = 1024
SEEN_BEFORE = 0.5  # by chance, at most 1 / e of new rows equal a row that was seen only once


class Repeats(NamedTuple):
    prints: Indices  # equal for equal rows
    originals: Indices  # each row itself, or the first of which it is a logged copy
    is_unique: Mask  # whether a new row should never equal it

    @classmethod
    def of(cls, values: Matrix) -> Repeats:
        prints, n_rows = fingerprints(values), values.shape[0]
        _, firsts, positions, counts = np.unique(prints, True, True, True)
        counts = counts[positions]
        is_copied = (counts > 1) & (counts <= max(FEW_COPIES, COMMON * n_rows))
        if is_copied.any() and isinstance(values, np.ndarray):
            is_copied &= _log_chance(values) + np.log(n_rows) < np.log(CHANCE)
        originals = np.where(is_copied, firsts[positions], np.arange(n_rows))
        return cls(prints, originals, is_copied | (counts == 1))

    def memory(self) -> Indices:
        """The lowest fingerprints of the unique rows, which are a fair sample of them."""
        return np.unique(self.prints[self.is_unique])[:N_REMEMBERED]


def were_seen(memory: Indices, values: Matrix) -> bool:
    """Whether most of these rows are training rows."""
    prints = fingerprints(values)
    if len(memory) == N_REMEMBERED:
        prints = prints[prints <= memory[-1]]
    return len(prints) > 0 and bool(np.isin(prints, memory).mean() > SEEN_BEFORE)


def _log_chance(values: Floats) -> Floats:
    """The log of each row's probability, were its columns independent."""
    total = np.zeros(len(values))
    for column in values.T:
        _, positions, counts = np.unique(column, return_inverse=True, return_counts=True)
        total += np.log(counts / len(values))[positions]
    return total
