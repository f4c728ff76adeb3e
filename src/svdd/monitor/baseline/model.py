"""The fitted baseline, which compares each sensor with its expected value."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from svdd.monitor.baseline.context import DOUBT, Context
from svdd.monitor.baseline.features import Features
from svdd.monitor.baseline.limits import CEILING, Limits
from svdd.monitor.baseline.regression import Regressions
from svdd.monitor.baseline.spread import Spread
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.plain import Plain, check_positions

# Where the folds' regressions disagree, a row is outside what the history taught. So many of their
# standard deviations are taken off its residual.
DISAGREEMENT = 2.0


class Inputs(NamedTuple):
    """What a baseline makes of some rows before it predicts. Readings are standardised."""

    features: Floats
    observed: Floats  # the targets' readings, less what context beyond the history adds
    extrapolated: Floats  # which is this

    def take(self, rows: Indices | Mask) -> Inputs:
        return Inputs(*(field[rows] for field in self))


class Estimates(NamedTuple):
    """Each has a column for each target, in standardised units."""

    expected: Floats  # to compare with `Inputs.observed`
    spreads: Floats
    allowances: Floats  # what is taken off a difference, since the baseline itself is in doubt
    residuals: Floats  # the rest of the difference, over the spread


class Comparison(NamedTuple):
    inputs: Inputs
    estimates: Estimates
    departures: Floats  # each smoothed residual over its limit

    def take(self, rows: Indices | Mask) -> Comparison:
        estimates = Estimates(*(field[rows] for field in self.estimates))
        return Comparison(self.inputs.take(rows), estimates, self.departures[rows])


class Averages(NamedTuple):
    """The moving averages, which are all that a baseline keeps of a run. Streams pickle them."""

    readings: Floats
    residuals: Floats


@dataclass(frozen=True)
class Baseline(Plain, tag="baseline"):
    targets: Indices  # the numbers that it predicts: the sensors that vary, less the context
    means: Floats  # which standardise them
    scales: Floats
    context: Context | None
    features: Features
    regressions: Regressions
    spread: Spread
    limits: Limits
    jitters: Floats  # each residual's usual change from one row to the next, standardised
    # Indexed by down or up, and then by term: a shift of ``first * reach + second`` is found, where
    # ``reach`` is the departure that raises an alarm.
    sensitivity_terms: Floats

    @classmethod
    def empty(cls) -> Self:
        """The baseline of a monitor that has no sensor to predict."""
        none = np.empty(0)
        no_numbers = np.empty(0, np.intp)
        two_rows = np.empty((2, 0))
        features = Features.learn(np.empty((1, 0)), no_numbers, no_numbers, has_past=False)
        weights = np.empty((0, 1, 1))
        regressions = Regressions(weights.astype(np.intp), weights, weights[..., None])
        spread = Spread(none, none, np.empty((0, 1)))
        limits = Limits(none, none, 1.0, two_rows)
        terms = np.empty((2, 2, 0))
        return cls(no_numbers, none, none, None, features, regressions, spread, limits, none, terms)

    def check(self, n_numbers: int, n_cycles: int) -> None:
        check_positions(self.targets, n_numbers)
        self.features.check(n_numbers)
        self.regressions.check(self.features.n_own + n_cycles)
        if self.context is not None:
            self.context.check(n_numbers)

    def no_past(self) -> Averages:
        return Averages(self.features.no_past(), np.zeros(len(self.targets)))

    def compare(self, values: Floats, cycles: Floats, starts: Mask, past: Averages) -> Comparison:
        """``cycles`` are the profiles at these rows' times. ``past`` moves on."""
        inputs = self.read(values, cycles, starts, past)
        estimates = self.estimate(inputs)
        smoothed = self.limits.smooth(estimates.residuals, starts, past.residuals)
        return Comparison(inputs, estimates, self.limits.departures(smoothed))

    def read(self, values: Floats, cycles: Floats, starts: Mask, past: Averages) -> Inputs:
        extrapolated = np.zeros((len(values), len(self.targets)))
        if self.context is not None:
            values, beyond = self.context.brought_within(values)
            extrapolated = beyond[:, self.targets] / self.scales
        features = self.features.of(values, cycles, starts, past.readings)
        observed = (values.take(self.targets, axis=1) - self.means) / self.scales
        return Inputs(features, observed, extrapolated)

    def estimate(self, inputs: Inputs) -> Estimates:
        prediction = self.regressions.predict(inputs.features)
        spreads = self.spread.around(prediction)
        allowances = DISAGREEMENT * prediction.disagreements
        if self.context is not None:
            allowances += DOUBT * np.abs(inputs.extrapolated)
        differences = inputs.observed - prediction.means
        allowed = np.minimum(np.maximum(differences, -allowances), allowances)
        return Estimates(prediction.means, spreads, allowances, (differences - allowed) / spreads)

    def levels(self, values: Floats) -> Floats:
        """The numbers, less all that the context explains of them."""
        return values if self.context is None else self.context.levels(values)

    def in_units(self, standard: Floats, inputs: Inputs) -> Floats:
        """Estimates for these ``inputs``, in the sensors' own units."""
        return self.means + self.scales * (standard + inputs.extrapolated)

    def band(self, estimates: Estimates, reach: float) -> Floats:
        """The lowest and highest standardised readings that could last with no alarm."""
        below = estimates.spreads * reach * self.limits.low - estimates.allowances
        above = estimates.spreads * reach * self.limits.high + estimates.allowances
        return estimates.expected + np.array([below, above])

    def sensitivity(self, reach: float) -> Floats:
        """The lasting shift of each target that is found, whichever way it goes."""
        if reach >= CEILING and self.limits.smoothing < 1:  # no inherited average gets that far
            reach = np.inf
        either_way = self.sensitivity_terms[:, 0] * reach + self.sensitivity_terms[:, 1]
        return either_way.max(axis=0) * self.scales
