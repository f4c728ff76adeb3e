"""Convert a monitor or a stream of format 3 or 4, which had detectors and no baseline."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from svdd.monitor.baseline.model import Baseline
from svdd.monitor.events.alarms import Burst
from svdd.monitor.scorer import Numbers, Scorer
from svdd.monitor.sensitivity import smallest_shifts
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.plain import KIND, to_plain
from svdd.series.replay import Replay
from svdd.series.scorer import SeriesScorer
from svdd.tables.runs import Runs

type Saved = dict[str, Any]

NEW_TAGS = {"scorer": "format 4 scorer", "series scorer": "format 4 series scorer"}
NEW_FIELDS = {
    "scorer": {"model": "detectors"},
    "series scorer": {"model": "detectors"},
    "model": {"groups": "blocks"},
    "group": {"parts": "detectors"},
    "changes": {"parts": "detectors"},
    "view": {"lens": "transform"},
    "known faults": {"lens": "transform"},
    "impossible": {"codes": "sentinels"},
    "scale": {"paces": "weights", "rests": "initials"},
    "habits": {"patience": "needed_hits", "stillness": "flat_moves"},
}
# Those that scored format 2's monitors were saved as such in formats 3 and 4.
NEW_FIELDS["format 2 scorer"] = NEW_FIELDS["format 2 series scorer"] = NEW_FIELDS["scorer"]
NEW_FIELDS["format 2 view"] = NEW_FIELDS["view"]


@dataclass(frozen=True)
class EarlierScorer(Scorer, tag="format 4 scorer"):
    """It scores as today's does. With no baseline, its sensitivity is that of a typical row."""

    has_baseline = False

    def sensitivity(self, limit: float) -> Floats:
        scales = self.columns.for_sensors(self.deviations)
        return smallest_shifts(self.shifted_scores, scales, -limit)

    def shifted_scores(self, columns: Indices, shifts: Floats) -> Floats:
        return -self.abnormality(self.shifted_rows(columns, shifts), None)

    def shifted_rows(self, columns: Indices, shifts: Floats) -> Numbers:
        """Copies of the typical row, each with one input column shifted."""
        rows = np.tile(self.typical, (len(columns), 1))
        rows[np.arange(len(rows)), np.searchsorted(self.columns.sensors, columns)] += shifts
        return Numbers(rows, np.zeros(len(rows)))


@dataclass(frozen=True)
class EarlierSeriesScorer(EarlierScorer, SeriesScorer, tag="format 4 series scorer"):
    def shifted_scores(self, columns: Indices, shifts: Floats) -> Floats:
        """The lowest score within 20 rows, in a run of typical rows that steps by each shift."""
        is_after = np.arange(-self.span - self.lags - 10, 20) >= 0
        sizes = np.outer(shifts, is_after).ravel()
        lowest = []
        for some in np.array_split(
            np.arange(len(sizes)).reshape(len(shifts), -1), len(shifts) // 64 + 1
        ):
            rows = some.ravel()
            values, clock = self.shifted_rows(columns[rows // len(is_after)], sizes[rows])
            values[:, self.cyclic] += self.course(clock)  # the typical row is less its cycles
            runs = Runs.single(len(values), len(is_after))
            scores = -self.abnormality(Numbers(values, clock), runs)
            lowest.append(scores.reshape(len(some), -1)[:, is_after].min(axis=1))
        return np.concatenate(lowest)


def from_format_4(state: Saved) -> Saved:
    """It leaves alone what the conversion of an earlier format has already brought up to date."""
    converted = {name: _converted(state[name]) for name in ("_scorer", "_habits")}
    added = {"_machines": [], "_pools_machines": False, "_accepted": [], "_had_outliers": False}
    return {"_summary": None} | state | converted | added


def _converted(saved: Any) -> Any:
    if isinstance(saved, list):
        return [_converted(item) for item in saved]
    if not isinstance(saved, dict) or KIND not in saved:
        return saved
    tag = saved[KIND]
    new_names = NEW_FIELDS.get(tag, {})
    fields = {new_names.get(name, name): _converted(value) for name, value in saved.items()}
    if tag.endswith("scorer"):
        fields["baseline"] = to_plain(Baseline.empty())
        fields["shifts"] = np.zeros(len(saved["typical"]))
    return fields | {KIND: NEW_TAGS.get(tag, tag)}


def stream_from_format_4(state: Saved) -> Saved:
    """Its tracker is built anew. An event that is open goes on, with no values from before."""
    machine = state["monitor"].model_.pooled
    old = vars(state["tracker"])
    old_sensors = vars(old["sensors"])
    old_alarms = vars(old["alarms"])
    tracker = machine.tracker(len(state["names"]), old["raise_after"], old_alarms["clear_after"])
    tracker.n_rows = old["n_rows"]
    tracker.run_start = old["run_start"]
    for name in "counts", "peaks", "previous":
        setattr(tracker.sensors, name, old_sensors[name])
    tracker.alarms.outer = _burst(old_alarms["current"], old_alarms["last"])
    tracker.alarms.inner = _burst(old_alarms["surge"], old_alarms["last"])
    tracker.alarms.last_alarm = old_alarms["last"]
    tracker.alarms.last_sudden = old_alarms["last_sudden"]
    tracker.alarms.stride = old_alarms["stride"]
    return with_replay(state | {"tracker": tracker})


def with_replay(state: Saved) -> Saved:
    scorer = state["monitor"].model_.scorer
    state["past"].averages = scorer.baseline.no_past()
    return state | {"group": None, "replay": Replay(scorer)}


def _burst(old: Any, last_alarm: float) -> Burst | None:
    if old is None:
        return None
    return Burst(old.start, old.blame, old.end, old.peak, old.hits, old.is_raised, int(last_alarm))
