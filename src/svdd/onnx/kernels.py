"""Kernel values and sums as ONNX nodes, in the fastest form that keeps float64 accuracy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svdd.kernels import Basis, Kernel
from svdd.kernels.origins import typical_row
from svdd.kernels.profiles import SAME_ROW
from svdd.onnx.graph import Tensor
from svdd.runtime.arrays import Floats, Indices, dense

MAX_VALUES = 2**27  # 1 GB; an ONNX file ends at 2
CHUNK_VALUES = 2**17  # what one chunk of rows computes at once, which then stays in the cache
MIN_CHUNK_ROWS = 8
# In gamma times the squared distance from a typical vector. Vectors within NEAR go through a matrix
# product. If all are within WIDE, the kernel is so close to 1 that it must be shifted exactly.
NEAR, WIDE = 1e3, 1e-3


@dataclass(frozen=True)
class Vectors:
    """A basis, in the order in which its values are computed."""

    kernel: Kernel
    Z: Floats

    @classmethod
    def of(cls, basis: Basis) -> Vectors:
        kernel, vectors = basis.kernel, basis.vectors
        if kernel.precomputed or callable(kernel.function):
            kind = "precomputed" if kernel.precomputed else "callable"
            raise ValueError(
                f"A model with a {kind} kernel cannot be exported: ONNX would not know how to "
                "compute it. Fit on features with a built-in kernel."
            )
        if np.prod(vectors.shape) > MAX_VALUES:
            raise ValueError(
                f"ONNX holds support vectors densely, and takes at most {MAX_VALUES:,} values, but "
                f"this model's have shape {vectors.shape}. Reduce the columns, or use joblib."
            )
        return cls(kernel, dense(vectors))

    @cached_property
    def origin(self) -> Floats:
        if self.kernel.radial:
            return dense(typical_row(self.Z))
        return (
            np.zeros(self.Z.shape[1])
            if self.kernel.origin is None
            else dense(self.kernel.origin).ravel()
        )

    @cached_property
    def reaches(self) -> Floats:
        return self.kernel.gamma * np.sum((self.Z - self.origin) ** 2, axis=1)

    @cached_property
    def is_far(self) -> np.ndarray:
        return self.kernel.radial & ((self.reaches > NEAR) | (self.kernel.function == "laplacian"))

    @cached_property
    def order(self) -> Indices:
        """Which vector each column of `exponents` and `values` belongs to."""
        return np.argsort(self.is_far, kind="stable")

    def in_chunks(self, x: Tensor, function: Callable[[Tensor], Tensor], width: int = 1) -> Tensor:
        n_values = len(self.Z) + self.is_far.sum() * self.Z.shape[1]
        n_rows = max(CHUNK_VALUES // int(n_values), 1 if self.is_far.any() else MIN_CHUNK_ROWS)
        return x.in_chunks(function, n_rows, (self.Z.shape[1], width))

    def exponents(self, x: Tensor) -> Tensor:
        """The logarithms of a radial kernel's textbook values."""
        gamma, parts = self.kernel.gamma, []
        if not self.is_far.all():
            near, centred = ~self.is_far, x - self.origin
            squares = (centred * centred).reduce("Sum")
            terms = np.c_[
                2 * gamma * (self.Z[near] - self.origin),
                np.full(near.sum(), -gamma),
                -self.reaches[near],
            ]
            parts.append(centred.beside(squares, squares * 0.0 + 1.0) @ terms.T)
        if self.is_far.any():
            differences = x.then("Unsqueeze", [1]) - self.Z[self.is_far]
            squares = (differences * differences).reduce("Sum", keep=False) * gamma
            parts.append(0.0 - (squares if self.kernel.function == "rbf" else squares.then("Sqrt")))
        return parts[0].beside(*parts[1:])

    def sums(self, x: Tensor, groups: list[tuple[Indices, Floats]]) -> Tensor:
        """Side by side, the library's ``k(x, Z[rows]) @ weights`` for each ``(rows, weights)``."""
        if self.kernel.function == "linear":
            normals = [(self.Z[rows] - self.origin).T @ weights for rows, weights in groups]
            return (x - self.origin) @ np.hstack(normals)
        is_shifted = self.kernel.radial and self.reaches.max() < WIDE
        places, totals = np.argsort(self.order), np.concatenate([w.sum(axis=0) for _, w in groups])

        def chunk_sums(chunk: Tensor) -> Tensor:
            if not self.kernel.radial:
                values = self.of_dots(chunk @ (self.kernel.gamma * self.Z.T))
            else:
                values = (
                    self.exponents(chunk).expm1()
                    if is_shifted
                    else self.exponents(chunk).then("Exp")
                )
            if len(groups) == 1:
                return values @ groups[0][1][self.order]
            parts = [values.columns(places[rows]) @ weights for rows, weights in groups]
            return parts[0].beside(*parts[1:])

        sums = self.in_chunks(x, chunk_sums, len(totals))
        return sums - totals if self.kernel.radial and not is_shifted else sums

    def of_dots(self, scaled_dots: Tensor) -> Tensor:
        base = scaled_dots + float(self.kernel.coef0)
        if self.kernel.function == "sigmoid":
            return base.then("Tanh")
        return base.then("Pow", float(self.kernel.degree))

    def diagonal(self, x: Tensor) -> Tensor:
        """``k(x, x)`` for a kernel that is not radial."""
        centred = x - self.origin
        squares = (centred * centred).reduce("Sum")
        return (
            squares
            if self.kernel.function == "linear"
            else self.of_dots(squares * self.kernel.gamma)
        )

    def log_sums(self, x: Tensor, weights: Floats, apart: bool = False) -> Tensor:
        """The log of a radial kernel's textbook sum, as a `Mixture` takes it."""
        logs = np.log(weights[self.order])

        def chunk_logs(chunk: Tensor) -> Tensor:
            terms = self.exponents(chunk)
            terms = ((terms > -SAME_ROW).where(-np.inf, terms) if apart else terms) + logs
            top = terms.reduce("Max")
            return (terms - top).then("Exp").reduce("Sum").then("Log") + top

        return self.in_chunks(x, chunk_logs)
