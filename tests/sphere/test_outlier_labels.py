"""Labels that mark known outliers."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lineup import SPHERES, each, scores_after_fit
from numpy.testing import assert_allclose, assert_array_equal
from support import (
    coefficients,
    gaussian,
    labelled,
    normal,
    rejected,
    sphere_gap,
    two_classes,
)

from svdd import SVDD, NystroemSVDD, SVDDMonitor
from svdd.sphere import fitting

pytestmark = pytest.mark.filterwarnings("ignore:.*normal rows can hold")


@each(SPHERES)
def test_one_row_with_both_labels(model):
    X, y = two_classes(40, shift=5.0)
    X[3] = X[0]
    with pytest.raises(ValueError, match=r"Rows 0 and 3 are identical.*conflict"):
        model.set_params(frac_error=0).fit(X, y)
    assert model.set_params(frac_error=(0, 0.2)).fit(X, y).predict(X[:1]) == 1


@pytest.mark.parametrize(
    "make", [SVDD, NystroemSVDD, lambda **options: SVDDMonitor(SVDD(**options))]
)
@pytest.mark.parametrize(
    ("encode", "label"),
    [
        (lambda bad: bad.astype(int), 1),
        (lambda bad: 1 - bad, 0),
        (lambda bad: bad, True),
        (lambda bad: np.where(bad, "fault", "ok").tolist(), "fault"),
        (lambda bad: bad.astype(float)[:, None], 1),
        (lambda bad: pd.Series(np.where(bad, "fault", "ok"), dtype="category"), "fault"),
        (lambda bad: pl.Series(np.where(bad, "fault", "ok")), "fault"),
    ],
)
def test_labels_work_through_outlier_label(make, encode, label):
    X, y = two_classes(80, shift=3.0)
    labels = encode(y == -1)
    assert_array_equal(
        scores_after_fit(make(outlier_label=label), X, labels), scores_after_fit(make(), X, y)
    )
    with pytest.warns(UserWarning, match="outlier_label=-1"):
        model = make().fit(X, labels)
    with pytest.warns(UserWarning, match="outlier_label=-1"):
        model.score(X, labels)


@pytest.mark.parametrize(
    "options",
    [{}, {"sigma": 1.0}, {"kernel": "poly"}, {"novelty": True}, {"contamination": 0.05}],
    ids=str,
)
@pytest.mark.parametrize(("n_features", "shift"), [(1, 2.5), (2, 1.0), (3, 2.0), (20, 0.3)])
@pytest.mark.parametrize("n_outliers", [1, 10, 300])
def test_only_outliers_at_their_bound_are_accepted(options, n_features, shift, n_outliers):
    X, y = labelled(normal(400, n_features), normal(n_outliers, n_features, 1) + shift)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        model = SVDD(**options).fit(X, y)
    is_accepted = (y == -1) & (model.predict(X) == 1)
    b = coefficients(model, len(X))
    gives_way = "contamination" in options or ("novelty" in options and n_outliers == 300)
    assert_allclose(b[is_accepted], b.min() if gives_way else -20 / n_outliers)
    assert model.frac_error_[1] == pytest.approx(is_accepted.sum() / n_outliers)
    assert rejected(model, X[y == 1]) <= 0.05 or "novelty" in options
    assert rejected(model, X[:50] + 1000) == 1


@pytest.mark.parametrize("options", [{"contamination": 0.05}, {"novelty": True}, {}], ids=str)
@pytest.mark.parametrize("seed", range(6))
def test_outliers_that_equal_some_targets_never_blind_the_sphere(options, seed):
    X, y = labelled(normal(3000, 1, seed).round(), normal(1000, 1, seed + 9).round() + seed)
    assert rejected(SVDD(**options).fit(X, y), np.array([[-1e3], [1e3]])) == 1


def test_holding_outliers_outside_keeps_the_textbook_solution():
    X, y = two_classes(300, 2, shift=1.5)
    model = SVDD(C=0.05, sigma=1.0).fit(X, y)
    level = model.model_.level
    assert sphere_gap(model, gaussian(X, X), 0.05, y) < 1e-6 * min(level, 1 - level)


@pytest.mark.parametrize("kind", [SVDD, NystroemSVDD])
@pytest.mark.parametrize("seed", range(3))
def test_the_margin_for_ripples_lets_no_outlier_in(kind, seed):
    X, y = labelled(normal(1000, 3, seed), 1.4 + 0.2 * normal(20, 3, seed + 10))
    model, faults = kind().fit(X, y), 1.4 + 0.2 * normal(1000, 3, 20)
    assert rejected(model, X[y == -1]) == 1
    assert rejected(model, faults) >= rejected(SVDD(sigma=model.sigma_).fit(X, y), faults)
    assert rejected(model, 0.4 * normal(1000, 3, 21)) < 0.005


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
