"""Pipelines as people write them, in a monitor."""

import numpy as np
import pandas as pd
import pytest
import skops.io
from logs import SENSORS, clean
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from support import normal

from svdd import SVDD, SVDDMonitor


def test_frozen_cached_and_in_place_steps_give_the_plain_result(tmp_path):
    X, new = normal(400, 3) * [1, 5, 9] + 20, normal(30, 3, 1) * 9 + 20
    plain = SVDDMonitor(make_pipeline(StandardScaler(), PCA(), SVDD(sigma=1.0))).fit(X)
    in_place = make_pipeline(StandardScaler(copy=False), PCA(copy=False), SVDD(sigma=1.0))
    cached = make_pipeline(StandardScaler(), PCA(), SVDD(sigma=1.0), memory=str(tmp_path))
    frozen = make_pipeline(FrozenEstimator(plain.estimator_[:-1]), SVDD(sigma=1.0))
    nested = Pipeline([("skip", "passthrough"), ("all", in_place)])
    for pipeline in in_place, cached, frozen, nested, FrozenEstimator(plain.estimator_):
        given, before = X.copy(), new.copy()
        monitor = SVDDMonitor(pipeline).fit(given)
        assert_allclose(monitor.score_samples(new), plain.score_samples(new), atol=1e-4)
        assert_allclose(
            monitor.feature_contributions(new), plain.feature_contributions(new), atol=1e-4
        )
        assert_array_equal(given, X)
        assert_array_equal(new, before)


def typed_features(table):
    hour, is_night = table["time"].dt.hour, table["kind"].cat.codes
    is_on, length = table["on"].fillna(False), table["name"].str.len().fillna(0)
    return np.c_[table["flow"], hour / 24, is_night, is_on.astype(float), length.astype(float)]


def test_typed_columns_with_gaps_survive_contributions_and_skops():
    X = pd.DataFrame(
        {
            "flow": normal(300, 1)[:, 0],
            "time": pd.date_range("2024", periods=300, freq="h", tz="Asia/Tokyo"),
        }
    )
    X["kind"] = pd.Categorical(np.resize(["b", "a"], 300), ["b", "a", "c"])
    X["on"] = pd.array(np.resize([True, False, None], 300), dtype="boolean")
    X["name"] = pd.array(np.resize(["x", "yy", None, "x", "x"], 300), dtype="string")
    monitor = SVDDMonitor(make_pipeline(FunctionTransformer(typed_features), SVDD(sigma=1.0))).fit(
        X
    )
    new = X[:6].assign(flow=9.0)
    assert_array_equal(monitor.feature_contributions(new).idxmax(axis=1), "flow")
    assert np.isnan(monitor.sensitivity_).tolist() == [False] + [True] * 4
    saved = skops.io.dumps(monitor)
    trusted = skops.io.get_untrusted_types(data=saved)
    assert not [name for name in trusted if "pandas" in name]
    loaded = skops.io.loads(saved, trusted=trusted)
    assert loaded.feature_contributions(new).equals(monitor.feature_contributions(new))


def test_an_encoder_with_a_category_that_one_fold_has_and_an_unlabelled_score():
    X = clean(500, 0)
    X.loc[200:205, "shift"], X.loc[::11, "flow"] = "holiday", np.nan
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((numbers, SENSORS), (OneHotEncoder(), ["shift"]))
    monitor = SVDDMonitor(make_pipeline(columns, SVDD(sigma="narrow"))).fit(X)
    assert np.mean(monitor.predict(clean(2000, 1)) == -1) < 0.025
    assert 0.5 < monitor.score(clean(500, 2)) < 1
    assert monitor.feature_contributions(X[:3].assign(heat=135.0)).idxmax(axis=1).eq("heat").all()


@pytest.mark.parametrize(
    "mix",
    [
        pd.DataFrame.diff,
        lambda X: X.diff().fillna(0),
        lambda X: X.rolling(3, min_periods=1).mean(),
        lambda X: X - X.mean(),
    ],
)
def test_a_step_that_mixes_rows_is_refused(mix):
    with pytest.raises(ValueError, match="SeriesMonitor"):
        SVDDMonitor(make_pipeline(FunctionTransformer(mix), SVDD())).fit(clean(300, 0)[SENSORS])


def test_affine_steps_take_one_pass_and_others_still_get_their_own_directions():
    calls = []

    def counted(X):
        calls.append(len(X))
        return 2 * X

    X = normal(300, 40)
    monitor = SVDDMonitor(make_pipeline(FunctionTransformer(counted), SVDD(sigma="scale"))).fit(X)
    monitor.feature_contributions(X)
    calls.clear()
    monitor.feature_contributions(X)
    assert calls == [300]
    bent = SVDDMonitor(make_pipeline(FunctionTransformer(np.sinh), SVDD(sigma="scale"))).fit(X)
    expected = bent.estimator_[-1].feature_contributions(np.sinh(X[:5]))
    assert_allclose(bent.feature_contributions(X[:5]), expected, atol=1e-12)
