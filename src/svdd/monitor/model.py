"""A fitted monitor: a scorer, and apart from it, the threshold on its scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from svdd.monitor.calibration.threshold import Threshold
from svdd.monitor.events.sensors import Habits
from svdd.monitor.pipeline.scorer import PipelineScorer
from svdd.monitor.scorer import Scorer
from svdd.monitor.sensitivity import smallest_shifts
from svdd.runtime.arrays import Floats
from svdd.runtime.threads import threads
from svdd.tables.columns import Columns

AnyScorer = TypeVar("AnyScorer", bound=Scorer | PipelineScorer)


@dataclass(frozen=True)
class MonitorModel[AnyScorer: Scorer | PipelineScorer]:
    scorer: AnyScorer
    threshold: Threshold
    columns: Columns | None  # sparse rows have none
    habits: Habits

    @cached_property
    def sensitivity(self) -> Floats:
        scorer = self.scorer
        with threads(None):
            return smallest_shifts(
                scorer.shifted_scores, scorer.shift_scales(), self.threshold.offset
            )
