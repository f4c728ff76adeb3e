"""Find the *codes* in a history: exact values, far from the readings, that stand for none."""

import math
from itertools import zip_longest

import numpy as np

from svdd.runtime.arrays import Floats

MAX_SET_ASIDE = 0.25  # what fills more of a history is no accident
ABSURD = 1e15  # times the width of the other readings


def find_codes(values: Floats) -> Floats:
    """Each column's codes, in rows that are padded with NaN."""
    found = zip_longest(*map(_codes, values.T), fillvalue=np.nan)
    return np.array(list(found)).reshape(-1, values.shape[1])


def _codes(column: Floats) -> list[float]:
    """Peel codes off both ends of the column's values."""
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    codes, end, most = [], 0, MAX_SET_ASIDE * counts.sum()
    while len(distinct) > 1 and end >= -1:
        others = slice(1, None) if end == 0 else slice(-1)
        if counts[end] <= most and _is_code(float(distinct[end]), distinct[others]):
            codes.append(distinct[end])
            distinct, counts, end = distinct[others], counts[others], 0
        else:
            end -= 1
    return codes


def _is_code(value: float, others: Floats) -> bool:
    """All nines, the limit of an integer type, absurdly large, or whole and impossibly negative."""
    size, digits = abs(value), f"{abs(value):.15g}".replace(".", "")
    gap = max(others[0] - value, value - others[-1])
    width = others[9 * (len(others) - 1) // 10] - others[len(others) // 10]
    is_nines = set(digits) == {"9"} and size >= (99 if value < 0 else 999)
    is_limit = any(math.isclose(size, 2.0**bits, abs_tol=1) for bits in (15, 16, 31, 32, 63, 64))
    is_negative = value == round(value) <= -99 and others[0] > value / 2
    is_odd = is_nines or is_limit or is_negative or size > ABSURD * width > 0
    return bool(is_odd and gap > max(width, size / 10) / 2)
