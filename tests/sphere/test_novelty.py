"""``novelty=True``: its level, its scores, and the input that it takes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from support import coefficients, normal, rejected, ring, two_classes

from svdd import SVDD, SVDDMonitor

KINDS = {
    "skewed": lambda rng, n: rng.lognormal(0, 1, (n, 12)),
    "heavy tails": lambda rng, n: rng.standard_cauchy((n, 6)),
    "counts": lambda rng, n: rng.poisson(0.5, (n, 25)),
    "flags": lambda rng, n: rng.random((n, 40)) < 0.3,
    "clusters": lambda rng, n: rng.normal(size=(n, 10)) + 6 * rng.integers(3, size=(n, 1)),
    "often idle": lambda rng, n: rng.normal(9, 1, (n, 10)) * (rng.random((n, 1)) < 0.6),
}


@pytest.mark.parametrize("n_features", [1, 2, 3, 5, 20, 100, 500])
def test_unseen_gaussian_rows_are_rejected_at_the_rate_and_none_in_the_middle(n_features):
    model, new = SVDD(novelty=True).fit(normal(1500, n_features)), normal(4000, n_features, 1)
    assert (0.03 if n_features >= 5 else 0.002) <= rejected(model, new) <= 0.07
    assert rejected(model, new[np.argsort(np.sum(new**2, axis=1))[:1000]]) == 0


@pytest.mark.parametrize(("n_rows", "n_features"), [(5000, 1), (30_000, 1), (30_000, 2)])
def test_many_rows_of_few_columns_leave_no_holes(n_rows, n_features):
    model = SVDD(novelty=True).fit(normal(n_rows, n_features))
    assert rejected(model, 0.3 * normal(4000, n_features, 1)) == 0


@pytest.mark.parametrize("n_rows", [200, 1000])
def test_the_boundary_stays_close_around_a_thin_shape(n_rows):
    model = SVDD(novelty=True).fit(ring(n_rows))
    assert 0.01 < rejected(model, ring(4000, 1)) < 0.1
    assert rejected(model, 1.3 * ring(4000, 1)) > 0.9


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.05, 0.15])
def test_the_rate_holds_on_other_data_and_far_rows_are_found(kind, share):
    rng = np.random.default_rng(0)
    X, new = KINDS[kind](rng, 1500), KINDS[kind](rng, 4000)
    model = SVDD(share, novelty=True).fit(X)
    assert 0.4 * share < rejected(model, new) < 1.5 * share
    assert rejected(model, new + 30 * X.std(axis=0)) > 0.99
    assert model.frac_error_[0] == pytest.approx(rejected(model, X))


@pytest.mark.parametrize("sigma", [1e-3, 0.3, "narrow", "scale", 1e4])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_the_level_is_the_quantile_of_the_sums_without_own_terms(sigma, kernel):
    X = normal(400, 8)
    model = SVDD(novelty=True, sigma=sigma, kernel=kernel).fit(X)
    b, exponents = coefficients(model, 400), -cdist(X, X) / model.sigma_
    exponents = -(exponents**2) if kernel == "rbf" else exponents
    assert_allclose(model.score_samples(X), logsumexp(exponents, 1, b), atol=1e-9)
    np.fill_diagonal(exponents, -np.inf)
    returned = 2 * exponents.max(axis=1)  # by the nearest row, in place of the own term
    np.fill_diagonal(exponents, returned)
    left_out = np.sort(logsumexp(exponents, 1, b) - np.log1p(b * np.expm1(returned)))
    margin = 0.016 if sigma == 1e4 else 1e-5  # so wide a sphere is flat, and gets one for ripples
    assert model.offset_ == pytest.approx(left_out[19:21].mean(), rel=margin)


@pytest.mark.parametrize("n_features", [3, 60])
def test_far_rows_stay_in_order_and_predict_follows_the_decision(n_features):
    model = SVDD(novelty=True).fit(*two_classes(2000, n_features, shift=3.0))
    ray = -np.geomspace(5, 1e6, 50)[:, None] * np.ones(n_features)
    assert np.all(np.diff(model.score_samples(ray)) < 0)
    new = 1.1 * normal(3000, n_features, 1)
    decisions = model.decision_function(new)
    assert_allclose(decisions, model.score_samples(new) - model.offset_, atol=1e-12)
    assert_array_equal(model.predict(new), np.where(decisions >= 0, 1, -1))


def test_an_unknown_digit_is_found():
    X, y = load_digits(return_X_y=True)
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [900])
    model = SVDD(novelty=True).fit(X[train][y[train] != 8])
    assert roc_auc_score(y[test] != 8, model.decision_function(X[test])) > 0.95


def test_repeats_and_weights_do_not_pass_for_fresh_rows():
    rng, X, new = np.random.default_rng(0), normal(1000, 20), normal(4000, 20, 1)
    counts = rng.poisson(1.0, 1000)
    weighted = SVDD(novelty=True).fit(X, sample_weight=counts)
    repeated = SVDD(novelty=True).fit(X.repeat(counts, axis=0))
    assert_allclose(weighted.decision_function(new), repeated.decision_function(new), atol=1e-6)
    for weights in counts, np.full(1000, 3), rng.exponential(size=1000) / 1000:
        assert 0.03 < rejected(SVDD(novelty=True).fit(X, sample_weight=weights), new) < 0.07


@pytest.mark.parametrize("sigma", ["auto", 0.2])
def test_every_form_of_input_gives_the_same_detector(sigma):
    X, y = two_classes(300, 40, shift=0.5)
    X, new = X * (X > 1), normal(100, 40, 1).clip(0)
    model = SVDD(novelty=True, sigma=sigma)
    expected = model.fit(X, y).decision_function(new)
    found = [model.fit(sparse.csr_array(X), y).decision_function(sparse.csr_array(new))]
    model.set_params(window=300).fit(X[:280], y[:280]).partial_fit(X[280:], y[280:])
    found.append(model.decision_function(new))
    model.set_params(window=None, metric="precomputed").fit(cdist(X, X), y)
    found.append(model.decision_function(cdist(new, X)))
    assert_allclose(found, [expected] * 3, atol=1e-3)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 10])
def test_a_few_rows_make_a_detector(n_rows):
    X = normal(n_rows, 2)
    assert_array_equal(SVDD(novelty=True).fit(X).predict(np.r_[X[:1], [[30, 30]]]), [1, -1])


def test_what_novelty_refuses():
    assert not hasattr(SVDD(novelty=True), "fit_predict")
    with pytest.raises(ValueError, match="novelty=True needs kernel='rbf'"):
        SVDD(novelty=True, kernel="linear").fit(normal(10, 2))


def test_a_monitor_can_hold_a_novelty_sphere():
    monitor = SVDDMonitor(SVDD(novelty=True), false_alarm_rate=0.05).fit(normal(1000, 10))
    assert 0.02 < rejected(monitor, normal(4000, 10, 1)) < 0.08
