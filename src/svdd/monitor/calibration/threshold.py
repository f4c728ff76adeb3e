"""From the scores of normal rows to a threshold and conformal p-values."""

import math
from typing import NamedTuple, Self

import numpy as np

from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.messages import warn

CERTAIN = 1e3  # an abnormality that no threshold reaches
TIE = 1e-9  # a row that ties with the threshold, up to rounding, raises no alarm


class Threshold(NamedTuple):
    normal_scores: Floats  # sorted
    offset: float  # rows that score below it raise an alarm
    rate: float

    @classmethod
    def holding(cls, rate: float, normal_scores: Floats) -> Self:
        """The threshold for this false-alarm rate, or for the lowest that so few rows can hold."""
        n_rows = len(normal_scores)
        if n_rows == 0:
            raise ValueError("No normal row was left to set the threshold on. Check cv and X.")
        # A new row falls below the k-th lowest of n scores with probability k / (n + 1).
        attainable = np.arange(1, n_rows + 1) / (n_rows + 1)
        held = max(float(rate), float(attainable[0]))
        if held > rate:
            warn(
                f"{n_rows} normal rows can hold a false-alarm rate of {held:.3g} at best, so the "
                f"monitor uses that. For false_alarm_rate={rate:g}, give it at least "
                f"{math.ceil(1 / rate) - 1} rows."
            )
        ordered = np.sort(normal_scores)
        rank = np.searchsorted(attainable, held, "right") - 1
        return cls(ordered, float(ordered[rank]), held)

    @property
    def limit(self) -> float:
        """The abnormality above which a row raises an alarm."""
        return -self.offset

    def decisions(self, scores: Floats) -> Floats:
        return scores - self.offset

    def labels(self, scores: Floats) -> Indices:
        return np.where(scores >= self.offset, 1, -1)

    def p_values(self, scores: Floats) -> Floats:
        n_as_low = np.searchsorted(self.normal_scores, scores, side="right")
        return (1 + n_as_low) / (1 + len(self.normal_scores))


def threshold_scores(scores: Floats, is_bounded: bool) -> Floats:
    """Normal rows' scores as a threshold takes them. On the default scale they are bounded."""
    if is_bounded:  # so that what is impossible always alarms
        scores = np.maximum(scores, -CERTAIN / 2)
    return scores - TIE * (1 + np.abs(scores))
