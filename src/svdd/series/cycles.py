"""Each column's usual course over a day or a week, where that predicts cycles it has not seen."""

import re
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral
from typing import NamedTuple, NoReturn

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import Rows
from svdd.inputs.times import moment
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.plain import Plain
from svdd.tables.cells import carried_forward
from svdd.tables.runs import Runs, ages

UNITS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
MIN_CYCLES = 3  # fewer agree by chance too often
MOST_LEFT = 0.6  # the share of a column's variance that its profile may leave in held-out cycles
SLOTS_A_DAY = 24, 96, 288  # the resolutions that are tried, unless the rows are coarser

type Period = str | int | timedelta | np.timedelta64 | None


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


def clock_of(X: Rows, runs: Runs, step: float) -> Floats:
    """Each row's time on the wall clock. A row without one comes a ``step`` after the last.

    If ``step`` is infinite, it is a row's place in its group, or its number in a frame's index.
    """
    if np.isinf(step):
        index = nw.maybe_get_index(X) if isinstance(X, nw.DataFrame) else None
        is_numbered = index is not None and index.dtype.kind == "i" and runs.firsts.sum() == 1
        return np.array(index if is_numbered else runs.unsort(ages(runs.firsts)), np.float64)
    if runs.times is None or np.isnan(runs.times.local).all():
        refuse_untimed()
    local = runs.times.local[runs.order]
    known = np.flatnonzero(local == local)
    last = known[np.maximum(np.cumsum(local == local) - 1, 0)]
    return runs.unsort(local[last] + (np.arange(len(local)) - last) * step)


def refuse_untimed() -> NoReturn:
    raise ValueError(
        "The monitor learned a daily or weekly cycle, so it needs each row's time, as it had in "
        "fit. To do without times, fit with period=None."
    )


def candidate_periods(period: Period, step: float) -> list[float]:
    """In seconds, or in rows if there are no times, which an infinite ``step`` says."""
    is_timed = np.isfinite(step)
    if period is None or (isinstance(period, str) and period == "auto"):
        return [UNITS["d"], UNITS["w"]] if period and is_timed else []
    if isinstance(period, Integral) and not isinstance(period, np.timedelta64) and period > 1:
        return [int(period) * step if is_timed else float(period)]
    match = re.fullmatch(r"([\d.]*) ?(s|min|h|d|w)[a-z]*", str(period).lower())
    if isinstance(period, str) and match:
        seconds = float(match[1] or 1) * UNITS[match[2]]
    else:
        duration = moment(period) if isinstance(period, timedelta | np.timedelta64) else None
        seconds = duration[0] if duration else 0.0
    if seconds <= 0:
        raise ValueError(
            "period must be 'auto', None, a number of rows, or a duration such as '8h' or a "
            f"timedelta, but got {period!r}."
        )
    if not is_timed:
        raise ValueError(f"period={period!r} needs times, but X has none. Give a number of rows.")
    return [seconds]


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
        readings, days = carried_forward(values[:, positions]), max(round(period / UNITS["d"]), 1)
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
