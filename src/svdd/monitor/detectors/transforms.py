"""The linear transforms after which a detector compares rows by distance."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg
from scipy.optimize import isotonic_regression

from svdd.inputs.numbers import LARGEST_VALUE
from svdd.kernels.linear_map import LinearMap
from svdd.runtime.arrays import Floats
from svdd.runtime.blas import serial_blas
from svdd.runtime.plain import Plain

LEAST_VARIANCE = 1e-4  # of any direction, so that rounded readings raise no alarm
MAX_ROWS = 10_000  # enough to measure a covariance


class Transform(Plain):
    """An affine map."""

    mean: Floats

    def apply(self, X: Floats) -> Floats:
        Z = self.linear(X - self.mean)
        # Bounded, its squares cannot overflow. `np.clip` is slower on a single row.
        np.maximum(Z, -LARGEST_VALUE, out=Z)
        return np.minimum(Z, LARGEST_VALUE, out=Z)

    def linear(self, centred: Floats) -> Floats:
        raise NotImplementedError

    def contributions(self, residuals: Floats) -> Floats:
        """How much of each squared residual r a change in each column alone could remove.

        If the column moves a row along a, that is (a . r)**2 / (a . a).
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Whitening(Transform, tag="whitening"):
    """``s * base_gains + (s @ components.T * gains) @ components``, for the standardised ``s``."""

    mean: Floats
    scale: Floats
    components: Floats
    gains: Floats
    base_gains: Floats

    @classmethod
    def by_column(cls, mean: Floats, scale: Floats) -> Self:
        """Standardising alone."""
        return cls(mean, scale, np.empty((0, len(mean))), np.empty(0), np.ones(len(mean)))

    @classmethod
    def learn(cls, X: Floats, dither: Floats) -> Self:
        """Bring every direction to unit variance, after adding noise of deviation ``dither``."""
        mean = X[0] + (X - X[0]).mean(axis=0)  # exact for a constant column
        scale = np.hypot((X - mean).std(axis=0), dither)
        standard = (X - mean) / scale
        noise = (dither / scale) ** 2
        with serial_blas():
            variances = _held_out_variances(standard, noise)
            axes = _principal_axes(standard, noise, rank=len(variances) - 1)
        gains = (variances + LEAST_VARIANCE) ** -0.5
        other_gain = gains[-1]
        return cls(mean, scale, axes, gains[:-1] - other_gain, np.full(len(mean), other_gain))

    def magnifying(self) -> Self:
        """The same, but no direction shrinks. So small shifts in related columns still add up."""
        base = max(self.base_gains[0], 1.0)
        gains = np.maximum(self.gains + self.base_gains[0], 1.0) - base
        return replace(self, gains=gains, base_gains=np.full(len(self.mean), base))

    def linear(self, centred: Floats) -> Floats:
        return self.stretch(centred / self.scale)

    def stretch(self, standard: Floats) -> Floats:
        """The map's symmetric part, which follows standardising."""
        if len(self.gains) == 0:
            return standard * self.base_gains
        if len(self._maps) == 1:
            return self._maps[0](standard)
        to_components, back = self._maps
        return standard * self.base_gains + back(to_components(standard))

    def contributions(self, residuals: Floats) -> Floats:
        loadings = self.components**2
        base = self.base_gains
        squared_lengths = self.gains**2 @ loadings + base * (base + 2 * self.gains @ loadings)
        return self.stretch(residuals) ** 2 / squared_lengths

    @cached_property
    def matrix(self) -> Floats:
        """`stretch` as a square matrix."""
        with serial_blas():
            return np.diag(self.base_gains) + (self.components.T * self.gains) @ self.components

    @cached_property
    def precision(self) -> Floats:
        """The inverse of the standardised rows' covariance."""
        return self.stretch(self.matrix)

    @cached_property
    def _maps(self) -> list[LinearMap]:
        """One square product or two thin ones, whichever has fewer terms."""
        if 2 * len(self.gains) >= len(self.mean):
            return [LinearMap(self.matrix)]
        return [LinearMap(self.components), LinearMap(self.components.T * self.gains)]


def _held_out_variances(standard: Floats, noise: Floats) -> Floats:
    """The variance along each principal axis, and last, along every direction that they miss.

    Rows vary too little along their own least axes, and not at all if there are more columns than
    rows. So each half of the rows is measured along the other half's axes, and that gives the
    variance for the axis of the same rank.
    """
    n_rows, n_columns = standard.shape
    is_odd_tenth = np.arange(n_rows) * 10 // n_rows % 2 == 1  # so both halves span the history
    halves = (standard[is_odd_tenth], standard[~is_odd_tenth])
    if not is_odd_tenth.any():
        halves = (standard, standard)
    rank = min(n_columns, *map(len, halves))
    n_missed = n_columns - rank

    estimates = []
    for fitted, held_out in halves, halves[::-1]:
        axes = _principal_axes(fitted, noise, rank)
        along = ((held_out @ axes.T) ** 2).mean(axis=0) + axes**2 @ noise
        total = (held_out**2).sum() / len(held_out) + noise.sum()
        missed = (total - along.sum()) / n_missed if n_missed else along[-1]
        estimates.append([*along, missed])

    counts = np.append(np.ones(rank), max(n_missed, 1e-9))  # the weights must be positive
    falling = isotonic_regression(np.mean(estimates, axis=0), weights=counts, increasing=False)
    return np.maximum(falling.x, 0.0)


def _principal_axes(centred: Floats, noise: Floats, rank: int) -> Floats:
    """The leading ones, from the smaller of the two square matrices."""
    n_rows, n_columns = centred.shape
    if n_columns > 2 * n_rows:
        return linalg.svd(centred, full_matrices=False)[2][:rank]
    _, axes = linalg.eigh(centred.T @ centred + np.diag(n_rows * noise), driver="evd")
    return np.ascontiguousarray(axes.T[::-1][:rank])


@dataclass(frozen=True)
class Projection(Transform, tag="projection"):
    """``(X - mean) @ matrix.T``. Only the first ``n_blamed`` columns can be to blame."""

    mean: Floats
    matrix: Floats
    n_blamed: int

    def linear(self, centred: Floats) -> Floats:
        return self._map(centred)

    def contributions(self, residuals: Floats) -> Floats:
        return self._along_columns(residuals) ** 2

    @cached_property
    def _map(self) -> LinearMap:
        return LinearMap(self.matrix)

    @cached_property
    def _along_columns(self) -> LinearMap:
        directions = self.matrix.T.copy()
        directions[self.n_blamed :] = 0.0
        return LinearMap(unit_rows(directions))


def unit_rows(directions: Floats) -> Floats:
    lengths = np.linalg.norm(directions, axis=1, keepdims=True)
    return directions / np.where(lengths > 0, lengths, 1.0)
