"""Fit the detectors on each fold and on all the rows, and scale them by the held-out rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from svdd.inputs.batches import batches
from svdd.monitor.calibration.scale import Scale
from svdd.monitor.detectors.base import Detectors
from svdd.monitor.history.folds import Fold
from svdd.runtime.arrays import Floats, Indices, Mask

# From the rows to learn from, to their detectors and every row as those read it.
type Training = Callable[[Indices], tuple[Detectors, Floats]]


class CrossFit(NamedTuple):
    detectors: Detectors
    scale: Scale
    tested: Indices  # the rows that were held out, in order
    scores: Floats


def cross_fit(
    train: Training, kept: Indices, starts: Mask, folds: Sequence[Fold], smoothing: float
) -> CrossFit:
    """The final detectors learn from the ``kept`` rows. ``starts`` marks those that begin a run."""
    tested = np.concatenate([fold.test for fold in folds])
    fold_numbers = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
    order = np.argsort(tested, kind="stable")
    tested = tested[order]
    starts_tested = starts[tested]

    detectors, rows = train(kept)
    names = [detector.name for detector in detectors]
    final = _statistics(detectors, rows, tested, names)
    del rows  # each fold may make as many again
    by_fold = [_statistics(*train(fold.train), fold.test, names) for fold in folds]
    held_out = np.vstack(by_fold)[order]

    scalings = [detector.scaling for detector in detectors]
    scale, abnormality = Scale.learn(
        held_out, final, starts_tested, fold_numbers[order], scalings, smoothing
    )
    # Rank by rank, a held-out score is made no better than the final detectors' on the same rows.
    # So the history never raises more alarms than the rate allows, even if most rows score alike.
    final_abnormality = scale.smoothed(final, starts_tested, scale.initials.copy()).max(axis=1)
    ranked = np.argsort(abnormality)
    abnormality[ranked] = np.maximum(abnormality[ranked], np.sort(final_abnormality))
    return CrossFit(detectors, scale, tested, -abnormality)


def _statistics(detectors: Detectors, rows: Floats, some: Indices, names: list[str]) -> Floats:
    """A column for each of ``names``. A detector that a fold had no columns for gives 0."""
    parts = [detectors.statistics(rows[some[batch]]) for batch in batches(rows[: len(some)])]
    by_name = dict(zip([each.name for each in detectors], np.vstack(parts).T, strict=True))
    return np.column_stack([by_name.get(name, np.zeros(len(some))) for name in names])
