"""Frames as they come out of a historian, and pipelines as people write them, in a monitor."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from support import normal

from svdd import SVDD, SVDDMonitor

SENSORS = ["flow", "pressure", "heat"]
READERS = {
    "pandas": pd.read_csv,
    "pandas, nullable": lambda file: pd.read_csv(file, dtype_backend="numpy_nullable"),
    "pandas, parsed": lambda file: pd.read_csv(
        file, parse_dates=["time"], dtype={"shift": "category"}
    ),
    "polars": lambda file: pl.read_csv(file, infer_schema_length=None, try_parse_dates=True),
    "pyarrow": lambda file: pa.table(pd.read_csv(file)),
}


def clean(n_rows, seed):
    table = pd.DataFrame(normal(n_rows, 3, seed) + np.array([50, 3, 120]), columns=SENSORS)
    table = table.round(6)  # pandas does not read all 17 digits back exactly
    return table.assign(
        shift=np.resize(["day", "day", "night"], n_rows), pump=np.arange(n_rows) % 5 == 0
    )


def export(table, first_row=0):
    """With times, a counter, an empty tag and status words."""
    table, rows = table.astype({"heat": object}), first_row + np.arange(len(table))
    table.loc[::50, "heat"], table.loc[7::90, "heat"] = "Bad", "I/O Timeout"
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows, "min")
    table = table.assign(
        time=times, row=rows, epoch=1.7e9 + 60 * rows + rows % 7, spare=None, broken="Bad"
    )
    return io.BytesIO(table.to_csv(index=False).encode())


@pytest.mark.parametrize("reader", READERS)
def test_an_export_gives_the_result_of_the_clean_table(reader):
    history, today = clean(900, 0), clean(600, 1)
    today.loc[1, "flow"] += 9
    today.loc[2, "shift"], today.loc[3, "shift"] = "holiday", None
    monitor = SVDDMonitor().fit(READERS[reader](export(history)))
    new = READERS[reader](export(today, 900))
    for table in history, today:
        table.loc[::50, "heat"] = table.loc[7::90, "heat"] = np.nan
    assert_allclose(
        monitor.score_samples(new), SVDDMonitor().fit(history).score_samples(today), atol=1e-6
    )
    assert monitor.ignored_columns_ == ["time", "row", "epoch", "spare", "broken"]
    assert monitor.predict(new)[:4].tolist() == [1, -1, -1, 1]
    assert np.mean(monitor.predict(new) == -1) < 0.03
    blame = monitor.feature_contributions(new)
    assert type(blame) is type(new)
    assert np.asarray(blame)[1:3].argmax(axis=1).tolist() == [0, 3]
    assert np.isnan(monitor.sensitivity_).tolist() == [False] * 3 + [True] * 7
    assert monitor.score(new) > 0.5


def test_missing_values_are_gaps_and_an_empty_row_alarms():
    X = clean(600, 0)[SENSORS]
    X.loc[::9, "flow"], X.loc[4] = -200, np.nan
    with pytest.warns(UserWarning, match="1 of the 600 rows were set aside: 1 with no reading"):
        monitor = SVDDMonitor(missing_values=[-200, -0.1]).fit(X)
    assert np.flatnonzero(monitor.set_aside_).tolist() == [4]
    rows = [[-200, 3, 120], [50, -0.1, 120], [-200, 3, 129], [-200, np.nan, -200]]
    new = pd.DataFrame(rows, columns=SENSORS)
    for table in new, new.astype(np.float32):
        assert monitor.predict(table).tolist() == [1, 1, -1, -1]
    assert monitor.feature_contributions(new).loc[2].tolist()[0] == 0


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"note {i}" for i in range(200)], "200 different texts in column 'extra'.*Drop"),
        ([f"{i},5" for i in range(200)], "'0,5' in column 'extra'.*decimal=','"),
        ([f"{i % 30}.5 kW" for i in range(200)], "'0.5 kW' in numeric column 'extra'"),
        ([*range(199), "12 kW"], "'12 kW' in numeric column 'extra', first in row 199"),
        ([[1, 2]] * 200, "column 'extra'.*Drop"),
        ([0.0] * 199 + [np.inf], "infinity in column 'extra', first in row 199"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(column, message):
    with pytest.raises((TypeError, ValueError), match=message):
        SVDDMonitor().fit(clean(200, 0).assign(extra=column))


def test_a_file_read_with_the_wrong_separator_says_so():
    text = clean(100, 0).to_csv(sep=";", index=False)
    with pytest.raises(ValueError, match="sep=';'"):
        SVDDMonitor().fit(pd.read_csv(io.StringIO(text)))


def test_the_hour_of_the_day_and_a_sorted_sensor_are_no_counters():
    X = pd.DataFrame({"hour": np.arange(480) % 24, "sorted": np.sort(normal(480, 1)[:, 0])})
    X["cycle"], X["id"] = np.arange(480) % 60, np.random.default_rng(0).permutation(600)[:480]
    assert SVDDMonitor(screen=False).fit(X).ignored_columns_ == ["cycle", "id"]


# Pipelines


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
