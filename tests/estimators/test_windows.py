"""``partial_fit`` gives what ``fit`` gives on the last ``window`` rows."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from support import normal, two_classes

from svdd import SVDD, SeriesMonitor, SVDDMonitor

MODELS = [SVDD(sigma=2.0), SVDDMonitor(), SVDDMonitor(SVDD(sigma=2.0)), SeriesMonitor()]


@pytest.mark.parametrize("window", [300, 4000])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_sphere_with_labels_and_weights(window, kernel, container):
    X, y = two_classes(window * 2, shift=4.0)
    X += np.linspace(0, 2, len(X))[:, None]
    weights = np.random.default_rng(0).integers(0, 3, len(X))
    model = SVDD(sigma=2.0, kernel=kernel, window=window)
    edges = window * np.array([0, 10, 16, 17, 18, 30, 31, 32]) // 16
    for start, stop in pairwise(edges):
        model.partial_fit(container(X[start:stop]), y[start:stop], weights[start:stop])
        last = slice(max(stop - window, 0), stop)
        fresh = SVDD(sigma=2.0, kernel=kernel).fit(X[last], y[last], weights[last])
        assert_allclose(model.decision_function(X), fresh.decision_function(X), atol=2e-4)
    assert_array_equal(X[last][model.support_], sparse.csr_array(model.support_vectors_).toarray())


def test_tuning_starts_from_the_last_sigma():
    X = normal(2200, 6)
    model = SVDD(window=2000).fit(X[:2000])
    sigma, n_trials = model.sigma_, len(model.tuning_results_["sigma"])
    model.partial_fit(X[2000:])
    assert model.tuning_results_["sigma"][0] == pytest.approx(sigma)
    assert len(model.tuning_results_["sigma"]) <= n_trials
    assert model.support_fraction_ == pytest.approx(0.1, abs=0.004)
    fresh = SVDD(sigma=model.sigma_).fit(X[200:])
    assert_allclose(model.decision_function(X), fresh.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("kind", [SVDDMonitor, SeriesMonitor])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_monitor_on_exported_frames(kind, library):
    X = pd.DataFrame(normal(900, 2), columns=["a", "b"])
    X["mode"], groups = np.resize(["day", "night", "night"], 900), np.arange(900) // 150
    X["time"] = pd.date_range("2024", periods=900, freq="min", tz="Asia/Tokyo")
    X.loc[800:, "mode"] = "holiday"
    parts = [X[:500], X[500:700].astype({"b": str}), X[700:]]
    parts[1].loc[600, "b"], X.loc[600, "b"] = "Bad", np.nan
    convert = pl.from_pandas if library == "polars" else pd.DataFrame
    model = kind(window=600)
    for part in parts:
        model = pickle.loads(
            pickle.dumps(model.partial_fit(convert(part), groups=groups[part.index]))
        )
    fresh = kind().fit(X[300:], groups=groups[300:])
    assert_allclose(model.decision_function(convert(X)), fresh.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_batch_that_fails_leaves_the_model_and_its_window_whole(model, monkeypatch):
    X, model = normal(700, 3), clone(model).set_params(window=400)
    before, bad = model.fit(X[:500]).decision_function(X), X[500:600].copy()
    bad[7, 1] = np.inf
    with pytest.raises(ValueError, match="column 1, first in row 7"):
        model.partial_fit(bad)
    with pytest.raises(ValueError, match="expecting 3 features"):
        model.partial_fit(X[:5, :2])

    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("svdd.sphere.radius.solve_sphere", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(X[500:600] + 1)
    assert_array_equal(model.decision_function(X), before)
    expected = clone(model).fit(X[300:]).decision_function(X)
    assert_allclose(model.partial_fit(X[500:]).decision_function(X), expected, atol=1e-4)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_without_a_window_nothing_is_kept(model):
    X = normal(400, 3)
    model = clone(model).fit(X)
    assert not hasattr(model, "partial_fit")
    with pytest.raises(ValueError, match="kept no rows"):
        clone(model).fit(X).set_params(window=100).partial_fit(X)
    shrunk = clone(model).set_params(window=400).fit(X).set_params(window=None).fit(X)
    assert vars(shrunk).keys() == vars(model).keys()
