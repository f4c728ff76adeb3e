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

FIRST_STEP, CLOSE_STEP = math.log(2.0), math.log(1.05)
RESOLUTION = 2e-3  # in log sigma
N_FREE_TRIALS = 8  # after these, the lines are not trusted, and each trial halves the bracket
EDGE = 0.05  # the share of the bracket that a trial keeps clear of at each end
USUAL_TRIALS = 6  # sets the pace of the progress bar
# A trial meets the goal within half a row or this share of the goal, but no more than MAX_MISS.
RELATIVE_MISS, MAX_MISS = 0.01, 0.004
PLATEAU = 0.9  # a step that leaves this much of the mismatch is followed by a longer one


class Trial(NamedTuple):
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
    samples = [
        systematic_sample(rows.weights * chosen, size, phase)
        for chosen in (~rows.is_outlier, rows.is_outlier)
    ]
    return rows.take(*map(np.concatenate, zip(*samples, strict=True)))


class SigmaSearch:
    """The fits made while tuning, keyed by log sigma."""

    def __init__(
        self, rows: TrainingSet, costs: Costs, goal: float, settings: Settings, report: Report
    ) -> None:
        self.rows = rows.cached(settings.cache_size)
        self.rows.gram.expect_reuse()
        self.costs, self.goal, self.report = costs, goal, report
        self.settings = replace(settings, solver="smo")
        self.trials: dict[float, Trial] = {}

    @property
    def best(self) -> Trial:
        """The closest trial; of several on one plateau, the first, which is the least extreme."""
        return min(
            self.trials.values(), key=lambda t: round(abs(t.support_fraction - self.goal), 12)
        )

    @property
    def n_iter(self) -> int:
        return sum(trial.n_iter for trial in self.trials.values())

    def run(self, start: float, lowest: float, highest: float, is_close: bool = False) -> Trial:
        """Search from the sigma ``start``, between the other two."""
        with suppress(GoalMet):
            low, high = math.log(lowest), math.log(highest)
            first = min(max(math.log(start), low), high)
            if self._straddle(first, low, high, CLOSE_STEP if is_close else FIRST_STEP):
                while np.ptp(bracket := self._bracket()) > RESOLUTION:
                    is_free = len(self.trials) < N_FREE_TRIALS
                    part = min(max(self._crossing(*bracket), EDGE), 1 - EDGE) if is_free else 0.5
                    self._mismatch(bracket[0] + part * (bracket[1] - bracket[0]))
        return self.best

    def at_most(self, sigma: float) -> Trial:
        """Take this sigma, and forget the wider trials."""
        with suppress(GoalMet):
            self._mismatch(math.log(sigma))
        self.trials = {key: trial for key, trial in self.trials.items() if key <= math.log(sigma)}
        return self.trials[math.log(sigma)]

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
        too_narrow = self._mismatch(here) > 0
        while True:
            there = min(max(here + (step if too_narrow else -step), low), high)
            all_support = self.trials[here].guess.coefficients[~self.rows.is_outlier].all()
            if there == here or (all_support and not too_narrow):
                return False
            if (self._mismatch(there) > 0) != too_narrow:
                return True
            on_plateau = abs(self._mismatch(there)) > PLATEAU * abs(self._mismatch(here))
            longest = 2 * step if on_plateau else max(step, FIRST_STEP)
            ahead = (self._crossing(here, there) - 1) * step
            here, step = there, min(max(ahead, CLOSE_STEP), longest) if ahead > 0 else longest

    def _crossing(self, first: float, second: float) -> float:
        """Where the line through two trials meets the goal: 0 at the first, 1 at the second."""
        floor, one_row = self.costs.rejected_share(self.rows), 1 / len(self.rows.weights)
        shares = self.trials[first].support_fraction, self.trials[second].support_fraction
        a, b, goal = (math.log(max(share - floor, one_row)) for share in (*shares, self.goal))
        return (goal - a) / (b - a) if a != b else 0.5

    def _bracket(self) -> tuple[float, float]:
        """The first two neighbouring trials that lie on opposite sides of the goal."""
        return next(
            (narrow, wide)
            for narrow, wide in pairwise(sorted(self.trials))
            if (self._mismatch(narrow) > 0) != (self._mismatch(wide) > 0)
        )

    def _mismatch(self, log_sigma: float) -> float:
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
        # A narrower sphere would pass on support vectors that a flat optimum never sheds.
        wider = [tried for tried in self.trials if tried > log_sigma]
        nearest = min(wider, default=max(self.trials, default=None))
        guess = None if nearest is None else self.trials[nearest].guess
        sphere = solve_sphere(rows, self.costs, self.settings, guess)
        share = support_fraction(sphere)
        done = (len(self.trials) + 1) / USUAL_TRIALS
        self.report(done, f"sigma {sigma:.3g}: {share:.1%} support vectors, goal {self.goal:.1%}")
        return Trial(sigma, share, sphere.guess, sphere.solution.outcome.n_iter)
