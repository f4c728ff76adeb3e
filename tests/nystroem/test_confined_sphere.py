"""The sphere on landmarks, against the exact one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from support import normal, ring

from svdd import SVDD, NystroemSVDD, SVDDMonitor

pytestmark = pytest.mark.usefixtures("small_samples")


def agreement(first, second, X):
    return np.mean(first.predict(X) == second.predict(X))


def test_a_sphere_that_fits_in_the_landmarks_is_exact():
    X = normal(500, 3)
    exact, confined = SVDD().fit(X), NystroemSVDD().fit(X)
    assert_array_equal(confined.support_, exact.support_)
    assert_array_equal(confined.decision_function(X), exact.decision_function(X))


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear", "poly"])
@pytest.mark.parametrize("fraction", [0.0, 0.001, 0.05, 0.5])
def test_it_is_close_to_the_exact_sphere_and_keeps_the_promise(kernel, fraction):
    X = normal(20_000, 3) * [1, 2, 0.5]
    model = NystroemSVDD(fraction, n_components=128, sigma=3.0, kernel=kernel).fit(X)
    assert agreement(model, SVDD(fraction, sigma=3.0, kernel=kernel).fit(X), X) > 0.99
    rejected = np.mean(model.predict(X) == -1)
    assert fraction - 0.002 <= rejected <= fraction
    assert model.frac_error_[0] == pytest.approx(rejected, abs=1e-4)
    assert len(model.support_) <= 128
    assert_array_equal(model.support_vectors_, X[model.support_])


def test_it_learns_more_than_its_sample_holds():
    X = normal(40_000, 4)
    exact, sample = SVDD(sigma=2.0).fit(X), SVDD(sigma=2.0).fit(X[:6000])
    model = NystroemSVDD(sigma=2.0, n_components=250).fit(X)
    assert 1 - agreement(model, exact, X) < (1 - agreement(sample, exact, X)) / 2


def test_sorted_data_gives_the_model_of_shuffled_data():
    X = normal(20_000, 2) + np.linspace(0, 10, 20_000)[:, None]
    shuffled = np.random.default_rng(0).permutation(X)
    first, second = (NystroemSVDD(sigma=3.0, n_components=128).fit(rows) for rows in (X, shuffled))
    assert agreement(first, second, X) > 0.995


def test_a_few_labelled_outliers_among_many_rows_are_all_heard():
    X, y = np.r_[ring(20_000), 0.3 * normal(10, 2)], np.r_[np.ones(20_000), -np.ones(10)]
    assert NystroemSVDD(sigma=6.0, n_components=64).fit(X).predict([[0, 0]]) == 1
    model = NystroemSVDD(sigma=6.0, n_components=64).fit(X, y)
    assert model.predict([[0, 0]]) == -1
    assert model.frac_error_[0] <= 0.05


@pytest.mark.parametrize("seed", range(4))
def test_the_promise_holds_with_overlapping_outliers_and_weights(seed):
    # The overlap flattens the scores, so that a poor choice of landmarks flips many labels.
    X, y = normal(20_000, 2, seed), np.where(np.arange(20_000) % 5, 1, -1)
    X[y == -1] += 1.5
    weights = np.random.default_rng(0).exponential(size=20_000) * (np.arange(20_000) > 3000)
    model = NystroemSVDD((0.05, 0.5), sigma=1.5, n_components=128).fit(X, y, weights)
    wrong = model.predict(X) != y
    errors = [np.average(wrong[y == label], weights=weights[y == label]) for label in (1, -1)]
    assert errors[0] <= 0.05
    assert_allclose(model.frac_error_, errors, atol=1e-3)
    assert agreement(model, SVDD((0.05, 0.5), sigma=1.5).fit(X, y, weights), X) > 0.98


def test_mapped_and_sparse_input_give_the_same_model(tmp_path):
    X = normal(10_000, 3).astype(np.float32)
    np.save(tmp_path / "rows.npy", X)
    expected = NystroemSVDD(sigma=2.0, n_components=64).fit(X)
    mapped = clone(expected).fit(np.load(tmp_path / "rows.npy", mmap_mode="r"))
    assert_array_equal(mapped.dual_coef_, expected.dual_coef_)
    # Sparse distances round differently, which may tip the choice of landmarks.
    assert agreement(clone(expected).fit(sparse.csr_array(X)), expected, X) > 0.99


def test_a_late_nan_is_located_and_leaves_no_model():
    X, model = normal(20_000, 2), NystroemSVDD()
    X[19_000, 1] = np.nan
    with pytest.raises(ValueError, match=r"In rows 18,000 to 19,999: Input X contains NaN"):
        model.fit(X)
    assert vars(model) == vars(NystroemSVDD())


def test_in_a_monitor():
    monitor = SVDDMonitor(NystroemSVDD(sigma="scale", n_components=64), false_alarm_rate=0.02)
    monitor.fit(normal(9000, 3))
    assert 0.01 < np.mean(monitor.predict(normal(5000, 3, seed=1)) == -1) < 0.03
    assert np.all(
        np.diff(monitor.score_samples(np.geomspace(10, 1e6, 50)[:, None] * [1, 0, 0])) < 0
    )
    assert monitor.feature_contributions([[0, 30, 0]]).argmax() == 1


def test_verbose_shows_every_pass(capsys):
    NystroemSVDD(sigma=1.0, n_components=32, verbose=True).fit(normal(8000, 2))
    shown = capsys.readouterr().err
    for title in "Sampling", "Refining 2/2", "Setting the radius":
        assert f"{title}: 100%" in shown
