"""Set aside what in a history is not normal operation: empty rows, codes and accidents."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from svdd.monitor.history.accidents import find_accidents
from svdd.monitor.history.codes import MAX_SET_ASIDE, find_codes
from svdd.runtime.arrays import Floats, Mask

NO_READING = "with no reading"
MIN_ROWS = 30  # fewer cannot show what is usual


@dataclass(frozen=True)
class Screened:
    values: Floats  # with NaN in place of the codes
    reasons: dict[str, Mask]  # the rows to set aside, under what is wrong with them
    codes: Floats  # each column's, in rows that are padded with NaN
    blanks: tuple[float, ...] = ()  # codes that mean missing, since their rows are too many to lose

    @property
    def set_aside(self) -> Mask:
        return np.any(list(self.reasons.values()), axis=0)

    @property
    def is_empty(self) -> Mask:
        return self.reasons[NO_READING]

    def message(self) -> str | None:
        causes = [
            f"{rows.sum()} {cause} (the first is row {rows.argmax()})"
            for cause, rows in self.reasons.items()
            if rows.any()
        ]
        parts = []
        if causes:
            parts.append(
                f"{self.set_aside.sum()} of the {len(self.values)} rows were set aside: "
                f"{'; '.join(causes)}. The monitor learns without them."
            )
        if self.blanks:
            parts.append(
                f"The codes {list(self.blanks)} stand in so many rows that they were taken as "
                "missing cells, and will raise no alarm."
            )
        return " ".join([*parts, "screen=False trusts every row."]) if parts else None


def screen(values: Floats, is_normal: Mask, n_sensors: int, trusting: bool) -> Screened:
    """Screen the rows that are said to be normal, by their first ``n_sensors`` numbers.

    If ``trusting``, only the empty ones go.
    """
    is_empty = is_normal & np.isnan(values).all(axis=1) & (values.shape[1] > 0)
    reasons, usable = {NO_READING: is_empty}, is_normal & ~is_empty
    if trusting or usable.sum() < MIN_ROWS or n_sensors == 0:
        return Screened(values, reasons, values[:0])
    codes, blanks = find_codes(values[usable]), ()
    is_code = (values[:, None] == codes).any(axis=1)
    values, has_code = np.where(is_code, np.nan, values), is_code.any(axis=1) & usable
    if has_code.sum() > MAX_SET_ASIDE * usable.sum():
        has_code &= np.isnan(values).all(axis=1)
        codes, blanks = codes[:0], tuple(np.unique(codes[codes == codes]).tolist())
    is_far, usable = np.zeros(len(values), bool), usable & ~has_code
    if usable.sum() >= MIN_ROWS:
        is_far[usable] = find_accidents(values[usable, :n_sensors])
    in_run = ndimage.binary_opening(is_far, np.ones(3))
    reasons["with a code such as -999"] = has_code
    reasons["in a stretch far from the rest"] = in_run
    reasons["with a spike"] = is_far & ~in_run
    return Screened(values, reasons, codes, blanks)
