"""From runs of normal rows to a scorer, and to the held-out scores that set its threshold."""

from typing import NamedTuple

import numpy as np

from svdd.monitor.detectors.model import Model
from svdd.monitor.detectors.states import States
from svdd.monitor.detectors.training import level_groups
from svdd.monitor.history.folds import N_FOLDS, Fold
from svdd.monitor.history.history import History
from svdd.monitor.training import MonitorFit, calibrate, given_by, with_typical_row
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.messages import warn
from svdd.runtime.plain import to_plain
from svdd.series.changes import SPAN, sudden_group, with_changes
from svdd.series.cycles import (
    Profile,
    find_cycles,
    without_cycles,
)
from svdd.series.scorer import SeriesScorer
from svdd.series.wander import measure_wander
from svdd.tables import daylight
from svdd.tables.cells import has_two_values
from svdd.tables.clocks import Period
from svdd.tables.columns import Columns
from svdd.tables.runs import Runs, ages

# Levels move further than any history shows, so they count for less than sudden changes do.
WEIGHTS = {"levels": 1 / 3}


class SeriesParameters(NamedTuple):
    lags: int
    smoothing: float
    drifting: list[int] | None  # the numbers whose level is free; None to tolerate any wander
    period: Period


def train_series(
    history: History, columns: Columns, runs: Runs, groups: Indices | None, wanted: SeriesParameters
) -> tuple[MonitorFit, Indices]:
    """The fit, and the numbers that drift."""
    kept = history.normal_runs(runs)
    if ages(kept.starts).max() < max(wanted.lags, 1):
        raise ValueError(
            f"Every run is too short to learn from with lags={wanted.lags}. Give longer runs, "
            "lower lags, or use SVDDMonitor."
        )
    places = np.argsort(kept.order)  # of each normal row, in the order of the runs
    folds = [Fold(*(np.sort(places[part]) for part in f)) for f in history.folds(N_FOLDS, groups)]
    given = given_by(history, columns, wanted.drifting or [])
    values, cycles, clock = history.screened.values[kept.order], [], np.zeros(len(runs.order))
    if periods := columns.timing.periods(wanted.period):
        clock = columns.timing.wall_clock(history.X, runs)
        may_cycle = ~(given.is_label | has_two_values(values))
        cycles = find_cycles(values, clock[kept.order], kept.firsts, periods, may_cycle)
        if cycles:
            cyclic = [cycle.position for cycle in cycles]
            daylight.check_history(columns.timing, history.readings[:, cyclic], clock)
        elif wanted.period != "auto":
            warn(f"No column repeats with period={wanted.period!r} in three cycles or more of X.")
    nothing = np.full((max(SPAN, wanted.lags), values.shape[1]), np.nan)

    def prepare(profiles: list[Profile]) -> Floats:
        steady = without_cycles(values, clock[kept.order], profiles)
        return with_changes(steady, ages(kept.starts), nothing, SPAN, wanted.lags)

    shared, learned = None if cycles else prepare([]), []

    def train(some: Indices) -> tuple[Model, Floats]:
        profiles = [cycle.profile(some) for cycle in cycles]
        rows = prepare(profiles) if shared is None else shared
        own = rows[some, : values.shape[1]]
        states = States.of(own)
        may_wander = given.has_level & (states.n_values > 2) & (wanted.drifting is None)
        wander = measure_wander(own, kept.firsts.cumsum()[some], may_wander)
        told = given._replace(
            faults=without_cycles(given.faults, clock[history.is_outlier], profiles)
        )
        found = level_groups(own, states, told, wander.tolerances, with_spans=False)
        if len(varying := np.flatnonzero(states.varies & ~given.is_label)):
            found.append(sudden_group(rows[some], varying, states.dither))
        learned.append((profiles, wander))
        return Model(found), rows

    fit = calibrate(train, kept.starts, folds, wanted.smoothing, WEIGHTS)
    (profiles, wander), parts = learned[0], (columns, fit.model, fit.scale, values[0], values[0])
    scorer = SeriesScorer(*parts, wanted.lags, SPAN, profiles, given.may_be_empty)
    scorer = with_typical_row(scorer, without_cycles(values, clock[kept.order], profiles))
    scores = scorer.scores(history.X, runs) if len(history.others) else np.empty(len(values))
    scores[kept.order] = fit.scores
    lengths, is_free = np.full(values.shape[1], np.nan), ~(given.has_level | given.is_label)
    lengths[[cycle.position for cycle in cycles]] = [cycle.slots.period for cycle in cycles]
    tolerances = np.where(is_free, np.inf, wander.tolerances)
    saved = MonitorFit(to_plain(scorer), scores, fit.scores, None, tolerances, lengths)
    return saved, np.flatnonzero(wander.drifts | is_free)
