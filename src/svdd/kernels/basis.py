"""A kernel against fixed rows z[j], which are packed once and then score any number of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from svdd.inputs.merging import MergedRows, merge_rows
from svdd.inputs.numbers import as_matrix
from svdd.inputs.structure import as_csr
from svdd.kernels.backends.base import Backend
from svdd.kernels.backends.chooser import kernel_backend
from svdd.kernels.backends.dense import DenseBackend
from svdd.kernels.bounds.float32 import Float32Backend
from svdd.kernels.kernel import Kernel
from svdd.kernels.origins import trial_rows
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix
from svdd.runtime.threads import take_rows

MIN_MERGED_VECTORS = 256
# Float32 pays for a batch this large, if it settles this share of a few of its rows.
MIN_FLOAT32_BATCH, MIN_FLOAT32_VALUES, MIN_SETTLED_SHARE = 256, 500_000, 0.6


@dataclass(frozen=True)
class Basis:
    """The functions ``k(x, z[j])``."""

    kernel: Kernel
    vectors: Matrix  # the rows z[j]; none for a precomputed kernel
    positions: Indices | None = None  # for a precomputed kernel, their columns in its input

    @classmethod
    def among(cls, kernel: Kernel, X: Matrix, rows: Indices) -> Basis:
        """A copy of some training rows."""
        if kernel.precomputed:
            return cls(kernel, np.empty((0, 0)), rows)
        return cls(kernel, take_rows(X, rows))

    @classmethod
    def checked(cls, kernel: Kernel, vectors: Matrix, positions: ArrayLike) -> Basis:
        """A basis from an estimator's attributes, which anyone may have changed."""
        if kernel.precomputed:
            return cls(kernel, np.empty((0, 0)), np.array(positions, np.intp).ravel())
        if callable(kernel.function) or vectors.shape[0] == 0:
            return cls(kernel, vectors)
        if kernel.origin is not None and kernel.origin.shape[-1] != vectors.shape[-1]:
            raise ValueError("The model is damaged: its support vectors lack some columns.")
        return cls(
            kernel, as_matrix(vectors if isinstance(vectors, np.ndarray) else as_csr(vectors))
        )

    def __len__(self) -> int:
        return self.vectors.shape[0] if self.positions is None else len(self.positions)

    def take(self, rows: Indices | Mask) -> Basis:
        if self.positions is None:
            return Basis(self.kernel, self.vectors[rows])
        return Basis(self.kernel, self.vectors, self.positions[rows])

    def repeats(self, labels: Indices | Mask) -> MergedRows | None:
        """The vectors that are equal and have one label, if merging them would save time."""
        if len(self) < MIN_MERGED_VECTORS or self.positions is not None:
            return None
        merged = merge_rows(self.vectors, labels.astype(np.intp), np.ones(len(self)))
        return merged if len(merged.index) < len(self) else None

    @cached_property
    def backend(self) -> Backend:
        return kernel_backend(self.kernel, self.vectors)

    @cached_property
    def columns(self) -> Indices:
        return np.arange(len(self)) if self.positions is None else self.positions

    @property
    def row_width(self) -> int:
        """How many values a row takes while it is scored, even if it came sparse."""
        return self.vectors.shape[1] if len(self) and isinstance(self.backend, DenseBackend) else 1

    def check(self, X: Matrix) -> None:
        """The compiled loops trust the shapes, so rows that do not fit stop here."""
        if self.positions is not None:
            fits = self.positions.min(initial=0) >= 0 and self.positions.max(initial=0) < X.shape[1]
        else:
            fits = callable(self.kernel.function) or X.shape[1:] == self.vectors.shape[1:]
        if not fits:
            raise ValueError("The model is damaged: its support vectors do not match its columns.")

    def read(self, X: Matrix) -> tuple[object, Indices]:
        """A table of ``X``, and all its rows."""
        self.check(X)
        return self.backend.read(X), np.arange(X.shape[0])

    def values(self, X: Matrix) -> Floats:
        """``k(x, z[j])`` for each row ``x`` and each ``j``."""
        return self.block(*self.read(X))

    def settle(
        self,
        X: Matrix,
        roughly: Callable[[object, Indices], tuple[np.ndarray, Floats]],
        exactly: Callable[[object, Indices], np.ndarray],
        is_steady: bool = False,
    ) -> np.ndarray:
        """The results of ``exactly``, or those of ``roughly`` where float32 cannot have misled it.

        Both take a table and some of its rows. ``roughly`` also returns each row's slack: how far
        its kernel values could be off without changing what is decided. Unless it ``is_steady``,
        the choice between them also depends on the batch.
        """
        table, rows = self.read(X)
        is_small = len(rows) < MIN_FLOAT32_BATCH or len(rows) * len(self) < MIN_FLOAT32_VALUES
        if (is_small and not is_steady) or self.float32 is None:
            return exactly(table, rows)
        errors, trial = self.float32.errors(table, rows), rows[trial_rows(len(rows))]
        if not is_steady and np.mean(roughly(table, trial)[1] > errors[trial]) < MIN_SETTLED_SHARE:
            return exactly(table, rows)
        results, slack = roughly(table, rows)
        if len(unsure := np.flatnonzero(~(slack > errors))):
            results[unsure] = exactly(table, unsure)
        return results

    def block(self, table: object, rows: Indices) -> Floats:
        return self.backend.block(table, rows, self._pack)

    def float32_block(self, table: object, rows: Indices) -> Floats:
        assert self.float32 is not None
        return self.float32.backend.block(table, rows, self._rough_pack)

    @cached_property
    def float32(self) -> Float32Backend | None:
        """However far out the vectors lie, since the bound depends on the scored rows alone."""
        return (
            Float32Backend.of(self.backend, self.columns, np.inf)
            if len(self) and self.positions is None
            else None
        )

    @cached_property
    def _pack(self) -> object:
        return self.backend.pack(self.columns)

    @cached_property
    def _rough_pack(self) -> object:
        assert self.float32 is not None
        return self.float32.backend.pack(self.columns)
