import numpy as np
import pandas as pd
import pytest
from exporting import assert_same, load, run, to_onnx
from machines import machine
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import normal, two_classes
from test_saving import pinned_monitors

from svdd import SVDD, NystroemSVDD, SVDDMonitor
from svdd.base import FORMAT_VERSION
from svdd.monitor.whitening import Whitener


@pytest.mark.parametrize(
    "model",
    [
        SVDDMonitor(SVDD(novelty=True)),
        SVDDMonitor(),
        SVDDMonitor(make_pipeline(Whitener(), SVDD(sigma="narrow"))),
        SVDDMonitor(SVDD(sigma=1e4, outlier_label=None)),
        SVDDMonitor(SVDD(kernel="linear")),
        SVDDMonitor(SVDD(0.01, sigma=1.5)),
        SVDDMonitor(make_pipeline(StandardScaler(), PCA(2), NystroemSVDD(n_components=20))),
    ],
    ids=repr,
)
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_labels_and_scores_match_on_training_boundary_and_far_rows(model, in_pipeline):
    X, y = two_classes(shift=2.0)
    model = make_pipeline(StandardScaler(), clone(model)) if in_pipeline else clone(model)
    assert_same(model.fit(X, y), np.r_[X, 2 * normal(100, 3, seed=1), 50 * normal(5, 3, seed=2)])


@pytest.mark.filterwarnings("ignore:.*were set aside")
@pytest.mark.parametrize("n_features", [1, 2, 12])
def test_the_default_monitor_with_gaps_codes_and_a_constant(n_features):
    X = normal(900, 3) @ normal(3, n_features, 1) + 0.05 * normal(900, n_features, 2)
    X = np.c_[X, np.full(900, 21.3), np.arange(900)]
    X[:, :-1][np.random.default_rng(0).random((900, n_features + 1)) < 0.2] = np.nan
    X[::7, 0], X[700], X[701, -2] = -200, np.nan, 21.4
    monitor = SVDDMonitor(missing_values=-200).fit(X[:600])
    for rows in X, X.astype(np.float32):
        labels, scores = run(monitor, rows)
        assert_array_equal(labels, monitor.predict(rows))
        assert_allclose(scores, monitor.decision_function(rows), atol=1e-7, rtol=1e-8)
    assert labels[[700, 701]].tolist() == [1 if monitor.set_aside_.mean() > 0.01 else -1, -1]
    assert np.mean(labels == -1) < 0.1


def test_a_monitor_needs_no_input_for_its_times_and_refuses_modes():
    X = pd.DataFrame(normal(200, 2), columns=["a", "b"])
    X.insert(1, "time", pd.date_range("2020", periods=200))
    monitor = SVDDMonitor().fit(X)
    scores = load(to_onnx(monitor, X)).run(None, {name: X[[name]].to_numpy() for name in "ab"})[1]
    assert_allclose(scores, monitor.decision_function(X), atol=1e-8)
    X["shift"] = ["day", "night"] * 100
    with pytest.raises(ValueError, match="are modes"):
        to_onnx(SVDDMonitor().fit(X), X)


def test_an_integer_sensor_whose_first_gap_comes_late_and_an_empty_column():
    X = pd.DataFrame({"a": normal(300, 1)[:, 0], "count": np.arange(300) % 7, "spare": np.nan})
    X = X.astype({"count": "Int64"})
    X.loc[200, "count"] = pd.NA
    monitor = SVDDMonitor().fit(X)
    session, X.loc[5, "spare"] = load(to_onnx(monitor, X)), 1.0
    scores = session.run(None, {name: X[[name]].astype(float).to_numpy() for name in X})[1]
    assert_allclose(scores, monitor.decision_function(X), atol=1e-8)
    assert scores[5] < 0


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", [2, FORMAT_VERSION])
def test_a_saved_monitor_with_labels_exports(version):
    models, pinned = pinned_monitors(version)
    X = np.array(pinned["labelled"]["X"], float)
    assert_array_equal(run(models["labelled"], X)[0], pinned["labelled"]["predict"])


@pytest.mark.filterwarnings("ignore:.*were set aside")
def test_context_a_rebaseline_and_one_machine_of_a_fleet_export_to_onnx():
    logs = [machine(seed, 1000, 300) for seed in (0, 3)]
    history = np.vstack([log.history for log in logs])
    monitor = SVDDMonitor(roles={0: "context"}).fit(history, groups=np.repeat(["a", "b"], 1000))
    X = logs[1].later.to_numpy() + 30 * np.eye(7)[3]
    own = monitor.rebaseline(X[:100], [3], ["b"] * 100).for_group("b")
    X[100:150, 0] -= 30
    X[150:160, 0] = -999
    X[160:170, 2] = 0
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    labels, scores = run(own, X)
    assert_array_equal(labels, own.predict(X))
    assert_allclose(scores, own.decision_function(X), atol=1e-6, rtol=1e-6)
