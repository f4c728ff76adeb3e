"""From a history to a scorer, and to the held-out scores that set its threshold."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from svdd.inputs.batches import batches, map_rows
from svdd.inputs.sampling import thin
from svdd.kernels.widths import SMALLEST_SPREAD
from svdd.monitor.calibration.scale import Scale
from svdd.monitor.detectors.checks import ROUNDING
from svdd.monitor.detectors.lenses import MAX_ROWS
from svdd.monitor.detectors.model import Model
from svdd.monitor.detectors.states import States
from svdd.monitor.detectors.training import Given, level_groups
from svdd.monitor.history.folds import Fold
from svdd.monitor.history.history import History
from svdd.monitor.pipeline.contributions import choose_examples
from svdd.monitor.pipeline.scorer import PipelineScorer
from svdd.monitor.pipeline.steps import blank_codes
from svdd.monitor.pipeline.training import train_pipeline
from svdd.monitor.scorer import Scorer
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.plain import to_plain
from svdd.tables.columns import Columns
from svdd.tables.runs import Runs

AnyScorer = TypeVar("AnyScorer", bound=Scorer)


class MonitorFit(NamedTuple):
    saved: object  # the scorer in plain form, apart from any estimator
    row_scores: Floats  # of each row of the history
    normal_scores: Floats
    estimator: BaseEstimator | None = None
    tolerances: Floats | float = 0.0  # of each number
    periods: Floats | float = np.nan


class Calibrated(NamedTuple):
    model: Model
    scale: Scale
    tested: Indices  # the rows that were held out, in order
    scores: Floats


def calibrate(
    train: Callable[[Indices], tuple[Model, Floats]],
    starts: Mask,
    folds: Sequence[Fold],
    smoothing: float = 1.0,
    weights: Mapping[str, float] | None = None,
) -> Calibrated:
    """``train`` on all the rows, and scale that model by what it does when trained on each fold.

    ``train`` also returns every row as its model reads it.

    Rank by rank, a held-out score is no better than the final model's on the same rows. So the
    history never raises more alarms than the rate allows, even where most rows score alike.
    """
    model, all_rows = train(np.arange(len(starts)))
    names = [part.name for part in model.parts]

    def measures(fitted: Model, rows: Floats, some: Indices) -> Floats:
        """A part that a fold had no columns for has nothing to say."""
        found = [fitted.measures(rows[some[part]]) for part in batches(rows[: len(some)])]
        named = dict(zip([part.name for part in fitted.parts], np.vstack(found).T, strict=True))
        return np.column_stack([named.get(name, np.zeros(len(some))) for name in names])

    tested = np.concatenate([fold.test for fold in folds])
    order = np.argsort(tested, kind="stable")
    held_out = np.vstack([measures(*train(fold.train), fold.test) for fold in folds])[order]
    gauges = [part.gauge._replace(weight=(weights or {}).get(part.name, 1)) for part in model.parts]
    tested = tested[order]
    own = measures(model, all_rows, tested)
    numbers = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])[order]
    scale, abnormality = Scale.learn(held_out, own, starts[tested], numbers, gauges, smoothing)
    ranked = np.argsort(abnormality)
    final = scale.smoothed(own, starts[tested], scale.rests.copy())
    abnormality[ranked] = np.maximum(abnormality[ranked], np.sort(final.max(axis=1)))
    return Calibrated(model, scale, tested, -abnormality)


def given_by(history: History, columns: Columns, drifting: Sequence[int] = ()) -> Given:
    spans = np.fmax.reduce(history.values) - np.fmin.reduce(history.values)
    if len(tiny := np.flatnonzero((spans > 0) & (spans < SMALLEST_SPREAD))):
        raise ValueError(
            f"Column {columns.sources[tiny[0]]} of X varies by less than {SMALLEST_SPREAD:g}, so "
            "its variance would underflow. Rescale it."
        )
    has_level = ~columns.is_label & ~np.isin(np.arange(len(spans)), drifting)
    faults = history.screened.values[history.is_outlier]
    return Given(
        columns.is_label,
        has_level,
        history.screened.sentinels,
        faults,
        history.screened.may_be_empty,
    )


def with_typical_row[AnyScorer: Scorer](scorer: AnyScorer, values: Floats) -> AnyScorer:
    """It is the columns' medians if they make an ordinary row, or else the best of a few rows."""
    values = thin(values, MAX_ROWS)
    values = np.where(np.isnan(values).all(axis=0), 0.0, values)
    medians, rows = np.nanmedian(values, axis=0), thin(values, 50)
    candidates = np.vstack([medians, np.where(np.isnan(rows), medians, rows)])
    scores = scorer.abnormality(candidates, Runs.single(len(candidates), length=1))
    typical = candidates[0 if scores[0] <= max(scores.min(), 0.0) else scores.argmin()].copy()
    deviations = np.nanstd(values - medians, axis=0)
    least = ROUNDING * (np.abs(medians) + (medians == 0))
    return replace(scorer, typical=typical, deviations=np.where(deviations > 0, deviations, least))


def train_default(history: History, columns: Columns, folds: Sequence[Fold]) -> MonitorFit:
    values, given = history.values, given_by(history, columns)

    def train(rows: Indices) -> tuple[Model, Floats]:
        own, no_wander = values[rows], np.zeros(values.shape[1])
        return Model(level_groups(own, States.of(own), given, no_wander, with_spans=True)), values

    fit = calibrate(train, np.ones(len(values), bool), folds)
    scorer = with_typical_row(Scorer(columns, fit.model, fit.scale, values[0], values[0]), values)
    row_scores = np.full(len(history.is_outlier), np.nan)
    row_scores[history.normal[fit.tested]] = fit.scores
    if len(history.others):
        row_scores[history.others] = scorer.scores(history.X[history.others])
    return MonitorFit(to_plain(scorer), row_scores, fit.scores)


def train_given(
    history: History, template: BaseEstimator, missing: list[float | str], folds: Sequence[Fold]
) -> MonitorFit:
    X, outliers = blank_codes(history.X, missing), np.flatnonzero(history.is_outlier)
    model, held_out = train_pipeline(template, X, history.normal, outliers, folds)
    scorer = PipelineScorer.of(model, choose_examples(X[history.normal]), missing)
    tested, scores = np.concatenate([fold.test for fold in folds]), np.concatenate(held_out)
    # As in `calibrate`, but a sphere scores its own rows well, so only repeats can be the lower.
    if (recurs := ~history.repeats.is_unique[tested]).any():
        final = map_rows(scorer.scores, history.X[history.normal[tested[recurs]]])
        scores[recurs] = np.minimum(scores[recurs], final)
    row_scores = np.full(len(history.is_outlier), np.nan)
    row_scores[history.normal[tested]] = scores
    if len(others := history.others[~history.screened.is_empty[history.others]]):
        with suppress(ValueError):  # a category that only those rows have
            row_scores[others] = map_rows(scorer.scores, history.X[others])
    return MonitorFit(to_plain([scorer.examples, missing]), row_scores, scores, model)
