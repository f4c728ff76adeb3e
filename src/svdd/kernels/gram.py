"""The kernel matrix of a training set, as the solvers see it. It is never held whole."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from svdd.kernels.backends.base import Backend, ProfileBackend
from svdd.kernels.backends.cache import MIN_SECONDS_PER_VALUE, CachedBackend
from svdd.kernels.backends.chooser import kernel_backend
from svdd.kernels.bounds.float32 import Float32Backend
from svdd.kernels.bounds.jensen import Floor, could_pay, pays
from svdd.kernels.expansion import diagonal
from svdd.kernels.kernel import Kernel
from svdd.kernels.origins import trial_rows
from svdd.runtime.arrays import Floats, Indices, Matrix
from svdd.runtime.threads import take_rows

LARGEST_DIAGONAL = 1e250  # leaves room to multiply by coefficients and to add
MIN_FLOAT32_ROWS = 1500  # fewer would not repay the second look at the rows that matter
LARGEST_BLOCK_ERROR = 1e-3  # with more in its values, a block would misguide the solver's steps
# A quadratic form is summed in stripes. With 16, it computes only a 16th more than half the matrix,
# and each stripe has rows enough for many threads.
MAX_STRIPES = 16
MIN_STRIPE_ROWS = 384  # fewer would not repay packing the stripe's columns


@dataclass(frozen=True)
class Gram:
    """The symmetric matrix ``K`` among chosen rows of the training data."""

    kernel: Kernel
    backend: Backend
    index: Indices  # for each row of K, the number by which the back end knows it
    diagonal: Floats
    X: Matrix  # the rows that the back end reads

    @classmethod
    def of(cls, kernel: Kernel, X: Matrix, index: Indices) -> Self:
        """The Gram matrix of ``X[index]``."""
        if kernel.precomputed:
            diagonal_values = diagonal(kernel, X)[index]
        else:
            X = take_rows(X, index)  # so that no other row, nor their order, affects rounding
            index = np.arange(len(index))
            diagonal_values = diagonal(kernel, X)
        is_in_range = kernel.radial or np.abs(diagonal_values).max() < LARGEST_DIAGONAL
        if not is_in_range:
            raise ValueError(
                "The kernel overflows on this data. Standardise the columns, or lower its degree."
            )
        return cls(kernel, kernel_backend(kernel, X), index, diagonal_values, X)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def lengths(self) -> Floats:
        """Each row's length in feature space; ``|K[i, j]|`` is at most the product of two."""
        if self.kernel.radial:
            return np.ones(len(self))
        return np.sqrt(np.abs(self.diagonal))

    # Related matrices, which share the back end's rows

    def take(self, rows: Indices) -> Gram:
        """The Gram matrix of some of the rows."""
        return Gram(self.kernel, self.backend, self.index[rows], self.diagonal[rows], self.X)

    def twice(self) -> Gram:
        """The matrix in which all the rows are followed by themselves."""
        index = np.tile(self.index, 2)
        return RepeatingGram(self.kernel, self.backend, index, np.tile(self.diagonal, 2), self.X)

    def with_gamma(self, gamma: float) -> Self:
        """A radial kernel of another width, which reuses the stored rows and distances."""
        assert isinstance(self.backend, ProfileBackend)
        kernel = replace(self.kernel, gamma=gamma)
        return replace(self, kernel=kernel, backend=self.backend.with_profile(kernel.profile))

    def cached(self, megabytes: float) -> Self:
        """The same matrix with a cache, where its rows are wide enough for one to pay."""
        if not isinstance(self.backend, ProfileBackend):
            return self
        if self.backend.seconds_per_value <= MIN_SECONDS_PER_VALUE:
            return self
        cache = CachedBackend.empty(self.backend, self.index, megabytes)
        if self.float32 is None:  # then there is no cheaper way to get a value
            cache.expect_reuse()
        return replace(self, backend=cache, index=np.arange(len(self)))

    @property
    def uncached(self) -> Gram:
        """The same matrix without its cache, which only one thread may use."""
        if not isinstance(self.backend, CachedBackend):
            return self
        return replace(self, backend=self.backend.source, index=self.backend.index[self.index])

    def expect_reuse(self) -> None:
        """Tell the cache, if there is one, that the same rows will be needed many times."""
        if isinstance(self.backend, CachedBackend):
            self.backend.expect_reuse()

    # Exact values

    def block(self, rows: Indices, columns: Indices) -> Floats:
        """``K[rows][:, columns]``."""
        pack = self.backend.pack(self.index[columns])
        return self.backend.block(self.backend.own, self.index[rows], pack)

    def product(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        """``K[rows][:, columns] @ weights``."""
        if len(rows) == 0 or len(columns) == 0:
            return np.zeros(len(rows))
        pack = self.backend.pack(self.index[columns], weights)
        return self.backend.product(self.backend.own, self.index[rows], pack)

    def quadratic_form(self, columns: Indices, weights: Floats) -> float:
        """``weights @ K[columns][:, columns] @ weights``, from little more than half the values.

        Each stripe of rows meets its own columns, and the later ones twice for their mirror image.
        """
        height = max(len(columns) // MAX_STRIPES + 1, MIN_STRIPE_ROWS)
        total = 0.0
        for start in range(0, len(columns), height):
            stop = start + height
            counted = np.concatenate([weights[start:stop], 2 * weights[stop:]])
            sums = self.product(columns[start:stop], columns[start:], counted)
            total += np.sum(weights[start:stop] * sums)
        return float(total)

    # Cheaper values, with bounds

    @cached_property
    def float32(self) -> Float32Backend | None:
        """The back end in float32, if it has one that pays."""
        if len(self) < MIN_FLOAT32_ROWS:
            return None
        return Float32Backend.of(self.backend, self.index)

    def estimate(self, rows: Indices, columns: Indices, weights: Floats) -> tuple[Floats, Floats]:
        """`product` in float32 where that is of use, and a bound on each row's error."""
        mass = np.abs(weights).sum()
        if self.float32 is None or len(rows) == 0 or not mass > 0:
            return self.product(rows, columns, weights), np.zeros(len(rows))
        backend = self.float32.backend
        errors = self.float32_errors(rows)
        pack = backend.pack(self.index[columns], weights / mass)  # within the range of float32
        sums = backend.product(backend.own, self.index[rows], pack)
        unbounded = np.isinf(errors).nonzero()[0]
        if len(unbounded):
            sums[unbounded] = self.product(rows[unbounded], columns, weights) / mass
            errors[unbounded] = 0.0
        return mass * sums, mass * errors

    def estimate_block(self, rows: Indices) -> Floats:
        """``K[rows][:, rows]``, in float32 if that is close enough to guide a search."""
        if self.float32 is None or self.float32_errors(rows).max() > LARGEST_BLOCK_ERROR:
            return self.block(rows, rows)
        backend = self.float32.backend
        index = self.index[rows]
        return backend.block(backend.own, index, backend.pack(index))

    def float32_errors(self, rows: Indices) -> Floats:
        """The bound on each row's error in float32, for weights whose sizes add up to 1."""
        assert self.float32 is not None
        errors = self._known_errors[rows].astype(np.float64)
        unknown = (errors == 0).nonzero()[0]
        if len(unknown):
            new_rows = rows[unknown]
            table = self.float32.backend.own
            self._known_errors[new_rows] = self.float32.errors(table, self.index[new_rows])
            errors[unknown] = self._known_errors[new_rows]
        return errors

    @cached_property
    def _known_errors(self) -> np.ndarray:
        """Each is 0 until it is needed, since most rows of a large sphere never get a sum."""
        return np.zeros(len(self), np.float32)

    def floor(
        self, rows: Indices, columns: Indices, weights: Floats, level: float, linear: Floats
    ) -> Callable[[Indices], Floats] | None:
        """A lower bound on `product` for any rows, or None if it would not pay on these.

        It pays where it shows that ``linear`` plus the product is above ``level``.
        """
        if self.float32 is None:
            return None
        X = self.X
        uncached = self.uncached
        index = uncached.index
        assert isinstance(uncached.backend, ProfileBackend)
        if not could_pay(weights, X.shape[1], len(rows), uncached.backend.seconds_per_value):
            return None
        trial = rows[trial_rows(len(rows))]
        floor = Floor(take_rows(X, index[columns]), weights, self.kernel.gamma, X[index[trial]])
        if not pays(floor, X, index[trial], level - linear[trial]):
            return None
        return lambda any_rows: floor(X, index[any_rows])


class RepeatingGram(Gram):
    """A matrix in which some rows are the same, so that their sums are taken once."""

    def product(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        distinct, places = self._distinct(rows)
        return super().product(distinct, columns, weights)[places]

    def estimate(self, rows: Indices, columns: Indices, weights: Floats) -> tuple[Floats, Floats]:
        distinct, places = self._distinct(rows)
        sums, errors = super().estimate(distinct, columns, weights)
        return sums[places], errors[places]

    def _distinct(self, rows: Indices) -> tuple[Indices, Indices]:
        """One copy of each of ``rows``, and each row's place among those. It needs no sort."""
        index = self.index[rows]
        positions = np.arange(len(rows))
        # All the copies of a row write their position to one cell, and the last one stays.
        last_position = np.empty(len(self), np.intp)
        last_position[index] = positions
        kept_copy = last_position[index]
        is_kept = kept_copy == positions
        place_among_kept = np.cumsum(is_kept) - 1
        return rows[is_kept], place_among_kept[kept_copy]
