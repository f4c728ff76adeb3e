import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import normal

from svdd import SVDD

MAX_ROWS = 3000


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr("svdd.sphere.subsample.MAX_ROWS", MAX_ROWS)


@pytest.mark.parametrize("n_features", [2, 8, 30])
@pytest.mark.parametrize("weights", [None, "uneven", "whole"])
def test_a_sample_keeps_the_rate(n_features, weights):
    X = normal(20_000, n_features)
    if weights is not None:
        uneven = np.random.default_rng(1).lognormal(size=len(X))
        weights = uneven if weights == "uneven" else np.ceil(uneven)
    model = SVDD(novelty=True).fit(X, sample_weight=weights)
    assert len(model.support_) <= MAX_ROWS
    assert_allclose(model.support_vectors_, X[model.support_])
    assert 0.035 < np.mean(model.predict(normal(10_000, n_features, seed=2)) == -1) < 0.065
    rejected = np.average(model.predict(X) == -1, weights=weights)
    assert model.frac_error_[0] == pytest.approx(rejected, abs=0.012)


def test_a_sample_keeps_repeated_states_and_labelled_outliers():
    idle = np.full((2000, 8), 6.0)
    outliers = normal(20, 8, seed=1)
    X = np.r_[normal(12_000, 8), idle, outliers]
    y = np.r_[np.ones(14_000), -np.ones(20)]
    model = SVDD(novelty=True).fit(X, y)
    assert model.predict(idle[:1]) == 1
    assert np.all(model.predict(outliers) == -1)


@pytest.mark.parametrize("options", [{"tol": 1e-3}, {"frac_error": 0.001}, {"frac_error": 0}])
def test_a_tol_or_a_very_low_rate_takes_all_the_rows(options):
    model = SVDD(novelty=True, **options).fit(normal(4000, 40))
    assert len(model.support_) > MAX_ROWS
