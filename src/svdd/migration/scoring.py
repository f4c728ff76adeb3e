"""The scoring of format 2 that today's detectors cannot express. Nothing here is ever trained.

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
from svdd.migration.format4 import EarlierScorer, EarlierSeriesScorer
from svdd.monitor.calibration.scale import Scale
from svdd.monitor.detectors.sphere import Sphere
from svdd.monitor.scorer import Numbers, Past, Scorer
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.jit import compiled
from svdd.runtime.plain import check_positions
from svdd.tables.columns import Columns
from svdd.tables.runs import ages


@dataclass(frozen=True)
class UntimedColumns(Columns, tag="format 2 columns"):
    """They do not say which column holds the times."""

    def times(self, X: Rows) -> Times | None:
        return find_times(X)


@dataclass(frozen=True)
class PushedSphere(Sphere, tag="format 2 view"):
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
class FadingScorer(EarlierScorer, tag="format 2 scorer"):
    """The other detectors' blame fades out as the relations' score goes from 1 to 2."""

    def blame(self, rows: Floats) -> Floats:
        rows = rows[:, : len(self.typical)]
        amounts = _range_blame(self, 1, rows)
        gains = self.scale.gains
        if len(gains) > 2:
            relations = self.scale.scores(self.detectors.statistics(rows))[:, -1:]
            fading = np.clip(2 - relations, 0.0, 1.0)
            amounts[:, self.detectors.blocks[-1].columns] *= fading
            faded = [0.0, 0.0, *(gain * np.sqrt(fading) for gain in gains[2:-1]), gains[-1]]
            amounts += _sphere_blame(self, rows, faded)
        return amounts + np.isnan(rows).all(axis=1, keepdims=True)


def _sphere_blame(scorer: Scorer, rows: Floats, gains: list[Any]) -> Floats:
    amounts = np.zeros(rows.shape)
    for explanation, gain in zip(scorer.detectors.explain(rows), gains, strict=True):
        amounts[:, explanation.columns] += gain**2 * explanation.contributions
    return amounts


def _range_blame(scorer: Scorer, place: int, rows: Floats) -> Floats:
    ranges: Any = list(scorer.detectors)[place]
    scores = (ranges.cells(rows) - scorer.scale.middles[place]) * scorer.scale.gains[place]
    return np.clip(scores, 0.0, 1e150) ** 2


@dataclass(frozen=True)
class DriftingScorer(EarlierSeriesScorer, tag="format 2 series scorer"):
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
        return 4 * len(self.typical) + len(self.varying) * (self.lags + 1) + 1

    def check(self) -> None:
        for positions in self.drifting, self.varying:
            check_positions(positions, len(self.typical))
        super().check()

    def no_past(self) -> Past:
        recent = np.full((self.lags, len(self.varying)), np.nan)
        past = Past(recent, np.array([0.0, 0.0, -9.0]), self.baseline.no_past())
        vars(past)["levels"] = np.zeros((4, len(self.drifting)))  # as a pickled stream has them
        return past

    def first_blocks(self, numbers: Numbers, starts: Mask, past: Past) -> Floats:
        values = numbers.values
        is_sentinel = (values[:, None] == self.codes).any(axis=1)
        is_faulty = is_sentinel | np.isnan(values).all(axis=1, keepdims=True)
        steady = np.where(is_sentinel, np.nan, values)
        drifting = steady.take(self.drifting, axis=1)
        levels = vars(past)["levels"]
        if not levels.shape == (4, *self.steps.shape) == (4, drifting.shape[1]):
            raise ValueError("The model is damaged: its levels do not match its columns.")
        _subtract_levels(drifting, starts, np.array(self.steps), levels)
        steady[:, self.drifting] = drifting

        present = steady[:, self.varying]
        row_ages = ages(starts, past.age)[:, None]
        earlier = np.vstack([past.recent, np.clip(present, *self.bounds)])
        lagged = [
            np.where(row_ages >= lag, earlier[self.lags - lag : len(earlier) - lag], np.nan)
            for lag in range(1, self.lags + 1)
        ]
        past.recent = earlier[len(values) :].copy()
        past.age = int(row_ages[-1, 0]) + 1
        return np.hstack([steady, present, *lagged, is_faulty, row_ages >= self.lags])

    def advance(self, rows: Floats, starts: Mask, past: Past) -> Floats:
        rows = self._own_blocks(rows)
        found = self.scale.scores(self.detectors.statistics(rows))
        scores = np.full((len(rows), 3), np.nan)  # of the errors, the levels and the ranges
        scores[:, 2] = found[:, 0]
        scores[:, : found.shape[1] - 1] = found[:, 1:]
        scores[:, :2][~self._judged(rows)] = np.nan
        _smooth(scores, starts, self.smoothing, past.smoothed.reshape(3))
        is_faulty = rows[:, -1 - len(self.typical) : -1].any(axis=1, keepdims=True)
        return np.where(is_faulty, 1e3, self.smoothed_scale.scores(scores))

    def blame(self, rows: Floats) -> Floats:
        rows = self._own_blocks(rows)
        n = len(self.typical)
        weights = self.smoothed_scale.gains
        judged = self._judged(rows) * weights[:2] / weights[0]
        gains = [0.0, *(gain * judged[:, [i]] for i, gain in enumerate(self.scale.gains[1:]))]
        amounts = _range_blame(self, 0, rows[:, :n]) + 1e6 * rows[:, -1 - n : -1]
        amounts[:, self.varying] += _sphere_blame(self, rows, gains)[:, n : n + len(self.varying)]
        return amounts

    def _own_blocks(self, rows: Floats) -> Floats:
        """Less the baseline's two, which it has no use for."""
        return rows[:, : -2 * len(self.typical)]

    def _judged(self, rows: Floats) -> Mask:
        """Whether the errors, and the levels, have anything to go by."""
        is_present = ~np.isnan(rows[:, self.varying]).all(axis=1)
        return np.column_stack([is_present & (rows[:, -1] > 0), is_present])


@compiled
def _subtract_levels(values: Floats, starts: Mask, steps: Floats, state: Floats) -> None:
    """The level before a step is remembered, so a reading that comes back is at once normal."""
    level = state[0]
    before_step = state[1]
    in_step = state[2]
    n_seen = state[3]
    for i in range(len(values)):
        for j in range(len(steps)):
            reading = values[i, j]
            if starts[i]:
                n_seen[j] = 0
            if np.isnan(reading):
                continue
            if n_seen[j] == 0:
                level[j] = reading
                before_step[j] = np.nan
                in_step[j] = 0
            if abs(reading - level[j]) > steps[j]:
                if abs(reading - before_step[j]) < steps[j] / 2:
                    level[j] = before_step[j]
                    before_step[j] = np.nan
                elif not in_step[j]:
                    before_step[j] = level[j]
            n_seen[j] += 1
            change = reading - level[j]
            values[i, j] = change
            in_step[j] = abs(change) > steps[j]
            level[j] += max(0.1, 1 / n_seen[j]) * change


@compiled
def _smooth(scores: Floats, starts: Mask, weight: float, averages: Floats) -> None:
    """NaN leaves an average as it is. A reading that is back in range stops counting at once."""
    initials = (0.0, 0.0, -9.0)
    caps = (2.0, 3.0, 3.0)
    for i in range(len(scores)):
        for j in range(3):
            score = scores[i, j]
            if starts[i]:
                averages[j] = initials[j]
            scores[i, j] = averages[j]
            if not np.isnan(score):
                scores[i, j] = (1 - weight) * averages[j] + weight * score
                averages[j] = (1 - weight) * averages[j] + weight * min(score, caps[j])
            if j == 2:
                scores[i, j] = min(scores[i, j], score)
