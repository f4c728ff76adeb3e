"""The detector that fits a narrow sphere around the normal rows, after a linear transform."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from svdd.inputs.merging import fingerprints
from svdd.inputs.sampling import thin
from svdd.kernels import Basis, Kernel
from svdd.kernels.distances import Distances
from svdd.kernels.logarithms import Mixture
from svdd.monitor.calibration.scale import Scaling
from svdd.monitor.detectors.base import Detector
from svdd.monitor.detectors.transforms import Transform
from svdd.qp import Settings
from svdd.runtime.arrays import Floats
from svdd.sphere.parameters import SphereParameters
from svdd.sphere.training import LabelledRows, train_sphere

MAX_SPHERE_ROWS = 1500  # it bounds the time to fit, and to score a row
OUTSIDE = 0.5  # the share of the rows that may lie outside, so that no single row holds it up
SETTINGS = Settings("smo", tol=1e-3)  # far finer than the noise in a threshold
MOSTLY_DISTINCT = 0.99  # of the rows; with fewer, rows repeat by nature


@dataclass(frozen=True)
class Sphere(Detector, tag="view"):
    """Its statistic is the distance at which one row would give the same kernel sum, less a radius.

    That is a soft nearest-neighbour distance, and it keeps growing however far out a row is.
    """

    transform: Transform
    sigma: float
    vectors: Floats
    weights: Floats
    radius: float  # that distance on the sphere, which differs between folds with their sigma
    leaves_one_out: bool  # where rows never repeat, a training row must not vouch for itself

    @classmethod
    def learn(cls, name: str, transform: Transform, X: Floats) -> Self:
        Z = transform.apply(thin(X, MAX_SPHERE_ROWS))
        sigma = _choose_sigma(Z)
        parameters = SphereParameters(sigma=sigma, C=1 / (OUTSIDE * len(Z)))
        sphere = train_sphere(LabelledRows.normal(Z), parameters, SETTINGS).model
        centre = sphere.centre.expansion
        vectors = np.asarray(centre.basis.vectors)
        radius = float(sigma * np.sqrt(max(-np.log(sphere.level), 0.0)))
        never_repeat = len(np.unique(fingerprints(Z))) > MOSTLY_DISTINCT * len(Z)
        leaves_one_out = never_repeat and len(vectors) > 1
        return cls(name, transform, sigma, vectors, centre.weights, radius, leaves_one_out)

    @property
    def scaling(self) -> Scaling:
        # Rows of a few kinds can all score alike, which would leave no spread to divide by.
        return Scaling(least_spread=self.sigma / 10, is_smoothed=True)

    @cached_property
    def mixture(self) -> Mixture:
        kernel = Kernel("rbf", self.sigma**-2)
        return Mixture(Basis(kernel, self.vectors), self.weights, self.leaves_one_out)

    def log_sums(self, Z: Floats) -> Floats:
        return self.mixture.logs(Z)

    def statistic(self, X: Floats) -> Floats:
        return self._distances(self.log_sums(self.transform.apply(X)))

    def explain(self, X: Floats) -> tuple[Floats, Floats]:
        Z = self.transform.apply(X)
        logs, local_means = self.mixture.logs_and_means(Z)
        return self._distances(logs), self.transform.contributions(Z - local_means)

    def _distances(self, logs: Floats) -> Floats:
        return self.sigma * np.sqrt(np.maximum(-logs, 0.0)) - self.radius


SPREAD_SHARE = 0.3
NEAR_MULTIPLE = 0.6
NEAR_SHARE = 0.02
N_PROBES = 100


def _choose_sigma(Z: Floats) -> float:
    """`SPREAD_SHARE` of the rows' spread, or less where they form tight regimes.

    There it is `NEAR_MULTIPLE` times the distance within which three rows in four find `NEAR_SHARE`
    of the others.
    """
    widest = SPREAD_SHARE * float(np.sqrt(Z.var(axis=0).sum()))
    if widest == 0:
        widest = 1.0
    rank = min(int(NEAR_SHARE * len(Z)) + 1, len(Z) - 1)
    squares = Distances(Z, np.arange(len(Z))).of(thin(Z, N_PROBES))
    neighbour_squares = np.sort(np.partition(squares, rank, axis=1)[:, rank])
    near = np.sqrt(neighbour_squares[3 * len(squares) // 4])
    if near == 0:  # most rows have many copies
        return widest
    return float(np.clip(NEAR_MULTIPLE * near, widest / 1000, widest))
