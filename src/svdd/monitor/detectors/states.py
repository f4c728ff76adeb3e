"""Each column on its own: the states that it rests in, their tails, and the size of its steps.

A *state* is a range of readings that a wide gap cuts off from the column's others, such as a
pump's flow when it is off. Most columns have one.
"""

from typing import NamedTuple, Self

import numpy as np

from svdd.runtime.arrays import Floats, Mask

WIDE_GAP = 0.2  # of the column's range
MIN_STATE_ROWS = 10  # fewer at either end are a tail
JITTER = 1e-13  # readings that differ by less than this share of their size are the same
GAUSSIAN_IQR, GAUSSIAN_REACH = 1.349, 5.0  # in standard deviations
STEP = 3.0  # the most deviations that one step of a switch or a count is worth


class States(NamedTuple):
    """A column with fewer states than another repeats its last. One without readings has NaN."""

    edges: Floats  # the lowest and highest readings, of shape (2, n_states, n_columns)
    units: Floats  # the scales of the tails beyond them
    steps: Floats  # the widest gap between a column's states, or else its least between readings
    deviations: Floats
    n_values: np.ndarray

    @classmethod
    def of(cls, values: Floats) -> Self:
        ordered = np.sort(values.T.copy(), axis=1)
        counts = np.count_nonzero(ordered == ordered, axis=1)
        tables, *others = zip(*map(_describe, ordered, counts, strict=True), strict=True)
        places = np.arange(max(map(len, tables)))
        table = np.array([table.take(places, axis=0, mode="clip") for table in tables]).T
        return cls(table[:2].copy(), table[2:].copy(), *map(np.array, others))

    @property
    def varies(self) -> Mask:
        return self.n_values > 1

    @property
    def ends(self) -> Floats:
        """Each column's lowest and highest reading."""
        return np.array([self.edges[0, 0], self.edges[1, -1]])

    @property
    def dither(self) -> Floats:
        """The deviation of the noise that each column is taken to have beyond its readings.

        However a view then magnifies a direction, one step is worth at most `STEP` deviations.
        """
        return self.steps / STEP


def _describe(ordered: Floats, count: int) -> tuple[Floats, float, float, int]:
    readings = ordered[: max(count, 1)]
    gaps = np.diff(readings)
    steps = gaps[gaps > JITTER * np.abs(readings[1:])]
    if len(steps) == 0:
        return np.array([[readings[0], readings[-1], np.inf, np.inf]]), 0.0, 0.0, min(count, 1)
    step, cuts = steps.min(), np.flatnonzero(gaps > WIDE_GAP * (readings[-1] - readings[0])) + 1
    cuts = cuts[np.minimum(cuts, count - cuts) >= MIN_STATE_ROWS]
    states = np.split(readings, cuts)
    low, first, middle, third, high = np.transpose(
        [state[np.arange(5) * (len(state) - 1) // 4] for state in states]
    )
    # Where most readings are one value, the quartiles say nothing. Where all are, borrow a scale.
    cores = np.where(third > first, (third - first) / GAUSSIAN_IQR, list(map(_deviation, states)))
    cores = np.maximum(np.where(high > low, cores, cores.max()), step)
    # A heavy tail's scale is how much farther it reaches than a Gaussian's would.
    units = np.maximum(cores, np.array([middle - low, high - middle]) - GAUSSIAN_REACH * cores)
    widest = gaps[cuts - 1].max(initial=step)
    return np.column_stack([low, high, *units]), widest, _deviation(readings), len(steps) + 1


def _deviation(ordered: Floats) -> float:
    return float((ordered - ordered[0]).std())
