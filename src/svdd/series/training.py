"""From runs of normal rows to a scorer, and to the held-out scores that set its threshold."""

from typing import NamedTuple

import numpy as np

from svdd.monitor.history.folds import N_FOLDS, Fold
from svdd.monitor.history.history import History
from svdd.monitor.parts.model import Model
from svdd.monitor.parts.states import States
from svdd.monitor.parts.training import level_groups
from svdd.monitor.training import MonitorFit, calibrate, given_by, with_typical_row
from svdd.runtime.arrays import Indices
from svdd.runtime.plain import to_plain
from svdd.series.changes import SPAN, sudden_group, with_changes
from svdd.series.scorer import SeriesScorer, ages_in_runs
from svdd.series.wander import Wander, measure_wander
from svdd.tables.columns import Columns
from svdd.tables.runs import Runs

# Levels move further than any history shows, so they count for less than sudden changes do.
WEIGHTS = {"levels": 1 / 3}


class SeriesParameters(NamedTuple):
    lags: int
    smoothing: float
    drifting: list[int] | None  # the numbers whose level is free; None to tolerate any wander


def train_series(
    history: History, columns: Columns, runs: Runs, groups: Indices | None, wanted: SeriesParameters
) -> tuple[MonitorFit, Wander]:
    """The fit, and how the numbers wandered."""
    kept, given = runs.keeping(history.normal), given_by(history, columns, wanted.drifting or [])
    places = np.argsort(kept.order)  # of each normal row, in the order of the runs
    folds = [Fold(*(np.sort(places[part]) for part in f)) for f in history.folds(N_FOLDS, groups)]
    values = history.screened.values[kept.order]
    groups = np.zeros(len(values), np.intp) if groups is None else groups[kept.order]
    nothing = np.full((max(SPAN, wanted.lags), values.shape[1]), np.nan)
    rows = with_changes(values, ages_in_runs(kept.starts), nothing, SPAN, wanted.lags)
    wander: list[Wander] = []

    def train(some: Indices) -> Model:
        own = values[some]
        states = States.of(own)
        may_wander = given.has_level & (states.n_values > 2) & (wanted.drifting is None)
        wander.append(measure_wander(own, groups[some], may_wander))
        found = level_groups(own, states, given, wander[-1].tolerances, with_spans=False)
        if len(varying := np.flatnonzero(states.varies & ~given.is_label)):
            found.append(sudden_group(rows[some], varying, states.dither))
        return Model(found)

    fit = calibrate(train, rows, kept.starts, folds, wanted.smoothing, WEIGHTS)
    scorer = SeriesScorer(columns, fit.model, fit.scale, values[0], values[0], wanted.lags, SPAN)
    scorer = with_typical_row(scorer, values)
    scores = scorer.scores(history.X, runs) if len(history.others) else np.empty(len(values))
    scores[kept.order] = fit.scores
    return MonitorFit(to_plain(scorer), scores, fit.scores), wander[0]
