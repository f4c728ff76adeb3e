import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from support import gaussian, normal

from svdd.kernels import Basis, Expansion, Gram, Kernel
from svdd.kernels.distances import Distances
from svdd.kernels.expansion import diagonal
from svdd.runtime.threads import threads

KERNELS = {
    "rbf": lambda X, Z: np.exp(-0.05 * cdist(X, Z, "sqeuclidean")) - 1,
    "laplacian": lambda X, Z: np.exp(-np.sqrt(0.05) * cdist(X, Z)) - 1,
    "linear": lambda X, Z: X @ Z.T,
    "poly": lambda X, Z: (0.05 * X @ Z.T + 0.5) ** 3,
    "sigmoid": lambda X, Z: np.tanh(0.05 * X @ Z.T + 0.5),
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
    weights = normal(1, n_columns)[0]
    with threads(2):
        basis = Basis(kernel, container(Z))
        assert_allclose(basis.values(container(X)), expected, atol=1e-11)
        assert_allclose(Expansion(basis, weights).sums(container(X)), expected @ weights, atol=1e-9)
    assert_allclose(diagonal(kernel, container(X)), KERNELS[name](X, X).diagonal(), atol=1e-11)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_features", [3, 9, 200])
def test_distances_keep_their_relative_accuracy_in_tight_and_far_clusters(container, n_features):
    centres = 1e6 * mostly_zeros(3, n_features, 0).repeat(50, axis=0)
    X = centres + np.geomspace(1e-3, 1e6, 150)[:, None] * mostly_zeros(150, n_features, 1)
    X = np.round(X * 2**20) / 2**20  # so that moving the origin is exact
    squares = Distances(container(X), np.arange(150)).among()
    assert_allclose(squares, cdist(X, X, "sqeuclidean"), rtol=1e-11)


def test_the_exponential_keeps_its_relative_accuracy_at_every_scale():
    X = np.geomspace(1e-60, 1e60, 20_001)[:, None]
    values = Basis(Kernel("rbf"), np.zeros((1, 1))).values(X)
    assert_allclose(values, np.expm1(-(X**2)), rtol=5e-15)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_sentinel_rows_get_the_values_of_direct_differences(container):
    X = mostly_zeros(500, 40, 0)
    X[:5, 3] = 999999999
    values = Basis(Kernel("rbf", 0.05), container(X)).values(container(X))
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
