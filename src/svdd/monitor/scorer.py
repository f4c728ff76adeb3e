"""The default score: the most extreme of the views, and of the check on each column alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svdd.inputs.batches import batches
from svdd.inputs.containers import Rows
from svdd.kernels.widths import SMALLEST_SPREAD
from svdd.monitor.columns import Columns
from svdd.monitor.folds import Fold
from svdd.monitor.gaps import Filler
from svdd.monitor.neighbours import thin
from svdd.monitor.states import States
from svdd.monitor.views import View, learn_view
from svdd.monitor.whitening import learn_standards, learn_whitenings, standard_scales
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.plain import Plain

# A reading scores 1 this many units outside its column's states, or where the held-out rows'
# quantile is, if that is farther. The score rises steeply, so nearer rows are left to the views.
LEAST_LIMIT, LIMIT_QUANTILE, STEEPNESS = 2.0, 0.998, 10.0
N_CANDIDATES = 50  # for the typical row
NO_READING = 1e3  # the abnormality of an empty row


@dataclass(frozen=True)
class Limits(Plain):
    """The check on each column alone, on the scale of the views."""

    states: States
    limit: float

    @classmethod
    def learn(
        cls, states: States, values: Floats, folds: Sequence[Fold]
    ) -> tuple["Limits", list[Floats]]:
        """The limits, and the abnormality of each fold's test rows."""
        excesses = [
            states.as_seen_by(values[train]).excess(values[test]).max(axis=1)
            for train, test in folds
        ]
        limit = np.quantile(np.concatenate(excesses), LIMIT_QUANTILE, method="higher")
        limits = cls(states, max(float(limit), LEAST_LIMIT))
        return limits, [limits.rescale(excess) for excess in excesses]

    def rescale(self, excess: Floats) -> Floats:
        return 1 + STEEPNESS * (excess / self.limit - 1)

    def abnormality(self, values: Floats) -> Floats:
        return self.rescale(self.states.excess(values).max(axis=1))

    def contributions(self, values: Floats) -> Floats:
        return np.clip(self.rescale(self.states.excess(values)), 0.0, 1e150) ** 2


@dataclass(frozen=True)
class ViewScorer(Plain):
    columns: Columns
    limits: Limits
    varying: Indices  # the numbers that the views see; the limits alone watch constant ones
    filler: Filler | None
    views: list[View]  # the last is that of the relations
    typical: Floats

    def scores(self, X: Rows) -> Floats:
        return -self.abnormality(self.columns.read(X))

    def abnormality(self, values: Floats) -> Floats:
        worst = self.limits.abnormality(values)
        for view, rows in self._rows_of_views(values):
            worst = np.maximum(worst, view.abnormality(rows))
        return np.where(np.isnan(values).all(axis=1), NO_READING, worst)

    def contributions(self, X: Rows) -> Floats:
        values = self.columns.read(X)
        amounts, is_gap = self.limits.contributions(values), np.isnan(values)
        if pairs := self._rows_of_views(values):
            *others, (relations, rows) = pairs
            levels = amounts[:, self.varying] + sum(
                view.contributions(some) for view, some in others
            )
            # A fault drags related sensors along, so their levels point to it less well than the
            # relations do. Levels count in full up to an unusual row, and not from twice that.
            weights = np.clip(2 - relations.abnormality(rows), 0.0, 1.0)[:, None]
            amounts[:, self.varying] = relations.contributions(rows) + weights * levels
        return self.columns.by_input(np.where(is_gap, is_gap.all(axis=1, keepdims=True), amounts))

    def noisy_scores(self, X: Rows, weights: Floats) -> Floats:
        """The scores with noise in each sensor."""
        values = self.columns.with_noise(self.columns.read(X), weights)
        return -np.concatenate([self.abnormality(values[rows]) for rows in batches(values)])

    def shift_scales(self) -> Floats:
        return self.columns.for_sensors(self.limits.states.units.min(axis=0))

    def shifted_scores(self, columns: Indices, shifts: Floats) -> Floats:
        return -self.abnormality(self.columns.shifted(self.typical, columns, shifts))

    def _rows_of_views(self, values: Floats) -> list[tuple[View, Floats]]:
        if self.filler is None:
            return []
        by_donor, by_relations = self.filler.fill(values.take(self.varying, axis=1))
        return [*((view, by_donor) for view in self.views[:-1]), (self.views[-1], by_relations)]


class Trained(NamedTuple):
    scorer: ViewScorer
    held_out: list[Floats]  # the scores of each fold's test rows


def train_views(
    columns: Columns, values: Floats, outliers: Floats, folds: Sequence[Fold]
) -> Trained:
    """Fit the default score on the normal rows ``values``."""
    states = States.learn(values)
    limits, worst = Limits.learn(states, values, folds)
    varying, filler, views = np.flatnonzero(states.varies), None, []
    if len(varying):
        scale, spans = varying_scales(columns, values, states)
        filler, filled = Filler.learn(values.take(varying, axis=1), scale)
        faults = filler.fill(outliers.take(varying, axis=1))
        for whitenings, kind in [
            (learn_standards(filled.by_donor, scale, folds, np.std), 0),
            (learn_standards(filled.by_donor, spans, folds, np.ptp), 0),
            (learn_whitenings(filled.by_relations, scale, folds), 1),
        ]:
            view, held_out = learn_view(whitenings, filled[kind], faults[kind], folds)
            views.append(view)
            worst = [np.maximum(*pair) for pair in zip(worst, held_out, strict=True)]
    scorer = ViewScorer(columns, limits, varying, filler, views, values[0])
    typical = typical_row(values, scorer.abnormality)
    return Trained(replace(scorer, typical=typical), [-scores for scores in worst])


def varying_scales(columns: Columns, values: Floats, states: States) -> tuple[Floats, Floats]:
    """The standard deviation and the range of each column that varies."""
    varying = np.flatnonzero(states.varies)
    readings = values.take(varying, axis=1)
    spans = np.nanmax(readings, axis=0) - np.nanmin(readings, axis=0)
    if spans.min() < SMALLEST_SPREAD:
        raise ValueError(
            f"Column {columns.sources[varying[spans.argmin()]]} of X varies by less than "
            f"{SMALLEST_SPREAD:g}, so its variance would underflow. Rescale it."
        )
    return standard_scales(readings, states.take(varying)), spans


def typical_row(values: Floats, abnormality: Callable[[Floats], Floats]) -> Floats:
    """The columns' medians if they make an ordinary row, or else the most ordinary of a few."""
    medians = np.nanmedian(np.where(np.isnan(values).all(axis=0), 0.0, values), axis=0)
    rows = values[thin(np.arange(len(values)), N_CANDIDATES)]
    candidates = np.vstack([medians, np.where(np.isnan(rows), medians, rows)])
    scores = abnormality(candidates)
    return candidates[0 if scores[0] <= max(scores.min(), 0.0) else scores.argmin()].copy()
