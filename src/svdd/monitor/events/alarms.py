"""From alarms to events: enough in a row raise one, and enough quiet rows clear it.

Rows are counted in the *stride* of the column to blame, so a sensor that is read seldom raises an
event too. A sudden change during an event ends it, and opens its own.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from svdd.runtime.arrays import Floats, Mask

MAX_BLAMED, BLAMED_SHARE = 3, 0.4  # of the blame that the first column has


class Blamed(NamedTuple):
    """What is known of a row that alarms, or of each of several."""

    shares: Floats  # of each input column
    is_sudden: Mask
    sudden_shares: Floats  # of a sudden change away from normal; nil for any other row


@dataclass
class Burst:
    """Alarms in a row, which may have become an event."""

    start: int
    blame: Floats
    end: int = 0
    peak: float = -np.inf
    hits: int = 0
    is_raised: bool = False
    is_inner: bool = False  # it began during another, so only its sudden change is to blame

    def add(self, row: int, abnormality: float, shares: Floats) -> None:
        self.end, self.peak = row, max(self.peak, abnormality)
        self.blame, self.hits = self.blame + shares, self.hits + 1

    @property
    def columns(self) -> list[int]:
        order = np.argsort(-self.blame, kind="stable")[:MAX_BLAMED]
        return order[self.blame[order] >= BLAMED_SHARE * self.blame[order[0]]].tolist()


@dataclass
class Alarms:
    clear_after: int
    current: Burst | None = None
    surge: Burst | None = None  # sudden alarms during the current event, too few for one yet
    last_sudden: float = -np.inf
    last: float = -np.inf  # the row of the last alarm
    stride: int = 1
    closed: list[Burst] = field(default_factory=list)

    def pass_by(self, row: int) -> float:
        """Close what has been quiet for long enough before this row, and say how long that is."""
        quiet = (row - self.last - 1) / self.stride
        if self.current and quiet >= (self.clear_after if self.current.is_raised else 1):
            self.close()
        return quiet

    def close(self) -> None:
        if self.current and self.current.is_raised:
            self.closed.append(self.current)
        self.current = self.surge = None

    def hit(self, row: int, abnormality: float, blamed: Blamed, needed: int, stride: int) -> None:
        """Take in one alarm. ``needed`` in a row raise an event."""
        quiet, (shares, is_sudden, sudden_shares) = self.pass_by(row), blamed
        # An alarm that lingers into a gap of its column is still that column's.
        self.last, self.stride = row, max(stride, self.stride if quiet == 0 else 1)
        current = self.current = self.current or Burst(row, 0 * shares)
        if self.surge and (quiet >= 1 or not is_sudden):
            current.peak, self.surge = max(current.peak, self.surge.peak), None
        if is_sudden:
            is_news = row - self.last_sudden > self.clear_after * self.stride
            if is_news and current.is_raised and sudden_shares.any():
                self.surge = Burst(row, 0 * shares, is_inner=True)
            self.last_sudden = row
        burst = self.surge or current
        burst.add(row, abnormality, sudden_shares if burst.is_inner else shares)
        burst.is_raised |= burst.hits >= needed
        if burst.is_raised and burst is not current:
            self.close()
            self.current = burst


def blame_shares(contributions: Floats) -> Floats:
    """Each row's contributions as shares, so that a few huge rows cannot outvote the rest."""
    totals = contributions.sum(axis=1, keepdims=True)
    return contributions / np.where(totals > 0, totals, 1.0)
