"""What time adds to the score of a row: cycles, and its change from the rows before it.

Streams that were pickled in formats 2 to 4 name `Past` here.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svdd.inputs.containers import Rows
from svdd.monitor.events.evidence import Blame, blame_shares
from svdd.monitor.scorer import Numbers, Past, Prepared, Scorer
from svdd.runtime.arrays import Floats, Mask
from svdd.series.changes import Changes, with_changes
from svdd.series.cycles import Profile, courses, without_cycles
from svdd.tables import daylight
from svdd.tables.cells import is_empty
from svdd.tables.runs import Runs, ages

# A change during an event is one of its own only if it scores this much above the threshold, which
# false alarms seldom do.
CLEARLY = 1.0
RETURNED = 0.5  # a change that leaves less of a difference from the expected value is a return


@dataclass(frozen=True)
class SeriesScorer(Scorer, tag="series scorer"):
    """A prepared row begins with the readings less their cycles, and then the blocks of changes."""

    lags: int
    span: int
    profiles: list[Profile]
    skips_empty: bool  # where empty rows are usual, a row's past is the readings before it

    @property
    def width(self) -> int:
        return super().width + len(self.typical) * (self.lags + 1)

    @cached_property
    def cyclic(self) -> list[int]:
        """The numbers that follow a cycle."""
        return [profile.position for profile in self.profiles]

    def course(self, clock: Floats) -> Floats:
        return courses(self.profiles, clock)

    def read(self, X: Rows, runs: Runs | None) -> Numbers:
        assert runs is not None
        timing = self.columns.timing
        values = self.columns.read(X)
        timing.check_steps(runs.steps())
        if not self.profiles:
            return Numbers(values, np.zeros(len(values)))
        clock = timing.wall_clock(X, runs)
        daylight.check_batch(timing, values[:, self.cyclic], clock, self.course)
        return Numbers(values, clock)

    def no_past(self) -> Past:
        past = super().no_past()
        past.recent = np.full((max(self.span, self.lags), len(self.typical)), np.nan)
        return past

    def judged_runs(self, values: Floats, runs: Runs | None) -> Runs:
        assert runs is not None
        return runs.among(~is_empty(values), is_skipped=True) if self.skips_empty else runs

    def cycles(self, clock: Floats) -> Floats:
        if not self.profiles:
            return super().cycles(clock)
        return self.course(clock) / self.deviations[self.cyclic]

    def first_blocks(self, numbers: Numbers, starts: Mask, past: Past) -> Floats:
        steady = without_cycles(numbers.values, numbers.clock, self.profiles)
        n_kept = len(past.recent)
        row_ages = ages(starts, min(past.age, n_kept))
        blocks = with_changes(steady, row_ages, past.recent, self.span, self.lags)
        past.recent = np.concatenate([past.recent, steady[-n_kept:]])[-n_kept:]
        past.age = int(row_ages[-1]) + 1
        return blocks

    def with_suddenness(
        self, shares: Floats, prepared: Prepared, scores: Floats, limit: float
    ) -> Blame:
        """A slight change has no shares, and nor has a column's return to its expected value."""
        is_alarm = scores.max(axis=1) > limit
        block = self.detectors.blocks[-1]
        is_sudden = (scores[is_alarm, -1] > limit) & isinstance(block, Changes)
        is_clear = is_sudden & (scores[is_alarm, -1] > limit + CLEARLY)
        sudden_shares = np.zeros(shares.shape)
        if not is_clear.any():
            return Blame(shares, is_sudden, is_clear, sudden_shares)

        some = np.flatnonzero(is_alarm)[is_clear]
        rows = prepared.rows[some]
        n_numbers = len(self.typical)
        present_changes = slice(n_numbers, 2 * n_numbers)
        contributions = np.zeros(rows.shape)
        contributions[:, block.columns] = block.detectors[0].explain(block.read(rows))[1]

        inputs, estimates, _ = prepared.comparison.take(some)
        after = rows[:, :n_numbers] - self.typical
        after[:, self.baseline.targets] = (
            inputs.observed - estimates.expected
        ) * self.baseline.scales
        before = after - rows[:, present_changes]
        amounts = contributions[:, present_changes] * ~np.isnan(after)
        has_returned = np.abs(after) < RETURNED * np.abs(before)
        is_return = has_returned[np.arange(len(some)), amounts.argmax(axis=1)]
        amounts[is_return] = 0.0
        sudden_shares[is_clear] = blame_shares(self.columns.by_input(amounts))
        return Blame(shares, is_sudden, is_clear, sudden_shares)

    def follow_cycles(self, bands: Floats, X: Rows, runs: Runs | None) -> None:
        if not self.profiles:
            return
        assert runs is not None
        clock = self.columns.timing.wall_clock(X, runs)
        for profile in self.profiles:
            band = profile.at(clock)[:, None] + profile.ends + self.shifts[profile.position]
            bands[:, :, self.columns.sources[profile.position]] = band
