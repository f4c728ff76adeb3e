"""Everything that the pairs' machines can say about new rows."""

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

STRIPE_VALUES, MIN_STRIPE_ROWS = 2**18, 128  # kernel values that are computed in one go


@dataclass(frozen=True)
class PairwiseModel:
    """Each pair's decision is a kernel sum less an offset. `layout` says what lies where."""

    basis: Basis
    n_support: Indices
    coefficients: Floats
    offsets: Floats

    def __post_init__(self) -> None:
        k, n_vectors = self.n_classes, len(self.basis)
        shapes = self.coefficients.shape, self.offsets.shape, self.n_support.sum()
        if (
            shapes != ((k - 1, n_vectors), (k * (k - 1) // 2,), n_vectors)
            or self.n_support.min() < 0
        ):
            raise ValueError(
                f"The model is damaged: its {n_vectors} support vectors do not match its "
                "coefficients, its offsets or n_support_."
            )

    @property
    def n_classes(self) -> int:
        return len(self.n_support)

    def merged(self) -> PairwiseModel:
        """The same machines, with one term for all the copies of a vector in a class."""
        if (found := self.basis.repeats(np.arange(self.n_classes).repeat(self.n_support))) is None:
            return self
        n_support = np.bincount(found.labels, minlength=self.n_classes)
        coefficients = np.array([found.add_up(row) for row in self.coefficients])
        return PairwiseModel(self.basis.take(found.index), n_support, coefficients, self.offsets)

    def by_pair(self) -> Sparse:
        """Each pair's coefficients over all the support vectors."""
        return by_pair(self.coefficients, self.n_support)

    def normals(self) -> Matrix:
        """A linear kernel's weights on the columns, for each pair; sparse if the vectors are."""
        return self.by_pair() @ self._centred(self.basis.vectors)

    def intercepts(self) -> Floats:
        """The constants of the textbook decision functions, which have no origin."""
        origin = self.basis.kernel.origin
        if origin is None:
            return -self.offsets
        with_origin = Expansion(Basis(Kernel("linear"), origin.reshape(1, -1)), np.ones(1))
        along_origin = with_origin.sums(self._centred(self.basis.vectors))
        return -self.offsets - self.by_pair() @ along_origin

    def decisions(self, X: Matrix) -> Floats:
        """One column for each pair, or a vector if there is only one."""
        if self.n_classes == 2:
            return _finite(self._only_sum.sums(X) - self.offsets[0])
        basis, X = self._operands(X)
        (table, rows), out = basis.read(X), np.empty((X.shape[0], len(self.offsets)))
        self._consume(voting.decide, partial(basis.block, table), rows, out)
        return _finite(out)

    def class_scores(self, X: Matrix) -> Floats:
        """Each class's votes, with ties broken by its decisions."""
        scores = np.empty((X.shape[0], self.n_classes))
        voting.tally(self.decisions(X), scores)
        return scores

    def winners(self, X: Matrix, break_ties: bool = False) -> Indices:
        """The position of each row's class."""
        if self.n_classes == 2:
            sums = self._only_sum.sums_beside(X, self.offsets[0])
            return (_finite(sums - self.offsets[0]) >= 0).astype(np.intp)
        if break_ties:
            return self.class_scores(X).argmax(axis=1)

        def roughly(table: object, rows: Indices) -> tuple[Indices, Floats]:
            winners, closest = self._elect(partial(basis.float32_block, table), rows)
            return winners, closest / self._heaviest_pair

        def exactly(table: object, rows: Indices) -> Indices:
            winners, closest = self._elect(partial(basis.block, table), rows)
            _finite(closest)
            return winners

        basis, X = self._operands(X)
        return basis.settle(X, roughly, exactly)

    def _elect(self, block: Callable[[Indices], Floats], rows: Indices) -> tuple[Indices, Floats]:
        results = np.empty(len(rows), np.intp), np.empty(len(rows))
        self._consume(voting.elect, block, rows, *results)
        return results

    def _consume(
        self,
        loop: Callable[..., None],
        block: Callable[[Indices], Floats],
        rows: Indices,
        *outs: np.ndarray,
    ) -> None:
        """Each thread runs ``loop`` on its stripes of kernel values, while they are cached."""
        basis = self._collapsed or self.basis
        size = max(MIN_STRIPE_ROWS, STRIPE_VALUES // max(len(basis), 1))
        n_stripes = -(-len(rows) // size)

        def work(first: int, stop: int) -> None:
            for stripe in range(first, stop):
                some = slice(*(len(rows) * edge // n_stripes for edge in (stripe, stripe + 1)))
                loop(block(rows[some]), self._machines, *(out[some] for out in outs))

        # A user's kernel is called from this thread alone. One stripe shares out its own block.
        is_shared = n_stripes > 1 and not callable(basis.kernel.function)
        spread(work, n_stripes, is_shared * n_stripes * LONGEST_PIECE_SECONDS)

    @cached_property
    def _heaviest_pair(self) -> float:
        """The largest sum of the sizes of one pair's coefficients."""
        return float(abs(self.by_pair()).sum(axis=1).max()) or 1.0

    def _centred(self, X: Matrix) -> Matrix:
        origin = self.basis.kernel.origin
        return X if origin is None else subtract_row(X, origin)

    @cached_property
    def _only_sum(self) -> Expansion:
        return Expansion(self.basis, self.coefficients[0])

    @cached_property
    def _collapsed(self) -> Basis | None:
        """A linear kernel's normals, if they are smaller than the support vectors."""
        vectors = self.basis.vectors
        is_smaller = len(self.offsets) * vectors.shape[-1] < vectors.size
        if self.basis.kernel.function == "linear" and is_smaller:
            return Basis(Kernel("linear"), dense(self.normals()))
        return None

    @cached_property
    def _machines(self) -> voting.Machines:
        coefficients = self.coefficients if self._collapsed is None else self.coefficients[:0]
        starts = np.append(0, np.cumsum(self.n_support))
        return voting.Machines(read_only(coefficients), starts, read_only(self.offsets))

    def _operands(self, X: Matrix) -> tuple[Basis, Matrix]:
        """The basis whose values the machines read, and the rows as it takes them."""
        return (self.basis, X) if self._collapsed is None else (self._collapsed, self._centred(X))


def _finite(decisions: Floats) -> Floats:
    if not np.isfinite(decisions).all():
        raise ValueError("The kernel overflows on these rows: they are far too large.")
    return decisions
