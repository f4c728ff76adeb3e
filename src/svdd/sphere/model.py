"""Everything that a sphere can say about new rows, however it was fitted."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from svdd.kernels import Basis, Gram, Point
from svdd.kernels.bounds.surrogate import quadratic_form
from svdd.kernels.logarithms import Mixture
from svdd.runtime.arrays import Floats, Indices, Matrix, dense

FAINT = 1e-5  # a smaller kernel sum, relative to its mass, is no longer told by the distance
FAINTEST_LEVEL = 1e-10  # a sphere closer to its horizon is within rounding of it


@dataclass(frozen=True)
class SphereModel:
    """If it ``is_provisional``, the centre's constant and the squared radius are both too large.

    The true constant takes all pairs of support vectors. It moves no decision, so it is found
    only when a distance or the radius is asked for.
    """

    centre: Point
    squared_radius: float
    is_provisional: bool = field(default=False, kw_only=True)

    @classmethod
    def reaching(cls, centre: Point, squared_radius: float) -> Self:
        """A sphere at least this large, whose radius squares to its own field exactly."""
        radius = math.sqrt(max(squared_radius, 0.0))
        if radius**2 < squared_radius:
            radius = math.nextafter(radius, math.inf)
        return cls(centre, radius**2)

    @property
    def is_bounded(self) -> bool:
        """Whether it rejects far rows, which a radial kernel's does only below its horizon."""
        horizon = self.centre.horizon
        return math.isinf(horizon) or horizon - self.squared_radius > FAINTEST_LEVEL * horizon

    @property
    def basis(self) -> Basis:
        return self.centre.expansion.basis

    @property
    def offset(self) -> float:
        """The score on the sphere."""
        return self.excess - self.squared_radius

    @property
    def radius(self) -> float:
        return math.sqrt(max(self.squared_radius - self.excess, 0.0))

    @cached_property
    def excess(self) -> float:
        """By how much the centre's constant is too large."""
        if not self.is_provisional:
            return 0.0
        gram = Gram.of(self.centre.kernel, self.basis.vectors, self.basis.columns)
        return self.centre.constant - quadratic_form(gram, self.centre.expansion.weights)

    @property
    def level(self) -> float:
        """The value of a radial kernel's sum on the sphere."""
        return (self.centre.horizon - self.squared_radius) / 2

    @property
    def damping(self) -> float:
        """How much of the negative sum counts in `log_similarities`: a mass of 1 at most.

        Large coefficients of both signs mostly cancel, and would otherwise hide what is left.
        """
        b = self.centre.expansion.weights
        return 1.0 / max(1.0, -float(b[b < 0].sum()))

    def with_log_level(self, log_level: float) -> NoveltyModel:
        fields = self.centre, self.squared_radius, log_level
        return NoveltyModel(*fields, is_provisional=self.is_provisional)

    def at_level(self, other: SphereModel) -> SphereModel:
        """The sphere around this centre on which a radial kernel's sum is as on ``other``."""
        if not self.centre.kernel.radial:
            return self
        return SphereModel(
            self.centre, other.squared_radius + self.centre.horizon_beyond(other.centre)
        )

    def squared_distances(self, X: Matrix) -> Floats:
        distances = self.centre.squared_distances(X)
        return np.maximum(distances - self.excess, 0.0) if self.is_provisional else distances

    def scores(self, X: Matrix) -> Floats:
        return -self.squared_distances(X)

    def decisions(self, X: Matrix) -> Floats:
        return self.squared_radius - self.centre.squared_distances(X)

    def labels(self, X: Matrix) -> Indices:
        distances = self.centre.squared_distances_beside(X, self.squared_radius)
        return np.where(distances <= self.squared_radius, 1, -1)

    def log_similarities(self, X: Matrix) -> Floats:
        """A score that is 0 on the sphere, and keeps far rows in order.

        With P and N the kernel sums over the positive and the negative coefficients, a row is
        inside when P - N >= level. The score is ``log(P / (level + N))``: it has the same sign,
        exists where P - N is negative, and falls like ``-(distance / sigma)**2`` however far out
        the row is. P and N are first moved towards the two signs of P - N by `damping`.
        """
        if not self.centre.kernel.radial:  # these distances do not level off
            return self.decisions(X) / (self.squared_radius or 1.0)
        surplus, kept = self.decisions(X) / 2, self.damping  # the surplus is P - N - level
        log_N = np.full(len(surplus), -np.inf) if self._negative is None else self._negative.logs(X)
        N, difference = np.exp(log_N), surplus + self.level
        below = self.level + kept * N + (1 - kept) * np.maximum(-difference, 0)
        is_far = difference + N < FAINT * self._positive.weights.sum()
        scores = np.log1p(np.where(is_far, 0.0, surplus) / below)
        if len(far := np.flatnonzero(is_far)):
            log_P = self._positive.logs(X[far])
            log_P += np.log(kept - (1 - kept) * np.expm1(np.minimum(log_N[far] - log_P, 0)))
            scores[far] = log_P - np.log(below[far])
        return scores

    def residuals(self, X: Matrix) -> Floats:
        """Each row less the kernel-weighted mean of the normal support vectors, over sigma."""
        kernel = self.centre.kernel
        if kernel.precomputed:
            raise ValueError("Feature contributions need features, not metric='precomputed'.")
        if kernel.radial:
            means = self._positive.local_means(X)
        else:
            basis, b = self.part(+1)
            means = (b / b.sum()) @ basis.vectors
        return (dense(X) - means) * math.sqrt(kernel.gamma)

    def contributions(self, X: Matrix) -> Floats:
        return self.residuals(X) ** 2

    def part(self, sign: int) -> tuple[Basis, Floats]:
        """The support vectors whose coefficients have this sign, and those coefficients' sizes."""
        expansion = self.centre.expansion
        rows = np.flatnonzero(sign * expansion.weights > 0)
        return expansion.basis.take(rows), np.abs(expansion.weights[rows])

    @cached_property
    def _positive(self) -> Mixture:
        return Mixture(*self.part(+1))

    @cached_property
    def _negative(self) -> Mixture | None:
        basis, weights = self.part(-1)
        return Mixture(basis, weights) if len(weights) else None


@dataclass(frozen=True)
class NoveltyModel(SphereModel):
    """A sphere whose level may be too faint for a distance to tell, so it scores in logarithms.

    With P and N as in `log_similarities`, the decision is ``log(P / (level + N))``.
    """

    log_level: float

    @property
    def offset(self) -> float:
        return self.log_level

    def at_level(self, other: SphereModel) -> NoveltyModel:
        assert isinstance(other, NoveltyModel)
        return super().at_level(other).with_log_level(other.log_level)

    def scores(self, X: Matrix) -> Floats:
        return self.decisions(X) + self.log_level

    def decisions(self, X: Matrix) -> Floats:
        log_N = -np.inf if self._negative is None else self._negative.logs(X)
        return self._positive.logs(X) - np.logaddexp(self.log_level, log_N)

    def labels(self, X: Matrix) -> Indices:
        expansion, level = self.centre.expansion, math.expm1(self.log_level)
        rounding = FAINTEST_LEVEL * np.abs(expansion.weights).sum()
        surplus = expansion.sums_beside(X, level) - level
        if len(close := np.flatnonzero(np.abs(surplus) < rounding)):
            surplus[close] = self.decisions(X[close])
        return np.where(surplus >= 0, 1, -1)

    def log_similarities(self, X: Matrix) -> Floats:
        return self.decisions(X)
