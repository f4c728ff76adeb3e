"""Bring the detectors' statistics to one scale, on which the largest is a row's abnormality.

On that scale the held-out rows have a median of 0, and one in a hundred reaches 1. Each statistic
is scaled by itself, so one that is heavy-tailed dulls only itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.jit import compiled
from svdd.runtime.plain import Plain

UNUSUAL = 0.01
# Later rows inherit at most this abnormality, and this much more than the average had before. So
# one wild row seldom raises an event, and the end of a vast fault is soon seen.
MOST_INHERITED = 3.0
MOST_GAINED = 1.0
# A statistic that moved between the folds of a history will move further. Its margin is this many
# times the folds' share of its variance.
MARGIN = 2.5


class Scaling(NamedTuple):
    """How one detector's statistic is brought to the scale."""

    least_spread: float  # between what scores 0 and what scores 1
    most_spread: float = np.inf
    least_limit: float = -np.inf  # nothing lower scores 1
    headroom: float = 1.0  # what scores 1 is so many times the held-out rows' unusual level
    is_check: bool = False  # it is 0 for nearly every row, and then scores -1
    is_smoothed: bool = False
    has_margin: bool = True  # a check never has one

    def middle_and_spread(self, held_out: Floats, weight: float = 1.0) -> tuple[float, float]:
        """What scores 0, and how much more scores 1. ``weight`` is that of any smoothing."""
        limit = max(self.headroom * float(unusual_level(held_out)), self.least_limit)
        middle = limit / 2 if self.is_check else float(np.median(held_out))
        least = self.least_spread * np.sqrt(weight)
        spread = float(np.clip(limit - middle, least, self.most_spread))
        return (spread if self.is_check else middle), spread


@dataclass(frozen=True)
class Scale(Plain, tag="scale"):
    """One entry for each detector. Smoothing is an exponentially weighted moving average (EWMA)."""

    weights: Floats  # of the newest row in the average; 1 leaves a statistic as it is
    initials: Floats  # where the average begins each run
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
        final: Floats,
        starts: Mask,
        folds: Indices,
        scalings: Sequence[Scaling],
        smoothing: float,
    ) -> tuple[Self, Floats]:
        """The scale with its margins, and the held-out rows' abnormality without them.

        ``final`` are the final detectors' statistics of the same rows. Where they reach higher than
        the held-out ones, that is a margin too.
        """
        weights = np.array([smoothing if scaling.is_smoothed else 1.0 for scaling in scalings])
        initials, spreads = _middles_and_spreads(scalings, held_out, np.ones(len(weights)))
        caps = initials + MOST_INHERITED * spreads
        rises = MOST_GAINED * spreads
        settings = np.array([weights, initials, caps, rises])
        held_out = held_out.copy()
        final = final.copy()
        _smooth(held_out, starts, settings, initials.copy())
        _smooth(final, starts, settings, initials.copy())

        middles, spreads = _middles_and_spreads(scalings, held_out, weights)
        scores = (held_out - middles) / spreads
        for_movement = 1 + MARGIN * between_shares(scores, folds)
        for_final = (unusual_level(final) - middles) / spreads
        has_margin = [scaling.has_margin and not scaling.is_check for scaling in scalings]
        margins = np.where(has_margin, np.maximum(for_movement, for_final), 1.0)
        scale = cls(weights, initials, caps, rises, middles, 1 / (spreads * margins))
        return scale, scores.max(axis=1)

    def times(self, factor: float) -> Self:
        return replace(self, gains=factor * self.gains)

    def smoothed(self, statistics: Floats, starts: Mask, averages: Floats) -> Floats:
        """The scores. ``averages``, the EWMAs so far, move on. ``statistics`` are overwritten."""
        if not statistics.shape[1:] == averages.shape == self.weights.shape:
            raise ValueError("The model is damaged: its scale does not match its detectors.")
        _smooth(statistics, starts, self._settings, averages)
        return self.scores(statistics)

    def scores(self, statistics: Floats) -> Floats:
        return (statistics - self.middles) * self.gains

    @cached_property
    def _settings(self) -> Floats:
        return np.array([self.weights, self.initials, self.caps, self.rises], np.float64)


def _middles_and_spreads(scalings: Sequence[Scaling], held_out: Floats, weights: Floats) -> Floats:
    columns = zip(scalings, held_out.T, weights, strict=True)
    pairs = [scaling.middle_and_spread(column, weight) for scaling, column, weight in columns]
    return np.transpose(pairs)


def unusual_level(statistics: Floats) -> Floats:
    """What a new row exceeds once in a hundred times, or else the largest."""
    rank = max(int(UNUSUAL * (len(statistics) + 1)), 1)
    return np.partition(statistics, -rank, axis=0)[-rank]


def between_shares(X: Floats, folds: Indices) -> Floats:
    """The share of each column's variance that lies between the folds."""
    centred = X - X.mean(axis=0)
    between = np.zeros(X.shape[1])
    for fold, size in zip(*np.unique_counts(folds), strict=True):
        between += size * centred[folds == fold].mean(axis=0) ** 2
    return between / np.maximum((centred**2).sum(axis=0), np.finfo(float).tiny)


@compiled
def _smooth(statistics: Floats, starts: Mask, settings: Floats, averages: Floats) -> None:
    """Each row counts in full towards its own average, but later rows inherit a capped one."""
    for i in range(len(statistics)):
        for j in range(len(averages)):
            weight = settings[0, j]
            before = settings[1, j] if starts[i] else averages[j]
            statistic = statistics[i, j]
            inherited = min(statistic, settings[2, j], before + settings[3, j])
            statistics[i, j] = (1 - weight) * before + weight * statistic
            averages[j] = (1 - weight) * before + weight * inherited
