"""Find what in a history is not normal operation: codes, spikes and bad stretches.

A *code* is one exact value, far from its column's readings. Any other row is *far* when it has no
company outside its own stretch of time, at a distance that no natural tail explains. So a state
that lasts or recurs is a regime, and stays. Rows are compared in their levels, and then in the
relations between their columns.
"""

import math
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from scipy import ndimage

from svdd.monitor.folds import contiguous_folds, folds_of
from svdd.monitor.gaps import Filler
from svdd.monitor.neighbours import MAX_FAR_SHARE, company_distances, end_of_tail
from svdd.monitor.states import JUMP_UNITS, States
from svdd.monitor.whitening import learn_whitenings
from svdd.runtime.arrays import Floats, Mask

NO_READING = "with no reading"
MIN_ROWS = 30  # fewer cannot show what is usual
OWN_STRETCH = 0.025  # of the history, on each side of a row
COMPANY = 0.02  # the share of the rows, outside that stretch, that makes a state normal
HEAVY_TAIL = 3.0  # a column's ninth decile of deviations over their median; 2.4 if Gaussian
NEVER_FAR = 4.5  # standard deviations; two switches that move at once come to less
MIN_RUN = 3
TOWERING, FEW_RUNS = 5.0, 3  # times the ninth decile's excess over the median
HABIT_RUNS, HABIT_SHARE = 8, 0.1  # this many far runs, or far rows, are how the plant is run
SWITCH_POSITIONS = 0.0, 1.0, 100.0  # off, on and fully open are never codes
ABSURD = 1e15  # times the width of the other readings
GAUSSIAN_MAD = 0.6745
TRIMMED = 0.1  # the share of the rows that is kept out of a robust covariance
LEAST_VARIANCE = 1e-2  # smaller breaches of a relation are left to the threshold


@dataclass(frozen=True)
class Screened:
    values: Floats  # with NaN in place of the codes
    reasons: dict[str, Mask]  # the rows to set aside, under what is wrong with them
    codes: Floats  # each column's, in rows that are padded with NaN
    n_blanked: int = 0  # codes that count as missing cells, since their rows are too many to lose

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
        if self.n_blanked:
            parts.append(
                f"{self.n_blanked} cells hold what look like codes, and were taken as missing. "
                "They will raise alarms, unless missing_values lists them."
            )
        return " ".join([*parts, "screen=False trusts every row."]) if parts else None


def screen(values: Floats, is_normal: Mask, trusting: bool) -> Screened:
    """Screen the rows that are said to be normal. If ``trusting``, only the empty ones go."""
    is_empty = is_normal & np.isnan(values).all(axis=1) & (values.shape[1] > 0)
    reasons, usable = {NO_READING: is_empty}, is_normal & ~is_empty
    if trusting or usable.sum() < MIN_ROWS or values.shape[1] == 0:
        return Screened(values, reasons, values[:0])
    found = [_codes(column) for column in values[usable].T]
    codes = np.array(list(zip_longest(*found, fillvalue=np.nan))).reshape(-1, values.shape[1])
    is_code = (values[:, None] == codes).any(axis=1) & usable[:, None]
    values, has_code, n_blanked = np.where(is_code, np.nan, values), is_code.any(axis=1), 0
    if has_code.sum() > MAX_FAR_SHARE * usable.sum():
        has_code &= np.isnan(values).all(axis=1)
        n_blanked = int(is_code[~has_code].sum())
    is_far, usable = np.zeros(len(values), bool), usable & ~has_code
    if usable.sum() >= MIN_ROWS:
        is_far[usable] = far_rows(values[usable])
    in_run = ndimage.binary_opening(is_far, np.ones(MIN_RUN))
    reasons["with a code such as -999"] = has_code
    reasons["in a stretch far from the rest"] = in_run
    reasons["with a spike"] = is_far & ~in_run
    return Screened(values, reasons, codes, n_blanked)


def robust_scales(values: Floats) -> Floats:
    """Each column's usual spread, which far rows do not inflate; 0 for a constant one."""
    return np.array([_robust_scale(column[~np.isnan(column)]) for column in values.T])


def _robust_scale(readings: Floats) -> float:
    """By the different values too, since one of them may fill most of the column."""
    if len(readings) == 0:
        return 0.0
    spreads = [np.median(np.abs(x - np.median(x))) for x in (readings, np.unique(readings))]
    for position in SWITCH_POSITIONS[1:]:  # a noisy switch counts as a clean one
        is_on = readings > position / 2
        if 0 < is_on.mean() < 1 and np.abs(readings / position - is_on).max() < 0.02:
            spreads.append(position / 2)
    return float(max(spreads) / GAUSSIAN_MAD)


def _codes(column: Floats) -> list[float]:
    """Peel codes off both ends of the column's values."""
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    codes, end = [], 0
    while len(distinct) > 1 and end >= -1:
        others = slice(1, None) if end == 0 else slice(-1)
        if _is_code(float(distinct[end]), counts[end], distinct[others], counts[others].sum()):
            codes.append(distinct[end])
            distinct, counts, end = distinct[others], counts[others], 0
        else:
            end -= 1
    return codes


def _is_code(value: float, count: int, others: Floats, n_others: int) -> bool:
    if value in SWITCH_POSITIONS or count > MAX_FAR_SHARE * (count + n_others):
        return False
    gap = max(others[0] - value, value - others[-1])
    width = others[9 * (len(others) - 1) // 10] - others[len(others) // 10]
    if _looks_like_code(value, others[0], width):
        return bool(gap > max(width, abs(value) / 10) / 2)
    return bool(count >= MIN_RUN and len(others) >= MIN_ROWS / 2 and gap > 3 * width)


def _looks_like_code(value: float, lowest_reading: float, width: float) -> bool:
    """All nines, the limit of an integer type, absurdly large, or whole and impossibly negative."""
    size, digits = abs(value), f"{abs(value):.15g}".replace(".", "")
    is_nines = set(digits) == {"9"} and size >= (99 if value < 0 else 999)
    is_limit = any(math.isclose(size, 2.0**bits, abs_tol=1) for bits in (15, 16, 31, 32, 63, 64))
    return (
        is_nines
        or is_limit
        or size > ABSURD * width > 0
        or (value == round(value) <= -99 and lowest_reading >= 0)
    )


def far_rows(values: Floats) -> Mask:
    scales = robust_scales(values)
    values, scales = values[:, scales > 0], scales[scales > 0]
    if len(scales) == 0:
        return np.zeros(len(values), bool)
    is_far = _far_in_either_view(values, scales)
    n_runs = ndimage.label(ndimage.binary_opening(is_far, np.ones(MIN_RUN)))[1]
    if n_runs >= HABIT_RUNS or is_far.mean() > HABIT_SHARE:
        is_far &= _far_in_either_view(
            values, np.maximum(scales, States.learn(values).jumps / JUMP_UNITS)
        )
    return is_far


def _far_in_either_view(values: Floats, scales: Floats) -> Mask:
    if np.isnan(values).any():
        values = Filler.learn(values, scales)[1].by_relations
    Z = (values - np.median(values, axis=0)) / scales
    middle, decile = np.quantile(np.abs(Z), [0.5, 0.9], axis=0)
    Z = np.where(decile > HEAVY_TAIL * middle, np.arcsinh(Z), Z)
    is_far = _lonely(Z, np.zeros(len(Z), bool))
    if len(Z) > 3 * Z.shape[1] > 3:
        is_far |= _lonely(_robustly_whitened(Z, is_far), is_far)
    return is_far


def _robustly_whitened(Z: Floats, is_far: Mask) -> Floats:
    """Far rows would mask themselves, so the covariance is measured without the farthest."""
    trusted = ~is_far
    for _ in range(3):
        scale = np.maximum(Z[trusted].std(axis=0), 1.0)
        folds = folds_of(contiguous_folds(int(trusted.sum())))
        white = learn_whitenings(Z[trusted], scale, folds, LEAST_VARIANCE)[0].apply(Z)
        lengths = np.einsum("ij,ij->i", white, white)
        trusted = ~is_far & (lengths <= np.quantile(lengths[~is_far], 1 - TRIMMED))
    return white


def _lonely(Z: Floats, known: Mask) -> Mask:
    """Rows that lack company. Those that go leave their own company lonely, so it is repeated."""
    places, is_far = np.arange(len(Z)), known
    for _ in range(3):
        distances = company_distances(
            Z, np.flatnonzero(~is_far), COMPANY, places, int(OWN_STRETCH * len(Z))
        )
        found = (distances > end_of_tail(distances, NEVER_FAR)) | _towering(distances)
        # A stretch takes its edges with it, for as long as they stay unusual.
        runs = ndimage.binary_opening(found, np.ones(MIN_RUN))
        found |= ndimage.binary_propagation(
            runs, mask=distances > np.quantile(distances[~found], 0.9)
        )
        is_new = found & ~is_far
        is_far = is_far | found
        if not (is_new & runs).any():
            break
    return is_far


def _towering(distances: Floats) -> Mask:
    """A few runs far above the rest. In many columns, they need be only a little farther."""
    middle, decile = np.quantile(distances, [0.5, 0.9])
    is_high = distances > max(middle + TOWERING * (decile - middle), NEVER_FAR)
    runs = ndimage.binary_opening(is_high, np.ones(MIN_RUN))
    return runs & (ndimage.label(runs)[1] <= FEW_RUNS and 2 * runs.sum() > is_high.sum())
