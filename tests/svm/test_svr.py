import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import coefficients, gaussian, kkt_gap, normal
from test_switching import KERNELS, as_array, assert_same_attributes

from svdd.svm import SVR

OTHERS = [{"kernel": "sigmoid", "gamma": 0.01}, {"epsilon": 0.0}, {"C": 30, "epsilon": 0.5}]


def wavy(n_rows, n_features=4, seed=0):
    X = normal(n_rows, n_features, seed)
    return X + 1, np.sin(2 * X[:, 0]) + X[:, -1] + 0.3 * normal(n_rows, 1, seed + 1)[:, 0] + 5


@pytest.mark.parametrize("options", KERNELS + OTHERS, ids=str)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_it_is_scikit_learns(options, container):
    (X, y), weights = wavy(120), np.random.default_rng(0).uniform(0.5, 2, 120)
    X, new = container(X), container(wavy(50, seed=5)[0])
    ours, theirs = (kind(tol=1e-9, **options).fit(X, y, weights) for kind in (SVR, sklearn.svm.SVR))
    assert_same_attributes(ours, theirs, ["support_", "n_support_", "intercept_", "n_iter_"])
    assert hasattr(ours, "coef_") == hasattr(theirs, "coef_")
    for name in ["support_vectors_", "dual_coef_", "coef_"][: 2 + hasattr(theirs, "coef_")]:
        assert sparse.issparse(getattr(ours, name)) == sparse.issparse(getattr(theirs, name))
        assert_allclose(as_array(getattr(ours, name)), as_array(getattr(theirs, name)), atol=1e-2)
    assert_allclose(ours.predict(new), theirs.predict(new), atol=1e-3)


@pytest.mark.parametrize(("n_rows", "n_features"), [(900, 2), (4000, 5), (2000, 150)])
@pytest.mark.parametrize(("C", "epsilon"), [(1, 0.1), (20, 0.4), (0.1, 0.0)])
def test_large_fits_meet_the_kkt_conditions(n_rows, n_features, C, epsilon):
    X, y = wavy(n_rows, n_features)
    model = SVR(C=C, epsilon=epsilon, gamma=1 / n_features).fit(X, y)
    b = coefficients(model, n_rows)
    errors = gaussian(X, X, n_features**0.5) @ b - y
    both, gradient = np.r_[b.clip(0), b.clip(None, 0)], np.r_[errors + epsilon, errors - epsilon]
    assert abs(b.sum()) < 1e-9
    assert kkt_gap(both, gradient, np.repeat([0, -C], n_rows), np.repeat([C, 0], n_rows)) <= 1e-3


def test_precomputed_and_callable_kernels():
    (X, y), new = wavy(200), wavy(30, seed=5)[0]
    expected = SVR(gamma=1.0, tol=1e-8).fit(X, y).predict(new)
    ready = SVR(kernel="precomputed", tol=1e-8).fit(gaussian(X, X), y)
    assert_allclose(ready.predict(gaussian(new, X)), expected, atol=1e-6)
    assert_allclose(SVR(kernel=gaussian, tol=1e-8).fit(X, y).predict(new), expected, atol=1e-6)


def test_equal_rows_with_other_values_and_a_far_offset():
    X, y = wavy(300, 2)
    X, y = X.round(), y.round()
    theirs = sklearn.svm.SVR(tol=1e-8).fit(X, y).predict(X)
    assert_allclose(SVR(tol=1e-8).fit(X, y + 1e9).predict(X) - 1e9, theirs, atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [1, 50, 2000])
def test_rows_that_all_fit_in_the_tube_give_a_constant(kernel, container, n_rows):
    X, y = wavy(n_rows)
    model = SVR(kernel=kernel, epsilon=100).fit(container(X), y)
    assert_array_equal(model.n_support_, [0])
    assert_allclose([*model.predict(container(X)), *model.intercept_], (y.min() + y.max()) / 2)


@pytest.mark.parametrize(
    ("y", "message"),
    [([1, np.nan, 2], "NaN"), (["a", "b", "c"], "must hold numbers"), ([1, 2], "has 3 rows")],
)
def test_bad_values_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        SVR().fit(normal(3, 2), y)


def test_parameters_may_be_float32():
    X, y = wavy(200)
    narrow = SVR(C=np.float32(1), epsilon=np.float32(0.25), tol=np.float32(2**-10)).fit(X, y)
    assert_allclose(narrow.predict(X), SVR(epsilon=0.25, tol=2**-10).fit(X, y).predict(X))


@pytest.mark.parametrize("gamma", ["scale", "auto", 0.3])
def test_converters_find_gamma_where_scikit_learn_keeps_it(gamma):
    X, y = wavy(50)
    expected = sklearn.svm.SVR(gamma=gamma).fit(X, y)._gamma
    assert SVR(gamma=gamma).fit(X, y)._gamma == pytest.approx(expected)
