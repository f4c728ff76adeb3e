import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, normalize
from sklearn.svm import OneClassSVM
from support import gaussian, normal, ring, two_classes

from svdd import SVDD, SVDDMonitor
from svdd.monitor.whitening import Whitener


def plant(n_rows, seed):
    """Eight sensors of very different scales, driven by three hidden factors."""
    mixed = normal(n_rows, 3, seed) @ normal(3, 8, 99) + 0.2 * normal(n_rows, 8, seed + 50)
    return mixed * np.geomspace(0.01, 1000, 8) + 300


@pytest.fixture(scope="module")
def monitor():
    return SVDDMonitor(false_alarm_rate=0.05).fit(plant(600, 0))


def test_the_false_alarm_rate_and_the_p_values_hold_on_new_rows(monitor):
    new = plant(5000, 1)
    p_values, alarms = monitor.p_values(new), monitor.predict(new) == -1
    assert 0.025 < alarms.mean() < 0.07
    assert_array_equal(alarms, p_values <= 0.05)
    assert_array_equal(alarms, monitor.decision_function(new) < 0)
    for level in 0.1, 0.3, 0.6:
        assert np.mean(p_values <= level) == pytest.approx(level, abs=0.1)


def test_the_threshold_comes_from_refitting_the_whole_pipeline_in_contiguous_folds():
    X, logs = lfilter([1], [1, -0.8], normal(200, 2), axis=0), []
    pipeline = make_pipeline(StandardScaler(), SVDD(sigma=1.0))
    for train, test in KFold(5).split(X):
        scaler, sphere = clone(pipeline).fit(X[train])
        squares = cdist(scaler.transform(X[test]), sphere.support_vectors_, "sqeuclidean")
        logs += list(logsumexp(-squares, b=sphere.dual_coef_[0], axis=1))
    monitor = SVDDMonitor(pipeline, false_alarm_rate=0.05).fit(X)
    final = monitor.estimator_[-1]
    b, vectors = final.dual_coef_[0], final.support_vectors_
    scores = logs - np.log((1 + b @ gaussian(vectors, vectors) @ b - final.radius_**2) / 2)
    assert_allclose(monitor.training_scores_, scores, atol=1e-4)
    assert_allclose(monitor.calibration_scores_, np.sort(scores), atol=1e-4)
    assert monitor.offset_ == monitor.calibration_scores_[9]


def test_a_narrow_sphere_on_wide_sparse_rows_gets_a_threshold_that_suits_it():
    def documents(n_rows, seed):
        rows = sparse.random_array((n_rows, 5000), density=0.01, rng=seed, format="csr")
        return normalize(rows)

    monitor = SVDDMonitor(SVDD(sigma="narrow"), false_alarm_rate=0.05).fit(documents(500, 0))
    assert 0.01 < np.mean(monitor.predict(documents(2000, 1)) == -1) < 0.09


def test_groups_stay_whole_and_masks_work_as_folds():
    groups = np.arange(1200) % 20
    X, new = (2 * normal(k, 6, k)[np.arange(1200) % k] + normal(1200, 6, k + 1) for k in (20, 400))
    assert np.mean(SVDDMonitor().fit(X).predict(new) == -1) > 0.3
    assert np.mean(SVDDMonitor().fit(X, groups=groups).predict(new) == -1) < 0.08
    masks = [(groups % 4 != fold, groups % 4 == fold) for fold in range(4)]
    positions = [tuple(map(np.flatnonzero, fold)) for fold in masks]
    assert SVDDMonitor(cv=masks).fit(X).offset_ == SVDDMonitor(cv=positions).fit(X).offset_


def test_training_scores_are_in_row_order_and_a_new_rate_needs_no_rows():
    X = normal(800, 3)
    X[300] = 3.0
    monitor = SVDDMonitor().fit(X)
    assert monitor.training_scores_.argmin() == 300
    assert_allclose(np.sort(monitor.training_scores_), monitor.calibration_scores_, atol=1e-7)
    monitor.set_params(false_alarm_rate=0.1).recalibrate()
    assert monitor.offset_ == SVDDMonitor(false_alarm_rate=0.1).fit(X).offset_
    assert monitor.false_alarm_rate_ == 0.1


def test_the_sensitivity_is_in_each_column_s_units_and_follows_the_rate():
    X, new = (normal(1000, 4, seed) * [1, 10, 0.01, 1000] + 50 for seed in (0, 1))
    monitor = SVDDMonitor().fit(X)
    before = monitor.sensitivity_
    assert np.all((before > 2.5 * X.std(axis=0)) & (before < 7.5 * X.std(axis=0)))
    for shift in np.vstack([np.diag(before), -np.diag(before)]):
        assert np.mean(monitor.predict(new + shift) == -1) > 0.9
        assert np.mean(monitor.predict(new + shift / 3) == -1) < 0.5
    assert np.all(monitor.set_params(false_alarm_rate=0.2).recalibrate().sensitivity_ < before)


def test_with_an_estimator_sensitivity_is_the_smallest_shift_that_alarms():
    estimator = make_pipeline(StandardScaler(), SVDD(sigma="narrow"))
    X = normal(1000, 4) * [1, 10, 0.01, 1000] + 50
    monitor, typical = SVDDMonitor(estimator).fit(X), np.median(X, axis=0)
    shifts = np.diag(before := monitor.sensitivity_)
    assert np.all((before > 2.5 * X.std(axis=0)) & (before < 5.5 * X.std(axis=0)))
    up, down = (monitor.predict(typical + sign * 1.02 * shifts) for sign in (1, -1))
    assert_array_equal(np.minimum(up, down), -1)
    assert_array_equal(monitor.predict(typical + 0.95 * np.r_[shifts, -shifts]), 1)
    assert np.all(monitor.set_params(false_alarm_rate=0.2).recalibrate().sensitivity_ < before)


@pytest.mark.parametrize(
    ("cv", "n_scores"),
    [
        (GroupKFold(3), 300),
        (TimeSeriesSplit(2), 200),
        ([(np.arange(150), np.arange(150, 300))], 150),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_any_splitter(cv, n_scores):
    monitor = SVDDMonitor(cv=cv).fit(plant(300, 0), groups=np.arange(300) // 50)
    assert len(monitor.calibration_scores_) == n_scores


def test_labelled_outliers_reach_the_sphere_alone():
    X, y = np.r_[ring(), 0.3 * normal(10, 2), [[40.0, 40.0]]], np.r_[np.ones(200), -np.ones(11)]
    monitor = SVDDMonitor(make_pipeline(StandardScaler(), SVDD(sigma=2.0))).fit(X, y)
    assert_allclose(monitor.estimator_[0].mean_, X[:200].mean(axis=0))
    assert monitor.estimator_[-1].dual_coef_.min() < 0
    assert len(monitor.calibration_scores_) == 200


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
@pytest.mark.parametrize("labelled", [False, True])
def test_far_rows_stay_in_order(kernel, labelled):
    X, y = two_classes(300, 2, shift=0.5)
    monitor = SVDDMonitor(SVDD((0.05, 0.005), sigma=3.0, kernel=kernel))
    sphere = monitor.fit(X, y if labelled else None).estimator_
    angles = np.linspace(0, 6.28, 36)[:, None, None]
    rays = np.geomspace(6, 1e12, 300)[:, None] * np.cos(angles - [0, np.pi / 2])
    scores = monitor.score_samples(rays.reshape(-1, 2)).reshape(36, -1)
    assert np.isfinite(scores).all()
    assert np.all(np.diff(scores) < 0)
    assert_array_equal(monitor.score_samples(X) >= 0, sphere.predict(X) == 1)
    if labelled and kernel == "rbf":
        sums = gaussian(rays.reshape(-1, 2), sphere.support_vectors_, 3.0) @ sphere.dual_coef_[0]
        assert sums.min() < 0


def test_too_few_rows_still_alarm_and_say_what_rate_holds():
    with pytest.warns(UserWarning, match="0.0244 at best.*at least 99 rows"):
        monitor = SVDDMonitor().fit(normal(40, 2))
    assert monitor.false_alarm_rate_ == 1 / 41
    assert monitor.predict([[0, 0], [30, 0]]).tolist() == [1, -1]
    assert monitor.p_values([[30, 0]])[0] == monitor.false_alarm_rate_


def test_recalibrate_moves_the_threshold_and_nothing_else():
    monitor, run = SVDDMonitor(false_alarm_rate=0.05).fit(normal(300, 3)), 1.5 * normal(999, 3, 1)
    scores = monitor.score_samples(run)
    assert np.mean(monitor.predict(run) == -1) > 0.2
    assert monitor.recalibrate(run) is monitor
    assert np.sum(monitor.predict(run) == -1) == 49
    assert_array_equal(monitor.score_samples(run), scores)


@pytest.mark.parametrize("size", [3, 1e3, 1e9])
def test_the_sensor_that_moved_gets_the_blame_however_far(monitor, size):
    rows = plant(8, 2) + size * np.diag(plant(600, 0).std(axis=0))
    assert_array_equal(monitor.feature_contributions(rows).argmax(axis=1), np.arange(8))
    assert_array_equal(monitor.predict(rows), -1)


def test_contributions_follow_their_formulas():
    monitor = SVDDMonitor(make_pipeline(Whitener(), SVDD(sigma="narrow"))).fit(plant(600, 0))
    rows, (whitener, sphere) = plant(20, 3), monitor.estimator_
    white, vectors = whitener.transform(rows), sphere.support_vectors_
    weights = softmax(
        np.log(sphere.dual_coef_) - cdist(white, vectors, "sqeuclidean") / sphere.sigma_**2, axis=1
    )
    residuals = (white - weights @ vectors) / sphere.sigma_
    assert_allclose(sphere.feature_contributions(white), residuals**2, atol=1e-12)
    assert_allclose(sphere.feature_contributions(sparse.csr_array(white)), residuals**2, atol=1e-12)
    directions = whitener.transform(whitener.mean_ + np.diag(whitener.scale_))
    expected = (residuals @ directions.T) ** 2 / np.sum(directions**2, axis=1)
    assert_allclose(monitor.feature_contributions(rows), expected, atol=1e-9)


@pytest.mark.parametrize("model", [SVDD(), SVDDMonitor()])
def test_a_frame_gives_a_frame(model):
    X = pd.DataFrame(normal(200, 2), columns=["a", "$b"], index=pd.date_range("2020", periods=200))
    result = model.fit(X).feature_contributions(X[5:9])
    assert result.index.equals(X.index[5:9])
    assert result.columns.equals(X.columns)
    polars = model.feature_contributions(pl.DataFrame(X[5:9].to_dict("list")))
    assert polars.columns == ["a", "$b"]
    assert_allclose(polars.to_numpy(), result.to_numpy())


def test_contributions_come_back_through_encoders_and_imputers():
    X = pd.DataFrame(
        {"heat": normal(300, 1)[:, 0], "mode": ["day", "night"] * 150, "id": range(300)}
    )
    X.loc[X["mode"] == "night", "heat"] *= 0.01
    X.loc[0, "heat"] = np.nan
    columns = make_column_transformer((SimpleImputer(), ["heat"]), (OneHotEncoder(), ["mode"]))
    monitor = SVDDMonitor(make_pipeline(columns, SVDD(sigma=1.0))).fit(X)
    result = monitor.feature_contributions(X[:2].assign(heat=[9.0, np.nan]))
    assert result.iloc[0].idxmax() == "heat"
    assert np.isfinite(result.to_numpy()).all()
    assert not result["id"].any()


@pytest.mark.filterwarnings("ignore:.*normal rows can hold")
@pytest.mark.parametrize("shape", [(400, 4), (30, 80)])
@pytest.mark.parametrize("constant", [0.0, 0.1, 1e9])
def test_constant_and_collinear_columns(shape, constant):
    def rows(seed):
        X = normal(*shape, seed)
        return np.c_[X, X[:, 0] + X[:, 1], np.full(len(X), constant)]

    monitor, moved, unbalanced = SVDDMonitor().fit(rows(0)), rows(1), rows(1)
    assert np.mean(monitor.predict(np.vstack([rows(seed) for seed in range(1, 9)])) == -1) < 0.1
    moved[:, -1] += 1.0 if constant > 1 else 0.001
    unbalanced[:, -2] += 1.0 if shape[0] > shape[1] else 50.0
    assert_array_equal(monitor.predict(moved), -1)
    assert_array_equal(monitor.predict(unbalanced), -1)
    assert_array_equal(monitor.feature_contributions(moved).argmax(axis=1), shape[1] + 1)


def test_a_sensor_that_moves_in_one_fold_alone_does_not_blind_the_monitor():
    X = np.c_[normal(500, 3), np.arange(500) < 30]
    assert SVDDMonitor().fit(X).predict([[0, 0, 0, 0], [12, 0, 0, 0]]).tolist() == [1, -1]


def test_whitened_rows_have_unit_covariance():
    assert_allclose(
        np.cov(Whitener().fit(plant(5000, 0)).transform(plant(5000, 1)).T), np.eye(8), atol=0.1
    )


@pytest.mark.parametrize(
    ("monitor", "cause"),
    [
        (SVDDMonitor(OneClassSVM()), "must be an SVDD"),
        (SVDDMonitor(SVDD(metric="precomputed")), "needs features"),
        (SVDDMonitor(false_alarm_rate=0), r"false_alarm_rate must be a number in \(0, 1\)"),
    ],
)
def test_refusals(monitor, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        monitor.fit(normal(50, 2))


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_a_grid_search_without_labels_picks_a_sigma_that_fits(metric):
    X = ring(300)
    search = GridSearchCV(SVDD(metric=metric), {"sigma": [0.02, 1.0, 100.0]})
    search.fit(cdist(X, X) if metric == "precomputed" else X)
    assert search.best_params_["sigma"] > 0.02
    assert metric == "precomputed" or search.best_params_["sigma"] == 1.0


def test_the_unlabelled_score_is_balanced_accuracy_against_noisy_rows(monitor):
    X = plant(4000, 1)
    noisy = X + X.std(axis=0) * normal(4000, 8, 7)
    expected = (np.mean(monitor.predict(X) == 1) + np.mean(monitor.predict(noisy) == -1)) / 2
    assert monitor.score(X) == monitor.score(X) == pytest.approx(expected, abs=0.01)
