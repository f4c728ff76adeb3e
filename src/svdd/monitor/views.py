"""Spheres around the same rows in several linear views, each of which sees its own kind of fault.

levels     standardised columns: many small shifts add up
ranges     columns over their ranges: no heavy tail or rare switch drowns the others
relations  whitened columns: a balance between sensors that breaks
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from svdd.inputs.merging import fingerprints
from svdd.kernels import Kernel
from svdd.kernels.distances import Distances
from svdd.kernels.logarithms import Mixture
from svdd.monitor.folds import Fold
from svdd.monitor.neighbours import thin
from svdd.monitor.whitening import MAX_ROWS
from svdd.qp import Settings
from svdd.runtime.arrays import Floats
from svdd.runtime.plain import Plain
from svdd.sphere.parameters import SphereParameters
from svdd.sphere.training import LabelledRows, train_sphere

MAX_SPHERE_ROWS = 4000
# Half the rows may lie outside a sphere, so that no single row holds it up. Outliers cost more.
FRAC_ERROR = 0.5, 0.05
TOL = 1e-2  # far finer than the noise in a threshold
# Sigma is this share of the rows' spread, or less where they form tight regimes: a multiple of the
# distance within which a typical row finds a small share of the others.
SPREAD_SHARE, NEAR_MULTIPLE, NEAR_SHARE = 0.3, 0.6, 0.02
DISTINCT_SHARE, MIN_DISTINCT = 0.99, 20
UNUSUAL = 0.99  # the quantile of its held-out distances at which each view scores 1
# A history that is worth only m independent rows understates how far the process goes, so distances
# get a margin of MARGIN / m. One that is worth fewer than 1 / MOST_REDUNDANT counts as that many.
MARGIN, MOST_REDUNDANT = 2.0, 0.1
JUMP = 4.0  # times the upper quartile of a column's changes


class Lens(Protocol):
    """The linear map that makes a view."""

    def apply(self, X: Floats) -> Floats: ...

    def blame(self, residuals: Floats) -> Floats: ...


@dataclass(frozen=True)
class View(Plain):
    """A sphere in one view. Its abnormality is 0 for a typical row, and 1 for an unusual one."""

    lens: Lens
    sigma: float
    vectors: Floats
    weights: Floats
    level: float  # of the kernel sum on the sphere
    is_apart: bool  # whether rows never repeat, so that a training row must not vouch for itself
    middle: float = 0.0
    spread: float = 1.0

    @classmethod
    def learn(cls, lens: Lens, normal: Floats, outliers: Floats, sigma: float) -> Self:
        Z = lens.apply(np.vstack([normal, outliers]))
        data = LabelledRows(Z, np.arange(len(Z)) >= len(normal), np.ones(len(Z)))
        sizes = len(normal), max(len(outliers), 1)
        costs = 1 / (FRAC_ERROR[0] * sizes[0]), 1 / (FRAC_ERROR[1] * sizes[1])
        parameters = SphereParameters(sigma=sigma, C=costs)
        model = train_sphere(data, parameters, Settings("smo", tol=TOL)).model
        expansion = model.centre.expansion
        n_distinct = len(np.unique(fingerprints(Z)))
        is_apart = n_distinct >= max(DISTINCT_SHARE * len(Z), MIN_DISTINCT)
        return cls(
            lens,
            sigma,
            np.asarray(expansion.basis.vectors),
            expansion.weights,
            model.level,
            is_apart,
        )

    def part(self, sign: int) -> Mixture | None:
        """The kernel sum over the normal support vectors, or over the outliers."""
        rows, kernel = np.flatnonzero(sign * self.weights > 0), Kernel("rbf", self.sigma**-2)
        is_apart = self.is_apart and sign > 0 and len(rows) > 1
        return (
            Mixture(kernel, self.vectors[rows], sign * self.weights[rows], is_apart)
            if len(rows)
            else None
        )

    @cached_property
    def _parts(self) -> tuple[Mixture, Mixture | None]:
        normal = self.part(+1)
        assert normal is not None
        return normal, self.part(-1)

    def abnormality(self, X: Floats) -> Floats:
        """From the distance at which a single row would give the same kernel sum."""
        Z, (normal, outliers) = self.lens.apply(X), self._parts
        logs = normal.logs(Z)
        if outliers is not None:
            logs -= np.log1p(np.exp(outliers.logs(Z)) / self.level)
        return (self.sigma * np.sqrt(np.maximum(-logs, 0.0)) - self.middle) / self.spread

    def contributions(self, X: Floats) -> Floats:
        Z = self.lens.apply(X)
        return self.lens.blame((Z - self._parts[0].local_means(Z)) / self.spread)


class Calibrated(NamedTuple):
    view: View
    held_out: list[Floats]  # the abnormality of each fold's test rows


def learn_view(
    lenses: Sequence[Lens], X: Floats, outliers: Floats, folds: Sequence[Fold]
) -> Calibrated:
    """Fit with the first lens, and put that on the scale of the folds, which use the others."""
    outliers = outliers[thin(np.arange(len(outliers)), MAX_SPHERE_ROWS // 4)]
    sample = X[thin(np.arange(len(X)), MAX_SPHERE_ROWS)]
    sigma = _sigma(lenses[0].apply(sample))
    held_out = [
        View.learn(lens, X[thin(train, MAX_SPHERE_ROWS)], outliers, sigma).abnormality(X[test])
        for lens, (train, test) in zip(lenses[1:], folds, strict=True)
    ]
    middle, unusual = np.quantile(np.concatenate(held_out), [0.5, UNUSUAL]).tolist()
    spread = max(unusual - middle, sigma / 10)  # rows of a few kinds can all score alike
    view = View.learn(lenses[0], sample, outliers, sigma)
    redundancy = _redundancy(lenses[0].apply(X[-MAX_ROWS:]))
    margin = 1 + MARGIN * float(np.clip(redundancy / len(X), 0.0, MOST_REDUNDANT))
    view = replace(view, middle=middle * margin, spread=spread * margin)
    return Calibrated(view, [(distances - middle) / spread for distances in held_out])


def _sigma(Z: Floats) -> float:
    widest = SPREAD_SHARE * float(np.sqrt(Z.var(axis=0).sum())) or 1.0
    probes = Z[thin(np.arange(len(Z)), 200)]
    squares = np.sort(Distances(Z, np.arange(len(Z))).of(probes), axis=1)
    near = np.sqrt(squares[:, min(int(NEAR_SHARE * len(Z)) + 1, len(Z) - 1)])
    return float(np.clip(NEAR_MULTIPLE * np.quantile(near, 0.75) or widest, widest / 1000, widest))


def _redundancy(Z: Floats) -> float:
    """How many further rows say what one row says: (1 + r) / (1 - r) - 1, for a correlation r.

    Neighbours differ with 2 (1 - r) times a column's variance. A jump to another regime is no sign
    of slowness, so both are measured between the jumps. The result is the columns' mean.
    """
    changes, found = np.abs(np.diff(Z, axis=0)), np.zeros(Z.shape[1])
    lengths = np.linalg.norm(changes, axis=1, keepdims=True)
    row_jumps, cell_jumps = (x > JUMP * np.quantile(x, 0.75, axis=0) for x in (lengths, changes))
    for i, is_jump in enumerate((row_jumps | cell_jumps).T):
        if changes[~is_jump, i].any():
            pieces = np.append(0, np.cumsum(is_jump))
            deviations = Z[:, i] - (np.bincount(pieces, Z[:, i]) / np.bincount(pieces))[pieces]
            found[i] = 4 * np.mean(deviations**2) / np.mean(changes[~is_jump, i] ** 2) - 2
    return float(found.mean())
