"""What time adds to the score of a row: cycles, and its change from the rows before it.

Streams that were pickled in formats 2 to 4 name `Past` here.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svdd.inputs.containers import Rows
from svdd.monitor.baseline.model import Comparison
from svdd.monitor.events.evidence import Blame, blame_shares
from svdd.monitor.scorer import Numbers, Past, Prepared, Scorer
from svdd.runtime.arrays import Floats, Indices, Mask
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
            return Blame(shares, is_sudden, sudden_shares)

        some = np.flatnonzero(is_alarm)[is_clear]
        rows = prepared.rows[some]
        n_numbers = len(self.typical)
        contributions = np.zeros(rows.shape)
        statistics, contributions[:, block.columns] = block.detectors[0].explain(block.read(rows))
        # A smoothed score stays high for some rows after a change is over.
        is_over = (statistics - self.scale.middles[-1]) * self.scale.gains[-1] <= limit + CLEARLY

        amounts = contributions[:, n_numbers : 2 * n_numbers] * ~np.isnan(rows[:, :n_numbers])
        is_return = self._is_return(rows, prepared.comparison.take(some), amounts.argmax(axis=1))
        amounts[is_return | is_over] = 0.0
        sudden_shares[is_clear] = blame_shares(self.columns.by_input(amounts))
        return Blame(shares, is_sudden, sudden_shares)

    def _is_return(self, rows: Floats, comparison: Comparison, changed: Indices) -> Mask:
        """Whether each row's sudden change, which is mostly in one number, is a fault's end."""
        n_numbers = len(self.typical)
        targets = self.baseline.targets
        inputs, estimates, _ = comparison
        after = rows[:, :n_numbers] - self.typical
        after[:, targets] = (inputs.observed - estimates.expected) * self.baseline.scales
        before = after - rows[:, n_numbers : 2 * n_numbers]
        has_returned = (np.abs(after) < RETURNED * np.abs(before))[np.arange(len(rows)), changed]
        # A neighbour may seem to change more than the sensor that came back. The smoothed
        # departures are then still high, while the row's own are all within their limits.
        smoothed = rows[:, -2 * n_numbers : -n_numbers].max(axis=1)
        own = self.baseline.limits.departures(estimates.residuals).max(axis=1, initial=0.0)
        return has_returned | ((smoothed > RETURNED) & (own < 1))

    def follow_cycles(self, bands: Floats, X: Rows, runs: Runs | None) -> None:
        if not self.profiles:
            return
        assert runs is not None
        clock = self.columns.timing.wall_clock(X, runs)
        for profile in self.profiles:
            band = profile.at(clock)[:, None] + profile.ends + self.shifts[profile.position]
            bands[:, :, self.columns.sources[profile.position]] = band
