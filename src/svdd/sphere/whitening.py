"""The linear map after which Euclidean distances are Mahalanobis distances.

A sample covariance S is singular with more columns than rows, and noisy long before that. So it is
shrunk to ``(1 - shrinkage) S + shrinkage * mean variance * I``, by as much as its own noise calls
for, as in scikit-learn's ``LedoitWolf``.
"""

import math
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from svdd.inputs.moments import column_moments
from svdd.inputs.numbers import LARGEST_VALUE
from svdd.inputs.sampling import evenly
from svdd.kernels.linear_map import LinearMap
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix, dense
from svdd.runtime.blas import serial_blas
from svdd.sphere.calibration import capped_weights


@dataclass(frozen=True)
class Whitening:
    """Centre and scale the columns, and then correct the scale along each principal component."""

    mean: Floats
    scale: Floats
    components: Floats  # orthonormal rows
    gains: Floats  # each component is multiplied by 1 plus its gain

    @property
    def fields(self) -> dict[str, Floats]:
        """The arguments that make this map again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def apply(self, X: Matrix) -> Floats:
        """The whitened rows."""
        scaled = np.clip((dense(X) - self.mean) / self.scale, -LARGEST_VALUE, LARGEST_VALUE)
        return self._corrected(scaled)

    def along_columns(self, white: Floats) -> Floats:
        """How far whitened vectors reach along the direction in which each column moves a row."""
        squared_lengths = 1 + ((1 + self.gains) ** 2 - 1) @ self.components**2
        # The correction is symmetric, so it is its own transpose.
        return self._corrected(white) / np.sqrt(squared_lengths)

    def _corrected(self, scaled: Floats) -> Floats:
        return scaled + self._from_components(self._onto_components(scaled))

    @cached_property
    def _onto_components(self) -> LinearMap:
        return LinearMap(self.components)

    @cached_property
    def _from_components(self) -> LinearMap:
        return LinearMap(self.components.T * self.gains)


MAX_ROWS = 50_000  # more would hardly change the covariance
# With this many rows for each column, the columns are standardised before they are shrunk, so that
# their units do not matter. With fewer, that would magnify columns that happen to be nearly silent.
ROWS_TO_STANDARDISE = 10
LEAST_SHRINKAGE = 1e-6  # so that a direction in which no row moved is magnified 1,000 times at most


def learn_whitening(X: Floats, index: Indices, weights: Floats) -> tuple[Whitening, Floats]:
    """The whitening of the distinct rows ``X[index]``, and each row's part in it.

    The covariance that it inverts is ``sum_i parts[i] * x[i] x[i]'`` plus a diagonal.
    """
    used = evenly(np.arange(len(index)), MAX_ROWS)
    used = used[~_is_gross(X[index[used]])]
    # A few heavy rows would otherwise be all that the covariance rests on.
    shares = capped_weights(weights[used], np.ones(len(used)), len(used) / 2)
    shares /= shares.sum()
    mean, column_variances = column_moments(X, index[used], shares)
    scale = _column_scales(column_variances, len(used))
    scaled = (X[index[used]] - mean) / scale

    with serial_blas():
        variances, components = _principal_components(scaled, shares)
        shrinkage = _ledoit_wolf_shrinkage(scaled, shares, variances, components)
    shrinkage = max(shrinkage, LEAST_SHRINKAGE)
    floor = shrinkage * (variances.sum() / X.shape[1] or 1.0)
    gains = np.sqrt(floor / ((1 - shrinkage) * variances + floor)) - 1

    parts = np.zeros(len(index))
    parts[used] = (1 - shrinkage) * shares
    return Whitening(mean, scale * math.sqrt(floor), components, gains), parts


# A column's reach is its largest deviation once this share of the rows, or 3, are passed over.
PASSED_OVER = 0.005
# A gross outlier lies this many times farther out, in those units, than nine rows in ten.
GROSS_RATIO = 5


def _is_gross(X: Floats) -> Mask:
    """The few far rows that would inflate a column's variance, and so hide its faults."""
    deviations = np.abs(X - np.median(X, axis=0))
    position = max(len(X) - 1 - max(int(PASSED_OVER * len(X)), 3), len(X) // 2)
    reach = np.partition(deviations, position, axis=0)[position]
    moves = reach > 0
    with np.errstate(over="ignore"):
        squares = np.sum((deviations[:, moves] / reach[moves]) ** 2, axis=1)
    return squares > GROSS_RATIO**2 * np.quantile(squares, 0.9, method="higher")


def _column_scales(variances: Floats, n_rows: int) -> Floats:
    """Each column's own deviation where the rows allow it, and otherwise a typical one."""
    deviations = np.sqrt(variances)
    moves = deviations > 0
    typical = np.median(deviations[moves]) if moves.any() else 1.0
    has_own = moves & (n_rows >= ROWS_TO_STANDARDISE * len(variances))
    return np.where(has_own, deviations, typical)


def _principal_components(centred: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """The variances and the directions, of which there are no more than rows or columns."""
    weighted = centred * np.sqrt(shares)[:, None]
    n_rows, n_columns = centred.shape
    if n_rows < n_columns:
        _, singular_values, components = np.linalg.svd(weighted, full_matrices=False)
        return singular_values**2, components
    variances, vectors = np.linalg.eigh(weighted.T @ weighted)
    return np.maximum(variances, 0.0), np.ascontiguousarray(vectors.T)


def _ledoit_wolf_shrinkage(
    centred: Floats, shares: Floats, variances: Floats, components: Floats
) -> float:
    """The noise in the covariance S, as a share of its squared distance from a multiple of I.

    The noise is ``sum_i shares[i]**2 * |x[i] x[i]' - S|**2``. ``variances`` and ``components`` are
    the eigenvalues and eigenvectors of S.
    """
    squared_size = np.sum(variances**2)
    squared_distance = squared_size - variances.sum() ** 2 / centred.shape[1]
    squared_lengths = np.sum(centred**2, axis=1)
    overlaps = (centred @ components.T) ** 2 @ variances
    noise = np.sum(shares**2 * (squared_lengths**2 - 2 * overlaps + squared_size))
    if squared_distance <= max(noise, 0.0):
        return 1.0
    return float(noise / squared_distance)


N_PROBED_COLUMNS = 32  # their 496 pairs tell a mean squared correlation to within 7%
# Unseen rows that lie this many deviations farther out are rejected half again as often.
HARMFUL_SHIFT = 0.2


def is_whitened_on_itself(X: Matrix) -> bool:
    """Whether an earlier step has whitened these very rows, so well that unseen rows will differ.

    With n rows and p columns, the squared length of an unseen row is then larger by about the
    share p / n, where such lengths vary by the share ``sqrt(2 / p)``.
    """
    n_rows, n_columns = X.shape
    shift = n_columns / n_rows * math.sqrt(n_columns / 2)
    if not isinstance(X, np.ndarray) or shift < HARMFUL_SHIFT or n_columns < 8:
        return False
    columns = X[:, evenly(np.arange(n_columns), N_PROBED_COLUMNS)]
    deviations = columns.std(axis=0)
    if deviations.max() >= 2 * deviations.min():
        return False
    standard = (columns - columns.mean(axis=0)) / deviations
    correlations = np.einsum("ij,ik->jk", standard, standard) / n_rows
    between_columns = correlations[np.triu_indices(len(correlations), 1)]
    # Even independent columns have squared correlations of 1 / n on average.
    return bool(np.mean(between_columns**2) < 1 / (4 * n_rows))
