"""How far a column's level may wander, given how far it did in the history."""

from typing import NamedTuple

import numpy as np

from svdd.monitor.calibration.scale import block_shares
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.tables.cells import carried_forward

# A column's tolerance is this many deviations, times the square of its blocks' share of the
# variance. Chance gives a share near 0, and a steady ramp one near 1.
WANDER, N_BLOCKS = 30.0, 5
JUMP = 4.0  # times the ninth decile of a column's changes
LONG_GROUP = (
    0.1  # of the history. What moves within a shorter group is its own course, as a batch's
)


class Wander(NamedTuple):
    tolerances: Floats  # in each column's own units
    drifts: Mask  # whether that is more than its deviation within a group


def measure_wander(values: Floats, groups: Indices, may_wander: Mask) -> Wander:
    """The rows of one group stand together, in time order."""
    between, within = np.zeros((2, values.shape[1]))
    for rows in np.split(values, np.flatnonzero(np.diff(groups)) + 1):
        readings = carried_forward(rows)
        within += len(rows) * readings.var(axis=0)
        if len(rows) >= max(LONG_GROUP * len(values), N_BLOCKS):
            # A jump to another regime is no wander. Without its jumps a sawtooth would be, though.
            steps = np.diff(readings, axis=0, prepend=readings[:1])
            steady = np.where(np.abs(steps) > JUMP * _usual(steps), 0.0, steps).cumsum(axis=0)
            blocks = np.arange(len(rows)) * N_BLOCKS // len(rows)
            moved = (block_shares(X, blocks) * X.var(axis=0) for X in (readings, steady))
            between += len(rows) * np.minimum(*moved)
    shares = between / np.where(within > 0, within, 1.0)
    deviations = WANDER * shares**2 * may_wander
    return Wander(deviations * np.sqrt(within / len(values)), deviations > 1)


def _usual(steps: Floats) -> Floats:
    """The ninth decile of each column's steps, among those that are not nil."""
    sizes = np.sort(np.abs(steps), axis=0)
    return sizes[len(sizes) - 1 - np.count_nonzero(sizes, axis=0) // 10, np.arange(sizes.shape[1])]
