"""The scoring of format 2 that today's parts cannot express. Nothing here is ever trained.

These formulas and their numbers are part of that format, and never change.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from svdd.inputs.containers import Rows
from svdd.inputs.times import Times, find_times
from svdd.kernels import Basis
from svdd.kernels.logarithms import Mixture
from svdd.monitor.calibration.scale import Scale
from svdd.monitor.detectors.views import View
from svdd.monitor.scorer import Scorer
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.jit import compiled
from svdd.runtime.plain import check_positions
from svdd.series.scorer import Past, SeriesScorer
from svdd.tables.columns import Columns
from svdd.tables.runs import ages


@dataclass(frozen=True)
class UntimedColumns(Columns, tag="format 2 columns"):
    """They do not say which column holds the times."""

    def times(self, X: Rows) -> Times | None:
        return find_times(X)


@dataclass(frozen=True)
class PushedView(View, tag="format 2 view"):
    """Labelled outliers push this sphere away."""

    outliers: Floats
    outlier_weights: Floats  # over the kernel sum on the sphere

    @cached_property
    def pushes(self) -> Mixture:
        return Mixture(Basis(self.mixture.kernel, self.outliers), self.outlier_weights)

    def log_sums(self, Z: Floats) -> Floats:
        pushed = np.log1p(np.exp(self.pushes.logs(Z))) if len(self.outliers) else 0.0
        return super().log_sums(Z) - pushed


@dataclass(frozen=True)
class FadingScorer(Scorer, tag="format 2 scorer"):
    """The other parts' blame fades out as the relations' score goes from 1 to 2."""

    def blame(self, rows: Floats) -> Floats:
        amounts, gains = _range_blame(self, 1, rows), self.scale.gains
        if len(gains) > 2:
            relations = self.scale.scores(self.model.measures(rows))[:, -1:]
            fading = np.clip(2 - relations, 0.0, 1.0)
            amounts[:, self.model.groups[-1].columns] *= fading
            faded = [0.0, 0.0, *(gain * np.sqrt(fading) for gain in gains[2:-1]), gains[-1]]
            amounts += _view_blame(self, rows, faded)
        return amounts + np.isnan(rows).all(axis=1, keepdims=True)


def _view_blame(scorer: Scorer, rows: Floats, gains: list[Any]) -> Floats:
    amounts = np.zeros(rows.shape)
    for (columns, _, blame), gain in zip(scorer.model.explain(rows), gains, strict=True):
        amounts[:, columns] += gain**2 * blame
    return amounts


def _range_blame(scorer: Scorer, place: int, rows: Floats) -> Floats:
    ranges: Any = scorer.model.parts[place]
    scores = (ranges.cells(rows) - scorer.scale.middles[place]) * scorer.scale.gains[place]
    return np.clip(scores, 0.0, 1e150) ** 2


@dataclass(frozen=True)
class DriftingScorer(SeriesScorer, tag="format 2 series scorer"):
    """It takes drifting columns less their moving averages, and predicts a row from its past.

    A prepared row holds those numbers; the varying ones beside their past; whether each cell
    alarms by itself; and whether the row has a whole past.
    """

    codes: Floats
    drifting: Indices
    steps: Floats
    varying: Indices
    bounds: Floats
    smoothing: float
    smoothed_scale: Scale  # of the errors, the levels and the ranges

    @property
    def width(self) -> int:
        return 2 * len(self.typical) + len(self.varying) * (self.lags + 1) + 1

    def check(self) -> None:
        for positions in self.drifting, self.varying:
            check_positions(positions, len(self.typical))
        super().check()

    def no_past(self) -> Past:
        past = Past(np.full((self.lags, len(self.varying)), np.nan), np.array([0.0, 0.0, -9.0]))
        vars(past)["levels"] = np.zeros((4, len(self.drifting)))  # as a pickled stream has them
        return past

    def prepare(self, values: Floats, starts: Mask, past: Past) -> Floats:
        is_code = (values[:, None] == self.codes).any(axis=1)
        is_faulty = is_code | np.isnan(values).all(axis=1, keepdims=True)
        steady, levels = np.where(is_code, np.nan, values), vars(past)["levels"]
        drifting = steady.take(self.drifting, axis=1)
        if not levels.shape == (4, *self.steps.shape) == (4, drifting.shape[1]):
            raise ValueError("The model is damaged: its levels do not match its columns.")
        _subtract_levels(drifting, starts, np.array(self.steps), levels)
        steady[:, self.drifting] = drifting

        present, counts = steady[:, self.varying], ages(starts, past.age)[:, None]
        earlier = np.vstack([past.recent, np.clip(present, *self.bounds)])
        lagged = [
            np.where(counts >= lag, earlier[self.lags - lag : len(earlier) - lag], np.nan)
            for lag in range(1, self.lags + 1)
        ]
        past.recent, past.age = earlier[len(values) :].copy(), int(counts[-1, 0]) + 1
        return np.hstack([steady, present, *lagged, is_faulty, counts >= self.lags])

    def advance(self, rows: Floats, starts: Mask, past: Past) -> Floats:
        found = self.scale.scores(self.model.measures(rows))
        scores = np.full((len(rows), 3), np.nan)
        scores[:, 2], scores[:, : found.shape[1] - 1] = found[:, 0], found[:, 1:]
        scores[:, :2][~self._judged(rows)] = np.nan
        _smooth(scores, starts, self.smoothing, past.smoothed.reshape(3))
        is_faulty = rows[:, -1 - len(self.typical) : -1].any(axis=1, keepdims=True)
        return np.where(is_faulty, 1e3, self.smoothed_scale.scores(scores))

    def blame(self, rows: Floats) -> Floats:
        n, weights = len(self.typical), self.smoothed_scale.gains
        judged = self._judged(rows) * weights[:2] / weights[0]
        gains = [0.0, *(gain * judged[:, [i]] for i, gain in enumerate(self.scale.gains[1:]))]
        amounts = _range_blame(self, 0, rows[:, :n]) + 1e6 * rows[:, -1 - n : -1]
        amounts[:, self.varying] += _view_blame(self, rows, gains)[:, n:][:, : len(self.varying)]
        return amounts

    def _judged(self, rows: Floats) -> Mask:
        """Whether the errors, and the levels, have anything to go by."""
        is_present = ~np.isnan(rows[:, self.varying]).all(axis=1)
        return np.column_stack([is_present & (rows[:, -1] > 0), is_present])


@compiled
def _subtract_levels(values: Floats, starts: Mask, steps: Floats, state: Floats) -> None:
    """The level before a step is remembered, so a reading that comes back is at once normal."""
    level, before_step, in_step, n_seen = state[0], state[1], state[2], state[3]
    for i in range(len(values)):
        for j in range(len(steps)):
            reading, n_seen[j] = values[i, j], 0 if starts[i] else n_seen[j]
            if np.isnan(reading):
                continue
            if n_seen[j] == 0:
                level[j], before_step[j], in_step[j] = reading, np.nan, 0
            if abs(reading - level[j]) > steps[j]:
                if abs(reading - before_step[j]) < steps[j] / 2:
                    level[j], before_step[j] = before_step[j], np.nan
                elif not in_step[j]:
                    before_step[j] = level[j]
            n_seen[j] += 1
            values[i, j] = departure = reading - level[j]
            in_step[j] = abs(departure) > steps[j]
            level[j] += max(0.1, 1 / n_seen[j]) * departure


@compiled
def _smooth(scores: Floats, starts: Mask, weight: float, state: Floats) -> None:
    """NaN leaves an average as it is. A reading that is back in range stops counting at once."""
    for i in range(len(scores)):
        for j in range(3):
            score, state[j] = scores[i, j], (0.0, 0.0, -9.0)[j] if starts[i] else state[j]
            scores[i, j] = state[j]
            if not np.isnan(score):
                scores[i, j] = (1 - weight) * state[j] + weight * score
                state[j] = (1 - weight) * state[j] + weight * min(score, (2.0, 3.0, 3.0)[j])
            if j == 2:
                scores[i, j] = min(scores[i, j], score)
