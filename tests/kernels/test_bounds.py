"""The bounds that spare kernel values hold, and the results that rest on them are exact."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from support import coefficients, gaussian, kkt_gap, normal, two_classes

from svdd import SVDD, SMOClassifier
from svdd.inputs.merging import merge_rows
from svdd.kernels import Gram, Kernel
from svdd.kernels.bounds.jensen import Floor
from svdd.kernels.bounds.surrogate import Surrogate, quadratic_form
from svdd.svm import OneClassSVM

KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_t(2, shape),
    "clusters": lambda rng, shape: rng.normal(size=shape) + 4 * rng.integers(3, size=(shape[0], 1)),
    "a grid": lambda rng, shape: rng.normal(0, 8, shape).round() / 8,
    "far off": lambda rng, shape: rng.normal(1e6, 1, shape),
    "at the last digits": lambda rng, shape: rng.normal(1e14, 1, shape),
    "with codes": lambda rng, shape: rng.normal(size=shape) + 1e30 * (rng.random(shape) < 1e-3),
}


def sums(X, Z, b, sigma):
    parts = np.array_split(X, len(X) // 1000 + 1)
    return np.concatenate([gaussian(rows, Z, sigma) @ b for rows in parts])


@pytest.fixture
def early(monkeypatch):
    """Make thousands of rows take the path of millions."""
    monkeypatch.setattr("svdd.qp.screening.MIN_SURROGATE_COST", 600)
    monkeypatch.setattr("svdd.qp.screening.MIN_GUESSED_COLUMNS", 600)
    monkeypatch.setattr("svdd.qp.screening.LANDMARK_COST", -1e6)
    monkeypatch.setattr("svdd.qp.screening.MIN_ROWS", 0)
    monkeypatch.setattr("svdd.kernels.bounds.jensen.SECONDS_TO_BUILD", 0)
    monkeypatch.setattr("svdd.sphere.training.MAX_PAIRED_VECTORS", 100)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_features", [1, 3, 12, 90])
@pytest.mark.parametrize("width", [0.2, 1, 5])
def test_both_bounds_hold(kind, n_features, width):
    rng, sigma = np.random.default_rng(0), width * n_features**0.5
    X, b = KINDS[kind](rng, (1500, n_features)), rng.exponential(size=900) / 900
    b[:10] *= -5
    rows, exact = np.arange(1500), sums(X, X[:900], b, sigma) - b.sum()
    assert np.all(Floor(X[:900], b, sigma**-2, X[-60:])(X, rows) <= exact)
    gram = Gram.of(Kernel("rbf", sigma**-2), X, rows)
    surrogate = Surrogate(gram, rows[:900], b, rows[900:])
    assert np.all(
        np.abs(surrogate.values(rows) - exact) <= surrogate.errors(surrogate.powers(rows))
    )
    assert gram.quadratic_form(rows[:900], b) == pytest.approx(b @ exact[:900], abs=1e-12)


def test_both_bounds_are_of_use(monkeypatch):
    X, b = normal(4000, 3), np.full(4000, 1 / 4000)
    rows, exact = np.arange(4000), sums(X, X, b, 2.0) - 1
    assert np.median(exact - Floor(X, b, 0.25, X[:60])(X, rows)) < 0.01
    gram = Gram.of(Kernel("rbf", 0.25), X, rows)
    surrogate = Surrogate(gram, rows, b, rows)
    assert np.median(surrogate.errors(surrogate.powers(rows))) < 1e-4
    monkeypatch.setattr("svdd.kernels.bounds.surrogate.MIN_SURROGATE_COLUMNS", 0)
    smooth = sums(X, X, b, 6.0) - 1
    assert quadratic_form(gram.with_gamma(1 / 36), b) == pytest.approx(b @ smooth, abs=1e-8)


@pytest.mark.usefixtures("early")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n_features", "share"), [(2, 0.1), (3, 0.3), (10, 0.1)])
@pytest.mark.parametrize("n_outliers", [0, 40])
def test_screened_fits_meet_the_conditions_on_all_rows(kind, n_features, share, n_outliers):
    rng, n, sigma = np.random.default_rng(1), 12_000, 1.3 * n_features**0.5
    X, y = KINDS[kind](rng, (n, n_features)), np.where(np.arange(n) < n_outliers, -1, 1)
    bounds = rng.uniform(0.5, 1.5, n) / (share * n)
    model = SVDD(C=1.0, sigma=sigma).fit(X, y, bounds)
    Z, b = model.support_vectors_, model.dual_coef_[0]
    heights, level = sums(X, Z, b, sigma), model.model_.level
    limits = np.minimum(y * bounds, 0), np.maximum(y * bounds, 0)
    assert kkt_gap(coefficients(model, n), heights, *limits) <= 1e-6 * min(level, 1 - level)
    assert_allclose(model.decision_function(X), 2 * (heights - level), atol=1e-9)
    assert_array_equal(model.predict(X), np.where(model.decision_function(X) >= 0, 1, -1))
    squares = 1 - 2 * heights + b @ heights[model.support_]
    assert_allclose(model.squared_distance(X), squares, atol=1e-9)
    assert_allclose(model.radius_**2 - squares, model.decision_function(X), atol=1e-9)


@pytest.mark.usefixtures("early")
@pytest.mark.parametrize("options", [{}, {"contamination": 0.03}, {"novelty": True}], ids=str)
def test_bounds_move_no_radius(options, monkeypatch):
    X, model = normal(10_000, 3), SVDD(0.15, sigma=2.0, tol=1e-9, **options)
    screened, errors = model.fit(X).decision_function(X), model.frac_error_
    monkeypatch.setattr("svdd.kernels.gram.MIN_FLOAT32_ROWS", 10**9)
    assert_allclose(model.fit(X).decision_function(X), screened, atol=1e-7)
    assert_allclose(model.frac_error_, errors)


@pytest.mark.usefixtures("early")
@pytest.mark.parametrize(
    ("kernel", "sigma", "n_features"),
    [("laplacian", 3.0, 2), ("laplacian", 30.0, 3), ("rbf", 100.0, 5), ("rbf", 20.0, 130)],
)
def test_kernels_without_float32_and_cached_ones_are_screened_exactly(kernel, sigma, n_features):
    X = normal(8000, n_features) * np.geomspace(3, 0.01, n_features)
    model = SVDD(0.15, sigma=sigma, kernel=kernel).fit(X)
    powers = (cdist(X, model.support_vectors_) / sigma) ** (1 + (kernel == "rbf"))
    heights, b = np.expm1(-powers) @ model.dual_coef_[0], coefficients(model, 8000)
    assert kkt_gap(b, heights, 0, 1 / 1200) <= 1e-6 * (1 - model.model_.level)
    assert_allclose(model.squared_distance(X), b @ heights - 2 * heights, atol=1e-12)


def test_the_radius_of_a_large_fit_waits_and_changes_no_decision():
    X = normal(20_000, 4)
    model = SVDD(0.1, sigma=2.0, window=20_000).fit(X)
    before, copy = model.decision_function(X[:50]), pickle.loads(pickle.dumps(model))
    model._repr_html_(), model.predict(X)
    assert "excess" not in vars(model.model_)
    assert model.offset_ == copy.offset_ == pytest.approx(-(model.radius_**2))
    assert_array_equal(model.decision_function(X[:50]), before)
    assert_allclose(model.score_samples(X[:50]) - model.offset_, before, atol=1e-12)
    copy.offset_ -= 0.1
    assert_allclose(copy.decision_function(X[:50]), before + 0.1)
    assert np.mean(model.partial_fit(X[:100] + 1).predict(X) == -1) == pytest.approx(0.1, abs=0.01)
    assert model.fit(X[:100]).radius_ == SVDD(0.1, sigma=2.0).fit(X[:100]).radius_


@pytest.mark.parametrize("model", [SVDD(0.3, sigma="scale"), OneClassSVM(nu=0.3)], ids=repr)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_predict_is_the_sign_of_the_decision_on_wide_rows(model, container):
    X = container(1.0 * (normal(20_000, 60) > np.linspace(0.5, 2, 60)))
    labels = model.fit(X[:10_000]).predict(X)
    assert_array_equal(labels, np.where(model.decision_function(X) > 0, 1, -1))


def test_copies_of_a_support_vector_are_scored_once():
    X, y = two_classes(3000, 2)
    X = X.round()
    for model in SVDD(0.5, sigma=1.0).fit(X), SMOClassifier(gamma=1.0).fit(X, y):
        assert len(model.model_.basis) < 150 < 1000 < len(model.support_)
        expected = sums(X, model.support_vectors_, model.dual_coef_[0], 1.0)
        assert np.ptp(model.decision_function(X) - expected * (1 + isinstance(model, SVDD))) < 1e-9


@pytest.mark.parametrize("scale", [1.0, 1e-9, 1e-14])
@pytest.mark.parametrize("seed", range(3))
def test_merging_finds_every_copy_among_nearly_equal_rows_in_any_order(scale, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(3000, 1)) + scale * rng.integers(4, size=(3000, 3))
    labels, weights, order = (
        rng.integers(2, size=3000),
        rng.poisson(1.0, 3000),
        rng.permutation(3000),
    )
    merged, shuffled = (merge_rows(X[o], labels[o], 1.0 * weights[o]) for o in (..., order))
    assert len(merged.index) == len(np.unique(np.c_[X, labels][weights > 0], axis=0))
    assert_array_equal(X[merged.index], X[order][shuffled.index])
    assert_array_equal(merged.weights, shuffled.weights)
