"""The score of a row in a run. A batch and a stream advance the same state, the `Past`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from svdd.inputs.batches import batches
from svdd.monitor.scorer import Scorer
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.series.changes import with_changes
from svdd.tables.runs import Runs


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

    @property
    def width(self) -> int:
        return len(self.typical) * (self.lags + 2)

    def no_past(self) -> Past:
        recent = np.full((max(self.span, self.lags), len(self.typical)), np.nan)
        return Past(recent, np.array(self.scale.rests))

    def prepare(self, values: Floats, starts: Mask, past: Past) -> Floats:
        """The rows that the model reads. The past moves on, all but its averages."""
        ages = ages_in_runs(starts, min(past.age, len(past.recent)))
        rows = with_changes(values, ages, past.recent, self.span, self.lags)
        past.recent = np.concatenate([past.recent, values[-len(past.recent) :]])[
            -len(past.recent) :
        ]
        past.age = int(ages[-1]) + 1
        return rows

    def advance(self, rows: Floats, starts: Mask, past: Past) -> Floats:
        """The abnormality of prepared rows. The past's averages move on."""
        return self.scale.abnormality(self.model.measures(rows), starts, past.smoothed)

    def abnormality(self, values: Floats, runs: Runs | None) -> Floats:
        assert runs is not None
        found = [self.advance(*batch[1:]) for batch in self._prepared(values, runs)]
        return runs.unsort(np.concatenate(found))

    def amounts(self, values: Floats, runs: Runs | None, rows: Indices | None) -> Floats:
        assert runs is not None
        wanted = np.arange(len(values)) if rows is None else rows
        is_wanted, found = np.bincount(wanted, minlength=len(values))[runs.order] > 0, []
        for some, prepared, *_ in self._prepared(values, runs):
            if is_wanted[some].any():
                found.append(self.blame(prepared[is_wanted[some]]))
        return np.concatenate(found)[runs.unsort(np.cumsum(is_wanted) - 1)[wanted]]

    def shifted_scores(self, columns: Indices, shifts: Floats) -> Floats:
        """The lowest score in a run of typical rows that steps by each shift, and stays there."""
        is_after, lowest = np.arange(len(self.no_past().recent) + 10, 0, -1) <= 0, []
        is_after = np.append(is_after, np.ones(20, bool))
        for some in np.array_split(np.arange(len(shifts)), len(shifts) // 64 + 1):
            sizes = np.outer(shifts[some], is_after).ravel()
            rows = self.columns.shifted(self.typical, columns[some].repeat(len(is_after)), sizes)
            scores = -self.abnormality(rows, Runs.single(len(rows), len(is_after)))
            lowest.append(scores.reshape(len(some), -1)[:, is_after].min(axis=1))
        return np.concatenate(lowest)

    def _prepared(self, values: Floats, runs: Runs) -> Iterator[tuple[slice, Floats, Mask, Past]]:
        """Batches keep the memory small."""
        past = self.no_past()
        for some in batches(values, self.width):
            starts = runs.starts[some]
            yield some, self.prepare(values[runs.order[some]], starts, past), starts, past


def ages_in_runs(starts: Mask, first: int = 0) -> Indices:
    """How many rows come before each in its run. ``first`` rows came before all these."""
    places = np.arange(len(starts))
    return places - np.maximum.accumulate(np.where(starts, places, -first))
