"""From normal rows to the parts that judge a row by its own readings.

impossible    a reading that is far beyond its column's range, a known code, or an empty row
ranges        each column against its own states
constants     a column that had one or two values, and now has another
modes         a mode that is new
levels        a sphere on standardised columns, in which the directions that vary little are
              magnified: it sees small shifts that add up, and a balance between sensors that breaks
spans         a sphere on columns over their ranges, so that no heavy tail drowns the others
known faults  a classifier, where there are labels
"""

from typing import NamedTuple

import numpy as np

from svdd.monitor.detectors.checks import Constants, Impossible, Modes, Ranges
from svdd.monitor.detectors.faults import KnownFaults
from svdd.monitor.detectors.imputer import Imputer
from svdd.monitor.detectors.lenses import Whitening
from svdd.monitor.detectors.model import Group, Part
from svdd.monitor.detectors.states import States
from svdd.monitor.detectors.views import View
from svdd.runtime.arrays import Floats, Mask
from svdd.tables.cells import is_empty
from svdd.tables.roles import MAX_MODES


class Given(NamedTuple):
    """What every fold is told, and does not learn from its rows."""

    is_label: Mask  # the numbers that only say which value a mode has
    has_level: Mask  # those whose level is watched
    codes: Floats
    faults: Floats  # the labelled rows
    may_be_empty: bool


def level_groups(
    values: Floats, states: States, given: Given, tolerances: Floats, with_spans: bool
) -> list[Group]:
    """``tolerances`` say how far each column's level may wander, in its own units."""
    is_level, ends = given.has_level & states.varies, states.ends
    spans = ends[1] - ends[0]
    everything, levels = np.arange(values.shape[1]), np.flatnonzero(is_level)
    groups = [
        Group(everything, [Impossible.learn(ends, is_level, given.codes, given.may_be_empty)])
    ]
    if len(few := np.flatnonzero(~given.is_label & np.isin(states.n_values, [1, 2]))):
        usual_range = float(np.median(spans[levels])) if len(levels) else 1.0
        groups.append(Group(few, [Constants.learn(ends[:, few], usual_range)]))
    if len(labels := np.flatnonzero(given.is_label)):
        groups.append(Group(labels, [Modes.learn(values[:, labels], MAX_MODES)]))
    if len(levels) == 0:
        return groups

    units = np.hypot(states.units, tolerances)
    groups.append(Group(levels, [Ranges("ranges", states.edges[..., levels], units[..., levels])]))
    imputer, X = Imputer.learn(values.take(levels, axis=1), states.dither[levels])
    whitening, tolerances = imputer.whitening, tolerances[levels]
    parts: list[Part] = [View.learn("levels", whitening.magnifying(), X).tolerating(tolerances)]
    if with_spans:
        # A Gaussian spans six deviations, so this keeps a step worth three.
        scale = np.maximum(spans, 2 * states.steps)[levels]
        parts.append(View.learn("spans", Whitening.by_column(whitening.mean, scale), X))
    if len(faults := given.faults[:, levels][~is_empty(given.faults[:, levels])]):
        standard = Whitening.by_column(whitening.mean, np.hypot(whitening.scale, tolerances))
        parts.append(KnownFaults.learn(standard, X, imputer.fill(faults)))
    return [*groups, Group(levels, parts, imputer)]
