"""The detector of sensors that all move a little, and so keep their relations and their ranges."""

from dataclasses import dataclass

import numpy as np

from svdd.monitor.calibration.scale import Scaling
from svdd.monitor.detectors.base import Detector
from svdd.monitor.detectors.transforms import Whitening
from svdd.runtime.arrays import Floats


@dataclass(frozen=True)
class JointShift(Detector, tag="joint shift"):
    """Its statistic is the root mean square of the standardised levels. A gap adds nothing."""

    transform: Whitening

    # Levels go further than a history shows, so it alarms only well beyond the held-out rows.
    scaling = Scaling(least_spread=0.1, headroom=1.5, is_check=True, is_smoothed=True)

    def statistic(self, X: Floats) -> Floats:
        return self.explain(X)[0]

    def explain(self, X: Floats) -> tuple[Floats, Floats]:
        squares = np.fmax(self.transform.apply(X) ** 2, 0.0)
        return np.sqrt(squares.sum(axis=1) / X.shape[1]), squares
