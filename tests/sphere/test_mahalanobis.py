"""``metric="mahalanobis"``: whitening inside the estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.covariance import LedoitWolf
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import normal, rejected

from svdd import SVDD, SVDDMonitor
from svdd.sphere.calibration import CalibrationRows
from svdd.sphere.leverage import Leverage
from svdd.sphere.training import LabelledRows
from svdd.sphere.whitening import learn_whitening


def detector(**options):
    return SVDD(novelty=True, metric="mahalanobis", **options)


def correlated(n_rows, n_features, seed=0):
    """Rows whose principal variances fall steeply, as an embedding's do."""
    decay = np.arange(1, n_features + 1) ** -0.7
    return (normal(n_rows, n_features, seed) * decay) @ normal(n_features, n_features, 99)


def balanced(n_rows, seed=0):
    """The last column is the sum of the first two."""
    X = normal(n_rows, 6, seed)
    X[:, 5] = X[:, 0] + X[:, 1] + 0.02 * X[:, 5]
    return X


@pytest.mark.parametrize("shape", [(60, 200), (150, 40), (500, 8)])
def test_scores_are_those_of_the_ledoit_wolf_distance(shape):
    X, new = correlated(*shape), correlated(20, shape[1], 1)
    model = detector().fit(X)
    assert_array_equal(model.support_vectors_, X[model.support_])
    scale = X.std(axis=0) if shape[0] >= 10 * shape[1] else 1.0
    precision = LedoitWolf().fit(X / scale).precision_
    distances = cdist(new / scale, model.support_vectors_ / scale, "mahalanobis", VI=precision)
    expected = logsumexp(-((distances / model.sigma_) ** 2), 1, model.dual_coef_)
    assert_allclose(model.score_samples(new), expected, rtol=1e-8)


@pytest.mark.parametrize("shape", [(30, 100), (100, 20)])
def test_leverage_gives_the_distances_of_a_covariance_without_the_row(shape):
    X = correlated(*shape).repeat(2, axis=0) + 1e-3 * normal(2 * shape[0], shape[1], 1)
    merged = LabelledRows.normal(X).merged()
    whitening, parts = learn_whitening(X, merged.index, merged.weights)
    white = whitening.apply(X)
    calibration = CalibrationRows.of(white, merged, 0.05, False)
    found = Leverage(white, merged.index, parts, calibration).neighbour_squares

    rows = white[merged.index]
    diagonal_part = np.eye(shape[1]) - (rows.T * parts) @ rows
    for row in range(0, len(X), 9):
        neighbours = calibration.neighbours.positions[row]
        rest = np.delete(rows, neighbours[:2], axis=0)
        rest -= rest.mean(axis=0)
        precision = np.linalg.inv(diagonal_part + parts[0] * rest.T @ rest)
        expected = cdist(rows[[row]], rows[neighbours], "mahalanobis", VI=precision) ** 2
        assert_allclose(found[row], expected[0], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("shape", [(1000, 1), (1000, 5), (500, 100), (800, 300), (400, 600)])
@pytest.mark.parametrize("variant", ["plain", "near copies", "weights", "laplacian"])
def test_the_rate_holds_for_unseen_rows(shape, variant):
    X, weights = correlated(*shape), None
    if variant == "near copies":
        X = X[:400].repeat(2, axis=0) + 1e-3 * normal(800, shape[1], 2)
    if variant == "weights":
        weights = np.random.default_rng(1).lognormal(0, 2, len(X))
    kernel = "laplacian" if variant == "laplacian" else "rbf"
    model = detector(kernel=kernel).fit(X, sample_weight=weights)
    unseen = correlated(1500, shape[1], 3)
    assert 0.025 < rejected(model, unseen) < 0.08
    assert rejected(model, unseen[:100] + 10 * X.std(axis=0)) == 1


@pytest.mark.parametrize("far_cell", [None, 65535])
def test_a_broken_relation_is_found_and_blamed_in_any_units(far_cell):
    units = np.array([1e-4, 1, 1e5, 1, 1, 30])
    X, faults = balanced(1000), balanced(200, 1)
    if far_cell:
        X[3, 5] = far_cell
    faults[:, 5] += 1
    model = detector().fit(pd.DataFrame(X * units))
    assert rejected(model, faults * units) == 1
    assert rejected(SVDD(novelty=True).fit(X), faults) < 0.5
    contributions = model.feature_contributions(pd.DataFrame(faults * units))
    assert set(contributions.idxmax(axis=1)) <= {0, 1, 5}


def test_contributions_blame_the_column_that_moved():
    faults = correlated(50, 300, 1)
    faults[:, 17] += 8 * faults[:, 17].std()
    contributions = detector().fit(correlated(200, 300)).feature_contributions(faults)
    assert_array_equal(contributions.argmax(axis=1), 17)


def test_a_constant_column_that_moves_is_found():
    X = np.c_[balanced(500), np.full(500, 7.0)]
    assert rejected(detector().fit(X), X + np.eye(7)[6] * 3) == 1


def test_labelled_outliers_shape_the_sphere_and_not_the_whitening():
    X = balanced(600)
    faults = 0.1 * normal(220, 6, 1) * [1, 1, 1, 1, 1, 0] + [0, 0, 1.5, 1.5, 0, 0]
    faults[:, 5] = faults[:, 0] + faults[:, 1]
    y = np.repeat([1, -1], [600, 20])
    plain, taught = detector().fit(X), detector().fit(np.r_[X, faults[:20]], y)
    assert rejected(plain, faults[20:]) < 0.1
    assert rejected(taught, faults[20:]) > 0.9
    assert_allclose(taught.model_.whitening.apply(X), plain.model_.whitening.apply(X))


def test_weights_are_copies_and_order_is_irrelevant():
    X, new = correlated(300, 20), correlated(50, 20, 1)
    counts = np.random.default_rng(0).poisson(1.5, 300)
    weighted = detector().fit(X, sample_weight=counts)
    repeated = detector().fit(X.repeat(counts, axis=0)[::-1])
    assert_allclose(weighted.decision_function(new), repeated.decision_function(new), atol=1e-6)


def test_saving_windows_and_sparse_queries():
    X, new = correlated(400, 10), correlated(50, 10, 1)
    model = detector(tol=1e-8).fit(X)
    expected = model.decision_function(new)
    assert_array_equal(pickle.loads(pickle.dumps(model)).decision_function(new), expected)
    assert_allclose(model.decision_function(sparse.csr_array(new)), expected)
    assert_array_equal(model.predict(new), np.where(expected >= 0, 1, -1))
    model.set_params(window=400).fit(X[:380]).partial_fit(X[380:])
    assert_allclose(model.decision_function(new), expected, atol=1e-3)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 10])
@pytest.mark.parametrize("n_features", [1, 4, 50])
def test_a_few_rows_make_a_detector(n_rows, n_features):
    X = normal(n_rows, n_features)
    assert_array_equal(detector().fit(X).predict(np.r_[X[:1], X[:1] + 1e5]), [1, -1])


def test_contamination_flags_broken_relations():
    X = balanced(1000)
    X[:10, 5] += 3 * (-1) ** np.arange(10)
    flagged = SVDD(metric="mahalanobis", contamination=0.01).fit_predict(X) == -1
    assert_array_equal(np.flatnonzero(flagged), np.arange(10))


def test_a_monitor_can_hold_it():
    monitor = SVDDMonitor(detector(), false_alarm_rate=0.05).fit(balanced(1000))
    assert 0.02 < rejected(monitor, balanced(3000, 1)) < 0.08
    assert rejected(monitor, balanced(200, 2) + np.eye(6)[5]) == 1


@pytest.mark.filterwarnings("ignore:y has several values")
@parametrize_with_checks([detector()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_what_it_refuses():
    with pytest.raises(ValueError, match="needs novelty=True or contamination"):
        SVDD(metric="mahalanobis").fit(normal(20, 2))
    with pytest.raises(TypeError, match="toarray"):
        detector().fit(sparse.csr_array(normal(20, 2)))


@pytest.mark.parametrize("shape", [(500, 100), (1000, 384), (200, 40)])
@pytest.mark.parametrize("steps", [[PCA(whiten=True)], [PCA(), StandardScaler()]], ids=str)
def test_whitening_in_a_pipeline_warns_and_names_the_remedy(shape, steps):
    with pytest.warns(UserWarning, match="metric='mahalanobis'"):
        model = make_pipeline(*steps, SVDD(novelty=True)).fit(correlated(*shape))
    assert rejected(model, correlated(500, shape[1], 1)) > 0.1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (make_pipeline(StandardScaler(), SVDD(novelty=True)), (200, 100)),
        (make_pipeline(PCA(whiten=True), SVDD(novelty=True)), (2000, 10)),
        (SVDDMonitor(make_pipeline(PCA(whiten=True), SVDD(novelty=True))), (400, 60)),
    ],
)
def test_harmless_steps_do_not_warn(model, shape):
    assert rejected(model.fit(normal(*shape)), normal(1000, shape[1], 1)) < 0.1
