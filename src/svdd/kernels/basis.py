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

MIN_MERGED_VECTORS = 256  # among fewer, looking for copies takes longer than scoring them
MIN_FLOAT32_VALUES = 500_000  # in a batch; with fewer, trying float32 costs more than it saves
MIN_SETTLED_SHARE = 0.6  # float32 takes under half the time, so it pays if it settles this share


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
        if not isinstance(vectors, np.ndarray):
            vectors = as_csr(vectors)
        return cls(kernel, as_matrix(vectors))

    def __len__(self) -> int:
        return self.vectors.shape[0] if self.positions is None else len(self.positions)

    def take(self, rows: Indices | Mask) -> Basis:
        """The basis of some of the vectors."""
        if self.positions is None:
            return Basis(self.kernel, self.vectors[rows])
        return Basis(self.kernel, self.vectors, self.positions[rows])

    def repeats(self, labels: Indices | Mask) -> MergedRows | None:
        """The vectors that are equal and have one label, if merging them would save time."""
        if len(self) < MIN_MERGED_VECTORS or self.positions is not None:
            return None
        merged = merge_rows(self.vectors, labels.astype(np.intp), np.ones(len(self)))
        has_copies = len(merged.index) < len(self)
        return merged if has_copies else None

    @cached_property
    def backend(self) -> Backend:
        return kernel_backend(self.kernel, self.vectors)

    @cached_property
    def float32(self) -> Float32Backend | None:
        """The back end in float32, if there is one."""
        if len(self) == 0 or self.positions is not None:
            return None
        # The vectors may lie however far out, since the bound depends on the scored rows alone.
        return Float32Backend.of(self.backend, self.columns, largest_square=np.inf)

    @cached_property
    def columns(self) -> Indices:
        """The numbers by which the back end knows the vectors."""
        return np.arange(len(self)) if self.positions is None else self.positions

    @property
    def row_width(self) -> int:
        """How many values a row takes while it is scored, even if it came sparse."""
        if len(self) and isinstance(self.backend, DenseBackend):
            return self.vectors.shape[1]
        return 1

    def check(self, X: Matrix) -> None:
        """The compiled loops trust the shapes, so rows that do not fit stop here."""
        if self.positions is not None:
            fits = self.positions.min(initial=0) >= 0 and self.positions.max(initial=0) < X.shape[1]
        else:
            fits = callable(self.kernel.function) or X.shape[1:] == self.vectors.shape[1:]
        if not fits:
            raise ValueError("The model is damaged: its support vectors do not match its columns.")

    def check_weights(self, weights: Floats) -> None:
        """The compiled loops also trust that each vector has one weight."""
        if weights.shape != (len(self),):
            raise ValueError(
                f"The model is damaged: it has {len(self)} support vectors, but "
                f"coefficients of shape {weights.shape}."
            )

    def read(self, X: Matrix) -> tuple[object, Indices]:
        """``X`` as the back end's table, and the numbers of all its rows."""
        self.check(X)
        return self.backend.read(X), np.arange(X.shape[0])

    def values(self, X: Matrix) -> Floats:
        """``k(x, z[j])`` for each row ``x`` and each ``j``."""
        table, rows = self.read(X)
        return self.block(table, rows)

    def block(self, table: object, rows: Indices) -> Floats:
        """`values` for some rows of a table."""
        return self.backend.block(table, rows, self._pack)

    def float32_block(self, table: object, rows: Indices) -> Floats:
        """`block`, computed in float32."""
        assert self.float32 is not None
        return self.float32.backend.block(table, rows, self._float32_pack)

    def settle(
        self,
        X: Matrix,
        in_float32: Callable[[object, Indices], tuple[np.ndarray, Floats]],
        in_float64: Callable[[object, Indices], np.ndarray],
        same_in_any_batch: bool = False,
    ) -> np.ndarray:
        """Decide something about each row in float32, and again in float64 where that may be wrong.

        Both functions take a table and some of its rows, and return a result for each row.
        ``in_float32`` also returns each row's *slack*: how far its kernel values could be off
        without changing the decision. Float32 is skipped in a batch where it would not pay, unless
        each row's result must be the ``same_in_any_batch``.
        """
        table, rows = self.read(X)
        may_skip = not same_in_any_batch
        is_small = len(rows) * len(self) < MIN_FLOAT32_VALUES
        if (may_skip and is_small) or self.float32 is None:
            return in_float64(table, rows)
        errors = self.float32.errors(table, rows)
        if may_skip:
            trial = rows[trial_rows(len(rows))]
            _, slack = in_float32(table, trial)
            if np.mean(slack > errors[trial]) < MIN_SETTLED_SHARE:
                return in_float64(table, rows)
        results, slack = in_float32(table, rows)
        is_settled = slack > errors  # false for the NaN that a far row may give
        unsettled = np.flatnonzero(~is_settled)
        if len(unsettled):
            results[unsettled] = in_float64(table, unsettled)
        return results

    @cached_property
    def _pack(self) -> object:
        return self.backend.pack(self.columns)

    @cached_property
    def _float32_pack(self) -> object:
        assert self.float32 is not None
        return self.float32.backend.pack(self.columns)
