"""The default score: a model's measures, on the scale that its folds set."""

from dataclasses import dataclass

import numpy as np

from svdd.inputs.batches import batches
from svdd.inputs.containers import Rows
from svdd.inputs.numbers import LARGEST_VALUE
from svdd.monitor.calibration.scale import Scale
from svdd.monitor.detectors.model import Model
from svdd.monitor.events.alarms import blame_shares
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.plain import Plain
from svdd.sphere.scoring import noisy_batches
from svdd.tables.columns import Columns
from svdd.tables.runs import Runs


@dataclass(frozen=True)
class Scorer(Plain, tag="scorer"):
    """It judges each row by itself, and so has no use for ``runs``."""

    columns: Columns
    model: Model
    scale: Scale
    typical: Floats  # a row of numbers
    deviations: Floats  # of each number

    def check(self) -> None:
        """Try everything once, so that a damaged model fails before it is trusted."""
        self.model.check(self.width)
        rows, runs = self.typical.reshape(1, len(self.columns.sources)), Runs.single(1)
        self.abnormality(rows, runs)

    @property
    def width(self) -> int:
        """Of the rows that the model reads."""
        return len(self.typical)

    def read(self, X: Rows, runs: Runs | None) -> Floats:
        return self.columns.read(X)

    def scores(self, X: Rows, runs: Runs | None = None) -> Floats:
        return -self.abnormality(self.read(X, runs), runs)

    def contributions(self, X: Rows, runs: Runs | None = None) -> Floats:
        return self.columns.by_input(self.amounts(self.read(X, runs), runs))

    def noisy_scores(self, X: Rows, weights: Floats, runs: Runs | None = None) -> Floats:
        """The scores with noise of one standard deviation in each sensor."""
        values, n_sensors = self.read(X, runs), len(self.columns.sensors)
        noisy = np.concatenate(list(noisy_batches(values, weights)))
        return -self.abnormality(np.hstack([noisy[:, :n_sensors], values[:, n_sensors:]]), runs)

    def follow_cycles(self, bands: Floats, X: Rows, runs: Runs | None) -> None:
        """Narrow the normal bands of the columns that have a usual course, in place."""

    def shift_scales(self) -> Floats:
        return self.columns.for_sensors(self.deviations)

    def shifted_scores(self, columns: Indices, shifts: Floats) -> Floats:
        return -self.abnormality(self.columns.shifted(self.typical, columns, shifts), None)

    def abnormality(self, values: Floats, runs: Runs | None) -> Floats:
        measures = [self.model.measures(values[rows]) for rows in batches(values)]
        return self.scale.scores(np.concatenate(measures)).max(axis=1)

    def amounts(self, values: Floats, runs: Runs | None) -> Floats:
        return np.concatenate([self.blame(values[some]) for some in batches(values)])

    def blame(self, rows: Floats) -> Floats:
        """Each number's contribution, from the rows that the model reads.

        A part shares ``(1 + its score) ** 2`` among its columns. A check that passes scores -1.
        """
        amounts = np.zeros(rows.shape)
        scales = zip(self.scale.middles, self.scale.gains, strict=True)
        for (columns, measure, blame), (middle, gain) in zip(
            self.model.explain(rows), scales, strict=True
        ):
            size = np.clip(1 + (measure - middle) * gain, 0.0, LARGEST_VALUE) ** 2
            amounts[:, columns] += size[:, None] * blame_shares(blame)
        return amounts.reshape(len(rows), -1, len(self.typical)).sum(axis=1)
