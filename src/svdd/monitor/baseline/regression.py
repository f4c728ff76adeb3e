"""Predict each sensor from a few features, by an ensemble of ridge regressions that take gaps.

A missing feature is *eliminated*: the weights become those of the regression that never had it.
With P the inverse of the features' ridged moments, eliminating feature m does this:

    extra variance += w[m]**2 / P[m, m]
    w -= w[m] * P[m] / P[m, m]
    P -= outer(P[m], P[m]) / P[m, m]
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svdd.runtime.arrays import Floats, Indices, read_only
from svdd.runtime.jit import compiled, subroutine
from svdd.runtime.plain import Plain
from svdd.runtime.threads import spread

SECONDS_PER_WEIGHT = 1e-9


class Prediction(NamedTuple):
    """Each has a row for each row of features, and a column for each target."""

    means: Floats  # over the members
    disagreements: Floats  # the members' standard deviation
    gap_errors: Floats  # the standard error that missing features add


@dataclass(frozen=True)
class Regressions(Plain, tag="regressions"):
    """The arrays are indexed by target, then by member of the ensemble, then by predictor."""

    predictors: Indices  # feature 0, the constant, comes first and pads the end
    weights: Floats
    precisions: Floats

    def __post_init__(self) -> None:
        shape = self.predictors.shape
        if len(shape) != 3 or (self.weights.shape, self.precisions.shape) != (
            shape,
            (*shape, shape[2]),
        ):
            raise ValueError("a regression's arrays differ in shape")

    def check(self, n_features: int) -> None:
        if ((self.predictors < 0) | (self.predictors >= n_features)).any():
            raise IndexError("a regression names a feature that does not exist")

    def member(self, number: int) -> Regressions:
        """One member, as an ensemble of its own."""
        own = np.s_[:, [number]]
        return Regressions(self.predictors[own], self.weights[own], self.precisions[own])

    def predict(self, features: Floats) -> Prediction:
        n_targets, _, n_predictors = self.predictors.shape
        out = np.empty((3, len(features), n_targets))
        features = read_only(features)
        predictors, weights, precisions = self._read_only_arrays

        def task(first: int, stop: int) -> None:
            scratch = np.empty((1 + n_predictors, n_predictors))
            gaps = np.empty(n_predictors, np.intp)
            _predict(features, predictors, weights, precisions, first, stop, scratch, gaps, out)

        spread(task, len(features), len(features) * self.weights.size * SECONDS_PER_WEIGHT)
        return Prediction(out[0], out[1], out[2])

    @cached_property
    def _read_only_arrays(self) -> tuple[Indices, Floats, Floats]:
        return read_only(self.predictors), read_only(self.weights), read_only(self.precisions)


@subroutine
def _predict_with_gaps(
    row: Floats,
    predictors: Indices,
    all_weights: Floats,
    precision: Floats,
    scratch: Floats,
    gaps: Indices,
) -> tuple[float, float]:
    """One regression's prediction and extra variance. Only the rows of P at the gaps are needed."""
    size = len(predictors)
    weights = scratch[size]
    n_gaps = 0
    for k in range(size):
        weights[k] = all_weights[k]
        if np.isnan(row[predictors[k]]):
            for other in range(size):
                scratch[n_gaps, other] = precision[k, other]
            gaps[n_gaps] = k
            n_gaps += 1

    variance = 0.0
    for g in range(n_gaps):
        gap = gaps[g]
        pivot = scratch[g, gap]
        share = weights[gap] / pivot
        variance += share * weights[gap]
        for k in range(size):
            weights[k] -= share * scratch[g, k]
        for later in range(g + 1, n_gaps):
            share = scratch[later, gap] / pivot
            for k in range(size):
                scratch[later, k] -= share * scratch[g, k]

    total = 0.0
    for k in range(size):
        if not np.isnan(row[predictors[k]]):
            total += weights[k] * row[predictors[k]]
    return total, variance


@compiled
def _predict(
    features: Floats,
    predictors: Indices,
    weights: Floats,
    precisions: Floats,
    first: int,
    stop: int,
    scratch: Floats,
    gaps: Indices,
    out: Floats,
) -> None:
    """Write the fields of a `Prediction`, by Welford's running mean and variance."""
    n_targets, n_members, size = predictors.shape
    for i in range(first, stop):
        row = features[i]
        for t in range(n_targets):
            mean = 0.0
            squares = 0.0
            gap_variance = 0.0
            for m in range(n_members):
                total = 0.0
                for k in range(size):
                    # Unsigned, an index needs no check for counting from the end.
                    total += weights[t, m, k] * row[np.uintp(predictors[t, m, k])]
                if np.isnan(total):
                    total, variance = _predict_with_gaps(
                        row, predictors[t, m], weights[t, m], precisions[t, m], scratch, gaps
                    )
                    gap_variance += variance
                step = total - mean
                mean += step / (m + 1)
                squares += step * (total - mean)
            out[0, i, t] = mean
            out[1, i, t] = np.sqrt(max(squares, 0.0) / n_members)
            out[2, i, t] = np.sqrt(max(gap_variance, 0.0) / n_members)
