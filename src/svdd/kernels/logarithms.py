"""What a radial kernel can still say about rows so far apart that its values underflow.

Most rows take the compiled sweep. For the others, each term is divided by the row's largest before
the exponential is taken, as in ``scipy.special.logsumexp``.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from svdd.inputs.batches import batches
from svdd.kernels.backends.chooser import profile_backend
from svdd.kernels.basis import Basis
from svdd.kernels.distances import Distances
from svdd.kernels.linear_map import LinearMap
from svdd.kernels.profiles import GAUSSIAN, GAUSSIAN_APART, SAME_ROW
from svdd.runtime.arrays import Floats, Matrix

SMALLEST_SUM = 1e-240  # far above 2**-900, where the compiled exponential stops falling
LOWEST_LOG = -1e300  # stands in for minus infinity, so that differences of logarithms are not NaN


class Mixture:
    """``sum_j weights[j] * k(x, Z[j])``, with positive weights and the textbook kernel.

    The ``Z[j]`` are the vectors of a basis. A mixture that is ``apart`` leaves out any that is
    the row itself.
    """

    def __init__(self, basis: Basis, weights: Floats, apart: bool = False) -> None:
        basis.check_weights(weights)
        self.basis = basis
        self.weights = weights
        self.apart = apart
        self.kernel = basis.kernel
        self.Z = basis.vectors
        profile = self.kernel.profile._replace(shift=0.0)
        if apart and profile.shape == GAUSSIAN:
            profile = profile._replace(shape=GAUSSIAN_APART)
        self.backend = profile_backend(profile, self.Z, self.kernel.precomputed)
        self.pack = self.backend.pack(basis.columns, weights)

    def logs(self, X: Matrix) -> Floats:
        """The logarithm of the sum, for each row."""
        self.basis.check(X)
        n_rows = X.shape[0]
        if self.apart and self.kernel.function != "rbf":
            sums = np.zeros(n_rows)  # no sweep leaves the row out, so all take the slow way
        else:
            sums = self.backend.product(self.backend.read(X), np.arange(n_rows), self.pack)
        logs = np.log(np.maximum(sums, SMALLEST_SUM))
        far = (sums < SMALLEST_SUM).nonzero()[0]
        if len(far):
            for batch, values, log_scales in self._scaled_values(X[far]):
                scaled_sums = np.einsum("ij,j->i", values, self.weights)
                logs[far[batch]] = np.log(scaled_sums) + log_scales
        return logs

    def local_means(self, X: Matrix) -> Floats:
        """For each row, the mean of ``Z`` weighted by the terms of its sum."""
        _, means = self.logs_and_means(X)
        return means

    def logs_and_means(self, X: Matrix) -> tuple[Floats, Floats]:
        """`logs` and `local_means`, from one pass."""
        self.basis.check(X)
        table = self.backend.read(X)
        rows = np.arange(X.shape[0])
        sums = np.empty(len(rows))
        means = np.empty(X.shape)
        for batch in batches(X, width=2 * len(self.weights)):
            values = self.backend.block(table, rows[batch], self._block_pack)
            sums[batch], means[batch] = self._sums_and_means(values)
        logs = np.log(np.maximum(sums, SMALLEST_SUM))
        far = np.flatnonzero(sums < SMALLEST_SUM)
        if len(far):
            for batch, values, log_scales in self._scaled_values(X[far]):
                scaled_sums, means[far[batch]] = self._sums_and_means(values)
                logs[far[batch]] = np.log(scaled_sums) + log_scales
        return logs, means

    def _sums_and_means(self, values: Floats) -> tuple[Floats, Floats]:
        """From rows of kernel values, their weighted sums and their weighted means of ``Z``."""
        weighted = self._weighted_rows
        totals = weighted(values) if isinstance(weighted, LinearMap) else values @ weighted
        sums = totals[:, -1]
        means = totals[:, :-1] / np.maximum(sums[:, None], SMALLEST_SUM)
        return sums, means

    @cached_property
    def _weighted_rows(self) -> LinearMap | sparse.csc_array:
        """The rows ``weights[j] * [Z[j], 1]``, so that one product gives both totals."""
        weights = self.weights[:, None]
        if isinstance(self.Z, np.ndarray):
            return LinearMap(np.hstack([weights * self.Z, weights]).T)
        return sparse.hstack([self.Z.multiply(weights), weights], format="csc")

    @cached_property
    def _block_pack(self) -> object:
        return self.backend.pack(self.basis.columns)

    @cached_property
    def _distances(self) -> Distances:
        return Distances(self.Z, self.basis.columns, self.kernel.precomputed)

    def _scaled_values(self, X: Matrix) -> Iterator[tuple[slice, Floats, Floats]]:
        """Batches of rows: their kernel values over each one's largest, and the log of that.

        Both kernels are ``exp(-rate * d)``, where d is the distance or its square. So

            k / largest = exp(-rate * (d - nearest)),   log(largest) = -rate * nearest.
        """
        for batch in batches(X, width=len(self.weights)):
            distances = self._distances.of(X[batch])
            rate = self.kernel.gamma
            if self.apart:
                distances[distances < SAME_ROW / rate] = np.inf
            if self.kernel.function == "laplacian":
                distances = np.sqrt(distances)
                rate = np.sqrt(rate)
            nearest = distances.min(axis=1)
            exponents = distances  # in place from here on, as the batch fills its buffer
            exponents -= nearest[:, None]
            with np.errstate(over="ignore"):
                exponents *= -rate
                log_scales = np.maximum(-rate * nearest, LOWEST_LOG)
            yield batch, np.exp(exponents, out=exponents), log_scales
