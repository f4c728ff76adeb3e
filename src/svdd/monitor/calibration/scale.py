"""Bring several measures of a row to one scale, on which the largest is the row's abnormality.

On that scale the held-out rows have a median of 0, and one in a hundred reaches 1. Each measure is
scaled by itself, so one that is heavy-tailed dulls only itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.jit import compiled
from svdd.runtime.plain import Plain

UNUSUAL = 0.01
# Later rows inherit at most this abnormality, and this much more than the average had before. So
# one wild row seldom raises an event, and the end of a vast fault is soon seen.
MOST_INHERITED, MOST_GAINED = 3.0, 1.0
# A measure that moved between the folds of a history will move further. Its margin is this many
# times the folds' share of its variance.
MARGIN = 2.5


class Gauge(NamedTuple):
    """How a measure is read. Its held-out spread is kept between ``least`` and ``most``."""

    least: float
    most: float = np.inf
    is_check: bool = False  # it is nil for nearly every row, and then scores -1
    is_smoothed: bool = False
    weight: float = 1.0

    def limits(self, held_out: Floats, pace: float = 1.0) -> tuple[float, float]:
        """The values that score 0, and one more than that."""
        unusual = _unusual(held_out)
        middle = unusual / 2 if self.is_check else np.median(held_out)
        spread = float(np.clip(unusual - middle, self.least * np.sqrt(pace), self.most))
        return spread if self.is_check else float(middle), spread


@dataclass(frozen=True)
class Scale(Plain, tag="scale"):
    """One entry for each measure. Smoothing is an exponentially weighted moving average (EWMA)."""

    paces: Floats  # the weight of the newest row; 1 leaves a measure as it is
    rests: Floats  # where the average begins each run
    caps: Floats  # the most that it takes in for later rows
    rises: Floats  # and the most above itself
    middles: Floats
    gains: Floats

    def __post_init__(self) -> None:
        if len({np.shape(array) for array in vars(self).values()}) > 1:
            raise ValueError("a scale's arrays differ in length")

    @classmethod
    def learn(
        cls,
        held_out: Floats,
        own: Floats,
        starts: Mask,
        folds: Indices,
        gauges: Sequence[Gauge],
        smoothing: float,
    ) -> tuple[Self, Floats]:
        """The scale with its margins, and the held-out rows' abnormality without them.

        ``own`` are the final model's measures of the same rows. Where they reach higher than the
        held-out ones, that is a margin too.
        """
        paces = np.array([smoothing if gauge.is_smoothed else 1.0 for gauge in gauges])
        rests, spreads = np.transpose(list(map(Gauge.limits, gauges, held_out.T, strict=True)))
        settings = np.array([paces, rests, rests + MOST_INHERITED * spreads, MOST_GAINED * spreads])
        held_out, own = held_out.copy(), own.copy()
        for measures in held_out, own:
            _smooth(measures, starts, settings, rests.copy())
        middles, spreads = np.transpose(
            list(map(Gauge.limits, gauges, held_out.T, paces, strict=True))
        )
        gains = [gauge.weight for gauge in gauges] / spreads
        scores, is_sphere = (held_out - middles) * gains, [not gauge.is_check for gauge in gauges]
        shares = block_shares(scores, folds)
        margins = np.maximum(1 + MARGIN * shares, (_unusual(own) - middles) / spreads)
        gains /= np.where(is_sphere, margins, 1.0)
        return cls(paces, rests, settings[2], settings[3], middles, gains), scores.max(axis=1)

    def smoothed(self, measures: Floats, starts: Mask, averages: Floats) -> Floats:
        """The scores. ``averages``, the EWMAs so far, move on. ``measures`` are overwritten."""
        if not measures.shape[1:] == averages.shape == self.paces.shape:
            raise ValueError("The model is damaged: its scale does not match its parts.")
        _smooth(measures, starts, self._settings, averages)
        return self.scores(measures)

    def scores(self, measures: Floats) -> Floats:
        return (measures - self.middles) * self.gains

    @cached_property
    def _settings(self) -> Floats:
        return np.array([self.paces, self.rests, self.caps, self.rises], np.float64)


def _unusual(measures: Floats) -> Floats:
    """What a new row exceeds once in a hundred times, or else the largest."""
    return np.sort(measures, axis=0)[-max(int(UNUSUAL * (len(measures) + 1)), 1)]


def block_shares(X: Floats, blocks: Indices) -> Floats:
    """The share of each column's variance that lies between blocks of rows."""
    centred = X - X.mean(axis=0)
    between = sum(
        size * centred[blocks == block].mean(axis=0) ** 2
        for block, size in zip(*np.unique_counts(blocks), strict=True)
    )
    return between / np.maximum((centred**2).sum(axis=0), np.finfo(float).tiny)


@compiled
def _smooth(measures: Floats, starts: Mask, settings: Floats, averages: Floats) -> None:
    for i in range(len(measures)):
        for j in range(len(averages)):
            pace, measure = settings[0, j], measures[i, j]
            before = settings[1, j] if starts[i] else averages[j]
            inherited = min(measure, settings[2, j], before + settings[3, j])
            measures[i, j] = (1 - pace) * before + pace * measure
            averages[j] = (1 - pace) * before + pace * inherited
