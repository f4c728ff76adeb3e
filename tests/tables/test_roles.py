"""What each column is taken for, and how the user sees and corrects that."""

import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from logs import alarm_rate, log
from numpy.testing import assert_allclose, assert_array_equal
from support import normal

from svdd import SeriesMonitor, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*(were set aside|are not watched)")
both = pytest.mark.parametrize("kind", [SVDDMonitor, SeriesMonitor])
libraries = pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
I = np.arange(2000)  # noqa: E741


def table(extra):
    return pd.DataFrame(normal(2000, 2), columns=["a", "b"]).assign(extra=extra)


def role_of(monitor):
    summary = monitor.summary()
    return (summary.to_pandas() if hasattr(summary, "to_pandas") else summary)["role"].iloc[-1]


@both
@pytest.mark.parametrize("level", [20 + I % 120 / 2, I % 100, 100 - I % 300 / 4, I % 24])
def test_a_sawtooth_is_watched(kind, level):
    X = table(level)
    monitor = kind().fit(X[:1200])
    assert monitor.ignored_columns_ == []
    assert alarm_rate(monitor, X[1200:]) < 0.03
    assert alarm_rate(monitor, X[1200:].assign(extra=9000)) == 1


RISING = {
    "an energy total": np.cumsum(np.exp(normal(2000, 1, 5))),
    "an Excel time": np.round(45000 + I / 1440, 5),
    "yyyymmdd": pd.date_range("2024", periods=2000, freq="2min").strftime("%Y%m%d").astype(int),
    "IDs with gaps": np.cumsum(np.random.default_rng(0).integers(1, 9, 2000)),
    "shuffled IDs": np.random.default_rng(0).permutation(1200).tolist() + list(range(1200, 2000)),
    "a count in fours": I // 4,
}


@libraries
@pytest.mark.parametrize("name", RISING)
def test_what_only_rises_is_named_and_can_be_watched_all_the_same(name, convert):
    X = table(RISING[name])
    history, later = convert(X[:1200]), convert(X[1200:].reset_index(drop=True))
    with pytest.warns(UserWarning, match="not watched: 'extra'") as caught:
        monitor = SVDDMonitor().fit(history)
    assert len(caught) == 1
    assert (role_of(monitor), monitor.ignored_columns_) == ("ignore", ["extra"])
    assert alarm_rate(monitor, later) < 0.025
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        SVDDMonitor(roles={"extra": "ignore"}).fit(history)
        assert role_of(SVDDMonitor(roles={2: "sensor"}).fit(history)) == "sensor"


@both
def test_a_count_within_each_group(kind):
    for groups, count in (I % 4, I // 4), (I // 100, I % 100):
        assert kind().fit(table(count), groups=groups).ignored_columns_ == ["extra"]


@both
@pytest.mark.parametrize("quiet", ["None", None, "", np.nan])
def test_a_fault_column_that_never_spoke(kind, quiet):
    monitor, new = kind().fit(table(quiet)), table(quiet)[:300].astype({"extra": object})
    assert alarm_rate(monitor, new) < 0.025
    new.loc[100:, "extra"] = "Overheat"
    assert np.all(monitor.predict(new)[100:] == -1)
    assert monitor.events(new)["columns"].iloc[-1] == ["extra"]


@both
@pytest.mark.parametrize("silence", [np.nan, "Comm Fail", "sensor unplugged"])
def test_a_sensor_that_is_silent_for_a_whole_window(kind, silence):
    X = table(50 + normal(2000, 1, 3))
    monitor = kind(window=300).fit(X[:300])
    for start in range(300, 900, 100):
        monitor.partial_fit(X[start : start + 100].assign(extra=silence))
    assert role_of(monitor) == "sensor"
    assert alarm_rate(monitor, X[900:]) < 0.05  # so short a window holds its rate only roughly
    assert alarm_rate(monitor, X[900:].assign(extra=60.0)) == 1


@pytest.mark.parametrize("read", [pd.read_csv, lambda f: pl.read_csv(f, infer_schema_length=None)])
@pytest.mark.parametrize("bad_row", [100, 1500])
def test_one_bad_cell_in_a_boolean_column(read, bad_row):
    X = table(I // 50 % 2 == 0).astype({"extra": object})
    X["a"] += 10 * X["extra"].astype(float)
    gapped, X.loc[bad_row, "extra"] = X.astype(float), "Bad"
    gapped.loc[bad_row, "extra"] = np.nan
    history, later = (
        read(io.BytesIO(x.to_csv(index=False).encode())) for x in (X[:1200], X[1200:])
    )
    expected = SVDDMonitor().fit(gapped[:1200]).score_samples(gapped[1200:])
    assert_allclose(SVDDMonitor().fit(history).score_samples(later), expected, atol=0.01)


@pytest.mark.parametrize(
    "text", ["(40.5)", "≥100", "<5", "ca. 7", "1 234", "E01", "5%", "2024-03-01"]
)
def test_text_with_a_digit_is_never_a_silent_gap(text):
    X = table(normal(2000, 1, 3)).astype({"extra": object})
    monitor, X.loc[0, "extra"] = SVDDMonitor().fit(X), text
    for method in monitor.predict, SVDDMonitor().fit:
        with pytest.raises(ValueError, match="column 'extra', first in row 0"):
            method(X)
    assert SVDDMonitor(missing_values=text).fit(X).summary().loc["extra", "missing"] == 1


def test_a_typographic_minus_and_few_quantities():
    X = table(normal(2000, 1, 3))
    scores = [
        SVDDMonitor().fit(X).score_samples(X[:1].assign(extra=x)) for x in ("\u221240.5", -40.5)
    ]
    assert_array_equal(*scores)
    X = table([f"{20 + i % 3} °C" for i in I])
    with pytest.raises(ValueError, match="'20 °C' in numeric column 'extra'"):
        SVDDMonitor().fit(X)
    assert role_of(SVDDMonitor(roles={"extra": "mode"}).fit(X)) == "mode"


@libraries
@pytest.mark.parametrize(
    ("values", "same", "others"),
    [
        (["1", "2", "3", "N", "R"], [1, 2.0, "N"], ["P", "4", 4]),
        (["1.1", "007"], ["1.1", "007", 7], ["1.10", "7"]),
        (["1.1", "007", "auto"], ["1.1"], ["1.10", "7"]),
    ],
)
def test_modes_keep_their_spelling(values, same, others, convert):
    monitor = SVDDMonitor().fit(convert(table(np.resize(values, 2000))))
    labels = [
        monitor.predict(convert(pd.DataFrame({"a": [0], "b": [0], "extra": [x]})))[0]
        for x in same + others
    ]
    assert labels == [1] * len(same) + [-1] * len(others)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text.replace("\n", "\nbar,m3/h,°C\n", 1), "a row of units"),
        (lambda text: "Pump 7,,\n" + text, "a header"),
        (lambda text: "sep=,\n" + text, "skiprows=1"),
        (lambda text: text.replace(",", "\t"), r"sep='\\t'"),
        (lambda text: text.replace(",", ";").replace(".", ","), "sep=';'"),
    ],
)
def test_a_file_that_was_read_wrongly_says_how(spoil, cause):
    text = table(normal(2000, 1, 3)).to_csv(index=False, lineterminator="\n")
    with pytest.raises(ValueError, match=cause):
        SVDDMonitor().fit(pd.read_csv(io.StringIO(spoil(text))))


def test_a_column_of_stray_separators_is_empty():
    X = table(",,,").rename(columns={"extra": ",,,,,"})
    assert alarm_rate(SVDDMonitor().fit(X[:1000]), X[1000:]) < 0.025


def test_uncommon_column_types():
    X = table([None if i % 9 == 0 else "ab"[i % 2] for i in I])
    expected, arrow = SVDDMonitor().fit(X).score_samples(X), pa.table(X)
    arrow = arrow.set_column(2, "extra", arrow["extra"].dictionary_encode())
    for rows in arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype):
        monitor = SVDDMonitor(window=2000).partial_fit(rows[:900]).partial_fit(rows[900:])
        assert_allclose(monitor.score_samples(rows), expected)
    X = pl.from_pandas(table(I % 7))
    wide = X.cast({"extra": pl.Int128})
    assert_allclose(
        SVDDMonitor(window=50).fit(wide).score_samples(wide), SVDDMonitor().fit(X).score_samples(X)
    )


def test_the_summary_and_the_screening_warning():
    X = log(1000, 0).assign(state="run", row=I[:1000])
    X.iloc[5:9, 0], X.iloc[500, 1] = np.nan, -999
    with pytest.warns(UserWarning, match=r"in \['pressure'\] .*row 500, at 2024-03-01 08:20"):
        monitor = SeriesMonitor().fit(X.rename_axis("time").reset_index())
    summary = monitor.summary()
    assert summary["role"].tolist() == ["time", *["sensor"] * 4, "mode", "ignore"]
    assert summary.loc["flow", ["low", "high", "missing"]].tolist() == [
        X["flow"].min(),
        X["flow"].max(),
        4,
    ]
    assert summary["set_aside"].fillna(0).tolist() == [0, 0, 1, 0, 0, 0, 0]
    assert summary["tolerance"].idxmax() == "heat"
    assert_array_equal(summary["sensitivity"], monitor.sensitivity_)


@pytest.mark.parametrize(
    ("roles", "cause"),
    [
        ({"typo": "mode"}, "roles names 'typo'"),
        ({"a": "gauge"}, "one of"),
        (["a"], "must map"),
        ({"extra": "time"}, "no times in column 'extra'"),
    ],
)
def test_wrong_roles(roles, cause):
    with pytest.raises(ValueError, match=cause):
        SVDDMonitor(roles=roles).fit(table("x"))


@both
def test_a_series_is_one_sensor_or_one_row(kind):
    X = log(600, 0)
    flow = kind().fit(X["flow"])
    assert_array_equal(
        flow.score_samples(X["flow"]), kind().fit(X[["flow"]]).score_samples(X[["flow"]])
    )
    assert flow.events(X["flow"] + 20)["start"][0] == X.index[0]
    assert kind().fit(pl.Series("flow", X["flow"])).predict(pl.Series("flow", [30.0])) == -1
    assert kind().fit(X).predict(X.iloc[5] + 30) == -1
