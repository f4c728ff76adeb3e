"""Set aside what in a history is not normal operation: empty rows, codes and accidents."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from svdd.monitor.history.accidents import STRETCH, find_accidents
from svdd.monitor.history.codes import MAX_SET_ASIDE, find_codes
from svdd.runtime.arrays import Floats, Mask
from svdd.tables.cells import is_empty

NO_READING = "with no reading"
OFTEN = 0.01  # of the rows
MIN_ROWS = 30  # fewer cannot show what is usual


@dataclass(frozen=True)
class Screened:
    values: Floats  # with NaN in place of the codes
    reasons: dict[str, Mask]  # the rows to set aside, under what is wrong with them
    sentinels: Floats  # each column's, in rows that are padded with NaN
    frequent_sentinels: tuple[float, ...] = ()  # they mean missing: too many rows to lose

    @property
    def set_aside(self) -> Mask:
        return np.any(list(self.reasons.values()), axis=0)

    @property
    def is_empty(self) -> Mask:
        return self.reasons[NO_READING]

    @cached_property
    def may_be_empty(self) -> bool:
        """Whether empty rows come too often to be outages, as where readings are seldom."""
        n_spells = ndimage.label(self.is_empty)[1]
        return bool(n_spells >= max(3, OFTEN * np.sum(~self.is_empty)))


def screen(values: Floats, is_normal: Mask, n_sensors: int, trusting: bool) -> Screened:
    """Screen the rows that are said to be normal, by their first ``n_sensors`` numbers.

    If ``trusting``, only the empty ones go.
    """
    reasons, usable = {NO_READING: is_normal & is_empty(values)}, is_normal & ~is_empty(values)
    if trusting or usable.sum() < MIN_ROWS or n_sensors == 0:
        return Screened(values, reasons, values[:0])
    codes, blanks = find_codes(values[usable]), ()
    is_code = (values[:, None] == codes).any(axis=1)
    values, has_code = np.where(is_code, np.nan, values), is_code.any(axis=1) & usable
    if has_code.sum() > MAX_SET_ASIDE * usable.sum():
        has_code &= is_empty(values)
        codes, blanks = codes[:0], tuple(np.unique(codes[codes == codes]).tolist())
    is_far, usable = np.zeros(len(values), bool), usable & ~has_code
    if usable.sum() >= MIN_ROWS:
        is_far[usable] = find_accidents(values[usable, :n_sensors])
    in_run = ndimage.binary_opening(is_far, STRETCH)
    reasons["with a code such as -999"] = has_code
    reasons["in a stretch far from the rest"] = in_run
    reasons["with a spike"] = is_far & ~in_run
    return Screened(values, reasons, codes, blanks)
