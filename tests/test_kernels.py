import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from support import gaussian, normal

from svdd.kernels import Gram, Kernel
from svdd.runtime.threads import threads

KERNELS = {
    "rbf": lambda X, Z: np.exp(-0.05 * cdist(X, Z, "sqeuclidean")) - 1,
    "laplacian": lambda X, Z: np.exp(-np.sqrt(0.05) * cdist(X, Z)) - 1,
    "linear": lambda X, Z: X @ Z.T,
    "poly": lambda X, Z: (0.05 * X @ Z.T + 0.5) ** 3,
    "sigmoid": lambda X, Z: np.tanh(0.05 * X @ Z.T + 0.5),
    "squared_distance": lambda X, Z: cdist(X, Z, "sqeuclidean"),
}


def mostly_zeros(n_rows, n_features, seed):
    X = normal(n_rows, n_features, seed)
    return X * (np.abs(X) > 1.3)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 50, 2), (33, 49, 65), (450, 410, 130)])
def test_blocks_products_and_diagonals(name, container, shape):
    n_rows, n_columns, n_features = shape
    X, Z = mostly_zeros(n_rows, n_features, 0), mostly_zeros(n_columns, n_features, 1)
    X[:, 0] += 3
    Z[:, 0] += 3
    kernel, expected = Kernel(name, 0.05, 3, 0.5), KERNELS[name](X, Z)
    rows, columns, weights = np.arange(n_rows)[::-1], np.arange(n_columns), normal(2, n_columns)
    with threads(2):
        matrix = kernel.matrix(container(X), container(Z))
        assert_allclose(matrix.block(rows, columns), expected[rows], atol=1e-11)
        assert_allclose(
            matrix.product(rows, columns, weights), weights @ expected[rows].T, atol=1e-9
        )
    assert_allclose(kernel.diagonal(container(X)), KERNELS[name](X, X).diagonal(), atol=1e-11)


def test_the_exponential_keeps_its_relative_accuracy_at_every_scale():
    X = np.geomspace(1e-60, 1e60, 20_001)[:, None]
    values = Kernel("rbf").block(X, np.zeros((1, 1)))
    assert_allclose(values, np.expm1(-(X**2)), rtol=5e-15)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_sentinel_rows_get_the_values_of_direct_differences(container):
    X = mostly_zeros(500, 40, 0)
    X[:5, 3] = 999999999
    values = Kernel("rbf", 0.05).block(container(X), container(X))
    assert_allclose(values, KERNELS["rbf"](X, X), atol=1e-13)


def test_precomputed_distances_and_callables_give_the_same_gram_matrix():
    X, index, weights = normal(1100, 3), np.arange(1100)[::-1], normal(1, 1100)[0]
    everything, expected = np.arange(1100), gaussian(X[index], X[index]) @ weights
    from_callable = Gram.of(Kernel(gaussian), X, index)
    from_distances = Gram.of(Kernel("rbf", precomputed=True), cdist(X, X), index)
    assert_allclose(from_callable.product(everything, everything, weights), expected)
    assert_allclose(
        from_distances.product(everything, everything, weights) + weights.sum(), expected
    )
