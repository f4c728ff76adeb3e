"""Each column's usual course over a day or a week, where that predicts cycles it has not seen."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.plain import Plain
from svdd.tables.cells import carried_forward
from svdd.tables.clocks import DAY

MIN_CYCLES = 2.9  # three, less a few lost rows; fewer agree by chance too often
MOST_LEFT = 0.6  # the share of a column's variance that its profile may leave in held-out cycles
SLOTS_A_DAY = 24, 96, 288  # the resolutions that are tried, unless the rows are coarser


@dataclass(frozen=True)
class Profile(Plain, tag="profile"):
    """One number's usual difference from its level, at some phases of a period."""

    position: int
    period: float
    phases: Floats
    offsets: Floats
    ends: Floats  # the lowest and highest reading, less its offset

    def at(self, clock: Floats) -> Floats:
        """The phases wrap round, so they reach beyond the period at both ends."""
        return np.interp(clock % self.period, self.phases, self.offsets)


def courses(profiles: list[Profile], clock: Floats) -> Floats:
    """A column for each profile."""
    out = np.empty((len(clock), len(profiles)))
    for i, profile in enumerate(profiles):
        out[:, i] = profile.at(clock)
    return out


def without_cycles(values: Floats, clock: Floats, profiles: list[Profile]) -> Floats:
    if not profiles:
        return values
    steady = values.copy()
    steady[:, [profile.position for profile in profiles]] -= courses(profiles, clock)
    return steady


class Slots(NamedTuple):
    """Where in a period each row falls."""

    period: float
    phases: Floats
    numbers: Indices
    visits: Indices  # rows share one if they fall in the same slot of the same cycle

    @classmethod
    def of(cls, clock: Floats, firsts: Mask, period: float, n_slots: int) -> Slots:
        # The nudge keeps a row that is exactly at a slot's start from being rounded before it.
        n_slots_before = np.floor(clock * n_slots / period + 1e-6).astype(np.intp)
        begins_visit = firsts | (np.diff(n_slots_before, prepend=0) != 0)
        return cls(period, clock % period, n_slots_before % n_slots, np.cumsum(begins_visit) - 1)

    def means(self, offsets: Floats, rows: Indices | slice) -> tuple[Floats, Floats]:
        """The slots' mean phases and offsets, with one more at each end to wrap round."""
        numbers = self.numbers[rows]
        counts = np.bincount(numbers)
        is_filled = counts > 0
        phases = np.bincount(numbers, self.phases[rows])[is_filled] / counts[is_filled]
        means = np.bincount(numbers, offsets[rows])[is_filled] / counts[is_filled]
        wrapped_phases = np.r_[phases[-1] - self.period, phases, phases[0] + self.period]
        return wrapped_phases, np.r_[means[-1], means, means[0]]

    def held_out_error(self, offsets: Floats) -> float:
        """The mean squared error of a profile that leaves each visit out of its slot's mean."""
        slot_sums = np.bincount(self.numbers, offsets)[self.numbers]
        slot_counts = np.bincount(self.numbers)[self.numbers]
        visit_sums = np.bincount(self.visits, offsets)[self.visits]
        visit_counts = np.bincount(self.visits)[self.visits]
        without_visit = (slot_sums - visit_sums) / np.maximum(slot_counts - visit_counts, 1)
        fitted = np.interp(self.phases, *self.means(offsets, slice(None)))
        held_out = fitted + without_visit - slot_sums / slot_counts
        return float(np.mean((offsets - held_out) ** 2))


class Cycle(NamedTuple):
    """A number that has a profile, with all that it takes to learn one from any of the rows."""

    position: int
    slots: Slots
    readings: Floats
    offsets: Floats  # from the level

    def profile(self, rows: Indices) -> Profile:
        period = self.slots.period
        rows = rows[np.isfinite(self.readings[rows])]
        if len(rows) == 0:
            return Profile(self.position, period, np.zeros(1), np.zeros(1), np.zeros(2))
        phases, offsets = self.slots.means(self.offsets, rows)
        left = self.readings[rows] - np.interp(self.slots.phases[rows], phases, offsets)
        return Profile(self.position, period, phases, offsets, np.array([left.min(), left.max()]))


def find_cycles(
    values: Floats, clock: Floats, firsts: Mask, periods: list[float], may_cycle: Mask
) -> list[Cycle]:
    """A period must beat no profile, and a longer one the shorter, by `MOST_LEFT`."""
    steps = np.abs(np.diff(clock))
    step = float(np.median(steps[steps > 0])) if steps.any() else np.inf
    positions = np.flatnonzero(may_cycle).tolist()
    best: dict[int, Cycle] = {}
    for period in periods:
        if len(values) * step < MIN_CYCLES * period or period < 2 * step:
            continue
        readings = carried_forward(values[:, positions])
        all_offsets = (readings - _levels(readings, clock, firsts, period)).T.copy()
        n_days = max(round(period / DAY), 1)
        sizes = sorted({min(n_days * n_slots, round(period / step)) for n_slots in SLOTS_A_DAY})
        choices = [Slots.of(clock, firsts, period, size) for size in sizes]
        for position, offsets in zip(positions, all_offsets, strict=True):
            shorter = best.get(position)
            to_beat = offsets.var() if shorter is None else shorter.slots.held_out_error(offsets)
            errors = [slots.held_out_error(offsets) for slots in choices]
            if min(errors) < MOST_LEFT * to_beat:
                slots = choices[int(np.argmin(errors))]
                best[position] = Cycle(position, slots, values[:, position], offsets)
    return [best[position] for position in sorted(best)]


def _levels(readings: Floats, clock: Floats, firsts: Mask, period: float) -> Floats:
    """The mean over one period around each row, kept within its group."""
    # On this clock, which never goes back, the groups stand two periods apart.
    steps = np.maximum(np.diff(clock, prepend=0), 0)
    elapsed = np.cumsum(np.where(firsts, 2 * period, steps))
    groups = np.cumsum(firsts) - 1
    group_starts = elapsed[firsts][groups]
    group_ends = elapsed[np.roll(firsts, -1)][groups]
    latest_starts = group_ends - period * (1 - 1e-9)  # so that the group's last row is inside
    starts = np.maximum(np.minimum(elapsed - period / 2, latest_starts), group_starts)
    first, stop = np.searchsorted(elapsed, [starts, starts + period])
    sums = np.vstack([np.zeros(readings.shape[1]), readings.cumsum(axis=0)])
    return (sums[stop] - sums[first]) / (stop - first)[:, None]
