"""The linear maps through which a sphere looks at rows."""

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

FLOOR = 1e-4  # the least variance of any direction, so that rounded readings raise no alarm
MAX_ROWS = 10_000  # enough to measure a covariance


class Lens(Plain):
    """An affine map."""

    mean: Floats

    def apply(self, X: Floats) -> Floats:
        Z = self.linear(X - self.mean)
        return np.minimum(np.maximum(Z, -LARGEST_VALUE, out=Z), LARGEST_VALUE, out=Z)

    def linear(self, centred: Floats) -> Floats:
        raise NotImplementedError

    def blame(self, residuals: Floats) -> Floats:
        """How much of each squared residual r a change in each column alone could remove.

        If the column moves a row along a, that is (a . r)**2 / (a . a).
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Whitening(Lens, tag="whitening"):
    """``s * base_gains + (s @ components.T * gains) @ components``, for the standardised ``s``."""

    mean: Floats
    scale: Floats
    components: Floats
    gains: Floats
    base_gains: Floats

    @classmethod
    def by_column(cls, mean: Floats, scale: Floats) -> Self:
        return cls(mean, scale, np.empty((0, len(mean))), np.empty(0), np.ones(len(mean)))

    @classmethod
    def learn(cls, X: Floats, dither: Floats, floor: float = FLOOR) -> Self:
        """Bring every direction to unit variance, after adding noise of deviation ``dither``.

        Rows vary too little along their own least directions, and not at all if there are more
        columns than rows. So each half of the rows is measured along the other half's directions,
        and that gives the variance for the direction of the same rank.
        """
        mean = X[0] + (X - X[0]).mean(axis=0)
        scale = np.hypot((X - mean).std(axis=0), dither)
        Z, noise, (n_rows, n_columns) = (X - mean) / scale, (dither / scale) ** 2, X.shape
        is_odd = np.arange(n_rows) * 10 // n_rows % 2 == 1  # tenths, so both span the history
        halves = (Z[is_odd], Z[~is_odd]) if is_odd.any() else (Z, Z)
        rank, shown = min(n_columns, *map(len, halves)), []
        with serial_blas():
            for fitted, held in halves, halves[::-1]:
                axes = _axes(fitted, noise, rank)
                along = ((held @ axes.T) ** 2).mean(axis=0) + axes**2 @ noise
                rest = (held**2).sum() / len(held) + noise.sum() - along.sum()
                # The last entry stands for all the directions that the rows do not span.
                shown.append([*along, rest / (n_columns - rank) if rank < n_columns else along[-1]])
            axes = _axes(Z, noise, rank)
        counts = np.append(np.ones(rank), max(n_columns - rank, 1e-9))
        variances = isotonic_regression(np.mean(shown, axis=0), weights=counts, increasing=False).x
        gains = (np.maximum(variances, 0.0) + floor) ** -0.5
        return cls(mean, scale, axes, gains[:-1] - gains[-1], np.full(n_columns, gains[-1]))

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
        return standard * self.base_gains + self._maps[1](self._maps[0](standard))

    def blame(self, residuals: Floats) -> Floats:
        along, base = self.components**2, self.base_gains
        squares = (self.gains**2) @ along + base * (base + 2 * self.gains @ along)
        return self.stretch(residuals) ** 2 / squares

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
        if 2 * len(self.gains) >= len(self.mean):
            return [LinearMap(self.matrix)]
        return [LinearMap(self.components), LinearMap(self.components.T * self.gains)]


def _axes(centred: Floats, noise: Floats, rank: int) -> Floats:
    """The leading principal directions, from the smaller of the two square matrices."""
    n_rows, n_columns = centred.shape
    if n_columns <= 2 * n_rows:
        directions = linalg.eigh(centred.T @ centred + np.diag(n_rows * noise), driver="evd")[1]
        return np.ascontiguousarray(directions.T[::-1][:rank])
    return linalg.svd(centred, full_matrices=False)[2][:rank]


@dataclass(frozen=True)
class Projection(Lens, tag="projection"):
    """``(X - mean) @ matrix.T``. Only the first ``n_blamed`` columns can be to blame."""

    mean: Floats
    matrix: Floats
    n_blamed: int

    def linear(self, centred: Floats) -> Floats:
        return self._map(centred)

    def blame(self, residuals: Floats) -> Floats:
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
