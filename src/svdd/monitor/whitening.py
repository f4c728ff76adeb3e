"""Linear maps that bring rows to unit variance, in each column or in every direction.

The variance that training rows show along their own principal directions is too small where it is
smallest, and nil if there are more columns than rows. So each direction is scaled by what held-out
rows show along the direction of the same rank.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg
from scipy.optimize import isotonic_regression
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from svdd.base import Estimator
from svdd.inputs.containers import as_rows
from svdd.inputs.header import Header
from svdd.inputs.numbers import LARGEST_VALUE, as_matrix
from svdd.kernels.linear_map import LinearMap
from svdd.monitor.folds import Fold, contiguous_folds, folds_of
from svdd.monitor.neighbours import thin
from svdd.monitor.states import JUMP_UNITS, States
from svdd.runtime.arrays import Column, Data, Floats, Matrix
from svdd.runtime.blas import serial_blas
from svdd.runtime.plain import Plain

FLOOR = 1e-4  # the least variance of any direction, so that rounded readings raise no alarm
MAX_ROWS = 50_000  # enough to measure a covariance


@dataclass(frozen=True)
class Whitening(Plain):
    """``s * base_gains + (s @ components.T * gains) @ components``, for the standardised ``s``."""

    mean: Floats
    scale: Floats
    components: Floats
    gains: Floats
    base_gains: Floats

    @classmethod
    def by_column(cls, mean: Floats, scale: Floats) -> Self:
        return cls(mean, scale, np.empty((0, len(mean))), np.empty(0), np.ones(len(mean)))

    def apply(self, X: Floats) -> Floats:
        white = self.stretch((X - self.mean) / self.scale)
        return np.minimum(np.maximum(white, -LARGEST_VALUE, out=white), LARGEST_VALUE, out=white)

    def stretch(self, standard: Floats) -> Floats:
        """The map's symmetric part, which follows standardising."""
        if len(self.gains) == 0:
            return standard * self.base_gains
        if len(self._maps) == 1:
            return self._maps[0](standard)
        return standard * self.base_gains + self._maps[1](self._maps[0](standard))

    def blame(self, residuals: Floats) -> Floats:
        """How much of each squared residual a change in each column alone could remove.

        If the column moves a row along a, that is (a . r)**2 / (a . a).
        """
        along = self.components**2
        squares = (self.gains**2) @ along + self.base_gains * (
            self.base_gains + 2 * self.gains @ along
        )
        return self.stretch(residuals) ** 2 / squares

    @cached_property
    def matrix(self) -> Floats:
        """`stretch` as a square matrix."""
        with serial_blas():
            return np.diag(self.base_gains) + (self.components.T * self.gains) @ self.components

    @cached_property
    def _maps(self) -> list[LinearMap]:
        if 2 * len(self.gains) >= len(self.mean):
            return [LinearMap(self.matrix)]
        return [LinearMap(self.components), LinearMap(self.components.T * self.gains)]


def learn_whitenings(
    X: Floats, scale: Floats, folds: Sequence[Fold], least_variance: float = FLOOR
) -> list[Whitening]:
    """One whitening for all rows, and then one for each fold's training rows, with equal gains.

    A column that varies by less than its ``scale``, as a rare switch does, is taken to have
    independent noise that makes up the difference. Its jumps are then not magnified.
    """
    everything = thin(np.arange(len(X)), MAX_ROWS)
    noise = np.maximum(1 - (X[everything] / scale - X[0] / scale).var(axis=0), 0.0)
    noise[noise < 1e-2] = 0.0  # mere sampling error
    standards = learn_standards(X, scale, folds, np.std)
    stretches = learn_stretches([s.apply for s in standards], X, folds, noise, least_variance)
    pairs = zip(standards, stretches, strict=True)
    return [
        replace(stretch, mean=standard.mean, scale=standard.scale) for standard, stretch in pairs
    ]


def learn_stretches(
    centrings: Sequence[Callable[[Floats], Floats]],
    X: Floats,
    folds: Sequence[Fold],
    noise: Floats,
    least_variance: float = FLOOR,
) -> list[Whitening]:
    """Whiten what the first of ``centrings`` makes of all rows, and each other of a fold's."""
    parts = [thin(rows, MAX_ROWS) for rows in (np.arange(len(X)), *(fold.train for fold in folds))]
    n_columns, shown = len(noise), []
    rank = min(n_columns, min(map(len, parts)) - 1)
    with serial_blas():
        axes = [
            _axes(centre(X[rows]), noise, rank)
            for centre, rows in zip(centrings, parts, strict=True)
        ]
        for fold, centre, directions in zip(folds, centrings[1:], axes[1:], strict=True):
            held = centre(X[thin(fold.test, MAX_ROWS)])
            along = ((held @ directions.T) ** 2).mean(axis=0) + directions**2 @ noise
            rest = (held**2).sum() / len(held) + noise.sum() - along.sum()
            shown.append(
                np.append(along, rest / (n_columns - rank) if rank < n_columns else along[-1])
            )
    # The median passes over a fold that alone holds some rare event. The last entry stands for
    # all the directions that the rows do not span.
    counts = np.append(np.ones(rank), max(n_columns - rank, 1e-9))
    variances = isotonic_regression(np.median(shown, axis=0), weights=counts, increasing=False).x
    gains = (np.maximum(variances, 0.0) + least_variance) ** -0.5
    unmoved, base_gains = (np.zeros(n_columns), np.ones(n_columns)), np.full(n_columns, gains[-1])
    return [
        Whitening(*unmoved, directions, gains[:-1] - gains[-1], base_gains) for directions in axes
    ]


def learn_standards(
    X: Floats, scale: Floats, folds: Sequence[Fold], measure: Callable[..., Floats]
) -> list[Whitening]:
    """A centring and scaling for all rows, and then one for each fold's training rows.

    Where ``scale`` is the rows' own ``measure``, a fold uses its own too, within a factor of two.
    A column that moves in the held-out rows alone then does not score as a broken one.
    """
    parts = [np.arange(len(X)), *(fold.train for fold in folds)]
    samples = ((X[thin(rows, MAX_ROWS)] - X[0]) / scale for rows in parts)
    means, sizes = zip(*((Z.mean(axis=0), measure(Z, axis=0)) for Z in samples), strict=True)
    is_measured = np.abs(sizes[0] - 1) < 0.1
    ratios = (
        np.divide(size, sizes[0], np.ones(len(scale)), where=is_measured & (size > 0))
        for size in sizes
    )
    return [
        Whitening.by_column(X[0] + mean * scale, scale * np.clip(ratio, 0.5, 2.0))
        for mean, ratio in zip(means, ratios, strict=True)
    ]


def _axes(centred: Floats, noise: Floats, rank: int) -> Floats:
    """The leading principal directions, from the smaller of the two square matrices."""
    n_rows, n_columns = centred.shape
    if n_columns <= 2 * n_rows:
        directions = linalg.eigh(centred.T @ centred + np.diag(n_rows * noise), driver="evd")[1]
        return np.ascontiguousarray(directions.T[::-1][:rank])
    return linalg.svd(centred, full_matrices=False)[2][:rank]


def standard_scales(values: Floats, states: States) -> Floats:
    """Each column's standard deviation, but enough that no change of state counts for too much."""
    deviations = np.sqrt(np.nanvar(values - np.fmax.reduce(values, axis=0), axis=0))
    return np.where(
        states.varies, np.maximum(deviations, states.jumps / JUMP_UNITS), states.units[0]
    )


class Whitener(OneToOneFeatureMixin, TransformerMixin, Estimator[Whitening]):
    """Standardise the columns and remove their correlations, as a monitor does to see relations.

    No direction is dropped. One in which the training rows never moved is magnified, up to a
    limit: a constant sensor that moves, or a balance that breaks, is what a monitor must see.

    Attributes
    ----------
    mean_, scale_ : ndarray of shape (n_features,)
        What standardising subtracts, and divides by.
    components_ : ndarray of shape (n_components, n_features)
        The principal directions of the standardised rows.
    gains_ : ndarray of shape (n_components,)
        What each of them is multiplied by, beyond ``base_gains_``.
    base_gains_ : ndarray of shape (n_features,)
        What each standardised column is multiplied by.
    """

    def fit(self, X: Data, y: Column = None) -> Self:
        """Learn the means, scales and correlations."""
        with self._all_or_nothing():
            rows = as_rows(X)
            values = _refuse_sparse(as_matrix(rows))
            scale = standard_scales(values, States.learn(values))
            model = learn_whitenings(values, scale, folds_of(contiguous_folds(len(values))))[0]
            Header.of(type(self), rows).publish(self)
            self.mean_, self.scale_, self.components_ = model.mean, model.scale, model.components
            self.gains_, self.base_gains_ = model.gains, model.base_gains
        return self

    def transform(self, X: Data) -> Floats:
        """Return the whitened rows."""
        return self.model_.apply(_refuse_sparse(self._header.read(as_rows(X))))

    def _build_model(self) -> Whitening:
        return Whitening(self.mean_, self.scale_, self.components_, self.gains_, self.base_gains_)


def _refuse_sparse(X: Matrix) -> Floats:
    if not isinstance(X, np.ndarray):
        raise TypeError("Whitening would make sparse input dense. Pass X.toarray().")
    return X
