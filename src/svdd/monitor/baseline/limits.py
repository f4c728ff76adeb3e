"""How far each sensor's smoothed residual may go: as far as it did, and some room beyond.

Residuals here are in units of their spread.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from svdd.monitor.baseline.drift import drift_room
from svdd.monitor.baseline.stretches import usual_ends
from svdd.runtime.arrays import Floats, Mask
from svdd.runtime.jit import compiled
from svdd.runtime.plain import Plain

SLOW_WEIGHT = 0.2  # of the moving average that shows how a residual wanders
# The room is a multiple of the width of that wander: the first where the other columns explain a
# sensor wholly, and the second where they explain nothing, since nothing then holds it in place.
EXPLAINED_ROOM = 0.4
UNEXPLAINED_ROOM = 1.6
RANGE_ROOM = 0.2  # but it is at most this share of the sensor's range, whatever the history holds
# Later rows inherit a residual of at most this many deviations, plus so many times the average.
# So one wild reading hardly moves it, and several in a row move it ever faster.
MOST_FOLLOWED = 3.0
CEILING = 3.0  # times the limit, beyond which none is inherited, so that a fault's end soon shows


class Sizes(NamedTuple):
    """Of each sensor's own readings, in units of its residual's spread."""

    deviations: Floats
    ranges: Floats
    least_limits: Floats


@dataclass(frozen=True)
class Limits(Plain, tag="limits"):
    low: Floats
    high: Floats
    smoothing: float  # the weight of the newest row; 1 judges each row by itself
    wander: Floats  # the usual ends of the slow moving average

    @classmethod
    def learn(
        cls, residuals: Floats, starts: Mask, smoothing: float, sizes: Sizes, may_drift: bool
    ) -> Self:
        """From held-out residuals in time order."""
        n_sensors = residuals.shape[1]
        unlimited = np.outer([-1, 1], np.full(n_sensors, np.inf))

        def smoothed(weight: float) -> Floats:
            limits = cls(unlimited[0], unlimited[1], weight, unlimited)
            # Spikes, which only a row's own average shows, must not widen the limits.
            return limits.own_and_inherited(residuals, starts, np.zeros(n_sensors))[1]

        slow = smoothed(SLOW_WEIGHT)
        wander = usual_ends(slow)
        low, high = wander if smoothing == SLOW_WEIGHT else usual_ends(smoothed(smoothing))

        multiples = np.interp(1 / sizes.deviations, [0, 1], [EXPLAINED_ROOM, UNEXPLAINED_ROOM])
        room = np.minimum(multiples * (wander[1] - wander[0]), RANGE_ROOM * sizes.ranges)
        below = above = room
        if may_drift:
            tamed = np.clip(residuals, wander[0] - MOST_FOLLOWED, wander[1] + MOST_FOLLOWED)
            below, above = np.maximum(room, drift_room(tamed, sizes.ranges))
        least = np.maximum(sizes.least_limits, _noise_limit(len(residuals), n_sensors, smoothing))
        return cls(np.fmin(low - below, -least), np.fmax(high + above, least), smoothing, wander)

    def smooth(self, residuals: Floats, starts: Mask, averages: Floats) -> Floats:
        """The moving averages, which begin each run at 0 and skip gaps. ``averages`` move on."""
        return self.own_and_inherited(residuals, starts, averages)[0]

    def own_and_inherited(self, residuals: Floats, starts: Mask, averages: Floats) -> Floats:
        if self.smoothing == 1:
            return np.broadcast_to(residuals, (2, *residuals.shape))
        if not residuals.shape[1:] == averages.shape == self.low.shape == self.high.shape:
            raise ValueError("The model is damaged: its limits do not match its columns.")
        smoothed = np.empty((2, *residuals.shape))
        low, high = self._ceilings
        residuals = np.ascontiguousarray(residuals)
        _smooth(residuals, starts, low, high, self.smoothing, averages, smoothed)
        return smoothed

    @cached_property
    def _ceilings(self) -> tuple[Floats, Floats]:
        return CEILING * self.low, CEILING * self.high

    def departures(self, smoothed: Floats) -> Floats:
        """The share of its limit that each cell has reached, which is 0 for a gap."""
        return np.fmax(np.maximum(smoothed / self.low, smoothed / self.high), 0.0)


def _noise_limit(n_rows: int, n_sensors: int, smoothing: float) -> float:
    """What Gaussian noise passes on one row in a thousand, in any sensor, once it is smoothed.

    A short history may not have shown that. Student's t allows for a spread from so few rows, which
    is about as sure as a standard deviation from a third as many.
    """
    per_side = 1e-3 / (2 * n_sensors)
    return float(-stdtrit(max(n_rows / 3, 5), per_side) * np.sqrt(smoothing / (2 - smoothing)))


@compiled
def _smooth(
    residuals: Floats,
    starts: Mask,
    low: Floats,
    high: Floats,
    weight: float,
    averages: Floats,
    out: Floats,
) -> None:
    """``(1 - weight) average + weight residual``.

    ``out[0]`` takes each row's own residual in full. ``out[1]`` is the average that later rows
    inherit, which takes no more than `MOST_FOLLOWED` allows, and stays from ``low`` to ``high``.
    """
    for i in range(len(residuals)):
        for t in range(len(averages)):
            if starts[i]:
                averages[t] = 0.0
            residual = residuals[i, t]
            if np.isnan(residual):
                out[0, i, t] = np.nan
                out[1, i, t] = np.nan
                continue
            floor = MOST_FOLLOWED * (min(averages[t], 0.0) - 1)
            roof = MOST_FOLLOWED * (max(averages[t], 0.0) + 1)
            followed = min(max(residual, floor), roof)
            kept = (1 - weight) * averages[t]
            averages[t] = min(max(kept + weight * followed, low[t]), high[t])
            out[0, i, t] = kept + weight * residual
            out[1, i, t] = averages[t]
