"""The score of a row in a run. A batch and a stream advance the same state, the `Past`.

It is the most extreme of three smoothed scores:

errors  a sphere around what the past fails to predict, which sees a change at once
levels  a sphere around the steady columns, which keeps seeing a fault that lasts
limits  each steady column against its own range
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svdd.monitor.columns import Columns
from svdd.monitor.gaps import Filler
from svdd.monitor.scorer import NO_READING, STEEPNESS, Limits
from svdd.monitor.views import View
from svdd.runtime.arrays import Floats, Indices, Mask, read_only
from svdd.runtime.jit import compiled
from svdd.runtime.plain import Plain
from svdd.series.drift import Drift

ERRORS, LEVELS, LIMITS = range(3)
AT_REST = 0.0, 0.0, 1 - STEEPNESS  # where each score begins a run
# The most of a row's score that later rows inherit, so that one wild row raises no event.
MOST_KEPT = 2.0, 3.0, 3.0
SETTLING_ROWS, PROBE_ROWS = 10, 20  # before and after the step that probes the sensitivity


@dataclass
class Past:
    levels: Floats  # of the drifting columns
    recent: Floats  # the last few rows, oldest first
    smoothed: Floats
    age: int = 0  # the number of rows in this run so far


class Prepared(NamedTuple):
    steady: Floats  # the readings, with the drifting ones less their levels
    stacked: Floats  # the varying ones beside their past, with NaN from before the run
    has_past: Mask
    is_faulty: Mask = np.zeros((1, 1), bool)  # cells, or whole rows, that alarm by themselves


@dataclass(frozen=True)
class Preparation(Plain):
    """A wild reading raises its own alarm. As a past row, it is cut to its column's bounds."""

    drift: Drift
    varying: Indices
    bounds: Floats  # of shape (2, n_varying)
    lags: int

    def no_past(self) -> Past:
        recent = np.full((self.lags, len(self.varying)), np.nan)
        return Past(self.drift.no_levels(), recent, np.array(AT_REST))

    def advance(self, values: Floats, starts: Mask, past: Past) -> Prepared:
        steady = self.drift.remove(values, starts, past.levels)
        stacked = np.empty((len(values), (self.lags + 1) * len(self.varying)))
        has_past, rows = np.empty(len(values), bool), steady.take(self.varying, axis=1)
        past.age = _stack(rows, starts, self._bounds, past.recent, past.age, stacked, has_past)
        return Prepared(steady, stacked, has_past)

    @cached_property
    def _bounds(self) -> Floats:
        return read_only(self.bounds.reshape(2, len(self.varying)))


@compiled
def _stack(
    rows: Floats,
    starts: Mask,
    bounds: Floats,
    recent: Floats,
    age: int,
    out: Floats,
    has_past: Mask,
) -> int:
    lags, n = recent.shape
    for i in range(len(rows)):
        age = 0 if starts[i] else age
        for k in range(n):
            out[i, k] = reading = rows[i, k]
            for lag in range(1, lags + 1):
                out[i, lag * n + k] = recent[lags - lag, k] if lag <= age else np.nan
            if not np.isnan(reading):
                reading = min(max(reading, bounds[0, k]), bounds[1, k])
            for lag in range(lags):
                recent[lag, k] = recent[lag + 1, k] if lag + 1 < lags else reading
        has_past[i], age = age >= lags, min(age + 1, lags)
    return age


@compiled
def smooth(scores: Floats, starts: Mask, weight: float, state: Floats) -> None:
    """Replace each column by its moving average, in place. NaN leaves an average as it is.

    A reading that is back within its limits stops counting at once.
    """
    for i in range(len(scores)):
        for j in range(3):
            score = scores[i, j]
            if starts[i]:
                state[j] = AT_REST[j]
            scores[i, j] = state[j]
            if not np.isnan(score):
                scores[i, j] = (1 - weight) * state[j] + weight * score
                state[j] = (1 - weight) * state[j] + weight * min(score, MOST_KEPT[j])
            if j == LIMITS:
                scores[i, j] = min(scores[i, j], score)


@dataclass(frozen=True)
class SeriesScorer(Plain):
    columns: Columns
    codes: Floats  # of shape (n, n_readings): those that the history held, padded with NaN
    preparation: Preparation
    smoothing: float
    filler: Filler | None  # of stacked rows
    errors: View | None
    levels: View | None
    level_columns: Indices  # among the varying ones
    limits: Limits
    middles: Floats  # of the three smoothed scores, and what brings them to one scale
    gains: Floats
    typical: Floats

    def advance(self, values: Floats, starts: Mask, past: Past) -> tuple[Floats, Prepared]:
        """The scores of the next rows, and what `contributions` needs."""
        prepared = self.prepare(values, starts, past)
        scores = self.unsmoothed(prepared)
        smooth(scores, starts, self.smoothing, past.smoothed)
        worst = ((scores - self.middles) * self.gains).max(axis=1)
        return np.where(prepared.is_faulty.any(axis=1), -NO_READING, -worst), prepared

    def prepare(self, values: Floats, starts: Mask, past: Past) -> Prepared:
        """A known code raises an alarm, and is a gap to later rows. So is an empty row."""
        is_faulty = np.asarray(np.isnan(values).all(axis=1, keepdims=True))
        if len(self.codes):
            is_code = (values[:, None] == self.codes).any(axis=1)
            values, is_faulty = np.where(is_code, np.nan, values), is_faulty | is_code
        return self.preparation.advance(values, starts, past)._replace(is_faulty=is_faulty)

    def unsmoothed(self, prepared: Prepared) -> Floats:
        scores = np.full((len(prepared.steady), 3), np.nan)
        scores[:, LIMITS] = self.limits.abnormality(prepared.steady)
        for place, view, rows, X in self._rows_of_views(prepared):
            scores[rows, place] = view.abnormality(X)
        return scores

    def contributions(self, prepared: Prepared) -> Floats:
        amounts, varying = self.limits.contributions(prepared.steady), self.preparation.varying
        for place, view, rows, X in self._rows_of_views(prepared):
            columns = varying if place == ERRORS else varying[self.level_columns]
            weight = self.gains[place] / self.gains[ERRORS]
            amounts[np.ix_(np.arange(len(amounts))[rows], columns)] += (
                weight** 2 * view.contributions(X)
            )
        amounts[np.isnan(prepared.steady)] = 0.0
        return self.columns.by_input(amounts + prepared.is_faulty * NO_READING**2)

    def run_scores(self, values: Floats, starts: Mask) -> Floats:
        return self.advance(values, starts, self.preparation.no_past())[0]

    def shift_scales(self) -> Floats:
        return self.columns.for_sensors(self._units)

    def shifted_scores(self, columns: Indices, shifts: Floats) -> Floats:
        """The lowest score in a run of typical rows that steps by each shift, and stays there."""
        n_before, lowest = self.preparation.lags + SETTLING_ROWS, []
        is_after = np.arange(n_before + PROBE_ROWS) >= n_before
        for some in np.array_split(np.arange(len(shifts)), len(shifts) // 64 + 1):
            sizes = np.outer(shifts[some], is_after).ravel()
            rows = self.columns.shifted(self.typical, columns[some].repeat(len(is_after)), sizes)
            scores = self.run_scores(rows, np.arange(len(rows)) % len(is_after) == 0)
            lowest.append(scores.reshape(len(some), -1)[:, is_after].min(axis=1))
        return np.concatenate(lowest)

    @cached_property
    def _units(self) -> Floats:
        units = self.limits.states.units.min(axis=0)
        units[self.preparation.drift.columns] = self.preparation.drift.steps / 8
        return units

    def _rows_of_views(self, prepared: Prepared) -> list[tuple[int, View, slice | Indices, Floats]]:
        """Each view, the rows that it can judge, and its input for them."""
        if self.filler is None or self.errors is None:
            return []
        stacked, n = prepared.stacked, len(self.preparation.varying)
        present: Indices | slice = slice(None)
        judged = present
        by_donor = by_relations = stacked
        if np.isnan(stacked).any():
            is_present = ~np.isnan(stacked[:, :n]).all(axis=1)
            present, judged = (
                np.flatnonzero(is_present),
                np.flatnonzero(is_present & prepared.has_past),
            )
            by_donor, by_relations = self.filler.fill(stacked)
        found = [(ERRORS, self.errors, judged, by_relations[judged])]
        if self.levels is not None:
            found.append(
                (LEVELS, self.levels, present, by_donor[present].take(self.level_columns, axis=1))
            )
        return [item for item in found if len(item[3])]
