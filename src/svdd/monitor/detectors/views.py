"""A *view* is a narrow sphere around the normal rows, as some lens shows them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from svdd.inputs.merging import fingerprints
from svdd.inputs.sampling import thin
from svdd.kernels import Basis, Kernel
from svdd.kernels.distances import Distances
from svdd.kernels.logarithms import Mixture
from svdd.monitor.calibration.scale import Gauge
from svdd.monitor.detectors.lenses import Lens, Projection
from svdd.monitor.detectors.model import Part
from svdd.qp import Settings
from svdd.runtime.arrays import Floats
from svdd.runtime.blas import serial_blas
from svdd.sphere.parameters import SphereParameters
from svdd.sphere.training import LabelledRows, train_sphere

MAX_SPHERE_ROWS = 1500
OUTSIDE = 0.5  # the share of the rows that may lie outside, so that no single row holds it up
SETTINGS = Settings("smo", tol=1e-3)  # far finer than the noise in a threshold
# Sigma is this share of the rows' spread, or less where they form tight regimes: a multiple of the
# distance within which a typical row finds a small share of the others.
SPREAD_SHARE, NEAR_MULTIPLE, NEAR_SHARE = 0.3, 0.6, 0.02


@dataclass(frozen=True)
class View(Part, tag="view"):
    """It measures the distance at which one row would give the same kernel sum, less a radius.

    That is a soft nearest-neighbour distance, and it keeps growing however far out a row is.
    """

    lens: Lens
    sigma: float
    vectors: Floats
    weights: Floats
    radius: float  # that distance on the sphere, which differs between folds with their sigma
    leaves_one_out: bool  # where rows never repeat, a training row must not vouch for itself

    @classmethod
    def learn(cls, name: str, lens: Lens, X: Floats) -> Self:
        Z = lens.apply(thin(X, MAX_SPHERE_ROWS))
        sigma = _sigma(Z)
        parameters = SphereParameters(sigma=sigma, C=1 / (OUTSIDE * len(Z)))
        sphere = train_sphere(LabelledRows.normal(Z), parameters, SETTINGS).model
        sums, radius = sphere.centre.expansion, sigma * np.sqrt(max(-np.log(sphere.level), 0.0))
        never_repeat = len(np.unique(fingerprints(Z))) > 0.99 * len(Z) and len(sums.weights) > 1
        return cls(
            name,
            lens,
            sigma,
            np.asarray(sums.basis.vectors),
            sums.weights,
            float(radius),
            never_repeat,
        )

    @property
    def gauge(self) -> Gauge:
        return Gauge(self.sigma / 10, is_smoothed=True)  # rows of a few kinds can all score alike

    def tolerating(self, tolerances: Floats) -> Self:
        """The same sphere, where a shift of a column by its tolerance is a distance of 1 at most.

        With those shifts as the rows of T, the space shrinks by ``(I + T'T) ** -0.5``.
        """
        if not tolerances.any():
            return self
        matrix = self.lens.linear(np.eye(len(tolerances)))
        with serial_blas():
            _, sizes, axes = np.linalg.svd(tolerances[:, None] * matrix)
            shrinking = axes.T / np.hypot(1, sizes)
            lens = Projection(self.lens.mean, (matrix @ shrinking).T.copy(), len(tolerances))
            return replace(self, lens=lens, vectors=self.vectors @ shrinking)

    @cached_property
    def mixture(self) -> Mixture:
        kernel = Kernel("rbf", self.sigma**-2)
        return Mixture(Basis(kernel, self.vectors), self.weights, self.leaves_one_out)

    def log_sums(self, Z: Floats) -> Floats:
        return self.mixture.logs(Z)

    def measure(self, X: Floats) -> Floats:
        return self._distances(self.log_sums(self.lens.apply(X)))

    def explain(self, X: Floats) -> tuple[Floats, Floats]:
        Z = self.lens.apply(X)
        logs, means = self.mixture.logs_and_means(Z)
        return self._distances(logs), self.lens.blame(Z - means)

    def _distances(self, logs: Floats) -> Floats:
        return self.sigma * np.sqrt(np.maximum(-logs, 0.0)) - self.radius


def _sigma(Z: Floats) -> float:
    widest = SPREAD_SHARE * float(np.sqrt(Z.var(axis=0).sum())) or 1.0
    rank = min(int(NEAR_SHARE * len(Z)) + 1, len(Z) - 1)
    squares = np.partition(Distances(Z, np.arange(len(Z))).of(thin(Z, 100)), rank, axis=1)
    near = np.sqrt(np.sort(squares[:, rank])[3 * len(squares) // 4])
    return float(np.clip(NEAR_MULTIPLE * near or widest, widest / 1000, widest))
