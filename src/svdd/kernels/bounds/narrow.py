"""Tell many rows' side of a faint level, for a Gaussian kernel sum with positive weights.

The usual float32 sums have an absolute error, which is as large as such a level. `Leaves` have a
relative one, so they leave only the rows within a fraction of a percent of it in doubt.
"""

import numpy as np

from svdd.kernels.backends.leaf_sweep import LEAF_ROWS
from svdd.kernels.expansion import Expansion
from svdd.kernels.gram import Gram
from svdd.kernels.leaves import ROUNDING, Leaves, leaves_pay
from svdd.runtime.arrays import Floats, Matrix, dense

MIN_ROWS = 2000  # and as many support vectors; fewer would not repay a tree over the others
# Below this range callers turn to logarithms. Above it, Jensen's floor settles rows for less.
LOWEST_LEVEL = 1e-10
HIGHEST_LEVEL = 1e-2


def surplus_by_leaves(expansion: Expansion, X: Matrix, level: float) -> Floats | None:
    """Each row's textbook sum less ``level``, or 0 where its sign is in doubt.

    Returns None where this would not pay.
    """
    basis = expansion.basis
    weights = expansion.weights
    is_large = min(X.shape[0], len(basis)) >= MIN_ROWS
    if not (is_large and LOWEST_LEVEL < level < HIGHEST_LEVEL and weights.min() >= 0):
        return None
    if not leaves_pay(basis.kernel, basis.backend, X.shape[1]):
        return None
    basis.check(X)

    # One matrix holds the rows that fill whole leaves, and then the support vectors.
    n_rows = X.shape[0] // LEAF_ROWS * LEAF_ROWS
    both = np.concatenate([dense(X[:n_rows]), dense(basis.vectors)])
    rows, columns = np.split(np.arange(len(both)), [n_rows])
    negligible = ROUNDING * level / weights.sum()
    leaves = Leaves.of(
        Gram.of(basis.kernel, both, np.arange(len(both))), [rows, columns], negligible
    )
    sums = leaves.product(slice(0, n_rows), columns, weights[leaves.order[columns] - n_rows])

    surplus = np.zeros(X.shape[0])
    is_clear = np.abs(sums - level) > 3 * ROUNDING * level
    surplus[leaves.order[rows]] = np.where(is_clear, sums - level, 0.0)
    return surplus
