"""From a history to a scorer, and to the held-out scores that set its threshold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from svdd.inputs.batches import map_rows
from svdd.monitor.columns import Columns
from svdd.monitor.contributions import choose_examples
from svdd.monitor.folds import Fold
from svdd.monitor.history import History
from svdd.monitor.pipelines import PipelineScorer, blank_codes, train_pipeline
from svdd.monitor.scorer import ViewScorer, train_views
from svdd.runtime.arrays import Floats
from svdd.runtime.plain import to_plain


class MonitorFit(NamedTuple):
    saved: object  # the scorer in plain form, apart from any estimator
    estimator: BaseEstimator | None
    row_scores: Floats  # each training row's, from a model that did not see it
    normal_scores: Floats


def train_default(history: History, columns: Columns, folds: Sequence[Fold]) -> MonitorFit:
    outliers = history.screened.values[history.is_outlier]
    scorer, held_out = train_views(columns, history.values, outliers, folds)
    return MonitorFit(to_plain(scorer), None, *_gather(history, scorer, folds, held_out))


def train_given(
    history: History, template: BaseEstimator, missing: list[float | str], folds: Sequence[Fold]
) -> MonitorFit:
    X, outliers = blank_codes(history.X, missing), np.flatnonzero(history.is_outlier)
    model, held_out = train_pipeline(template, X, history.normal, outliers, folds)
    scorer = PipelineScorer.of(model, choose_examples(X[history.normal]), missing)
    return MonitorFit(
        to_plain([scorer.examples, missing]), model, *_gather(history, scorer, folds, held_out)
    )


def _gather(
    history: History,
    scorer: ViewScorer | PipelineScorer,
    folds: Sequence[Fold],
    held_out: Sequence[Floats],
) -> tuple[Floats, Floats]:
    """Put the folds' scores in row order."""
    tested, scores = np.concatenate([fold.test for fold in folds]), np.concatenate(held_out)
    # A row that the process repeats exactly comes back with the score that it has in the final
    # model. If that were a little below all the folds' scores, every such row would alarm.
    recurs = ~history.repeats.is_unique[tested]
    if recurs.any():
        final = map_rows(scorer.scores, history.X[history.normal[tested[recurs]]])
        scores[recurs] = np.minimum(scores[recurs], final)
    row_scores = np.full(len(history.is_outlier), np.nan)
    row_scores[history.normal[tested]] = scores
    others = np.setdiff1d(np.arange(len(row_scores)), history.normal)
    if isinstance(scorer, PipelineScorer):  # it need not accept a row without readings
        others = others[~history.screened.is_empty[others]]
    if len(others):
        try:
            row_scores[others] = map_rows(scorer.scores, history.X[others])
        except ValueError:  # nor a category that only those rows have
            if not isinstance(scorer, PipelineScorer):
                raise
    return row_scores, scores
