"""The rules for sigma, and the search for it."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.preprocessing import normalize
from support import (
    normal,
    ring,
)

from svdd import SVDD


@pytest.mark.filterwarnings("ignore:The goal of")
@pytest.mark.parametrize(("shape", "seed"), [((300, 50), 0), ((300, 50), 1), ((500, 60), 2)])
def test_tuning_does_not_bridge_the_gap_between_clusters(shape, seed):
    X, between = normal(*shape, seed), normal(500, shape[1], 99)
    X[::2, 0] += 20
    between[:, 0] += 10
    tuned, plain = (np.mean(SVDD(sigma=s).fit(X).predict(between) == -1) for s in ("auto", "scale"))
    assert tuned >= plain


def test_a_goal_that_is_out_of_reach_is_said_to_be():
    documents = normalize(sparse.random_array((400, 5000), density=0.01, rng=0, format="csr"))
    with pytest.warns(UserWarning, match="goal of 10% support vectors is out of reach"):
        SVDD().fit(documents)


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
