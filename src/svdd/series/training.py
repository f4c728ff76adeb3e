"""From runs of normal rows to a scorer, and to the held-out scores that set its threshold."""

from typing import NamedTuple

import numpy as np

from svdd.monitor.baseline.training import BaselineSettings, NormalRows
from svdd.monitor.detectors.base import Block
from svdd.monitor.detectors.states import States
from svdd.monitor.history.folds import N_FOLDS, Fold
from svdd.monitor.history.history import History
from svdd.monitor.training import Design, MonitorFit, deviations_of, train_scorer
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.messages import warn
from svdd.series.changes import SPAN, sudden_block, with_changes
from svdd.series.cycles import Cycle, courses, find_cycles, without_cycles
from svdd.series.scorer import SeriesScorer
from svdd.tables import daylight
from svdd.tables.cells import has_two_values
from svdd.tables.clocks import Period
from svdd.tables.columns import Columns
from svdd.tables.runs import Runs, ages


class SeriesParameters(NamedTuple):
    lags: int
    smoothing: float
    free: (
        list[int] | None
    )  # the numbers whose level may go anywhere; None to let any drift a little
    period: Period
    screen: bool


def train_series(
    history: History, columns: Columns, groups: Indices | None, wanted: SeriesParameters
) -> MonitorFit:
    runs = columns.runs(history.X, groups)
    kept = history.normal_runs(runs)
    row_ages = ages(kept.starts)
    if row_ages.max() < max(wanted.lags, 1):
        raise ValueError(
            f"Every run is too short to learn from with lags={wanted.lags}. Give longer runs, "
            "lower lags, or use SVDDMonitor."
        )
    # From here on, the normal rows stand in the order of their runs.
    values = history.screened.values[kept.order]
    places = np.argsort(kept.order)
    folds = [
        Fold(np.sort(places[fold.train]), np.sort(places[fold.test]))
        for fold in history.folds(N_FOLDS, groups)
    ]
    clock, cycles = _clock_and_cycles(history, columns, runs, kept, wanted.period)
    no_past = np.full((max(SPAN, wanted.lags), values.shape[1]), np.nan)
    is_context = np.isin(columns.sources, columns.context)

    def first_blocks(some: Indices) -> Floats:
        steady = without_cycles(values, clock, [cycle.profile(some) for cycle in cycles])
        return with_changes(steady, row_ages, no_past, SPAN, wanted.lags)

    def further_blocks(rows: Floats, states: States) -> list[Block]:
        # A sensor that is read too seldom to have a recent level has no changes to learn from.
        n_numbers = values.shape[1]
        changes = np.abs(rows[:, n_numbers : 2 * n_numbers])
        has_changes = (changes > 0).any(axis=0) | ~np.isnan(changes).any(axis=0)
        varies = states.varies & has_changes & ~columns.is_label
        judged = np.flatnonzero(varies & ~is_context)
        context = np.flatnonzero(varies & is_context)
        if len(judged) == 0:
            return []
        return [sudden_block(rows, judged, context, states.dither, wanted.lags)]

    everything = np.arange(len(values))
    shared = None if cycles else first_blocks(everything)  # the folds then prepare rows alike
    settings = BaselineSettings(
        has_past=True, smoothing=wanted.smoothing, may_drift=wanted.free is None
    )
    design = Design(
        settings,
        wanted.screen,
        wanted.free or [],
        first_blocks if shared is None else lambda _: shared,
        further_blocks,
    )
    rows = NormalRows(values, _held_out_cycles(cycles, clock, folds, values), kept.starts, folds)
    trained = train_scorer(history, columns, rows, design)
    learned = np.setdiff1d(everything, trained.unexpected, assume_unique=True)
    profiles = [cycle.profile(learned) for cycle in cycles]
    scorer = SeriesScorer(
        **vars(trained.scorer),
        lags=wanted.lags,
        span=SPAN,
        profiles=profiles,
        skips_empty=history.screened.may_be_empty,
    )

    fit = trained.cross_fit
    row_scores = np.empty(len(history.is_outlier))
    if len(fit.tested) < len(row_scores):
        row_scores = scorer.scores(history.X, runs)
    row_scores[kept.order[fit.tested]] = fit.scores
    tolerances = trained.drift_room.max(axis=0)
    tolerances[wanted.free or []] = np.inf
    periods = np.full(values.shape[1], np.nan)
    periods[scorer.cyclic] = [profile.period for profile in profiles]
    unexpected = kept.order[trained.unexpected]
    return MonitorFit(scorer, row_scores, fit.scores, unexpected, None, tolerances, periods)


def _clock_and_cycles(
    history: History, columns: Columns, runs: Runs, kept: Runs, period: Period
) -> tuple[Floats, list[Cycle]]:
    """The kept rows' places on the wall clock, and the cycles that their columns follow."""
    periods = columns.timing.periods(period)
    if not periods:
        return np.zeros(len(kept.order)), []
    clock = columns.timing.wall_clock(history.X, runs)
    values = history.screened.values[kept.order]
    may_cycle = ~(columns.is_label | has_two_values(values))
    cycles = find_cycles(values, clock[kept.order], kept.firsts, periods, may_cycle)
    if cycles:
        cyclic = [cycle.position for cycle in cycles]
        daylight.check_history(columns.timing, history.readings[:, cyclic], clock)
    elif period != "auto":
        warn(f"No column repeats with period={period!r} in three cycles or more of X.")
    return clock[kept.order], cycles


def _held_out_cycles(
    cycles: list[Cycle], clock: Floats, folds: list[Fold], values: Floats
) -> Floats:
    """As `SeriesScorer.cycles`, but each row's come from profiles that have not seen its fold."""
    held_out = np.zeros((len(clock), len(cycles)))
    for fold in folds:
        profiles = [cycle.profile(fold.train) for cycle in cycles]
        held_out[fold.test] = courses(profiles, clock[fold.test])
    return held_out / deviations_of(values[:, [cycle.position for cycle in cycles]])
