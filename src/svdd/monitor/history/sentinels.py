"""Find the *sentinels* in a history: exact values, such as -999, that stand for no reading."""

import math
from itertools import zip_longest

import numpy as np

from svdd.runtime.arrays import Floats

MAX_SET_ASIDE = 0.25  # what fills more of a history than this share is part of its normal state
INTEGER_LIMITS = [2.0**bits for bits in (15, 16, 31, 32, 63, 64)]
ABSURD = 1e15  # times the width of the other readings, which float64 could then barely tell apart


def find_sentinels(values: Floats) -> Floats:
    """Each column's sentinels, in rows that are padded with NaN."""
    by_column = [_sentinels_of(column) for column in values.T]
    rows = list(zip_longest(*by_column, fillvalue=np.nan))
    return np.array(rows).reshape(-1, values.shape[1])


def _sentinels_of(column: Floats) -> list[float]:
    """Peel sentinels off both ends of the column's values, until neither end is one."""
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    is_rare = counts <= MAX_SET_ASIDE * counts.sum()
    sentinels = []
    low = 0
    high = len(distinct) - 1
    while low < high:
        if is_rare[low] and _is_sentinel(float(distinct[low]), distinct[low + 1 : high + 1]):
            sentinels.append(distinct[low])
            low += 1
        elif is_rare[high] and _is_sentinel(float(distinct[high]), distinct[low:high]):
            sentinels.append(distinct[high])
            high -= 1
        else:
            break
    return sentinels


def _is_sentinel(value: float, others: Floats) -> bool:
    """Whether a programmer might have chosen this value, and it lies well apart from the others.

    Those are the column's different values, in order.
    """
    size = abs(value)
    first_decile = others[len(others) // 10]
    last_decile = others[9 * (len(others) - 1) // 10]
    width = last_decile - first_decile

    digits = f"{size:.15g}".replace(".", "")
    least_nines = 99 if value < 0 else 999  # 99 is an ordinary percentage
    is_all_nines = set(digits) == {"9"} and size >= least_nines
    is_integer_limit = any(math.isclose(size, limit, abs_tol=1) for limit in INTEGER_LIMITS)
    is_whole_negative = value.is_integer() and value <= -99 and others[0] > value / 2
    is_absurd = width > 0 and size > ABSURD * width
    looks_chosen = is_all_nines or is_integer_limit or is_whole_negative or is_absurd

    gap = max(others[0] - value, value - others[-1])
    return bool(looks_chosen and gap > max(width, size / 10) / 2)
