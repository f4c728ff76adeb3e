"""The default score: compare a row with the baseline, run the detectors, and take the worst.

The detectors read *prepared* rows, which hold several blocks with a column for each number:
the readings, any blocks that a series adds, the departures from the baseline, and the levels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svdd.inputs.batches import batches
from svdd.inputs.containers import Rows
from svdd.inputs.numbers import LARGEST_VALUE
from svdd.monitor.baseline.isolation import isolate
from svdd.monitor.baseline.model import Averages, Baseline, Comparison, Inputs
from svdd.monitor.calibration.scale import Scale
from svdd.monitor.detectors.base import Detectors
from svdd.monitor.detectors.checks import Departures
from svdd.monitor.events.evidence import (
    DEPARTURE,
    EXPECTED,
    OBSERVED,
    Blame,
    Evidence,
    blame_shares,
    surges,
)
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.plain import Plain
from svdd.sphere.scoring import noisy_batches
from svdd.tables.columns import Columns
from svdd.tables.runs import Runs


@dataclass
class Past:
    """All that scoring keeps of a run. A batch and a stream advance it alike."""

    recent: Floats  # the last few rows, oldest first
    smoothed: Floats  # each detector's moving average
    averages: Averages  # the baseline's
    age: int = 0  # the number of rows in this run so far


class Numbers(NamedTuple):
    values: Floats
    clock: Floats  # each row's place in any cycle


class Prepared(NamedTuple):
    rows: Floats
    comparison: Comparison


class Batch(NamedTuple):
    places: Indices  # of its rows in the caller's table
    starts: Mask
    prepared: Prepared
    past: Past


@dataclass(frozen=True)
class Scorer(Plain, tag="scorer"):
    """It judges each row by itself, and so needs no ``runs``."""

    columns: Columns
    detectors: Detectors
    scale: Scale
    typical: Floats  # a row of numbers
    deviations: Floats  # of each number
    baseline: Baseline
    shifts: Floats  # that rebaselining has accepted, and that each number loses before it is judged

    has_baseline = True

    # What a series changes.

    @property
    def width(self) -> int:
        """Of a prepared row."""
        return 3 * len(self.typical)

    def read(self, X: Rows, runs: Runs | None) -> Numbers:
        return Numbers(self.columns.read(X), np.zeros(X.shape[0]))

    def no_past(self) -> Past:
        recent = np.empty((0, len(self.typical)))
        return Past(recent, np.array(self.scale.initials), self.baseline.no_past())

    def judged_runs(self, values: Floats, runs: Runs | None) -> Runs:
        return Runs.single(len(values)) if runs is None else runs

    def cycles(self, clock: Floats) -> Floats:
        """The baseline's features for the usual courses over a day or a week."""
        return np.empty((len(clock), 0))

    def first_blocks(self, numbers: Numbers, starts: Mask, past: Past) -> Floats:
        return numbers.values

    def with_suddenness(
        self, shares: Floats, prepared: Prepared, scores: Floats, limit: float
    ) -> Blame:
        """The ``shares`` of the rows above ``limit``, and which of those changed suddenly."""
        abnormality = scores.max(axis=1)
        return Blame.by_surges(shares, surges(abnormality, limit)[abnormality > limit])

    def follow_cycles(self, bands: Floats, X: Rows, runs: Runs | None) -> None:
        """Narrow the normal bands of the columns that have a usual course, in place."""

    # From numbers to scores.

    def check(self) -> None:
        """Try everything once, so that a damaged model fails before it is trusted."""
        n_numbers = len(self.columns.sources)
        clock = np.zeros(1)
        self.detectors.check(self.width)
        self.baseline.check(n_numbers, self.cycles(clock).shape[1])
        self.abnormality(Numbers(self.typical.reshape(1, n_numbers), clock), Runs.single(1))

    def prepare(self, numbers: Numbers, starts: Mask, past: Past) -> Prepared:
        """The past moves on, all but the detectors' averages."""
        values = numbers.values - self.shifts
        if self.baseline.context is not None:
            values = self.baseline.context.without_failures(values)
        first_blocks = self.first_blocks(Numbers(values, numbers.clock), starts, past)
        cycles = self.cycles(numbers.clock)
        comparison = self.baseline.compare(values, cycles, starts, past.averages)
        levels = self.baseline.levels(values)
        rows = join_blocks(first_blocks, self.baseline, comparison.departures, levels)
        return Prepared(rows, comparison)

    def advance(self, rows: Floats, starts: Mask, past: Past) -> Floats:
        """Each detector's smoothed score of prepared rows. Their averages move on."""
        return self.scale.smoothed(self.detectors.statistics(rows), starts, past.smoothed)

    def batches(
        self, numbers: Numbers, runs: Runs | None, past: Past | None = None
    ) -> Iterator[Batch]:
        """The prepared rows, in the order of the runs. Batches keep the memory small."""
        runs = self.judged_runs(numbers.values, runs)
        past = past or self.no_past()
        for some in batches(numbers.values[: len(runs.order)], self._values_per_row):
            places = runs.order[some]
            starts = runs.starts[some]
            own = Numbers(numbers.values[places], numbers.clock[places])
            yield Batch(places, starts, self.prepare(own, starts, past), past)

    def abnormality(self, numbers: Numbers, runs: Runs | None, past: Past | None = None) -> Floats:
        found = np.zeros(len(numbers.values))
        for batch in self.batches(numbers, runs, past):
            scores = self.advance(batch.prepared.rows, batch.starts, batch.past)
            found[batch.places] = scores.max(axis=1)
        return found

    def scores(self, X: Rows, runs: Runs | None = None) -> Floats:
        return -self.abnormality(self.read(X, runs), runs)

    def noisy_scores(self, X: Rows, weights: Floats, runs: Runs | None = None) -> Floats:
        """The scores with noise of one standard deviation in each sensor."""
        values, clock = self.read(X, runs)
        n_sensors = len(self.columns.sensors)
        noisy = np.concatenate(list(noisy_batches(values, weights)))
        noisy[:, n_sensors:] = values[:, n_sensors:]
        return -self.abnormality(Numbers(noisy, clock), runs)

    # Why a row scored as it did.

    def contributions(self, X: Rows, runs: Runs | None = None) -> Floats:
        amounts = np.zeros(X.shape)
        for places, _, prepared, _ in self.batches(self.read(X, runs), runs):
            comparison, is_culprit = self._isolate(prepared)
            amounts[places] = self._isolated_blame(prepared.rows, comparison.departures, is_culprit)
        return amounts

    def blame(self, rows: Floats) -> Floats:
        """Each number's contribution, from prepared rows.

        A detector shares ``(1 + its score) ** 2`` among its columns. A check that passes scores -1.
        """
        amounts = np.zeros(rows.shape)
        for i, explanation in enumerate(self.detectors.explain(rows)):
            scores = (explanation.statistics - self.scale.middles[i]) * self.scale.gains[i]
            sizes = np.clip(1 + scores, 0.0, LARGEST_VALUE) ** 2
            shares = blame_shares(explanation.contributions)
            amounts[:, explanation.columns] += sizes[:, None] * shares
        return amounts.reshape(len(rows), -1, len(self.typical)).sum(axis=1)

    def expected(self, X: Rows, runs: Runs | None = None) -> Floats:
        """Each input cell's expected value, which is NaN unless its column is a judged sensor."""
        out = np.tile(self._unjudged_cells[EXPECTED], (X.shape[0], 1))
        for batch in self.batches(self.read(X, runs), runs):
            comparison, _ = self._isolate(batch.prepared)
            out[batch.places[:, None], self._target_inputs] = self._expected(comparison)
        return out

    def alarm_bands(self, X: Rows, runs: Runs | None, limit: float) -> Floats:
        """Of shape (n_rows, 2, n_inputs): the lowest and highest readings that may last."""
        out = np.tile(self._unjudged_cells[EXPECTED], (X.shape[0], 2, 1))
        for batch in self.batches(self.read(X, runs), runs):
            (inputs, estimates, _), _ = self._isolate(batch.prepared)
            for side, edge in enumerate(self.baseline.band(estimates, self.reach(limit))):
                out[batch.places[:, None], side, self._target_inputs] = self._in_units(edge, inputs)
        return out

    def sensitivity(self, limit: float) -> Floats:
        """For each input column, a lasting shift that scores above ``limit``."""
        shifts = 2 * self.deviations  # of a constant, that is more than it may be rounded by
        shifts[self.baseline.targets] = self.baseline.sensitivity(self.reach(limit))
        by_input = self.columns.for_sensors(shifts)
        by_input[self.columns.context] = np.nan
        return by_input

    def reach(self, limit: float) -> float:
        """The departure from the baseline that scores ``limit``."""
        for i, detector in enumerate(self.detectors):
            if isinstance(detector, Departures):
                return float(self.scale.middles[i] + limit / self.scale.gains[i])
        return 1.0

    # What events are made from.

    def evidence(self, X: Rows, runs: Runs, limit: float) -> Evidence:
        """In the order of the runs, from one pass. Rows above ``limit`` alarm."""
        numbers = self.read(X, runs)
        found = Evidence.quiet(numbers.values[runs.order], self.columns)
        positions = np.argsort(runs.order)
        blames = [found.blame]
        for batch in self.batches(numbers, runs):
            scores = self.advance(batch.prepared.rows, batch.starts, batch.past)
            own = self.evidence_of(numbers.values[batch.places], batch.prepared, scores, limit)
            places = positions[batch.places]
            found.abnormality[places] = own.abnormality
            found.is_alarm[places] = own.is_alarm
            found.cells[places] = own.cells
            blames.append(own.blame)
        return found._replace(blame=Blame(*map(np.concatenate, zip(*blames, strict=True))))

    def evidence_of(
        self, values: Floats, prepared: Prepared, scores: Floats, limit: float
    ) -> Evidence:
        rows = prepared.rows
        comparison, is_culprit = self._isolate(prepared)
        cells = np.empty((len(values), 3, self.columns.n_inputs))
        cells[:] = self._unjudged_cells
        cells[:, OBSERVED, self.columns.sensors] = values[:, : len(self.columns.sensors)]
        cells[:, EXPECTED, self._target_inputs] = self._expected(comparison)
        cells[:, DEPARTURE, self._target_inputs] = comparison.departures / self._usual_reach

        abnormality = scores.max(axis=1)
        is_alarm = abnormality > limit
        blame = self._no_blame
        if is_alarm.any():
            departures = comparison.departures[is_alarm]
            amounts = self._isolated_blame(rows[is_alarm], departures, is_culprit[is_alarm])
            isolated = Prepared(rows, comparison)
            blame = self.with_suddenness(blame_shares(amounts), isolated, scores, limit)
        return Evidence(values, abnormality, is_alarm, cells, blame)

    def _isolate(self, prepared: Prepared) -> tuple[Comparison, Mask]:
        return isolate(self.baseline, prepared.comparison, self._usual_reach)

    def _isolated_blame(self, rows: Floats, departures: Floats, is_culprit: Mask) -> Floats:
        """Each input column's. Beside a culprit, it is at most what it would be without that one.

        ``departures`` and ``is_culprit`` are what isolation found for the baseline's targets.
        """
        amounts = self.blame(rows)
        some = np.flatnonzero(is_culprit.any(axis=1))
        if len(some):
            is_removed = np.zeros((len(some), len(self.typical)), bool)
            is_removed[:, self.baseline.targets] = is_culprit[some]
            blocks = rows[some].reshape(len(some), -1, len(self.typical))
            blocks = np.where(is_removed[:, None], np.nan, blocks)
            blocks[:, -2, self.baseline.targets] = departures[some] * ~is_culprit[some]
            without = np.minimum(amounts[some], self.blame(blocks.reshape(len(some), -1)))
            # What the others are spared is the culprits' doing.
            spared = np.sum((amounts[some] - without) * ~is_removed, axis=1, keepdims=True)
            of_culprits = amounts[some] + spared * blame_shares(is_removed * (1 + amounts[some]))
            amounts[some] = np.where(is_removed, of_culprits, without)
        by_input = self.columns.by_input(amounts)
        by_input[:, self.columns.context] = 0.0  # an empty row would blame it too
        return by_input

    def _expected(self, comparison: Comparison) -> Floats:
        return self._in_units(comparison.estimates.expected, comparison.inputs)

    def _in_units(self, standard: Floats, inputs: Inputs) -> Floats:
        """Values of the baseline's targets, as the sensors read now."""
        return self.baseline.in_units(standard, inputs) + self._target_shifts

    @cached_property
    def _unjudged_cells(self) -> Floats:
        """Where the baseline says nothing, a sensor is expected to read as it typically does."""
        cells = np.full((3, self.columns.n_inputs), np.nan)
        sensors = self.columns.sensors
        cells[EXPECTED, sensors] = (self.typical + self.shifts)[: len(sensors)]
        cells[EXPECTED, self.columns.context] = np.nan
        return cells

    @cached_property
    def _target_shifts(self) -> Floats:
        return self.shifts[self.baseline.targets]

    @cached_property
    def _target_inputs(self) -> Indices:
        return self.columns.sources[self.baseline.targets]

    @cached_property
    def _usual_reach(self) -> float:
        """It leaves out the threshold, so that recalibrating changes no explanation."""
        return self.reach(1.0)

    @cached_property
    def _no_blame(self) -> Blame:
        return Blame.none(self.columns.n_inputs)

    @cached_property
    def _values_per_row(self) -> int:
        return self.width + self.baseline.features.n_own


def join_blocks(
    first_blocks: Floats, baseline: Baseline, departures: Floats, levels: Floats
) -> Floats:
    """Prepared rows. ``departures`` are of the baseline's targets, and the other numbers get 0."""
    all_departures = np.zeros(levels.shape)
    all_departures[:, baseline.targets] = departures
    return np.concatenate([first_blocks, all_departures, levels], axis=1)
