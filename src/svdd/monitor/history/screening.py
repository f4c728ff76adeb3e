"""Set aside what in a history is not normal operation: empty rows, sentinels and gross outliers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from svdd.monitor.history.outliers import find_gross_outliers, in_stretch
from svdd.monitor.history.sentinels import MAX_SET_ASIDE, find_sentinels
from svdd.runtime.arrays import Floats, Mask
from svdd.tables.cells import is_empty

NO_READING = "with no reading"
MIN_ROWS = 30  # fewer cannot show what is usual

# Spells of empty rows are usual, and no outages, if they come so often and so many times.
SPELLS_PER_READING = 0.01
MIN_SPELLS = 3


@dataclass(frozen=True)
class Screened:
    values: Floats  # with NaN in place of the sentinels
    reasons: dict[str, Mask]  # the rows to set aside, under what is wrong with them
    sentinels: Floats  # each column's, in rows that are padded with NaN
    frequent_sentinels: tuple[float, ...] = ()  # they mean missing: their rows are too many to lose

    @property
    def set_aside(self) -> Mask:
        return np.any(list(self.reasons.values()), axis=0)

    @property
    def is_empty(self) -> Mask:
        return self.reasons[NO_READING]

    @cached_property
    def may_be_empty(self) -> bool:
        """Whether empty rows are usual, as they are where readings are seldom."""
        _, n_spells = ndimage.label(self.is_empty)
        n_readings = np.sum(~self.is_empty)
        return bool(n_spells >= max(MIN_SPELLS, SPELLS_PER_READING * n_readings))


def screen(values: Floats, is_normal: Mask, n_sensors: int, trusting: bool) -> Screened:
    """Screen the rows that are said to be normal. Their first ``n_sensors`` numbers are readings.

    If ``trusting``, only the empty ones go.
    """
    has_no_reading = is_empty(values)
    reasons = {NO_READING: is_normal & has_no_reading}
    is_usable = is_normal & ~has_no_reading
    if trusting or is_usable.sum() < MIN_ROWS or n_sensors == 0:
        return Screened(values, reasons, sentinels=values[:0])

    sentinels = find_sentinels(values[is_usable])
    is_sentinel = (values[:, None] == sentinels).any(axis=1)
    values = np.where(is_sentinel, np.nan, values)
    has_sentinel = is_sentinel.any(axis=1) & is_usable
    frequent = ()
    if has_sentinel.sum() > MAX_SET_ASIDE * is_usable.sum():
        # Keep the rows that have other readings, and read the sentinels as gaps from now on.
        has_sentinel &= is_empty(values)
        frequent = tuple(np.unique(sentinels[~np.isnan(sentinels)]).tolist())
        sentinels = sentinels[:0]
    is_usable &= ~has_sentinel

    is_far = np.zeros(len(values), bool)
    if is_usable.sum() >= MIN_ROWS:
        is_far[is_usable] = find_gross_outliers(values[is_usable, :n_sensors])
    is_stretch = in_stretch(is_far)

    reasons["with a sentinel such as -999"] = has_sentinel
    reasons["in a stretch far from the rest"] = is_stretch
    reasons["with a spike"] = is_far & ~is_stretch
    return Screened(values, reasons, sentinels, frequent)
