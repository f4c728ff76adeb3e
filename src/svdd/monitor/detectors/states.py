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
GAUSSIAN_IQR = 1.349  # in standard deviations
GAUSSIAN_REACH = 5.0  # standard deviations, which no history of Gaussian rows goes beyond
STEP = 3.0  # the most deviations that one step of a switch or a count is worth


class States(NamedTuple):
    """A column with fewer states than another repeats its last. One without readings has NaN."""

    edges: Floats  # the lowest and highest readings, of shape (2, n_states, n_columns)
    units: Floats  # the scales of the tails beyond them
    steps: Floats  # the widest gap between a column's states, or else its resolution
    resolutions: Floats  # the least difference between two readings
    deviations: Floats
    n_values: np.ndarray

    @classmethod
    def of(cls, values: Floats) -> Self:
        ordered = np.sort(values.T.copy(), axis=1)  # gaps come last
        counts = np.count_nonzero(~np.isnan(ordered), axis=1)
        columns = [_describe(*column) for column in zip(ordered, counts, strict=True)]
        tables, *figures = zip(*columns, strict=True)
        every_state = np.arange(max(map(len, tables)))
        padded = np.array([table.take(every_state, axis=0, mode="clip") for table in tables]).T
        return cls(padded[:2].copy(), padded[2:].copy(), *map(np.array, figures))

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

        However whitening then magnifies a direction, one step is worth at most `STEP` deviations.
        """
        return self.steps / STEP


class _Column(NamedTuple):
    states: Floats  # a row for each: its two edges, and the units of its two tails
    step: float
    resolution: float
    deviation: float
    n_values: int


def _describe(ordered: Floats, count: int) -> _Column:
    """``ordered`` begins with a column's ``count`` readings, in rising order."""
    readings = ordered[: max(count, 1)]
    gaps = np.diff(readings)
    real_gaps = gaps[gaps > JITTER * np.abs(readings[1:])]
    if len(real_gaps) == 0:
        only_state = [readings[0], readings[-1], np.inf, np.inf]
        return _Column(np.array([only_state]), 0.0, 0.0, 0.0, min(count, 1))

    resolution = real_gaps.min()
    cuts = np.flatnonzero(gaps > WIDE_GAP * (readings[-1] - readings[0])) + 1
    cuts = cuts[np.minimum(cuts, count - cuts) >= MIN_STATE_ROWS]
    states = _edges_and_tails(np.split(readings, cuts), resolution)
    step = gaps[cuts - 1].max(initial=resolution)
    return _Column(states, step, resolution, _deviation(readings), len(real_gaps) + 1)


def _edges_and_tails(states: list[Floats], resolution: float) -> Floats:
    quartiles = [state[np.arange(5) * (len(state) - 1) // 4] for state in states]
    low, first, median, third, high = np.transpose(quartiles)
    # Where most readings are one value, the quartiles say nothing. Where all are, borrow a scale.
    deviations = [_deviation(state) for state in states]
    cores = np.where(third > first, (third - first) / GAUSSIAN_IQR, deviations)
    cores = np.maximum(np.where(high > low, cores, cores.max()), resolution)
    # A heavy tail's scale is how much farther it reaches than a Gaussian's would.
    reaches = np.array([median - low, high - median])
    units = np.maximum(cores, reaches - GAUSSIAN_REACH * cores)
    return np.column_stack([low, high, *units])


def _deviation(ordered: Floats) -> float:
    return float((ordered - ordered[0]).std())
