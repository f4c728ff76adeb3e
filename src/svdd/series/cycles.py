"""Each column's usual course over a day or a week, where that predicts cycles it has not seen."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svdd.inputs.zones import DAY
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.plain import Plain
from svdd.tables.cells import carried_forward

MIN_CYCLES = 3  # fewer agree by chance too often
MOST_LEFT = 0.6  # the share of a column's variance that its profile may leave in held-out cycles
SLOTS_A_DAY = 24, 96, 288  # the resolutions that are tried, unless the rows are coarser


@dataclass(frozen=True)
class Profile(Plain, tag="profile"):
    """One number's usual departure from its level, at some phases of a period."""

    position: int
    period: float
    phases: Floats
    offsets: Floats
    ends: Floats  # the lowest and highest reading, less its offset

    def at(self, clock: Floats) -> Floats:
        """The phases wrap round, so they reach beyond the period at both ends."""
        return np.interp(clock % self.period, self.phases, self.offsets)


def without_cycles(values: Floats, clock: Floats, profiles: list[Profile]) -> Floats:
    values = values.copy()
    for profile in profiles:
        values[:, profile.position] -= profile.at(clock)
    return values


class Slots(NamedTuple):
    """Where in a period each row falls."""

    period: float
    phases: Floats
    numbers: Indices
    visits: Indices  # rows share one if they fall in the same slot of the same cycle

    @classmethod
    def of(cls, clock: Floats, firsts: Mask, period: float, n_slots: int) -> Slots:
        counted = np.floor(clock * n_slots / period + 1e-6).astype(np.intp)
        visits = np.cumsum(firsts | (np.diff(counted, prepend=0) != 0)) - 1
        return cls(period, clock % period, counted % n_slots, visits)

    def means(self, departures: Floats, rows: Indices | slice) -> tuple[Floats, Floats]:
        """The slots' mean phases and departures, with one more at each end to wrap round."""
        counts = np.bincount(self.numbers[rows])
        phases, means = (
            np.bincount(self.numbers[rows], values[rows])[counts > 0] / counts[counts > 0]
            for values in (self.phases, departures)
        )
        phases = np.r_[phases[-1] - self.period, phases, phases[0] + self.period]
        return phases, np.r_[means[-1], means, means[0]]

    def held_out_error(self, departures: Floats) -> float:
        """The mean squared error of a profile that leaves each visit out of its slot's mean."""
        sums, own = (np.bincount(k, departures)[k] for k in (self.numbers, self.visits))
        counts, n_own = (np.bincount(k)[k] for k in (self.numbers, self.visits))
        change = (sums - own) / np.maximum(counts - n_own, 1) - sums / counts
        fitted = np.interp(self.phases, *self.means(departures, slice(None)))
        return float(np.mean((departures - fitted - change) ** 2))


class Cycle(NamedTuple):
    """A number that has a profile, with all that it takes to learn one from any of the rows."""

    position: int
    slots: Slots
    readings: Floats
    departures: Floats  # from the level

    def profile(self, rows: Indices) -> Profile:
        rows, period = rows[np.isfinite(self.readings[rows])], self.slots.period
        if len(rows) == 0:
            return Profile(self.position, period, np.zeros(1), np.zeros(1), np.zeros(2))
        phases, offsets = self.slots.means(self.departures, rows)
        left = self.readings[rows] - np.interp(self.slots.phases[rows], phases, offsets)
        return Profile(self.position, period, phases, offsets, np.array([left.min(), left.max()]))


def find_cycles(
    values: Floats, clock: Floats, firsts: Mask, periods: list[float], may_cycle: Mask
) -> list[Cycle]:
    """A period must beat no profile, and a longer one the shorter, by `MOST_LEFT`."""
    steps, positions = np.abs(np.diff(clock)), np.flatnonzero(may_cycle).tolist()
    step, best = float(np.median(steps[steps > 0])) if steps.any() else np.inf, dict[int, Cycle]()
    for period in periods:
        if len(values) * step < (MIN_CYCLES - 0.1) * period or period < 2 * step:
            continue
        readings, days = carried_forward(values[:, positions]), max(round(period / DAY), 1)
        departures = (readings - _levels(readings, clock, firsts, period)).T.copy()
        sizes = sorted({min(days * n, round(period / step)) for n in SLOTS_A_DAY})
        choices = [Slots.of(clock, firsts, period, size) for size in sizes]
        for i, own in zip(positions, departures, strict=True):
            to_beat = best[i].slots.held_out_error(own) if i in best else own.var()
            errors = [slots.held_out_error(own) for slots in choices]
            if min(errors) < MOST_LEFT * to_beat:
                best[i] = Cycle(i, choices[int(np.argmin(errors))], values[:, i], own)
    return [best[i] for i in sorted(best)]


def _levels(readings: Floats, clock: Floats, firsts: Mask, period: float) -> Floats:
    """The mean over one period around each row, kept within its group."""
    elapsed = np.cumsum(np.where(firsts, 2 * period, np.maximum(np.diff(clock, prepend=0), 0)))
    groups = np.cumsum(firsts) - 1
    begin, end = elapsed[firsts][groups], elapsed[np.roll(firsts, -1)][groups]
    start = np.maximum(np.minimum(elapsed - period / 2, end - period * (1 - 1e-9)), begin)
    low, high = np.searchsorted(elapsed, [start, start + period])
    sums = np.vstack([np.zeros(readings.shape[1]), readings.cumsum(axis=0)])
    return (sums[high] - sums[low]) / (high - low)[:, None]
