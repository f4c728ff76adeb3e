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
LARGEST_BLOCK_ERROR = 1e-3
MAX_STRIPES, MIN_STRIPE = 16, 384  # into which a symmetric block is cut


@dataclass(frozen=True)
class Gram:
    """The symmetric matrix ``K`` among chosen rows of the training data."""

    kernel: Kernel
    backend: Backend
    index: Indices
    diagonal: Floats
    X: Matrix  # the rows that the back end reads

    @classmethod
    def of(cls, kernel: Kernel, X: Matrix, index: Indices) -> Self:
        """The Gram matrix of ``X[index]``."""
        if not kernel.precomputed:  # so that no other row, nor their order, affects rounding
            X, index = take_rows(X, index), np.arange(len(index))
        values = diagonal(kernel, X)[index if kernel.precomputed else ...]
        if not kernel.radial and not np.abs(values).max() < LARGEST_DIAGONAL:
            raise ValueError(
                "The kernel overflows on this data. Standardise the columns, or lower its degree."
            )
        return cls(kernel, kernel_backend(kernel, X), index, values, X)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def lengths(self) -> Floats:
        """Each row's length in feature space; ``|K[i, j]|`` is at most the product of two."""
        if self.kernel.radial:
            return np.ones(len(self))
        return np.sqrt(np.abs(self.diagonal))

    def take(self, rows: Indices) -> Gram:
        """The Gram matrix of some of the rows."""
        return Gram(self.kernel, self.backend, self.index[rows], self.diagonal[rows], self.X)

    def twice(self) -> Gram:
        """The matrix in which all the rows are followed by themselves."""
        return RepeatingGram(**vars(self.take(np.tile(np.arange(len(self)), 2))))

    def with_gamma(self, gamma: float) -> Self:
        """A radial kernel of another width, which reuses the stored rows and distances."""
        assert isinstance(self.backend, ProfileBackend)
        kernel = replace(self.kernel, gamma=gamma)
        return replace(self, kernel=kernel, backend=self.backend.with_profile(kernel.profile))

    def cached(self, megabytes: float) -> Self:
        """The same matrix with a cache, where its rows are wide enough for one to pay."""
        backend = self.backend
        if (
            isinstance(backend, ProfileBackend)
            and backend.seconds_per_value > MIN_SECONDS_PER_VALUE
        ):
            cache = CachedBackend.empty(backend, self.index, megabytes)
            if self.float32 is None:
                cache.expect_reuse()
            return replace(self, backend=cache, index=np.arange(len(self)))
        return self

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

    def block(self, rows: Indices, columns: Indices) -> Floats:
        """``K[rows][:, columns]``."""
        backend = self.backend
        return backend.block(backend.own, self.index[rows], backend.pack(self.index[columns]))

    def product(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        """``K[rows][:, columns] @ weights``."""
        if len(rows) == 0 or len(columns) == 0:
            return np.zeros(len(rows))
        pack = self.backend.pack(self.index[columns], weights)
        return self.backend.product(self.backend.own, self.index[rows], pack)

    def estimate(self, rows: Indices, columns: Indices, weights: Floats) -> tuple[Floats, Floats]:
        """`product` in float32 where that is of use, and a bound on each row's error."""
        mass = np.abs(weights).sum()
        if self.float32 is None or len(rows) == 0 or not mass > 0:
            return self.product(rows, columns, weights), np.zeros(len(rows))
        backend, errors = self.float32.backend, self.float32_errors(rows)
        pack = backend.pack(self.index[columns], weights / mass)
        sums = backend.product(backend.own, self.index[rows], pack)
        if len(far := np.isinf(errors).nonzero()[0]):
            sums[far], errors[far] = self.product(rows[far], columns, weights) / mass, 0.0
        return mass * sums, mass * errors

    def quadratic_form(self, columns: Indices, weights: Floats) -> float:
        """``weights @ K[columns][:, columns] @ weights``, from little more than half the values."""
        size, total = max(len(columns) // MAX_STRIPES + 1, MIN_STRIPE), 0.0
        for start in range(0, len(columns), size):
            own, later = weights[start : start + size], weights[start + size :]
            doubled = np.concatenate([own, 2 * later])
            total += np.sum(own * self.product(columns[start:][:size], columns[start:], doubled))
        return float(total)

    def floor(
        self, rows: Indices, columns: Indices, weights: Floats, level: float, linear: Floats
    ) -> Callable[[Indices], Floats] | None:
        """A lower bound on `product` for any rows, or None if it would not pay on these.

        It pays where it shows that ``linear`` plus the product is above ``level``.
        """
        if self.float32 is None:
            return None
        plain, X, trial = self.uncached, self.X, rows[trial_rows(len(rows))]
        source, index = plain.backend, plain.index
        assert isinstance(source, ProfileBackend)
        if not could_pay(weights, X.shape[1], len(rows), source.seconds_per_value):
            return None
        floor = Floor(take_rows(X, index[columns]), weights, self.kernel.gamma, X[index[trial]])
        if not pays(floor, X, index[trial], level - linear[trial]):
            return None
        return lambda rows: floor(X, index[rows])

    def estimate_block(self, rows: Indices) -> Floats:
        """``K[rows][:, rows]``, in float32 if that is close enough to guide a search."""
        if self.float32 is None or self.float32_errors(rows).max() > LARGEST_BLOCK_ERROR:
            return self.block(rows, rows)
        backend, index = self.float32.backend, self.index[rows]
        return backend.block(backend.own, index, backend.pack(index))

    @cached_property
    def float32(self) -> Float32Backend | None:
        return (
            Float32Backend.of(self.backend, self.index) if len(self) >= MIN_FLOAT32_ROWS else None
        )

    def float32_errors(self, rows: Indices) -> Floats:
        """The bound on each row's error in float32, for weights whose sizes add up to 1."""
        assert self.float32 is not None
        errors = self._known_errors[rows].astype(np.float64)
        if len(new := (errors == 0).nonzero()[0]):
            found = self.float32.errors(self.float32.backend.own, self.index[rows[new]])
            self._known_errors[rows[new]] = errors[new] = found.astype(np.float32)
        return errors

    @cached_property
    def _known_errors(self) -> np.ndarray:
        """0 until it is needed, since most rows of a large sphere never get a sum."""
        return np.zeros(len(self), np.float32)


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
        """One copy of each of ``rows``, and each row's place among those."""
        index, places = self.index[rows], np.empty(len(self), np.intp)
        places[index] = np.arange(len(rows))
        is_kept = places[index] == np.arange(len(rows))
        return rows[is_kept], (np.cumsum(is_kept) - 1)[places[index]]
