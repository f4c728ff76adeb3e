"""From alarms to events: enough in a row raise one, and enough quiet rows clear it.

Rows are counted in the *stride* of the column to blame, so a sensor that is read seldom raises an
event too. A sudden change during an event is followed apart, as an *inner* event, so that the first
goes on. Pickled streams name `Alarms` and `Burst` here.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from svdd.monitor.events.evidence import DEPARTURE, EXPECTED, OBSERVED
from svdd.monitor.events.onset import SUDDEN
from svdd.runtime.arrays import Floats

MAX_BLAMED = 3
BLAMED_SHARE = 0.4  # of the blame that the first column has
ENORMOUS = 100.0  # an abnormality at which half as many alarms raise an event
# An event is not cleared while its column stays this near to raising an alarm. So a fault that
# hovers about its limit is one event.
LINGERING = 0.7
LARGE_SHARE = 0.3  # of a row's blame, which shows a column to be off where it has no departure
MAX_SAMPLES = 16
MOST_WEIGHT = 10.0  # of one sample, so that a spike does not speak for a long event


class Alarm(NamedTuple):
    """One row that alarms. Its last fields are those of `Blame`."""

    row: int
    abnormality: float
    cells: Floats
    shares: Floats
    is_sudden: bool
    sudden_shares: Floats

    def shows_off(self, column: int) -> bool:
        return self.cells[DEPARTURE, column] > LINGERING or self.shares[column] > LARGE_SHARE


@dataclass
class Burst:
    """Alarms in a row, which may have become an event."""

    start: int
    blame: Floats
    end: int = 0
    peak: float = -np.inf
    hits: int = 0
    is_raised: bool = False
    last_active: int = 0  # the last row that kept it from being cleared
    n_enormous: int = 0
    onset: str = SUDDEN
    # The observed and expected values of every so many of its rows, each with a weight.
    samples: list[tuple[float, Floats]] = field(default_factory=list)
    sampling_step: int = 1

    def add(self, alarm: Alarm, shares: Floats) -> None:
        if self.hits % self.sampling_step == 0:
            weight = min(max(alarm.abnormality, 1.0), MOST_WEIGHT)
            self.samples.append((weight, alarm.cells[:DEPARTURE].copy()))
        if len(self.samples) > MAX_SAMPLES:
            self.samples = self.samples[::2]
            self.sampling_step *= 2
        self.end = self.last_active = alarm.row
        self.peak = max(self.peak, alarm.abnormality)
        self.blame = self.blame + shares
        self.hits += 1
        self.n_enormous += alarm.abnormality > ENORMOUS

    @property
    def first_column(self) -> int:
        return int(self.blame.argmax())

    @property
    def columns(self) -> list[int]:
        order = np.argsort(-self.blame, kind="stable")[:MAX_BLAMED]
        return order[self.blame[order] >= BLAMED_SHARE * self.blame[order[0]]].tolist()

    def typical_cells(self) -> Floats:
        """The sample in which the first column's difference from its expected value is middling."""
        if not self.samples:
            return np.full((2, len(self.blame)), np.nan)
        column = self.first_column
        weights, cells = map(np.array, zip(*self.samples, strict=True))
        differences = cells[:, OBSERVED, column] - np.nan_to_num(cells[:, EXPECTED, column])
        order = np.argsort(differences, kind="stable")  # gaps come last, and have no weight
        cumulative = np.cumsum((weights * ~np.isnan(differences))[order])
        return cells[order[np.searchsorted(cumulative, cumulative[-1] / 2)]]


@dataclass
class Alarms:
    clear_after: int
    outer: Burst | None = None
    inner: Burst | None = None  # it began with a sudden change while the outer one was raised
    last_sudden: float = -np.inf
    last_alarm: float = -np.inf
    stride: int = 1
    closed: list[Burst] = field(default_factory=list)

    @property
    def bursts(self) -> list[Burst]:
        """The newest first."""
        return [burst for burst in (self.inner, self.outer) if burst is not None]

    def hit(self, alarm: Alarm, needed: int, stride: int) -> Burst | None:
        """Take in a row that alarms, and return any event that it raises with ``needed`` alarms."""
        # An alarm that lingers into a gap of its column is still that column's.
        is_next = alarm.row == self.last_alarm + 1
        self.stride = max(stride, self.stride if is_next else 1)
        self.last_alarm = alarm.row
        outer = self.outer = self.outer or Burst(alarm.row, np.zeros(len(alarm.shares)))

        if alarm.sudden_shares.any():
            since_change = alarm.row - max(self.last_sudden, outer.start)
            is_news = since_change > self.clear_after * self.stride
            self.last_sudden = alarm.row
            if is_news and outer.is_raised:
                self._close_inner()
                self.inner = Burst(alarm.row, np.zeros(len(alarm.shares)))

        if self.inner is not None and self._continues(self.inner, alarm):
            burst = self.inner
            burst.add(alarm, alarm.sudden_shares)
            if alarm.shows_off(outer.first_column):
                outer.end = outer.last_active = alarm.row
        else:
            burst = outer
            burst.add(alarm, alarm.shares)

        if burst.is_raised or max(burst.hits, 2 * burst.n_enormous) < needed:
            return None
        burst.is_raised = True
        return burst

    def end_row(self, row: int, departures: Floats) -> None:
        """Close what has now been quiet for long enough."""
        for burst in self.bursts:
            if self._has_own_column(burst) and departures[burst.first_column] > LINGERING:
                burst.last_active = row
        if self.inner is not None and self._is_over(self.inner, row):
            self._close_inner()
        is_waiting = self.inner is not None and not self.inner.is_raised
        if self.outer is not None and not is_waiting and self._is_over(self.outer, row):
            if self.outer.is_raised:
                self.closed.append(self.outer)
            self.outer = self.inner
            self.inner = None

    def close(self) -> None:
        self._close_inner()
        if self.outer is not None and self.outer.is_raised:
            self.closed.append(self.outer)
        self.outer = None

    def _continues(self, inner: Burst, alarm: Alarm) -> bool:
        if alarm.is_sudden:  # a return to normal has shares only by chance, in a row or two
            n_with_shares = inner.blame.sum() + alarm.sudden_shares.sum()
            return inner.is_raised or bool(3 * n_with_shares > inner.hits + 1)
        return self._has_own_column(inner) and alarm.shows_off(inner.first_column)

    def _has_own_column(self, burst: Burst) -> bool:
        """A further step of the outer event's column lasts only as long as it is sudden."""
        if not burst.is_raised or self.outer is None:
            return False
        return burst is self.outer or burst.first_column != self.outer.first_column

    def _is_over(self, burst: Burst, row: int) -> bool:
        n_quiet = (row - burst.last_active) / self.stride
        return n_quiet >= (self.clear_after if burst.is_raised else 1)

    def _close_inner(self) -> None:
        """If it was too short to be an event, its rows belong to the outer one."""
        inner = self.inner
        self.inner = None
        if inner is None or self.outer is None:
            return
        if inner.is_raised:
            self.closed.append(inner)
        else:
            self.outer.peak = max(self.outer.peak, inner.peak)
            self.outer.last_active = max(self.outer.last_active, inner.end)
