"""Kernel values and sums as ONNX nodes, in the fastest form that keeps float64 accuracy.

A matrix product gives squared distances quickly, as ``|x|**2 - 2 x.z + |z|**2``. Those terms cancel
if z is far from the origin, so the *far* vectors are subtracted from each row instead.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svdd.kernels import Basis, Kernel
from svdd.kernels.origins import typical_row
from svdd.kernels.profiles import SAME_ROW
from svdd.onnx.graph import Tensor
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix, dense

MAX_VALUES = 2**27  # 1 GB; an ONNX file ends at 2
CHUNK_VALUES = 2**17  # what one chunk of rows computes at once, which then stays in the cache
MIN_CHUNK_ROWS = 8  # so that a matrix product reads the vectors once for several rows
FAR = 1e3  # a scaled norm beyond which a matrix product would lose more than three digits
WIDE = 1e-3  # with all scaled norms below it, kernel values are so near 1 that they need expm1


@dataclass(frozen=True)
class Vectors:
    """A kernel against the fixed rows ``Z``."""

    kernel: Kernel
    Z: Floats

    @classmethod
    def of(cls, basis: Basis) -> Vectors:
        """The vectors of a basis, or an error that says why ONNX cannot hold them."""
        kernel = basis.kernel
        if kernel.precomputed or callable(kernel.function):
            kind = "precomputed" if kernel.precomputed else "callable"
            raise ValueError(
                f"A model with a {kind} kernel cannot be exported: ONNX would not know how to "
                "compute it. Fit on features with a built-in kernel."
            )
        shape = basis.vectors.shape
        if np.prod(shape) > MAX_VALUES:
            raise ValueError(
                f"ONNX holds support vectors densely, and takes at most {MAX_VALUES:,} values, but "
                f"this model's have shape {shape}. Reduce the columns, or use joblib."
            )
        return cls(kernel, dense(basis.vectors))

    def sums(self, x: Tensor, weights: Matrix) -> Tensor:
        """``k(x, Z) @ weights``, with the kernel in the form that `Kernel` describes."""
        if self.kernel.function == "linear":
            normals = (self.Z - self._origin).T @ weights
            return (x - self._origin) @ normals
        ordered = weights[self._order]
        return self._weighted(x, lambda values: values @ ordered, weights.sum(axis=0))

    def grouped_sums(self, x: Tensor, groups: list[tuple[Indices, Floats]]) -> Tensor:
        """Side by side, ``k(x, Z[rows]) @ weights`` for each ``(rows, weights)``. Not if linear."""
        column_of = np.argsort(self._order)

        def weigh(values: Tensor) -> Tensor:
            first, *others = (values.columns(column_of[rows]) @ weights for rows, weights in groups)
            return first.beside(*others)

        total_weights = np.concatenate([weights.sum(axis=0) for _, weights in groups])
        return self._weighted(x, weigh, total_weights)

    def log_sums(self, x: Tensor, weights: Floats, apart: bool = False) -> Tensor:
        """The log of a radial kernel's textbook sum. ``apart`` leaves out a row's copies."""
        log_weights = np.log(weights[self._order])

        def log_sum_exp(chunk: Tensor) -> Tensor:
            exponents = self._exponents(chunk)
            if apart:
                exponents = (exponents > -SAME_ROW).where(-np.inf, exponents)
            terms = exponents + log_weights
            largest = terms.reduce("Max")
            return (terms - largest).then("Exp").reduce("Sum").then("Log") + largest

        return self._in_chunks(x, log_sum_exp, width=1)

    def diagonal(self, x: Tensor) -> Tensor:
        """``k(x, x)`` for a kernel that is not radial."""
        centred = x - self._origin
        squared_norms = (centred * centred).reduce("Sum")
        if self.kernel.function == "linear":
            return squared_norms
        return self._from_dots(squared_norms * self.kernel.gamma)

    @cached_property
    def _origin(self) -> Floats:
        if self.kernel.radial:
            return dense(typical_row(self.Z))
        if self.kernel.origin is None:
            return np.zeros(self.Z.shape[1])
        return dense(self.kernel.origin).ravel()

    @cached_property
    def _scaled_norms(self) -> Floats:
        """Gamma times each vector's squared distance from the origin."""
        return self.kernel.gamma * np.sum((self.Z - self._origin) ** 2, axis=1)

    @cached_property
    def _is_far(self) -> Mask:
        if self.kernel.function == "rbf":
            return self._scaled_norms > FAR
        # The Laplacian kernel's square root would magnify any error in a small squared distance.
        return np.full(len(self.Z), self.kernel.function == "laplacian")

    @cached_property
    def _order(self) -> Indices:
        """Which vector each column of kernel values belongs to. The far ones come last."""
        return np.argsort(self._is_far, kind="stable")

    def _weighted(
        self, x: Tensor, weigh: Callable[[Tensor], Tensor], total_weights: Floats
    ) -> Tensor:
        """``weigh`` of the kernel values. ``total_weights`` is what it gives for values of 1."""

        def sums_of(values: Callable[[Tensor], Tensor]) -> Tensor:
            return self._in_chunks(x, lambda chunk: weigh(values(chunk)), len(total_weights))

        if not self.kernel.radial:
            scaled_vectors = self.kernel.gamma * self.Z.T
            return sums_of(lambda chunk: self._from_dots(chunk @ scaled_vectors))
        # A radial kernel is shifted down by 1. It is cheaper to shift the sums than the values.
        if self._scaled_norms.max() >= WIDE:
            return sums_of(lambda chunk: self._exponents(chunk).then("Exp")) - total_weights
        return sums_of(lambda chunk: self._exponents(chunk).expm1())

    def _in_chunks(self, x: Tensor, function: Callable[[Tensor], Tensor], width: int) -> Tensor:
        """``function``, which gives ``width`` columns, of as many rows at once as fit the cache."""
        n_vectors, n_features = self.Z.shape
        n_far = int(self._is_far.sum())
        values_per_row = n_vectors + n_far * n_features
        fewest_rows = 1 if n_far else MIN_CHUNK_ROWS
        n_rows = max(CHUNK_VALUES // values_per_row, fewest_rows)
        return x.in_chunks(function, n_rows, (n_features, width))

    def _exponents(self, x: Tensor) -> Tensor:
        """The logarithms of a radial kernel's textbook values."""
        if not self._is_far.any():
            return self._near_exponents(x)
        if self._is_far.all():
            return self._far_exponents(x)
        return self._near_exponents(x).beside(self._far_exponents(x))

    def _near_exponents(self, x: Tensor) -> Tensor:
        """``-gamma |x - z|**2 = [x, |x|**2, 1] . [2 gamma z, -gamma, -gamma |z|**2]``."""
        gamma = self.kernel.gamma
        is_near = ~self._is_far
        vector_terms = np.column_stack(
            [
                2 * gamma * (self.Z[is_near] - self._origin),
                np.full(is_near.sum(), -gamma),
                -self._scaled_norms[is_near],
            ]
        )
        centred = x - self._origin
        squared_norms = (centred * centred).reduce("Sum")
        ones = squared_norms * 0.0 + 1.0
        return centred.beside(squared_norms, ones) @ vector_terms.T

    def _far_exponents(self, x: Tensor) -> Tensor:
        differences = x.then("Unsqueeze", [1]) - self.Z[self._is_far]
        squares = (differences * differences).reduce("Sum", keep=False) * self.kernel.gamma
        if self.kernel.function == "laplacian":
            return 0.0 - squares.then("Sqrt")
        return 0.0 - squares

    def _from_dots(self, scaled_dots: Tensor) -> Tensor:
        """The polynomial or sigmoid kernel, from gamma times the dot products."""
        base = scaled_dots + float(self.kernel.coef0)
        if self.kernel.function == "sigmoid":
            return base.then("Tanh")
        return base.then("Pow", float(self.kernel.degree))
