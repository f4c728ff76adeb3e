"""Tell machines, which differ for good and each need a model, from mere batches or runs."""

from dataclasses import replace

import numpy as np

from svdd.monitor.baseline.stretches import N_STRETCHES, stretch_means
from svdd.monitor.calibration.scale import unusual_level
from svdd.monitor.training import MonitorFit
from svdd.runtime.arrays import Floats, Indices

MIN_MACHINE_ROWS = 100  # fewer cannot show what happens once in a hundred rows
# A group is a machine of its own if its mean lies this far from the other groups', in deviations of
# the stretches within a group. By chance it lies about half of one away.
DISTINCT = 4.0


def are_machines(readings: Floats, expected: Floats, groups: list[Indices]) -> bool:
    """Whether some group differs from the rest in a level, a relation, or the size of its noise."""
    differences = readings - expected
    by_group = []
    for rows in groups:
        moves = np.abs(np.diff(differences[rows], axis=0))
        traits = np.hstack([readings[rows[1:]], differences[rows[1:]], moves])
        by_group.append(stretch_means(traits, N_STRETCHES))
    stretches = np.array(by_group)  # indexed by group, stretch and trait
    means = stretches.mean(axis=1)
    within = np.sqrt(stretches.var(axis=1, ddof=1).mean(axis=0))
    rounding = 1e-9 * np.abs(means).max(axis=0)
    # Of two groups, the median is halfway between them.
    distances = np.abs(means - np.median(means, axis=0)) * (2 if len(groups) == 2 else 1)
    return bool((distances > DISTINCT * within + rounding).any())


def matched(fit: MonitorFit, level: float) -> MonitorFit:
    """The fit, rescaled so that one held-out row in a hundred has an abnormality above ``level``.

    One threshold then holds about the same rate on every machine.
    """
    own_level = float(unusual_level(-fit.normal_scores))
    factor = max(level, 1.0) / max(own_level, 1.0)
    scorer = replace(fit.scorer, scale=fit.scorer.scale.times(factor))
    return fit._replace(
        scorer=scorer, row_scores=factor * fit.row_scores, normal_scores=factor * fit.normal_scores
    )
