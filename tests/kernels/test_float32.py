"""The float32 search never shows in a result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.svm import SVC
from support import classifier_gap, gaussian, normal, sphere_gap, two_classes

from svdd import SVDD, SMOClassifier
from svdd.kernels import Gram, Kernel
from svdd.svm import OneClassSVM

N = 2000


def awkward(kind, n_features):
    X, rng = normal(N, n_features), np.random.default_rng(1)
    if kind == "offset":
        X += 1e7
    elif kind == "tails":
        X[::9] *= 10.0 ** rng.uniform(0, 3, (len(X[::9]), 1))
    elif kind == "sentinels":
        X[::50, 0] = rng.choice([1e9, 1e30, -1e45], N // 50)
    elif kind == "far cluster":
        X[:500] = X[:500] / 50 + 12
    elif kind == "mostly zeros":
        X *= 2 * (rng.random(X.shape) < 0.2)
    return X


KINDS = ["plain", "offset", "tails", "sentinels", "far cluster", "mostly zeros"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_features", [1, 7, 150])
@pytest.mark.parametrize("n_columns", [1, 300])
def test_the_error_bound_holds_and_is_of_use(kind, n_features, n_columns):
    X, rows, sigma = awkward(kind, n_features), np.arange(N), n_features**0.5
    gram = Gram.of(Kernel("rbf", sigma**-2), X, rows)
    weights = 1e-60 * normal(n_columns, 1, 2)[:, 0]
    sums, errors = gram.estimate(rows, rows[:n_columns], weights)
    exact = (gaussian(X, X[:n_columns], sigma) - 1) @ weights
    mass = np.abs(weights).sum()
    assert np.all(np.abs(sums - exact) <= errors + 1e-12 * mass)
    if (kind, n_features) != ("mostly zeros", 1):  # most of those rows are the origin itself
        assert 0 < np.median(errors) < 1e-4 * mass


@pytest.mark.parametrize("kind", KINDS[:-1])
@pytest.mark.parametrize("n_features", [2, 150])
def test_fits_meet_the_conditions_in_float64(kind, n_features):
    X, sigma = awkward(kind, n_features), n_features**0.5
    y = np.where(normal(N, n_features)[:, 0] + normal(N, 1, 3)[:, 0] > 0, 1, -1)
    K = gaussian(X, X, sigma)
    sphere = SVDD(0.1, sigma=sigma).fit(X)
    assert sphere_gap(sphere, K, 1 / (0.1 * N)) <= 1e-6
    b = sphere.dual_coef_[0]
    centre = b @ K[np.ix_(sphere.support_, sphere.support_)] @ b
    distances = 1 - 2 * K[:, sphere.support_] @ b + centre
    assert_allclose(sphere.squared_distance(X), distances, atol=1e-11)
    classifier = SMOClassifier(30.0, gamma=sigma**-2, tol=1e-6).fit(X, y)
    assert classifier_gap(classifier, K, 30.0, y) <= 1e-6


@pytest.mark.parametrize("megabytes", [0, 2, 200])
@pytest.mark.parametrize("shift", [0.05, 1.0])
def test_a_cache_of_any_size_gives_the_optimum(megabytes, shift):
    X, y = two_classes(N, 150, shift=shift)
    model = SMOClassifier(10.0, gamma=1 / 150, cache_size=megabytes).fit(X, y)
    assert classifier_gap(model, gaussian(X, X, 150**0.5), 10.0, y) <= model.tol


@pytest.mark.parametrize("model", [SVDD(0.3, sigma=3.0), OneClassSVM(), SMOClassifier()], ids=repr)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_predict_agrees_with_the_decision_on_the_very_boundary(model, container):
    X, y = two_classes(N, 40)
    X *= normal(N, 40, 1) > 0.8
    signs = model.fit(container(X), y).decision_function(container(X)) > 0
    inside, outside = X[signs][:100], X[~signs][:100]
    for _ in range(32):
        middle = (inside + outside) / 2
        is_inside = model.decision_function(container(middle))[:, None] > 0
        inside, outside = np.where(is_inside, middle, inside), np.where(is_inside, outside, middle)
    rows = container(np.vstack([X, inside, outside, 1e6 * X[:20], 1e40 * X[:20]]))
    assert_array_equal(model.predict(rows), np.where(model.decision_function(rows) > 0, 1, -1))


@pytest.mark.parametrize("sizes", [[7] * 70, [1600, 400, 30, 1], [300] * 5], ids=len)
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_classes_of_any_sizes_give_libsvm_s_machines(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X, new = normal(len(y), 6) + normal(len(sizes), 6, 1)[y], 1.5 * normal(3000, 6, 2)
    options = {"gamma": 0.2, "tol": 1e-7, "decision_function_shape": "ovo"}
    ours, peer = SMOClassifier(**options).fit(X, y), SVC(**options).fit(X, y)
    assert_allclose(ours.decision_function(new[:50]), peer.decision_function(new[:50]), atol=1e-4)
    assert np.mean(ours.predict(new) == peer.predict(new)) > 0.999
    in_small_batches = np.concatenate([ours.predict(rows) for rows in np.split(new, 30)])
    assert_array_equal(ours.predict(new), in_small_batches)
