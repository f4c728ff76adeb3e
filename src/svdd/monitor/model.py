"""A fitted monitor: a scorer, and apart from it, the threshold on its scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Protocol, TypeVar

from svdd.monitor.sensitivity import smallest_shifts
from svdd.monitor.threshold import Threshold
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.threads import threads


class Probed(Protocol):
    def shift_scales(self) -> Floats:
        """The size of a small shift in each input column; NaN where a number makes no sense."""

    def shifted_scores(self, columns: Indices, shifts: Floats) -> Floats:
        """The score of a typical row with each of these shifts."""


Scorer = TypeVar("Scorer", bound=Probed)


@dataclass(frozen=True)
class MonitorModel(Generic[Scorer]):
    scorer: Scorer
    threshold: Threshold

    @cached_property
    def sensitivity(self) -> Floats:
        scorer = self.scorer
        with threads(None):
            return smallest_shifts(
                scorer.shifted_scores, scorer.shift_scales(), self.threshold.offset
            )
