import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support import gaussian

from svdd.kernels import Gram, Kernel
from svdd.kernels.leaves import ROUNDING, Leaves
from svdd.runtime.threads import threads

N_ROWS = 1900
NEGLIGIBLE = 1e-7
KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "far from zero": lambda rng, shape: rng.normal(1e9, 1, shape),
    "far clusters": lambda rng, shape: (
        rng.normal(size=shape) + 1e3 * rng.integers(5, size=(shape[0], 1))
    ),
    "ties": lambda rng, shape: rng.integers(3, size=shape).astype(float),
    "sentinels": lambda rng, shape: rng.normal(size=shape) + 1e30 * (rng.random(shape) < 1e-3),
}


def leaves_of(X, sigma):
    rows = np.arange(X.shape[0])
    return Leaves.of(Gram.of(Kernel("rbf", sigma**-2), X, rows), np.split(rows, [512]), NEGLIGIBLE)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_features", [1, 4, 70])
@pytest.mark.parametrize("width", [0.02, 0.35, 2])
def test_sums_keep_within_their_bound(kind, n_features, width):
    rng = np.random.default_rng(0)
    X = KINDS[kind](rng, (N_ROWS, n_features))
    sigma = width * n_features**0.5
    leaves = leaves_of(X, sigma)
    K = gaussian(X[leaves.order], X[leaves.order], sigma)
    weights = rng.normal(1, 1, N_ROWS) / N_ROWS
    bound = ROUNDING * K @ np.abs(weights) + NEGLIGIBLE * np.abs(weights).sum()

    later = slice(512, N_ROWS)
    sums = leaves.product(later, np.arange(N_ROWS), weights)
    assert np.all(np.abs(sums - K[later] @ weights) <= bound[later])
    assert np.all(np.abs(leaves.own_product(weights) - K @ weights) <= bound)
    first = slice(0, 512)
    sums = leaves.own_product(weights[first])
    assert np.all(np.abs(sums - K[first, first] @ weights[first]) <= bound[first])


def test_each_group_keeps_its_rows():
    order = leaves_of(KINDS["normal"](np.random.default_rng(0), (N_ROWS, 3)), 0.5).order
    assert_array_equal(np.sort(order[:512]), np.arange(512))
    assert_array_equal(np.sort(order[512:]), np.arange(512, N_ROWS))


def test_the_errors_of_opposite_moves_cancel():
    rng = np.random.default_rng(0)
    leaves = leaves_of(rng.normal(size=(N_ROWS, 5)), 0.8)
    rows = slice(0, N_ROWS)
    columns = rng.permutation(N_ROWS)[:300]
    there = leaves.product(rows, columns, np.ones(300))
    back = sum(leaves.product(rows, part, -np.ones(100)) for part in np.split(columns[::-1], 3))
    assert np.all(np.abs(there + back) <= ROUNDING / 100 * there)


def test_neither_threads_nor_sparse_rows_change_a_sum():
    X = np.random.default_rng(0).normal(size=(N_ROWS, 6)).clip(0)
    with threads(1):
        expected = leaves_of(X, 0.5).own_product(np.ones(N_ROWS))
    with threads(3):
        sums = leaves_of(sparse.csr_array(X), 0.5).own_product(np.ones(N_ROWS))
    assert_array_equal(sums, expected)
