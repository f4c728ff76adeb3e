"""The score of a row in a run. A batch and a stream advance the same state, the `Past`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from svdd.inputs.batches import batches
from svdd.inputs.containers import Rows
from svdd.monitor.events.alarms import Blamed, blame_shares
from svdd.monitor.events.tracker import ScoredRows
from svdd.monitor.scorer import Scorer
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.series.changes import Changes, with_changes
from svdd.series.cycles import Profile, without_cycles
from svdd.tables import daylight
from svdd.tables.cells import is_empty
from svdd.tables.runs import Runs, ages

PROBE_ROWS = 20  # within which a step must alarm, to count for the sensitivity


@dataclass
class Past:
    """Pickled streams name this class here."""

    recent: Floats  # the last few rows, oldest first
    smoothed: Floats
    age: int = 0  # the number of rows in this run so far


@dataclass(frozen=True)
class SeriesScorer(Scorer, tag="series scorer"):
    lags: int
    span: int
    profiles: list[Profile]
    skips_empty: bool  # where empty rows are usual, a row's past is the readings before it

    @property
    def width(self) -> int:
        return len(self.typical) * (self.lags + 2)

    def read(self, X: Rows, runs: Runs | None) -> Floats:
        """The numbers, less their usual course over any cycle."""
        values = self.columns.read(X)
        if not self.profiles:
            return values
        assert runs is not None
        clock = self.columns.timing.wall_clock(X, runs)
        daylight.check_batch(self.columns.timing, values[:, self.cyclic], clock, self.course)
        return without_cycles(values, clock, self.profiles)

    @property
    def cyclic(self) -> list[int]:
        """The numbers that follow a cycle."""
        return [profile.position for profile in self.profiles]

    def course(self, clock: Floats) -> Floats:
        return np.column_stack([profile.at(clock) for profile in self.profiles])

    def follow_cycles(self, bands: Floats, X: Rows, runs: Runs | None) -> None:
        assert runs is not None
        for profile in self.profiles:
            course = profile.at(self.columns.timing.wall_clock(X, runs))
            bands[:, :, self.columns.sources[profile.position]] = profile.ends[:, None] + course

    def no_past(self) -> Past:
        recent = np.full((max(self.span, self.lags), len(self.typical)), np.nan)
        return Past(recent, np.array(self.scale.rests))

    def prepare(self, values: Floats, starts: Mask, past: Past) -> Floats:
        """The rows that the model reads. The past moves on, all but its averages."""
        counts = ages(starts, min(past.age, len(past.recent)))
        rows = with_changes(values, counts, past.recent, self.span, self.lags)
        past.recent = np.concatenate([past.recent, values[-len(past.recent) :]])[
            -len(past.recent) :
        ]
        past.age = int(counts[-1]) + 1
        return rows

    def advance(self, rows: Floats, starts: Mask, past: Past) -> Floats:
        """Each part's smoothed score of prepared rows. The past's averages move on."""
        return self.scale.smoothed(self.model.measures(rows), starts, past.smoothed)

    def abnormality(self, values: Floats, runs: Runs | None) -> Floats:
        found = np.zeros(len(values))
        for places, prepared, starts, past in self._prepared(values, runs):
            found[places] = self.advance(prepared, starts, past).max(axis=1)
        return found

    def amounts(self, values: Floats, runs: Runs | None) -> Floats:
        found = np.zeros(values.shape)
        for places, prepared, *_ in self._prepared(values, runs):
            found[places] = self.blame(prepared)
        return found

    def scored(self, X: Rows, runs: Runs, limit: float) -> ScoredRows:
        """All that events need, from one pass. Rows above ``limit`` alarm."""
        abnormality, kept = np.zeros(X.shape[0]), []
        for places, prepared, starts, past in self._prepared(self.read(X, runs), runs):
            scores = self.advance(prepared, starts, past)
            abnormality[places] = scores.max(axis=1)
            if (alarms := abnormality[places] > limit).any():
                kept.append((places[alarms], *self.blamed(prepared[alarms], scores[alarms], limit)))

        def blame(hits: Indices) -> Blamed:
            places, *fields = map(np.concatenate, zip(*kept, strict=True))
            found = np.zeros(len(abnormality), np.intp)
            found[places] = np.arange(len(places))
            return Blamed._make(field[found[runs.order[hits]]] for field in fields)

        ordered = abnormality[runs.order]
        return ScoredRows(self.columns.read(X)[runs.order], ordered, ordered > limit, blame)

    def blamed(self, rows: Floats, scores: Floats, limit: float) -> Blamed:
        """Of prepared rows that alarm. A column's return towards its typical value is no news."""
        shares, n = blame_shares(self.columns.by_input(self.blame(rows))), len(self.typical)
        group, sudden = self.model.groups[-1], np.zeros((len(rows), n))
        is_sudden = (scores[:, -1] > limit) & isinstance(group, Changes)
        if is_sudden.any():
            rows, blame = rows[is_sudden], np.zeros((is_sudden.sum(), self.width))
            blame[:, group.columns] = group.parts[0].explain(group.read(rows))[1]
            now, changes = rows[:, :n] - self.typical, rows[:, n : 2 * n]
            is_away, blame = np.abs(now) > np.abs(now - changes), blame[:, n : 2 * n] * (now == now)
            sudden[is_sudden] = blame * np.take_along_axis(
                is_away, blame.argmax(axis=1)[:, None], 1
            )
        return Blamed(shares, is_sudden, blame_shares(self.columns.by_input(sudden)))

    def shifted_scores(self, columns: Indices, shifts: Floats) -> Floats:
        """The lowest score in a run of typical rows that steps by each shift, and stays there."""
        is_after, lowest = np.arange(-self.span - self.lags - 10, PROBE_ROWS) >= 0, []
        for some in np.array_split(np.arange(len(shifts)), len(shifts) // 64 + 1):
            sizes = np.outer(shifts[some], is_after).ravel()
            rows = self.columns.shifted(self.typical, columns[some].repeat(len(is_after)), sizes)
            scores = -self.abnormality(rows, Runs.single(len(rows), len(is_after)))
            lowest.append(scores.reshape(len(some), -1)[:, is_after].min(axis=1))
        return np.concatenate(lowest)

    def _prepared(
        self, values: Floats, runs: Runs | None
    ) -> Iterator[tuple[Indices, Floats, Mask, Past]]:
        """Batches keep the memory small. Each comes with its rows' places."""
        assert runs is not None
        past = self.no_past()
        if self.skips_empty:
            runs = runs.among(~is_empty(values), is_skipped=True)
        for some in batches(values[: len(runs.order)], self.width):
            places, starts = runs.order[some], runs.starts[some]
            yield places, self.prepare(values[places], starts, past), starts, past
