"""Each reading less its column's recent level, and the detector of a *sudden* change in those.

The recent level is the median of the last few readings. So one wild reading does not move it, and
it has forgotten any step once half of them are new.
"""

from dataclasses import dataclass

import numpy as np

from svdd.monitor.detectors.base import Block
from svdd.monitor.detectors.imputer import Imputer
from svdd.monitor.detectors.sphere import Sphere
from svdd.monitor.detectors.transforms import Projection
from svdd.runtime.arrays import Floats, Indices, read_only
from svdd.runtime.blas import serial_blas
from svdd.runtime.jit import compiled, subroutine

SPAN = 15  # the rows of a recent level; a step then stays sudden for long enough to raise an event
WILD = 2.0  # times the largest change in training


def with_changes(values: Floats, ages: Indices, recent: Floats, span: int, lags: int) -> Floats:
    """Each row; then that row less the recent level; then each earlier row less the same level.

    ``recent`` holds the rows before ``values``, and ``ages`` count each row's past in its run.
    """
    if len(recent) < max(span, lags) or min(span, lags) < 0:
        raise ValueError("The model is damaged: its past does not match its lags.")
    out = np.empty((len(values), lags + 2, values.shape[1]))
    out[:, 0] = values
    columns = np.concatenate([recent, values]).T.copy()
    _subtract_levels(columns, read_only(ages), span, out)
    return out.reshape(len(values), -1)


@subroutine
def _replace(window: Floats, size: int, old: float, new: float) -> int:
    """Take ``old`` out of a sorted window, put ``new`` in, and return its size. NaN is neither.

    Each loop passes over the whole window, since a branch that depends on the data is slower.
    """
    if not np.isnan(old):
        size -= 1
        for k in range(size):
            window[k] = window[k] if window[k] < old else window[k + 1]
    if not np.isnan(new):
        window[size] = np.inf
        size += 1
        below = -np.inf
        for k in range(size):
            here = window[k]
            window[k] = min(here, max(below, new))
            below = here
    return size


@compiled
def _subtract_levels(columns: Floats, ages: Indices, span: int, out: Floats) -> None:
    """Write ``trust * (reading[now - lag] - median of the span before now)`` for each lag.

    A level from n readings makes that difference's variance ``1 + 1 / n`` times the noise's. The
    trust brings it to that of a full span, so that a run's first rows do not alarm.
    """
    window = np.empty(span + 1)
    n_recent = columns.shape[1] - len(ages)
    for j in range(len(columns)):
        readings = columns[j]
        size = 0
        for i in range(len(ages)):
            now = n_recent + i
            age = ages[i]
            if i == 0 or age == 0:
                size = 0
                for k in range(min(age, span)):
                    size = _replace(window, size, np.nan, readings[now - 1 - k])

            if age == 0:
                level = readings[now]
            elif size == 0:
                level = np.nan
            else:
                level = (window[(size - 1) // 2] + window[size // 2]) / 2
            trust = 1.0 if age >= span else np.sqrt(age * (span + 1) / (span * (age + 1)))
            for lag in range(out.shape[1] - 1):
                out[i, 1 + lag, j] = trust * (readings[now - min(lag, age)] - level)

            oldest = readings[now - span] if age >= span else np.nan
            size = _replace(window, size, oldest, readings[now])


@dataclass(frozen=True)
class Changes(Block, tag="changes"):
    """A wild reading raises its own alarm. As an earlier row, it counts as no change."""

    wild: Floats | float = np.inf

    def read(self, rows: Floats) -> Floats:
        X = rows.take(self.columns, axis=1)
        X[np.abs(X) > self.wild] = 0.0
        assert self.imputer is not None
        return self.imputer.fill(X)


def sudden_block(
    rows: Floats, judged: Indices, context: Indices, dither: Floats, lags: int
) -> Changes:
    """A sphere around the whitened errors of a linear prediction of the ``judged`` changes.

    They are predicted from their past, and from the changes of the ``context``. With P the inverse
    covariance of all those, and P0 its rows for the judged ones, the errors are
    ``P00 ** -0.5 @ P0 @ x``.
    """
    n_judged = len(judged)
    numbers = np.concatenate([judged, context])
    block_starts = len(dither) * np.arange(1, lags + 2)
    columns = (block_starts[:, None] + numbers).ravel()
    changes = rows[:, columns]
    imputer, X = Imputer.learn(changes, np.tile(dither[numbers], lags + 1))

    whitening = imputer.whitening
    with serial_blas():
        sizes, axes = np.linalg.eigh(whitening.precision[:n_judged, :n_judged])
        matrix = (axes / np.sqrt(sizes)).T @ whitening.precision[:n_judged] / whitening.scale
    sphere = Sphere.learn("sudden", Projection(whitening.mean, matrix, n_judged), X)
    wild = WILD * np.fmax.reduce(np.abs(changes), initial=0.0)
    wild[:n_judged] = np.inf
    return Changes(columns, [sphere], imputer, wild)
