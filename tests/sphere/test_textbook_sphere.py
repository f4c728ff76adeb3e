"""The textbook sphere's scores and attributes, against independent answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import OneClassSVM
from support import gaussian, normal, sphere_gap, two_classes

from svdd import SVDD


def test_scores_are_those_of_one_class_svm():
    X, new = normal(2000, 4), 1.5 * normal(300, 4, seed=1)
    ours = SVDD(0.1, sigma=2.0).fit(X)
    theirs = OneClassSVM(nu=0.1, gamma=0.25, tol=1e-8).fit(X)
    assert_allclose(ours.decision_function(new), theirs.decision_function(new) / 100, atol=1e-6)


def test_the_scores_and_attributes_fit_together():
    X, y = two_classes()
    model = SVDD((0.1, 0.2), sigma=1.5).fit(X, y)
    b, vectors = model.dual_coef_[0], model.support_vectors_
    squares = 1 - 2 * gaussian(X, vectors, 1.5) @ b + b @ gaussian(vectors, vectors, 1.5) @ b
    assert_allclose(model.squared_distance(X), squares)
    assert_allclose(model.score_samples(X), -squares)
    assert_allclose(model.decision_function(X), model.radius_**2 - squares, atol=1e-12)
    assert model.offset_ == -(model.radius_**2)
    assert_array_equal(vectors, X[model.support_])
    assert_array_equal(np.sign(b), y[model.support_])
    assert b.sum() == pytest.approx(1)
    wrong = model.predict(X) != y
    assert_allclose(model.frac_error_, [wrong[y == 1].mean(), wrong[y == -1].mean()])
    assert model.support_fraction_ == pytest.approx(np.sum(b > 0) / np.sum(y == 1))
    assert model.score(X, y) == pytest.approx(balanced_accuracy_score(y, model.predict(X)))
    assert_array_equal(model.fit_predict(X, y), np.where(wrong, -y, y))


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        ("laplacian", lambda X: np.exp(-cdist(X, X) / 2)),
        ("linear", lambda X: X @ X.T),
        ("poly", lambda X: (X @ X.T / 4 + 1) ** 3),
        (gaussian, lambda X: gaussian(X, X)),
    ],
)
def test_other_kernels(kernel, formula):
    X, y = two_classes(shift=2.0)
    model, K = SVDD(C=0.05, sigma=2.0, kernel=kernel).fit(X, y), formula(X)
    assert sphere_gap(model, K, 0.05, y) < 1e-5
    b, support = model.dual_coef_[0], model.support_
    squares = K.diagonal() - 2 * K[:, support] @ b + b @ K[np.ix_(support, support)] @ b
    assert_allclose(model.squared_distance(X), squares, atol=1e-9)


@pytest.mark.parametrize("sigma", [1.0, "scale", "median", "auto"])
def test_precomputed_distances_equal_features(sigma):
    (X, y), new = two_classes(100), normal(50, 3, seed=1)
    plain = SVDD(sigma=sigma).fit(X, y)
    ready = SVDD(sigma=sigma, metric="precomputed").fit(cdist(X, X), y)
    assert ready.sigma_ == pytest.approx(plain.sigma_)
    assert_allclose(ready.decision_function(cdist(new, X)), plain.decision_function(new), atol=1e-5)
