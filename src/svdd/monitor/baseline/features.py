"""The features from which sensors are predicted.

Each feature comes from at most two numbers, its *sources*, and never helps to predict either. A
feature is NaN if a source is missing, or so far outside its range that nothing can be said of it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from svdd.monitor.baseline.stretches import quantiles
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.jit import compiled, subroutine
from svdd.runtime.plain import Plain, check_positions

NO_SOURCE = -1
KNOT_SHARES = np.array([0.25, 0.5, 0.75])
# The weights of two moving averages. Between them they stand for lags of up to about ten rows.
LAG_WEIGHTS = np.array([0.5, 0.15])
WARM = 0.7  # the share of its weight that a moving average needs to have seen before it counts
# Richer kinds of feature are left out beyond this many, since the time grows with the square.
MAX_FEATURES = 1200
MAX_PRODUCTS = 200


@dataclass(frozen=True)
class Features(Plain, tag="features"):
    """In order: 1, the readings, hinges, lags, each mode's values, products, and the cycles."""

    sensors: Indices  # the numbers that are read
    means: Floats
    scales: Floats
    ends: Floats  # each one's lowest and highest standardised reading
    knots: Floats  # a row of bends for each hinge
    lag_weights: Floats
    modes: Indices  # for each value of each mode, the number that holds the mode's label
    labels: Floats  # and the label that means this value
    factors: Indices  # two rows: what each product multiplies, among the readings and the values

    @classmethod
    def learn(cls, values: Floats, sensors: Indices, modes: Indices, has_past: bool) -> Self:
        """``sensors`` must vary. Lags are only for rows that have a past."""
        readings = values[:, sensors]
        means = np.nanmean(readings, axis=0)
        scales = np.nanstd(readings - means, axis=0)
        standard = (readings - means) / scales
        ends = np.array([np.fmin.reduce(standard), np.fmax.reduce(standard)])

        seen = [(mode, label) for mode in modes for label in _labels_of(values[:, mode])]
        mode_numbers = np.array([mode for mode, _ in seen], np.intp)
        labels = np.array([label for _, label in seen], np.float64)

        n_kinds = (MAX_FEATURES - len(labels)) // max(len(sensors), 1)
        lag_weights = LAG_WEIGHTS if has_past and n_kinds > len(LAG_WEIGHTS) else np.empty(0)
        has_hinges = n_kinds > len(lag_weights) + len(KNOT_SHARES)
        knots = _knots(standard, ends) if has_hinges else ends[:0]
        factors = _factors(len(sensors), len(labels))
        return cls(sensors, means, scales, ends, knots, lag_weights, mode_numbers, labels, factors)

    def check(self, n_numbers: int) -> None:
        check_positions(self.sensors, n_numbers)
        check_positions(np.unique(self.modes), n_numbers)
        check_positions(np.unique(self.factors), len(self.sensors) + len(self.labels))

    def sources(self, n_cycles: int) -> Indices:
        """Two rows, with a column for each feature."""
        n_copies = 1 + len(self.knots) + len(self.lag_weights)
        singles = np.concatenate([[NO_SOURCE], np.tile(self.sensors, n_copies), self.modes])
        pairs = np.concatenate([self.sensors, self.modes])[self.factors]
        cycles = np.full((2, n_cycles), NO_SOURCE)
        return np.hstack([np.array([singles, singles]), pairs, cycles]).astype(np.intp)

    def no_past(self) -> Floats:
        """The state of the moving averages: their weighted sums, and the weight in each."""
        return np.zeros((2, len(self.lag_weights), len(self.sensors)))

    def of(self, values: Floats, cycles: Floats, starts: Mask, past: Floats) -> Floats:
        """A row of features for each row of numbers. ``past`` moves on."""
        if past.shape != (2, len(self.lag_weights), len(self.sensors)):
            raise ValueError("The model is damaged: its past does not match its columns.")
        indicators = self._indicators(values) if len(self.labels) else np.empty((len(values), 0))
        out = np.empty((len(values), self.n_own + cycles.shape[1]))
        out[:, self.n_own :] = cycles
        readings = values.take(self.sensors, axis=1)
        factor_values = np.empty(len(self.sensors) + len(self.labels))
        _write_features(readings, indicators, starts, *self._tables, past, factor_values, out)
        return out

    @cached_property
    def n_own(self) -> int:
        """The number of features, less the cycles."""
        return self.sources(n_cycles=0).shape[1]

    @cached_property
    def trusted(self) -> Floats:
        """The readings that still help to predict: up to one range beyond each end."""
        widths = self.ends[1] - self.ends[0]
        return np.array([self.ends[0] - widths, self.ends[1] + widths])

    @cached_property
    def _tables(self) -> tuple[Floats, Floats, Indices]:
        """As `_write_features` reads them. As copies, they are alike in a mapped model."""
        by_sensor = np.vstack([self.means, self.scales, self.trusted, self.ends, self.knots])
        if by_sensor.shape[1] != len(self.sensors) or len(self.modes) != len(self.labels):
            raise ValueError("The model is damaged: its features do not match its columns.")
        return by_sensor, np.array(self.lag_weights), np.array(self.factors, order="C")

    def _indicators(self, values: Floats) -> Floats:
        """1 for the value that a mode has, and 0 for its others. A new value counts as a gap."""
        indicators = (values[:, self.modes] == self.labels).astype(np.float64)
        _, firsts, positions = np.unique(self.modes, return_index=True, return_inverse=True)
        is_known = np.add.reduceat(indicators, firsts, axis=1) > 0
        return np.where(is_known[:, positions], indicators, np.nan)


def _labels_of(column: Floats) -> Floats:
    """A mode's labels, or none if it never changes."""
    labels = np.unique(column[~np.isnan(column)])
    return labels if len(labels) > 1 else labels[:0]


def _knots(standard: Floats, ends: Floats) -> Floats:
    """Halfway between the quartiles of the range and of the readings, to suit skewed columns."""
    even = ends[0] + KNOT_SHARES[:, None] * (ends[1] - ends[0])
    return (even + quantiles(standard, *KNOT_SHARES)) / 2


def _factors(n_sensors: int, n_labels: int) -> Indices:
    """Each sensor with each mode's value, and then with each other sensor, if they are few."""
    with_values = np.indices((n_sensors, n_labels)).reshape(2, -1) + np.array([[0], [n_sensors]])
    factors = np.empty((2, 0), np.intp)
    for pairs in with_values, np.array(np.triu_indices(n_sensors, 1)):
        if factors.shape[1] + pairs.shape[1] <= MAX_PRODUCTS:
            factors = np.hstack([factors, pairs])
    return factors


MEAN, SCALE, LOWEST_TRUSTED, HIGHEST_TRUSTED, LOWEST, HIGHEST, FIRST_KNOT = range(7)


@compiled
def _write_features(
    readings: Floats,
    indicators: Floats,
    starts: Mask,
    by_sensor: Floats,
    lag_weights: Floats,
    factors: Indices,
    past: Floats,
    factor_values: Floats,
    out: Floats,
) -> None:
    """With z a standardised reading, and c that reading held within the history's range:

    a hinge is ``|c - knot| / 2``, a lag is z less a moving average, and a product is ``c c' / 2``.
    Only z and its lags reach beyond the history, so the regressions go on straight there.
    """
    n_sensors = readings.shape[1]
    n_knots = len(by_sensor) - FIRST_KNOT
    for i in range(len(readings)):
        row = out[i]
        row[0] = 1.0
        for j in range(n_sensors):
            standard = (readings[i, j] - by_sensor[MEAN, j]) / by_sensor[SCALE, j]
            within = min(max(standard, by_sensor[LOWEST, j]), by_sensor[HIGHEST, j])
            is_trusted = by_sensor[LOWEST_TRUSTED, j] <= standard <= by_sensor[HIGHEST_TRUSTED, j]
            row[1 + j] = standard if is_trusted else np.nan
            factor_values[j] = within if is_trusted else np.nan
        place = 1 + n_sensors

        for k in range(n_knots):
            for j in range(n_sensors):
                row[place + j] = abs(factor_values[j] - by_sensor[FIRST_KNOT + k, j]) / 2
            place += n_sensors
        for k in range(len(lag_weights)):
            kept = 0.0 if starts[i] else 1 - lag_weights[k]
            _write_lags(row[1:], lag_weights[k], kept, past[0, k], past[1, k], row[place:])
            place += n_sensors
        for k in range(indicators.shape[1]):
            row[place] = indicators[i, k]
            factor_values[n_sensors + k] = indicators[i, k]
            place += 1
        for k in range(factors.shape[1]):
            row[place + k] = factor_values[factors[0, k]] * factor_values[factors[1, k]] / 2


@subroutine
def _write_lags(
    standard: Floats, weight: float, kept: float, sums: Floats, seen: Floats, lags: Floats
) -> None:
    """Each reading less its moving average ``sums / seen``. A gap adds nothing to either."""
    for j in range(len(sums)):
        sums[j] *= kept
        seen[j] *= kept
        if not np.isnan(standard[j]):
            sums[j] += weight * standard[j]
            seen[j] += weight
        lags[j] = standard[j] - sums[j] / seen[j] if seen[j] > WARM else np.nan
