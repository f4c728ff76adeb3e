"""Each reading less its column's recent level, and the part that sees a *sudden* change in those.

The recent level is the median of the last few readings. So one wild reading does not move it, and
it has forgotten any step once half of them are new.
"""

from dataclasses import dataclass

import numpy as np

from svdd.monitor.detectors.imputer import Imputer
from svdd.monitor.detectors.lenses import Projection
from svdd.monitor.detectors.model import Group
from svdd.monitor.detectors.views import View
from svdd.runtime.arrays import Floats, Indices, read_only
from svdd.runtime.blas import serial_blas
from svdd.runtime.jit import compiled, subroutine

SPAN = 15  # the rows of a recent level
WILD = 2.0  # times the largest change in training


def with_changes(values: Floats, ages: Indices, recent: Floats, span: int, lags: int) -> Floats:
    """Each row; then that row less the recent level; then each earlier row less the same level.

    ``recent`` holds the rows before ``values``, and ``ages`` count each row's past in its run.
    """
    if len(recent) < max(span, lags) or min(span, lags) < 0:
        raise ValueError("The model is damaged: its past does not match its lags.")
    out = np.empty((len(values), lags + 2, values.shape[1]))
    out[:, 0] = values
    _subtract_levels(np.concatenate([recent, values]).T.copy(), read_only(ages), span, out)
    return out.reshape(len(values), -1)


@subroutine
def _replace(window: Floats, size: int, old: float, new: float) -> int:
    """Take ``old`` out of a sorted window, put ``new`` in, and return its size. NaN is neither."""
    if old == old:
        size -= 1
        for k in range(size):
            window[k] = window[k] if window[k] < old else window[k + 1]
    if new == new:
        window[size], lower = np.inf, -np.inf
        size += 1
        for k in range(size):
            window[k], lower = min(window[k], max(lower, new)), window[k]
    return size


@compiled
def _subtract_levels(columns: Floats, ages: Indices, span: int, out: Floats) -> None:
    window, n_recent = np.empty(span + 1), columns.shape[1] - len(ages)
    for j in range(len(columns)):
        readings, size = columns[j], 0
        for i in range(len(ages)):
            now, age = n_recent + i, ages[i]
            if i == 0 or age == 0:
                size = 0
                for k in range(min(age, span)):
                    size = _replace(window, size, np.nan, readings[now - 1 - k])
            level = (window[(size - 1) // 2] + window[size // 2]) / 2 if size else np.nan
            level = level if age else readings[now]
            # The level of a few readings is noisy, and must not make a run's first rows alarm.
            trust = 1.0 if age >= span else np.sqrt(age * (span + 1) / (span * (age + 1)))
            for lag in range(out.shape[1] - 1):
                out[i, 1 + lag, j] = trust * (readings[now - min(lag, age)] - level)
            old = readings[now - span] if age >= span else np.nan
            size = _replace(window, size, old, readings[now])


@dataclass(frozen=True)
class Changes(Group, tag="changes"):
    """A wild reading raises its own alarm. As an earlier row, it counts as no change."""

    wild: Floats | float = np.inf

    def read(self, rows: Floats) -> Floats:
        X = rows.take(self.columns, axis=1)
        X[np.abs(X) > self.wild] = 0.0
        assert self.imputer is not None
        return self.imputer.fill(X)


def sudden_group(rows: Floats, varying: Indices, dither: Floats) -> Changes:
    """A sphere around the whitened errors of a linear prediction of the changes from their past.

    With P the inverse covariance of the changes beside their past, and P0 its rows for the
    present, those errors are ``P00 ** -0.5 @ P0 @ x``.
    """
    n, n_blocks = len(varying), rows.shape[1] // len(dither)
    columns = (varying + len(dither) * np.arange(1, n_blocks)[:, None]).ravel()
    imputer, X = Imputer.learn(changes := rows[:, columns], np.tile(dither[varying], n_blocks - 1))
    whitening = imputer.whitening
    with serial_blas():
        sizes, axes = np.linalg.eigh(whitening.precision[:n, :n])
        matrix = (axes / np.sqrt(sizes)).T @ whitening.precision[:n] / whitening.scale
    wild = WILD * np.fmax.reduce(np.abs(changes), initial=0.0)
    wild[:n] = np.inf
    view = View.learn("sudden", Projection(whitening.mean, matrix, n), X)
    return Changes(columns, [view], imputer, wild)
