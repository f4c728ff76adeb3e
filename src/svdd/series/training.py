"""From runs of normal rows to a scorer, and to the held-out scores that set its threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svdd.monitor.columns import Columns
from svdd.monitor.folds import Fold
from svdd.monitor.gaps import Filler
from svdd.monitor.neighbours import end_of_tail
from svdd.monitor.scorer import Limits, typical_row, varying_scales
from svdd.monitor.screening import robust_scales
from svdd.monitor.states import JUMP_UNITS, States
from svdd.monitor.views import UNUSUAL, View, learn_view
from svdd.monitor.whitening import learn_standards
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.series.drift import Drift, wandering_columns
from svdd.series.prediction import learn_predictions
from svdd.series.scorer import AT_REST, ERRORS, LEVELS, LIMITS, Preparation, SeriesScorer, smooth

LEAST_JUMP = 8.0  # in standard deviations of a change
# Levels wander more than any history shows, so they must be this much further out than the errors.
LEVEL_TOLERANCE = 2.8
MARGIN = 0.4  # over the root of the number of independent smoothed scores
# A column whose level wanders changes its noise too. So its errors count for less, and the
# threshold gets a further margin, in proportion to the share of such columns.
DRIFT_WEIGHT, DRIFT_MARGIN = 0.5, 0.8


@dataclass(frozen=True)
class SeriesParameters:
    lags: int
    smoothing: float
    drifting: Indices | None  # the readings that drift; None to find them


class SeriesFit(NamedTuple):
    scorer: SeriesScorer
    held_out: Floats  # each row's score


def train_series(
    columns: Columns,
    codes: Floats,
    values: Floats,
    starts: Mask,
    folds: Sequence[Fold],
    parameters: SeriesParameters,
) -> SeriesFit:
    """``values`` are in the order of their runs, and the folds' test rows cover them once."""
    jumps, drifting = _jumps(values, starts), parameters.drifting
    starts = starts | jumps  # a rare change of regime is nothing to predict, or to set a threshold
    drift = Drift.learn(
        values, starts, wandering_columns(values, jumps) if drifting is None else drifting
    )
    steady = drift.remove(values, starts, drift.no_levels())
    states = States.learn(steady)
    own = states.take(varying := np.flatnonzero(states.varies))
    bounds = np.array([own.lows[0] - own.units[0], own.highs[-1] + own.units[-1]])
    preparation = Preparation(drift, varying, bounds, parameters.lags)
    prepared = preparation.advance(values, starts, preparation.no_past())

    scores = np.full((len(values), 3), np.nan)
    limits, held_out = Limits.learn(states.ignoring(drift.columns), steady, folds)
    scores[np.concatenate([fold.test for fold in folds]), LIMITS] = np.concatenate(held_out)
    filler, errors, levels = None, None, None
    level_columns = np.flatnonzero(~np.isin(preparation.varying, drift.columns))
    if len(preparation.varying):
        rows = np.flatnonzero(prepared.has_past)
        scale, some_folds = (
            varying_scales(columns, steady, states)[0],
            _among(folds, rows, parameters.lags),
        )
        filler, filled = Filler.learn(prepared.stacked[rows], np.tile(scale, parameters.lags + 1))
        tested = rows[np.concatenate([fold.test for fold in some_folds])]

        def learn(lenses: Sequence, X: Floats, place: int) -> View:
            view, held_out = learn_view(lenses, X, X[:0], some_folds)
            scores[tested, place] = np.concatenate(held_out)
            return view

        # A switch cannot be predicted, so its errors are granted the size of its jumps.
        is_switch = (len(own.lows) > 1) & (own.highs - own.lows < own.jumps / 10).all(axis=0)
        noise = is_switch * (own.jumps / JUMP_UNITS / scale) ** 2
        X = filled.by_relations
        weights = np.where(np.isin(varying, drift.columns), DRIFT_WEIGHT, 1.0)[:, None]
        predictions = learn_predictions(X, scale, noise, some_folds)
        errors = learn([replace(p, matrix=weights * p.matrix) for p in predictions], X, ERRORS)
        if len(level_columns):
            X = filled.by_donor.take(level_columns, axis=1)
            levels = learn(learn_standards(X, scale[level_columns], some_folds, np.std), X, LEVELS)

    smooth(scores, starts, parameters.smoothing, np.array(AT_REST))
    middles, unusual = np.quantile(scores, [0.5, UNUSUAL], axis=0)
    gains = 1 / np.maximum(unusual - middles, parameters.smoothing / 2)  # all rows may score alike
    gains[LEVELS] /= LEVEL_TOLERANCE
    middles[LIMITS], gains[LIMITS] = 0.0, 1.0
    abnormality = ((scores - middles) * gains).max(axis=1)
    n_independent = len(values) * parameters.smoothing / (2 - parameters.smoothing)
    drifting_share = len(drift.columns) / max(len(varying), 1)
    gains[[ERRORS, LEVELS]] /= 1 + MARGIN / np.sqrt(n_independent) + DRIFT_MARGIN * drifting_share
    parts = filler, errors, levels, level_columns, limits, middles, gains, values[0]
    scorer = SeriesScorer(columns, codes, preparation, parameters.smoothing, *parts)

    def alone(rows: Floats) -> Floats:
        return -scorer.run_scores(rows, np.ones(len(rows), bool))

    return SeriesFit(replace(scorer, typical=typical_row(values, alone)), -abnormality)


def _jumps(values: Floats, starts: Mask) -> Mask:
    """The rows that differ from the row before by far more than any natural tail of changes."""
    changes = np.diff(values, axis=0, prepend=np.nan)
    changes[starts] = np.nan
    scales = robust_scales(changes)
    lengths = np.linalg.norm(np.nan_to_num(changes[:, scales > 0] / scales[scales > 0]), axis=1)
    return lengths > end_of_tail(lengths, LEAST_JUMP)


def _among(folds: Sequence[Fold], rows: Indices, lags: int) -> list[Fold]:
    """The folds within some of the rows."""
    kept = [Fold(*(np.flatnonzero(np.isin(rows, part)) for part in fold)) for fold in folds]
    kept = [fold for fold in kept if len(fold.train) and len(fold.test)]
    if not kept:
        raise ValueError(
            f"Only {len(rows)} rows have lags={lags} earlier rows in their run: too few to "
            "learn from. Give longer runs, or lower lags."
        )
    return kept
