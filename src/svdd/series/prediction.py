"""What the recent past fails to predict: the whitened residuals of a ridge autoregression.

A *stacked* row holds a row's readings, and then those of each of the rows before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svdd.inputs.numbers import LARGEST_VALUE
from svdd.kernels.linear_map import LinearMap
from svdd.monitor.folds import Fold
from svdd.monitor.neighbours import thin
from svdd.monitor.whitening import MAX_ROWS, learn_stretches, learn_whitenings
from svdd.runtime.arrays import Floats
from svdd.runtime.blas import serial_blas
from svdd.runtime.plain import Plain

RIDGE = 0.01  # of the whitened past's unit variance


@dataclass(frozen=True)
class Prediction(Plain):
    """The map ``(stacked - mean) @ matrix.T``."""

    mean: Floats
    matrix: Floats

    def apply(self, stacked: Floats) -> Floats:
        errors = self._map(stacked - self.mean)
        return np.minimum(np.maximum(errors, -LARGEST_VALUE, out=errors), LARGEST_VALUE, out=errors)

    def blame(self, residuals: Floats) -> Floats:
        """How much of each squared residual a change in each present reading alone could remove."""
        return self._along_readings(residuals) ** 2

    @cached_property
    def _map(self) -> LinearMap:
        return LinearMap(self.matrix)

    @cached_property
    def _along_readings(self) -> LinearMap:
        directions = self.matrix[:, : len(self.matrix)].T
        directions = directions / np.abs(directions).max(axis=1, keepdims=True)
        return LinearMap(directions / np.linalg.norm(directions, axis=1, keepdims=True))


def learn_predictions(
    stacked: Floats, scale: Floats, noise: Floats, folds: Sequence[Fold]
) -> list[Prediction]:
    """One for all rows, and then one for each fold's training rows.

    ``noise`` is the variance, in units of ``scale``, that is added to each column's errors.
    """
    n, lags = len(scale), stacked.shape[1] // len(scale) - 1
    parts = [np.arange(len(stacked)), *(fold.train for fold in folds)]
    whitenings, plain = learn_whitenings(stacked[:, :n], scale, folds), []
    with serial_blas():
        for whitening, rows in zip(whitenings, parts, strict=True):
            sample = stacked[thin(rows, MAX_ROWS)]
            mean = sample[0] + (sample - sample[0]).mean(axis=0)
            to_white = whitening.matrix / whitening.scale[:, None]
            white = ((sample - mean).reshape(-1, n) @ to_white).reshape(len(sample), -1)
            present, past = white[:, :n], white[:, n:]
            normal = past.T @ past + RIDGE * len(sample) * np.eye(n * lags)
            slopes = np.vstack([np.eye(n), -np.linalg.solve(normal, past.T @ present)])
            plain.append(Prediction(mean, (to_white @ slopes.reshape(-1, n, n)).reshape(-1, n).T))
        noise = noise * whitenings[0].matrix.diagonal() ** 2
        stretches = learn_stretches([p.apply for p in plain], stacked, folds, noise)
        pairs = zip(plain, stretches, strict=True)
        return [Prediction(p.mean, stretch.matrix @ p.matrix) for p, stretch in pairs]
