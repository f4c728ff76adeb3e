"""Everything that the pairs' machines can say about new rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from svdd.classifier import voting
from svdd.classifier.layout import by_pair
from svdd.kernels import Basis, Expansion, Kernel
from svdd.kernels.origins import subtract_row
from svdd.runtime.arrays import Floats, Indices, Matrix, Sparse, dense, read_only
from svdd.runtime.threads import LONGEST_PIECE_SECONDS, spread

# Rows are scored in stripes, whose kernel values are used while they are still in the cache.
STRIPE_VALUES = 2**18  # 2 MB
MIN_STRIPE_ROWS = 128  # so that each pass over the support vectors serves many rows

type KernelValues = Callable[[Indices], Floats]  # of the chosen rows, against a basis


@dataclass(frozen=True)
class PairwiseModel:
    """Each pair's decision is a kernel sum less an offset. `layout` says what lies where."""

    basis: Basis
    n_support: Indices
    coefficients: Floats
    offsets: Floats

    def __post_init__(self) -> None:
        """The compiled loops trust the shapes, and a user may have changed the attributes."""
        n_vectors = len(self.basis)
        is_consistent = (
            self.coefficients.shape == (self.n_classes - 1, n_vectors)
            and self.offsets.shape == (math.comb(self.n_classes, 2),)
            and self.n_support.sum() == n_vectors
            and self.n_support.min() >= 0
        )
        if not is_consistent:
            raise ValueError(
                f"The model is damaged: its {n_vectors} support vectors do not match its "
                "coefficients, its offsets or n_support_."
            )

    @property
    def n_classes(self) -> int:
        return len(self.n_support)

    def merged(self) -> PairwiseModel:
        """The same machines, with one term for all the copies of a vector in a class."""
        class_of_vector = np.repeat(np.arange(self.n_classes), self.n_support)
        distinct = self.basis.repeats(class_of_vector)
        if distinct is None:
            return self
        n_support = np.bincount(distinct.labels, minlength=self.n_classes)
        coefficients = np.array([distinct.add_up(row) for row in self.coefficients])
        return PairwiseModel(self.basis.take(distinct.index), n_support, coefficients, self.offsets)

    def by_pair(self) -> Sparse:
        """Each pair's coefficients over all the support vectors."""
        return by_pair(self.coefficients, self.n_support)

    def normals(self) -> Matrix:
        """A linear kernel's weights on the columns, for each pair; sparse if the vectors are."""
        return self.by_pair() @ self._centred(self.basis.vectors)

    def intercepts(self) -> Floats:
        """The constants of the textbook decision functions, which have no origin.

        A linear kernel's decision ``normal . (x - origin) - offset`` has the constant
        ``-offset - normal . origin``.
        """
        origin = self.basis.kernel.origin
        if origin is None:
            return -self.offsets
        times_origin = Expansion(Basis(Kernel("linear"), origin.reshape(1, -1)), np.ones(1))
        vectors_times_origin = times_origin.sums(self._centred(self.basis.vectors))
        return -self.offsets - self.by_pair() @ vectors_times_origin

    def decisions(self, X: Matrix) -> Floats:
        """One column for each pair, or a vector if there is only one."""
        if self.n_classes == 2:
            decisions = self._only_sum.sums(X) - self.offsets[0]
        else:
            basis, X = self._basis_and_rows(X)
            table, rows = basis.read(X)
            decisions = np.empty((len(rows), len(self.offsets)))
            self._in_stripes(voting.decide, partial(basis.block, table), rows, decisions)
        _check_finite(decisions)
        return decisions

    def class_scores(self, X: Matrix) -> Floats:
        """Each class's votes, with ties broken by its decisions."""
        scores = np.empty((X.shape[0], self.n_classes))
        voting.tally(self.decisions(X), scores)
        return scores

    def winners(self, X: Matrix, break_ties: bool = False) -> Indices:
        """The position of each row's class."""
        if self.n_classes == 2:
            offset = self.offsets[0]
            decisions = self._only_sum.sums_beside(X, offset) - offset  # only the signs are exact
            _check_finite(decisions)
            return (decisions >= 0).astype(np.intp)
        if break_ties:
            return self.class_scores(X).argmax(axis=1)
        basis, X = self._basis_and_rows(X)

        def in_float32(table: object, rows: Indices) -> tuple[Indices, Floats]:
            """The winners, and how far the kernel values could be off without changing them."""
            winners, margins = self._elect(partial(basis.float32_block, table), rows)
            return winners, margins / self._largest_mass

        def exactly(table: object, rows: Indices) -> Indices:
            winners, margins = self._elect(partial(basis.block, table), rows)
            _check_finite(margins)
            return winners

        return basis.settle(X, in_float32, exactly)

    def _elect(self, values: KernelValues, rows: Indices) -> tuple[Indices, Floats]:
        winners = np.empty(len(rows), np.intp)
        margins = np.empty(len(rows))
        self._in_stripes(voting.elect, values, rows, winners, margins)
        return winners, margins

    def _in_stripes(
        self, loop: Callable[..., None], values: KernelValues, rows: Indices, *outputs: np.ndarray
    ) -> None:
        """Fill ``outputs`` by a loop of `voting`, with the stripes shared among the threads."""
        basis = self._normals_as_basis or self.basis
        stripe_rows = max(MIN_STRIPE_ROWS, STRIPE_VALUES // max(len(basis), 1))
        n_stripes = math.ceil(len(rows) / stripe_rows)

        def work(first: int, stop: int) -> None:
            for stripe in range(first, stop):
                some = slice(len(rows) * stripe // n_stripes, len(rows) * (stripe + 1) // n_stripes)
                loop(values(rows[some]), self._machines, *(output[some] for output in outputs))

        # A single stripe shares out its own kernel values. A user's kernel stays in this thread.
        if n_stripes == 1 or callable(basis.kernel.function):
            work(0, n_stripes)
        else:
            spread(work, n_stripes, n_stripes * LONGEST_PIECE_SECONDS)

    def _centred(self, X: Matrix) -> Matrix:
        origin = self.basis.kernel.origin
        return X if origin is None else subtract_row(X, origin)

    def _basis_and_rows(self, X: Matrix) -> tuple[Basis, Matrix]:
        """The basis whose values `_machines` read, and the rows as it takes them."""
        if self._normals_as_basis is None:
            return self.basis, X
        return self._normals_as_basis, self._centred(X)

    @cached_property
    def _largest_mass(self) -> float:
        """The most by which a decision moves, if each kernel value moves by 1."""
        return float(abs(self.by_pair()).sum(axis=1).max()) or 1.0

    @cached_property
    def _only_sum(self) -> Expansion:
        """The kernel sum of the one machine between two classes."""
        return Expansion(self.basis, self.coefficients[0])

    @cached_property
    def _normals_as_basis(self) -> Basis | None:
        """A linear kernel's normals, if they are smaller than the support vectors."""
        vectors = self.basis.vectors
        are_smaller = len(self.offsets) * vectors.shape[-1] < vectors.size
        if self.basis.kernel.function == "linear" and are_smaller:
            return Basis(Kernel("linear"), dense(self.normals()))
        return None

    @cached_property
    def _machines(self) -> voting.Machines:
        coefficients = self.coefficients
        if self._normals_as_basis is not None:  # a row's product with a normal is already the sum
            coefficients = coefficients[:0]
        starts = np.cumulative_sum(self.n_support, include_initial=True)
        return voting.Machines(read_only(coefficients), starts, read_only(self.offsets))


def _check_finite(decisions: Floats) -> None:
    if not np.isfinite(decisions).all():
        raise ValueError("The kernel overflows on these rows: they are far too large.")
