"""Tune sigma until a chosen share of the targets are support vectors.

That share bounds the leave-one-out error, so it sets the false-alarm rate on new data. The rejected
rows always count towards it, and the rest, which lie on the sphere, follow a power of sigma. So the
search draws straight lines between trials on logarithmic axes. The share falls in uneven steps,
which can mislead a line, so every trial stays inside a bracket. The best sigma seen is kept.
"""

import math
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from svdd.inputs.sampling import systematic_sample
from svdd.qp import Settings
from svdd.runtime.arrays import Floats
from svdd.runtime.progress import Report
from svdd.sphere.fitting import Costs, Guess, TrainingSet, solve_sphere, support_fraction

# The first step in log sigma, and the same from the sigma of a fit on similar rows.
FIRST_STEP = math.log(2.0)
CLOSE_STEP = math.log(1.05)
RESOLUTION = 2e-3  # in log sigma; a narrower bracket holds a jump in the share, and no root
N_FREE_TRIALS = 8  # after these, the lines are not trusted, and each trial halves the bracket
EDGE = 0.05  # the share of the bracket that a trial keeps clear of at each end, so that it shrinks
USUAL_TRIALS = 6  # sets the pace of the progress bar
# A trial meets the goal within half a row or this share of the goal, but no more than MAX_MISS.
RELATIVE_MISS = 0.01
MAX_MISS = 0.004
PLATEAU = 0.9  # a step that leaves this much of the mismatch is followed by a longer one


class Trial(NamedTuple):
    """One fit made while tuning."""

    sigma: float
    support_fraction: float
    guess: Guess
    n_iter: int


class GoalMet(Exception):
    """The last sigma came as close as the count of support vectors can tell."""


def tuning_sample(rows: TrainingSet, size: int | None, phase: float) -> TrainingSet:
    """At most ``size`` rows of each class, with the weight of all."""
    if size is None or len(rows.weights) <= size:
        return rows
    targets, target_weights = systematic_sample(rows.weights * ~rows.is_outlier, size, phase)
    outliers, outlier_weights = systematic_sample(rows.weights * rows.is_outlier, size, phase)
    return rows.take(
        np.concatenate([targets, outliers]), np.concatenate([target_weights, outlier_weights])
    )


class SigmaSearch:
    """The fits made while tuning, keyed by log sigma."""

    def __init__(
        self, rows: TrainingSet, costs: Costs, goal: float, settings: Settings, report: Report
    ) -> None:
        self.rows = rows.cached(settings.cache_size)
        self.rows.gram.expect_reuse()
        self.costs = costs
        self.goal = goal
        self.report = report
        self.settings = replace(settings, solver="smo")
        self.trials: dict[float, Trial] = {}

    @property
    def best(self) -> Trial:
        """The closest trial; of several on one plateau, the first, which is the least extreme."""

        def miss(trial: Trial) -> float:
            return round(abs(trial.support_fraction - self.goal), 12)  # so that a plateau ties

        return min(self.trials.values(), key=miss)

    @property
    def n_iter(self) -> int:
        return sum(trial.n_iter for trial in self.trials.values())

    def run(self, start: float, lowest: float, highest: float, is_close: bool = False) -> Trial:
        """Search from the sigma ``start``, between the other two."""
        low = math.log(lowest)
        high = math.log(highest)
        first = min(max(math.log(start), low), high)
        step = CLOSE_STEP if is_close else FIRST_STEP
        with suppress(GoalMet):
            if self._straddle(first, low, high, step):
                self._close_in()
        return self.best

    def at_most(self, sigma: float) -> Trial:
        """Take this sigma, and forget the wider trials."""
        widest = math.log(sigma)
        with suppress(GoalMet):
            self._mismatch(widest)
        self.trials = {tried: trial for tried, trial in self.trials.items() if tried <= widest}
        return self.trials[widest]

    def results(self) -> dict[str, Floats]:
        """The trials in the order in which they were made."""
        shares = np.array([trial.support_fraction for trial in self.trials.values()])
        return {
            "sigma": np.array([trial.sigma for trial in self.trials.values()]),
            "support_fraction": shares,
            "goal": np.full(len(shares), self.goal),
            "loss": (shares - self.goal) ** 2,
        }

    def _straddle(self, here: float, low: float, high: float, step: float) -> bool:
        """Step until the mismatch changes sign; return False if the goal is out of reach."""
        is_too_narrow = self._mismatch(here) > 0
        direction = 1 if is_too_narrow else -1
        while True:
            there = min(max(here + direction * step, low), high)
            # Once every target is a support vector, a narrower sigma can add none.
            all_support = self.trials[here].guess.coefficients[~self.rows.is_outlier].all()
            if there == here or (all_support and not is_too_narrow):
                return False
            if (self._mismatch(there) > 0) != is_too_narrow:
                return True
            step = self._next_step(here, there, step)
            here = there

    def _next_step(self, here: float, there: float, step: float) -> float:
        """After a step that fell short: to where its line meets the goal, within limits."""
        is_on_plateau = abs(self._mismatch(there)) > PLATEAU * abs(self._mismatch(here))
        longest = 2 * step if is_on_plateau else max(step, FIRST_STEP)
        ahead = (self._crossing(here, there) - 1) * step
        if ahead <= 0:  # the line points back, so it is no guide
            return longest
        return min(max(ahead, CLOSE_STEP), longest)

    def _close_in(self) -> None:
        """Shrink the bracket around the goal."""
        narrow, wide = self._bracket()
        while wide - narrow > RESOLUTION:
            if len(self.trials) < N_FREE_TRIALS:
                position = min(max(self._crossing(narrow, wide), EDGE), 1 - EDGE)
            else:
                position = 0.5
            self._mismatch(narrow + position * (wide - narrow))
            narrow, wide = self._bracket()

    def _crossing(self, first: float, second: float) -> float:
        """Where the line through two trials meets the goal: 0 at the first, 1 at the second."""
        rejected_share = self.costs.rejected_share(self.rows)
        one_row = 1 / len(self.rows.weights)

        def log_share_on_sphere(support_share: float) -> float:
            return math.log(max(support_share - rejected_share, one_row))

        at_first = log_share_on_sphere(self.trials[first].support_fraction)
        at_second = log_share_on_sphere(self.trials[second].support_fraction)
        if at_first == at_second:
            return 0.5
        return (log_share_on_sphere(self.goal) - at_first) / (at_second - at_first)

    def _bracket(self) -> tuple[float, float]:
        """The first two neighbouring trials that lie on opposite sides of the goal."""
        return next(
            (narrow, wide)
            for narrow, wide in pairwise(sorted(self.trials))
            if (self._mismatch(narrow) > 0) != (self._mismatch(wide) > 0)
        )

    def _mismatch(self, log_sigma: float) -> float:
        """By how much a trial's share exceeds the goal. It is fitted if it is new."""
        if log_sigma not in self.trials:
            self.trials[log_sigma] = self._fit(log_sigma)
        mismatch = self.trials[log_sigma].support_fraction - self.goal
        half_a_row = 0.5 / np.count_nonzero(~self.rows.is_outlier)
        if abs(mismatch) <= min(max(half_a_row, RELATIVE_MISS * self.goal), MAX_MISS):
            raise GoalMet
        return mismatch

    def _fit(self, log_sigma: float) -> Trial:
        sigma = math.exp(log_sigma)
        rows = self.rows.with_sigma(sigma)
        # Start from the nearest wider trial, or else from the widest.
        # A narrower sphere would pass on support vectors that a flat optimum never sheds.
        wider = [tried for tried in self.trials if tried > log_sigma]
        nearest = min(wider, default=max(self.trials, default=None))
        guess = None if nearest is None else self.trials[nearest].guess
        sphere = solve_sphere(rows, self.costs, self.settings, guess)
        share = support_fraction(sphere)
        done = (len(self.trials) + 1) / USUAL_TRIALS
        self.report(done, f"sigma {sigma:.3g}: {share:.1%} support vectors, goal {self.goal:.1%}")
        return Trial(sigma, share, sphere.guess, sphere.solution.outcome.n_iter)
