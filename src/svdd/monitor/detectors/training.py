"""From normal rows to the detectors that both monitors have.

impossible    a reading that is far beyond its column's range, a known sentinel, or an empty row
constants     a column that had one or two values, and now has another
zeros         a reading of exactly 0, in a column that never reached it
modes         a value of a mode that is new
departures    a sensor that is far from its expected value
ranges        each column's level, against its own states
levels        a sphere around the standardised levels: it sees small shifts that add up, and
              combinations that never came
joint shift   in a series, in place of that sphere: small shifts that add up
known faults  a classifier, where there are labels
"""

from typing import NamedTuple

import numpy as np

from svdd.monitor.detectors.base import Block, Detector
from svdd.monitor.detectors.checks import Constants, Departures, Impossible, Modes, Ranges, Zeros
from svdd.monitor.detectors.faults import KnownFaults
from svdd.monitor.detectors.imputer import Imputer
from svdd.monitor.detectors.joint import JointShift
from svdd.monitor.detectors.sphere import Sphere
from svdd.monitor.detectors.states import States
from svdd.monitor.detectors.transforms import Whitening
from svdd.runtime.arrays import Floats, Mask
from svdd.tables.cells import is_empty
from svdd.tables.roles import MAX_MODES


class Given(NamedTuple):
    """What every fold is told, and does not learn from its rows. The masks are of the numbers."""

    is_label: Mask  # those that only say which value a mode has
    is_judged: Mask  # all but the context
    has_level: Mask  # those whose level is watched
    has_baseline: Mask
    drift_room: Floats  # how far below and above its range each level may go
    sentinels: Floats
    may_be_empty: bool
    faults: Floats  # the levels of the labelled rows


def reading_blocks(values: Floats, states: States, given: Given) -> list[Block]:
    """The checks on the readings themselves, which are the first columns of a prepared row."""
    is_bounded = given.has_level & states.varies
    sentinels = np.where(given.is_judged, given.sentinels, np.nan)
    impossible = Impossible.learn(states.ends, is_bounded, sentinels, given.may_be_empty)
    blocks = [Block(np.arange(values.shape[1]), [impossible])]

    has_few_values = np.isin(states.n_values, [1, 2])
    constants = np.flatnonzero(given.is_judged & ~given.is_label & has_few_values)
    if len(constants):
        ranges = np.ptp(states.ends, axis=0)[is_bounded]
        usual_range = float(np.median(ranges)) if len(ranges) else 1.0
        blocks.append(Block(constants, [Constants.learn(states.ends[:, constants], usual_range)]))

    avoids_zero = np.sign(states.ends).prod(axis=0) > 0
    nonzero = np.flatnonzero(given.is_judged & avoids_zero & (states.n_values > 2))
    if len(nonzero):
        blocks.append(Block(nonzero, [Zeros("zeros")]))

    labels = np.flatnonzero(given.is_judged & given.is_label)
    if len(labels):
        blocks.append(Block(labels, [Modes.learn(values[:, labels], MAX_MODES)]))
    return blocks


def baseline_blocks(rows: Floats, states: States, given: Given, with_sphere: bool) -> list[Block]:
    """The detectors that read the departures and the levels, which end a prepared row.

    ``states`` are those of the levels.
    """
    n_numbers = len(given.is_label)
    first_level = rows.shape[1] - n_numbers
    first_departure = first_level - n_numbers

    blocks = []
    if given.has_baseline.any():
        departures = first_departure + np.flatnonzero(given.has_baseline)
        blocks.append(Block(departures, [Departures("departures")]))

    watched = np.flatnonzero(given.has_level & states.varies)
    if len(watched) == 0:
        return blocks
    levels = first_level + watched
    blocks.append(Block(levels, [_ranges(states, given.drift_room, watched)]))

    own_levels = rows.take(levels, axis=1)
    means = np.nanmean(own_levels, axis=0)
    deviations = np.hypot(states.deviations, states.dither)[watched]
    rooms = given.drift_room.max(axis=0)[watched]
    is_steady = rooms < deviations  # the others will go further than the history shows
    if not with_sphere and is_steady.any():
        joint = JointShift(
            "joint shift", Whitening.by_column(means[is_steady], deviations[is_steady])
        )
        blocks.append(Block(levels[is_steady], [joint]))
    standardising = Whitening.by_column(means, np.hypot(deviations, rooms))

    faults = given.faults[:, watched]
    faults = faults[~is_empty(faults)]
    if not with_sphere and len(faults) == 0:
        return blocks
    imputer, X = Imputer.learn(own_levels, states.dither[watched])
    detectors: list[Detector] = []
    if with_sphere:
        detectors.append(Sphere.learn("levels", standardising, X))
    if len(faults):
        detectors.append(KnownFaults.learn(standardising, X, imputer.fill(faults)))
    return [*blocks, Block(levels, detectors, imputer)]


def _ranges(states: States, drift_room: Floats, watched: np.ndarray) -> Ranges:
    edges = states.edges.copy()
    edges[0, 0] -= drift_room[0]
    edges[1, -1] += drift_room[1]
    return Ranges("ranges", edges[..., watched], states.units[..., watched])
