"""A monitor's score from the user's own sphere or pipeline, which has no baseline."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from svdd.inputs.batches import map_rows
from svdd.inputs.containers import Rows
from svdd.monitor.events.evidence import Blame, Evidence, blame_shares, surges
from svdd.monitor.history.folds import Fold
from svdd.monitor.history.history import History
from svdd.monitor.pipeline.contributions import choose_examples
from svdd.monitor.pipeline.scorer import PipelineScorer
from svdd.monitor.pipeline.steps import blank_sentinels
from svdd.monitor.pipeline.training import train_pipeline
from svdd.monitor.sensitivity import smallest_shifts
from svdd.monitor.training import MonitorFit
from svdd.runtime.arrays import Floats
from svdd.tables.columns import Columns
from svdd.tables.runs import Runs


@dataclass(frozen=True)
class OwnModel:
    """It has the methods of `Scorer` that need no baseline."""

    pipeline: PipelineScorer
    columns: Columns | None  # sparse rows have none

    has_baseline = False

    def scores(self, X: Rows, runs: Runs | None = None) -> Floats:
        return self.pipeline.scores(X)

    def contributions(self, X: Rows, runs: Runs | None = None) -> Floats:
        return self.pipeline.contributions(X)

    def noisy_scores(self, X: Rows, weights: Floats, runs: Runs | None = None) -> Floats:
        return self.pipeline.noisy_scores(X, weights)

    def follow_cycles(self, bands: Floats, X: Rows, runs: Runs | None) -> None:
        """It knows of none."""

    def sensitivity(self, limit: float) -> Floats:
        return smallest_shifts(self.pipeline.shifted_scores, self.pipeline.shift_scales(), -limit)

    def evidence(self, X: Rows, runs: Runs, limit: float) -> Evidence:
        n_rows, n_inputs = X.shape
        abnormality = -map_rows(self.scores, X)[runs.order]
        is_alarm = abnormality > limit
        blame = Blame.none(n_inputs)
        if is_alarm.any():
            shares = blame_shares(map_rows(self.contributions, X[runs.order[is_alarm]]))
            blame = Blame.by_surges(shares, surges(abnormality, limit)[is_alarm])
        if self.columns is None:
            unknown = np.broadcast_to(np.nan, (n_rows, 3, n_inputs))
            return Evidence(np.empty((n_rows, 0)), abnormality, is_alarm, unknown, blame)
        read = Evidence.quiet(self.columns.read(X)[runs.order], self.columns)
        return read._replace(abnormality=abnormality, is_alarm=is_alarm, blame=blame)


def train_own_model(
    history: History,
    columns: Columns | None,
    template: BaseEstimator,
    missing: list[float | str],
    folds: Sequence[Fold],
) -> MonitorFit:
    X = blank_sentinels(history.X, missing)
    outliers = np.flatnonzero(history.is_outlier)
    estimator, held_out = train_pipeline(template, X, history.normal, outliers, folds)
    pipeline = PipelineScorer.of(estimator, choose_examples(X[history.normal]), missing)

    tested = np.concatenate([fold.test for fold in folds])
    scores = np.concatenate(held_out)
    # A held-out score is made no better than the final model's. A sphere scores its own rows well,
    # so that can only matter for rows that recur.
    recurs = ~history.repeats.is_unique[tested]
    if recurs.any():
        final = map_rows(pipeline.scores, history.X[history.normal[tested[recurs]]])
        scores[recurs] = np.minimum(scores[recurs], final)

    row_scores = np.full(len(history.is_outlier), np.nan)
    row_scores[history.normal[tested]] = scores
    others = history.others[~history.screened.is_empty[history.others]]
    if len(others):
        with suppress(ValueError):  # a category that only those rows have
            row_scores[others] = map_rows(pipeline.scores, history.X[others])
    no_rows = np.empty(0, np.intp)
    return MonitorFit(OwnModel(pipeline, columns), row_scores, scores, no_rows, estimator)
