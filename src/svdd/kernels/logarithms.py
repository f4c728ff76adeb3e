"""What a radial kernel can still say about rows so far apart that its values underflow."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from svdd.inputs.batches import batches
from svdd.kernels.backends.chooser import profile_backend
from svdd.kernels.basis import Basis
from svdd.kernels.distances import Distances
from svdd.kernels.expansion import Expansion
from svdd.kernels.linear_map import LinearMap
from svdd.kernels.profiles import GAUSSIAN, GAUSSIAN_APART, SAME_ROW
from svdd.runtime.arrays import Floats, Matrix

SMALLEST_SUM = 1e-240  # far above the floor that the compiled exponential stops at
LOWEST_LOG = -1e300


class Mixture:
    """``sum_j weights[j] * k(x, Z[j])``, with positive weights and the textbook kernel.

    The ``Z[j]`` are the vectors of a basis. A mixture that is ``apart`` leaves out any that is
    the row itself.
    """

    def __init__(self, basis: Basis, weights: Floats, apart: bool = False) -> None:
        self.basis, self.weights, self.apart = basis, Expansion(basis, weights).weights, apart
        self.kernel, self.Z = basis.kernel, basis.vectors
        profile = self.kernel.profile._replace(shift=0.0)
        if apart and profile.shape == GAUSSIAN:
            profile = profile._replace(shape=GAUSSIAN_APART)
        self.backend = profile_backend(profile, self.Z, self.kernel.precomputed)
        self.pack = self.backend.pack(basis.columns, weights)

    def logs(self, X: Matrix) -> Floats:
        """The logarithm of the sum, for each row."""
        self.basis.check(X)
        sums = self.backend.product(self.backend.read(X), np.arange(X.shape[0]), self.pack)
        if self.apart and self.kernel.function != "rbf":  # the compiled loop left nothing out
            sums[:] = 0.0
        logs, tiny = np.log(np.maximum(sums, SMALLEST_SUM)), (sums < SMALLEST_SUM).nonzero()[0]
        if len(tiny):
            for rows, terms, log_scale in self._scaled_terms(X[tiny]):
                logs[tiny[rows]] = np.log(np.einsum("ij,j->i", terms, self.weights)) + log_scale
        return logs

    def local_means(self, X: Matrix) -> Floats:
        """For each row, the mean of ``Z`` weighted by the terms of its sum."""
        return self.logs_and_means(X)[1]

    def logs_and_means(self, X: Matrix) -> tuple[Floats, Floats]:
        """`logs` and `local_means`, from one pass."""
        self.basis.check(X)
        means, table, rows = np.empty(X.shape), self.backend.read(X), np.arange(X.shape[0])
        sums = np.empty(len(rows))
        for some in batches(X, width=2 * len(self.weights)):
            values = self.backend.block(table, rows[some], self._columns)
            totals = self._weighted_totals(values)
            sums[some] = totals[:, -1]
            means[some] = totals[:, :-1] / np.maximum(totals[:, -1:], SMALLEST_SUM)
        logs = np.log(np.maximum(sums, SMALLEST_SUM))
        if len(tiny := np.flatnonzero(sums < SMALLEST_SUM)):
            for some, terms, log_scale in self._scaled_terms(X[tiny]):
                totals = self._weighted_totals(terms)
                means[tiny[some]] = totals[:, :-1] / totals[:, -1:]
                logs[tiny[some]] = np.log(totals[:, -1]) + log_scale
        return logs, means

    @cached_property
    def _columns(self) -> object:
        return self.backend.pack(self.basis.columns)

    @cached_property
    def _weighted_totals(self) -> Callable[[Floats], Floats]:
        """From kernel values to the weighted sum of the rows of ``Z``, and then of the weights."""
        weights = self.weights[:, None]
        if isinstance(self.Z, np.ndarray):
            return LinearMap(np.hstack([weights * self.Z, weights]).T)
        matrix = sparse.hstack([self.Z.multiply(weights), weights], format="csc")
        return matrix.__rmatmul__

    @cached_property
    def _distances(self) -> Distances:
        return Distances(self.Z, self.basis.columns, self.kernel.precomputed)

    def _scaled_terms(self, X: Matrix) -> Iterator[tuple[slice, Floats, Floats]]:
        """Batches of the kernel values over each row's largest, and the logarithm of that."""
        for rows in batches(X, width=len(self.weights)):
            terms, rate = self._distances.of(X[rows]), self.kernel.gamma
            if self.apart:
                terms[terms < SAME_ROW / rate] = np.inf
            if self.kernel.function == "laplacian":
                terms, rate = np.sqrt(terms), np.sqrt(rate)
            nearest = terms.min(axis=1)
            terms -= nearest[:, None]
            with np.errstate(over="ignore"):
                terms *= -rate
                log_scale = np.maximum(-rate * nearest, LOWEST_LOG)
            np.exp(terms, out=terms)
            yield rows, terms, log_scale
