import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import OneClassSVM
from support import gaussian, normal, ring, sphere_gap, two_classes

from svdd import SVDD
from svdd.sphere import fitting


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


@pytest.mark.parametrize("sigma", [0.3, 1.0, 3.0, 10.0])
@pytest.mark.parametrize("target", [0.0, 0.02, 0.1, 0.3])
@pytest.mark.parametrize("outlier", [0.02, 0.1, 0.5])
def test_the_promise_holds_on_overlapping_classes(sigma, target, outlier):
    X, y = two_classes(300, 2)
    model = SVDD((target, outlier), sigma=sigma).fit(X, y)
    assert np.mean(model.predict(X[y == 1]) == -1) <= target


@pytest.mark.parametrize("sigma", [0.5, 1.0, 3.0])
@pytest.mark.parametrize("fraction", [0.02, 0.1, 0.2])
def test_labels_lower_the_share_of_outliers_accepted(sigma, fraction):
    X, y = two_classes(300, 2, shift=1.5)
    with_labels = SVDD(fraction, sigma=sigma).fit(X, y).predict(X[y == -1])
    without = SVDD(fraction, sigma=sigma).fit(X[y == 1]).predict(X[y == -1])
    assert np.mean(with_labels == 1) < np.mean(without == 1)


def test_the_radius_keeps_the_promise_when_the_solves_run_out(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_SOLVES", 1)
    X, y = two_classes(300, 2)
    rejected = np.mean(SVDD(0.05, sigma=3.0).fit(X, y).predict(X[y == 1]) == -1)
    assert 0.04 < rejected <= 0.05


def test_outlier_label_none_ignores_y():
    X, y = two_classes()
    assert_array_equal(SVDD(outlier_label=None).fit(X, y).dual_coef_, SVDD().fit(X).dual_coef_)


def test_sigma_rules():
    X = normal(200, 3) * [1, 2, 3] + 50
    scale = np.sqrt(X.var(axis=0).sum())
    for rule, sigma in ("scale", scale), ("narrow", 0.35 * scale), ("median", np.median(pdist(X))):
        model = SVDD(sigma=rule).fit(X)
        assert model.sigma_ == pytest.approx(sigma)
        assert model.tuning_results_ is None


@pytest.mark.parametrize("X", [normal(600, 2), normal(600, 20), ring(600), np.exp(normal(600, 3))])
@pytest.mark.parametrize(("frac_error", "frac_sv"), [(0.05, 0.05), (0.0, 0.2), (0.2, 0.03)])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_tuning_meets_its_goal(X, frac_error, frac_sv, kernel):
    model = SVDD(frac_error, frac_sv=frac_sv, kernel=kernel).fit(X)
    trace = model.tuning_results_
    assert model.sigma_ == trace["sigma"][trace["loss"].round(14).argmin()]
    if trace["support_fraction"].min() <= frac_error + frac_sv:  # else it is out of reach
        assert len(model.support_) / len(X) == pytest.approx(frac_error + frac_sv, abs=0.005)
    else:
        assert kernel == "laplacian"


def test_the_tuned_share_is_the_false_alarm_rate():
    model = SVDD().fit(normal(1500, 4))
    assert 0.05 < np.mean(model.predict(normal(5000, 4, seed=1)) == -1) < 0.11


def test_a_much_repeated_boundary_row_does_not_drive_sigma():
    X = np.abs(normal(600, 4))
    model = SVDD().fit(np.r_[X, np.zeros((300, 4))])
    assert model.support_fraction_ == pytest.approx(0.1, abs=0.005)
    assert model.sigma_ < 5


def test_one_tiny_weight_does_not_drive_sigma():
    X = normal(600, 3)
    model = SVDD().fit(X, sample_weight=np.r_[1e-9, np.ones(599)])
    assert model.sigma_ == pytest.approx(SVDD().fit(X[1:]).sigma_, rel=0.05)


def test_sigma_bounds_hold_even_when_the_goal_lies_outside():
    model = SVDD(sigma_bounds=(0.2, 0.3)).fit(normal(300, 3))
    assert model.sigma_ == pytest.approx(0.3)
    assert model.support_fraction_ > 0.5


def test_tuning_on_a_sample_is_repeatable():
    X = normal(1200, 3)
    first, again, other = (
        SVDD(max_tuning_samples=400, random_state=seed).fit(X).sigma_ for seed in (0, 0, 5)
    )
    assert first == again != other
    assert first > SVDD(max_tuning_samples=None).fit(X).sigma_


def test_verbose_shows_bars_and_the_default_shows_nothing(capsys):
    SVDD().fit(normal(200, 2))
    assert capsys.readouterr() == ("", "")
    SVDD(verbose=True).fit(normal(200, 2))
    shown = capsys.readouterr().err
    assert "Tuning sigma: 100%" in shown
    assert "Fitting: 100%" in shown


@pytest.mark.parametrize("seed", range(3))
def test_tuning_one_column_never_stalls_nor_keeps_spurious_support_vectors(seed):
    model = SVDD().fit(normal(3000, 1, seed))
    assert model.n_iter_ < 1_500_000
    assert model.tuning_results_["support_fraction"].max() < 0.3
    assert model.support_fraction_ == pytest.approx(0.1, abs=0.01)
