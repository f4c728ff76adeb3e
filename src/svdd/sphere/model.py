"""Everything that a sphere can say about new rows, however it was fitted.

Throughout, P and N are a row's kernel sums over the positive and over the negative coefficients.
With a radial kernel, the row is inside when ``P - N >= level``.
"""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from svdd.kernels import Basis, Expansion, Gram, Point
from svdd.kernels.bounds.narrow import surplus_by_leaves
from svdd.kernels.bounds.surrogate import quadratic_form
from svdd.kernels.logarithms import Mixture
from svdd.runtime.arrays import Floats, Indices, Matrix, dense
from svdd.sphere.whitening import Whitening

FAINT = 1e-5  # a smaller kernel sum, relative to its mass, is no longer told by the distance
FAINTEST_LEVEL = 1e-10  # a sphere closer to its horizon is within rounding of it


@dataclass(frozen=True)
class SphereModel:
    """A centre in feature space, and a radius around it.

    If it ``is_provisional``, the centre's constant and the squared radius are both too large. The
    true constant takes all pairs of support vectors. It moves no decision, so it is found only
    when a distance or the radius is asked for.
    """

    centre: Point
    squared_radius: float
    is_provisional: bool = field(default=False, kw_only=True)
    # The map that rows go through before the kernel sees them.
    whitening: Whitening | None = field(default=None, kw_only=True)
    # The centre without the terms of far training rows, if it has any.
    without_strays: Expansion | None = field(default=None, kw_only=True)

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
        """How much of N counts in `log_similarities`: a mass of 1 at most.

        Large coefficients of both signs mostly cancel, and would otherwise hide what is left.
        """
        b = self.centre.expansion.weights
        negative_mass = -float(b[b < 0].sum())
        return 1.0 / max(1.0, negative_mass)

    def with_log_level(self, log_level: float) -> NoveltyModel:
        """The same sphere, scored in logarithms against this level."""
        shared = {entry.name: getattr(self, entry.name) for entry in fields(SphereModel)}
        return NoveltyModel(**shared, log_level=log_level)

    def at_level(self, other: SphereModel) -> SphereModel:
        """The sphere around this centre on which a radial kernel's sum is as on ``other``."""
        if not self.centre.kernel.radial:
            return self
        squared_radius = other.squared_radius + self.centre.horizon_beyond(other.centre)
        return replace(self, squared_radius=squared_radius)

    def squared_distances(self, X: Matrix) -> Floats:
        distances = self.centre.squared_distances(self.whitened(X))
        if self.is_provisional:
            return np.maximum(distances - self.excess, 0.0)
        return distances

    def scores(self, X: Matrix) -> Floats:
        return -self.squared_distances(X)

    def decisions(self, X: Matrix) -> Floats:
        return self.squared_radius - self.centre.squared_distances(self.whitened(X))

    def labels(self, X: Matrix) -> Indices:
        distances = self.centre.squared_distances_beside(self.whitened(X), self.squared_radius)
        return np.where(distances <= self.squared_radius, 1, -1)

    def log_similarities(self, X: Matrix) -> Floats:
        """A score that is 0 on the sphere, and keeps far rows in order.

        It is ``log(P / (level + N))``. That has the decision's sign, exists where P - N is
        negative, and falls like ``-(distance / sigma)**2`` however far out the row is. P and N
        are first moved by `damping` towards the positive and the negative part of P - N.
        """
        if not self.centre.kernel.radial:  # these distances do not level off
            return self.decisions(X) / (self.squared_radius or 1.0)
        X = self.whitened(X)
        surplus = (self.squared_radius - self.centre.squared_distances(X)) / 2  # P - N - level
        kernel_sums = surplus + self.level
        log_N = self._log_negative_sums(X)
        N = np.exp(log_N)
        kept = self.damping
        denominators = self.level + kept * N + (1 - kept) * np.maximum(-kernel_sums, 0)

        # Near the data, the surplus is more exact than a difference of two logarithms.
        is_far = kernel_sums + N < FAINT * self._positive.weights.sum()
        scores = np.log1p(np.where(is_far, 0.0, surplus) / denominators)
        far = np.flatnonzero(is_far)
        if len(far):
            log_P = self._positive.logs(X[far])
            uncancelled_share = -np.expm1(np.minimum(log_N[far] - log_P, 0))
            log_P += np.log(kept + (1 - kept) * uncancelled_share)
            scores[far] = log_P - np.log(denominators[far])
        return scores

    def residuals(self, X: Matrix) -> Floats:
        """Each row less the kernel-weighted mean of the normal support vectors, over sigma."""
        kernel = self.centre.kernel
        if kernel.precomputed:
            raise ValueError("Feature contributions need features, not metric='precomputed'.")
        X = self.whitened(X)
        if kernel.radial:
            means = self._normal_mixture.local_means(X)
        else:
            basis, b = self._normal_part
            means = (b / b.sum()) @ basis.vectors
        residuals = (dense(X) - means) * math.sqrt(kernel.gamma)
        if self.whitening is None:
            return residuals
        return self.whitening.along_columns(residuals)

    def contributions(self, X: Matrix) -> Floats:
        return self.residuals(X) ** 2

    def whitened(self, X: Matrix) -> Matrix:
        """The rows as the kernel sees them."""
        if self.whitening is None:
            return X
        return self.whitening.apply(X)

    def part(self, sign: int) -> tuple[Basis, Floats]:
        """The support vectors whose coefficients have this sign, and those coefficients' sizes."""
        return _part_of(self.centre.expansion, sign)

    def _log_negative_sums(self, X: Matrix) -> Floats:
        if self._negative is None:
            return np.full(X.shape[0], -np.inf)
        return self._negative.logs(X)

    @cached_property
    def _positive(self) -> Mixture:
        return Mixture(*self.part(+1))

    @cached_property
    def _negative(self) -> Mixture | None:
        basis, weights = self.part(-1)
        return Mixture(basis, weights) if len(weights) else None

    @cached_property
    def _normal_part(self) -> tuple[Basis, Floats]:
        """The positive part, less far training rows, beside which the same fault looks normal."""
        return _part_of(self.without_strays or self.centre.expansion, +1)

    @cached_property
    def _normal_mixture(self) -> Mixture:
        return Mixture(*self._normal_part)


def _part_of(expansion: Expansion, sign: int) -> tuple[Basis, Floats]:
    rows = np.flatnonzero(sign * expansion.weights > 0)
    return expansion.basis.take(rows), np.abs(expansion.weights[rows])


@dataclass(frozen=True)
class NoveltyModel(SphereModel):
    """A sphere whose level may be too faint for a distance to tell, so it scores in logarithms.

    Its decision is ``log(P / (level + N))``.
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
        return self._log_ratios(self.whitened(X))

    def labels(self, X: Matrix) -> Indices:
        """From quick sums, and from logarithms where those are within rounding of the level."""
        X = self.whitened(X)
        expansion = self.centre.expansion
        surplus = surplus_by_leaves(expansion, X, math.exp(self.log_level))
        if surplus is None:
            threshold = math.expm1(self.log_level)  # the expansion's kernel is shifted by 1
            surplus = expansion.sums_beside(X, threshold) - threshold
        rounding = FAINTEST_LEVEL * np.abs(expansion.weights).sum()
        close = np.flatnonzero(np.abs(surplus) < rounding)
        if len(close):
            surplus[close] = self._log_ratios(X[close])
        return np.where(surplus >= 0, 1, -1)

    def log_similarities(self, X: Matrix) -> Floats:
        return self.decisions(X)

    def _log_ratios(self, X: Matrix) -> Floats:
        return self._positive.logs(X) - np.logaddexp(self.log_level, self._log_negative_sums(X))
