"""``contamination`` flags a share of the rows of one table, as PyOD does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import (
    labelled,
    normal,
    two_classes,
)

from svdd import SVDD, NystroemSVDD
from svdd.svm import OneClassSVM


@pytest.mark.usefixtures("small_samples")
@pytest.mark.parametrize("kind", [SVDD, NystroemSVDD])
@pytest.mark.parametrize("frac_error", [0.01, 0.9])
@pytest.mark.parametrize(("n_rows", "share"), [(400, 0.05), (400, 0.0), (8000, 0.2)])
def test_contamination_sets_the_share_outside(kind, frac_error, n_rows, share):
    X, model = normal(n_rows, 4), kind(frac_error, sigma="scale", contamination=share)
    flagged = model.fit_predict(X) == -1
    assert share - 0.001 <= flagged.mean() <= share
    assert model.frac_error_[0] == pytest.approx(flagged.mean())
    plain = kind(frac_error, sigma="scale").fit(X)
    assert_allclose(model.score_samples(X), plain.score_samples(X), atol=1e-9)


def test_contamination_counts_weights_and_targets_alone():
    (X, y), weights = two_classes(400, shift=3.0), np.arange(400) % 5
    flagged = SVDD(contamination=0.2).fit(X, y, weights).predict(X) == -1
    assert np.average(flagged[y == 1], weights=weights[y == 1]) == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("model", [SVDD(), NystroemSVDD(n_components=64)], ids=repr, indirect=True)
@pytest.mark.parametrize("n_copies", [30, 60, 100, 200])
def test_a_block_of_far_copies_is_flagged(model, n_copies):
    X = np.r_[normal(1000, 3), np.full((n_copies, 3), 9.0)]
    flagged = model.set_params(contamination=0.05).fit_predict(X) == -1
    assert flagged[1000:].all()
    assert flagged.sum() == max(n_copies, int(0.05 * len(X)))
    assert model.frac_error_[0] == pytest.approx(flagged.mean())


@pytest.mark.parametrize(
    "model",
    [SVDD(contamination=0.05), NystroemSVDD(contamination=0.05), OneClassSVM(nu=0.05)],
    ids=repr,
    indirect=True,
)
@pytest.mark.parametrize("seed", range(6))
def test_about_the_share_is_flagged_where_most_rows_are_equal(model, seed):
    rng = np.random.default_rng(seed)
    X = rng.exponential(size=(1000, 4)) * (rng.random((1000, 4)) < 0.1)
    assert 0.03 <= np.mean(model.fit_predict(X) == -1) <= 0.06


@pytest.mark.parametrize("kind", [SVDD, NystroemSVDD])
def test_rows_that_are_all_alike_are_not_flagged(kind):
    assert np.all(kind(contamination=0.3).fit_predict(np.ones((50, 2))) == 1)


@pytest.mark.parametrize("kind", [SVDD, NystroemSVDD])
@pytest.mark.parametrize("shape", ["scattered", "one cluster", "one value"])
def test_contamination_alone_finds_obvious_outliers(kind, shape):
    noise = normal(50, 4, 1)
    outliers = {"scattered": noise + 10 * np.sign(noise), "one cluster": 0.1 * noise + 8}
    X, y = labelled(normal(950, 4), outliers.get(shape, np.full((50, 4), -999.0)))
    assert_array_equal(kind(contamination=0.05).fit_predict(X), y)
