"""Periods, steps and zones, in a batch and in a stream."""

import datetime as dt
import pickle
import warnings
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from logs import alarm_rate, slow
from numpy.testing import assert_allclose, assert_array_equal
from support import normal

from svdd import SeriesMonitor, SVDDMonitor
from svdd.inputs.zones import local_seconds
from svdd.tables.clocks import Timing

pytestmark = pytest.mark.filterwarnings("ignore:.*were set aside")
BERLIN = "Europe/Berlin"


def office(first="2024-02-05", days=84, freq="1h", seed=0, zone=BERLIN):
    """A load in office hours. By default the clocks change after eight weeks."""
    start = pd.Timestamp(first, tz=zone)
    times = pd.date_range(start, start + pd.Timedelta(days=days), freq=freq, name="t")
    is_open = (times.hour >= 8) & (times.hour < 17) & (times.day_of_week < 5)
    X = pd.DataFrame(normal(len(times), 2, seed), times, ["load", "plain"])
    return X.assign(load=X["load"] + 10 + 12 * is_open)


def as_epochs(X):
    return X.set_axis((X.index - pd.Timestamp(0, tz="UTC")) // pd.Timedelta("1s"))


IN_UTC = {
    "zoned": lambda X: X.tz_convert("UTC"),
    "naive": lambda X: X.tz_convert(None),
    "epochs": as_epochs,
    "text": lambda X: X.set_axis(X.index.tz_convert("UTC").strftime("%Y-%m-%dT%H:%MZ")),
    "polars": lambda X: pl.from_pandas(X.tz_convert(None).reset_index()),
    "pyarrow": lambda X: pa.table(as_epochs(X).reset_index()),
}


def push_all(monitor, X):
    stream = monitor.stream()
    return [stream.push(X[i : i + 1]) for i in range(len(X))]


@pytest.mark.parametrize("zone", [BERLIN, "America/St_Johns", "Australia/Lord_Howe", "UTC"])
def test_local_times_agree_with_pandas(zone):
    seconds = np.random.default_rng(0).integers(1.6e9, 1.7e9, 20_000)
    local = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone).tz_localize(None)
    assert_array_equal(local_seconds(seconds * 1.0, ZoneInfo(zone)), local.as_unit("s").asi8)


@pytest.mark.parametrize("form", IN_UTC)
def test_time_zone_gives_a_log_in_utc_the_scores_of_a_local_one(form):
    local = office()
    local.iloc[-100:-80, 1] += 9
    expected = SeriesMonitor().fit(local[:1200]).score_samples(local[1200:])
    X = IN_UTC[form](local)
    monitor = SeriesMonitor(time_zone=BERLIN, window=1200).fit(X[:600]).partial_fit(X[600:1200])
    monitor = pickle.loads(pickle.dumps(monitor))
    assert_allclose(monitor.score_samples(X[1200:]), expected, atol=1e-9)
    assert np.mean(monitor.predict(X[1200:])[:-100] == -1) < 0.025

    readings = push_all(monitor, X[-400:])
    assert_allclose([r.score for r in readings], monitor.score_samples(X[-400:]), atol=1e-9)
    listed = pa.table(monitor.events(X[-400:]))["start"].to_pylist()[-1]
    for start in listed, readings[-81].event.start:
        assert start == local.index[-100]
        assert start.utcoffset() == dt.timedelta(hours=2)


@pytest.mark.parametrize("freq", ["1h", "10min"])
@pytest.mark.parametrize("first", ["2024-02-05", "2024-09-02"])
@pytest.mark.parametrize("form", ["zoned", "naive", "epochs"])
def test_a_change_of_clocks_names_the_remedy(form, first, freq):
    X = IN_UTC[form](office(first, freq=freq))
    half = len(X) // 2
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*time_zone")
        monitor = SeriesMonitor().fit(X[:half])
        monitor.predict(X[half : half + len(X) // 8])
        SeriesMonitor(time_zone="UTC").fit(X[:half]).predict(X)
    for action in monitor.predict, SeriesMonitor().fit:
        with pytest.warns(UserWarning, match="an hour .* time_zone="):
            action(X[half // 2 :])
    if freq == "1h":
        with pytest.warns(UserWarning, match="time_zone=") as caught:
            push_all(monitor, X[half:])
        assert len(caught) == 1


@pytest.mark.parametrize("freq", ["1h", "10min"])
def test_one_day_is_enough_to_name_the_remedy(freq):
    X = office(freq=freq).tz_convert(None)
    monitor = SeriesMonitor().fit(X[:"2024-03-17"])
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*time_zone")
        for day in range(18, 31):
            monitor.predict(X.loc[f"2024-03-{day}"])
    with pytest.warns(UserWarning, match="2024-04-02, the daily cycle comes an hour earlier"):
        monitor.predict(X.loc["2024-04-02"])


@pytest.mark.parametrize("form", ["zoned", "epochs", "text"])
def test_later_times_in_another_zone_follow_the_history(form):
    X = office()
    monitor = SeriesMonitor().fit(X[:1000])
    later = IN_UTC[form](X[-400:])
    expected = monitor.score_samples(X[-400:])
    assert_allclose(monitor.score_samples(later), expected)
    assert_allclose([r.score for r in push_all(monitor, later)], expected, atol=1e-9)


@pytest.mark.parametrize("zone", ["CET", "GB", BERLIN, "EST5EDT"])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_window_keeps_its_zone(zone, convert):
    X = convert(office("2024-02-19", zone=zone).reset_index())
    updated = SeriesMonitor(window=1500).fit(X[:700]).partial_fit(X[700:1500])
    expected = SeriesMonitor().fit(X[:1500])
    assert_allclose(updated.score_samples(X[1500:]), expected.score_samples(X[1500:]))
    assert alarm_rate(updated, X[1500:]) < 0.025


def test_times_backed_by_arrow():
    X = office().reset_index()
    backed = X.astype({"t": pd.ArrowDtype(pa.timestamp("us", BERLIN))})
    expected = SeriesMonitor().fit(X[:1200]).score_samples(X[-300:])
    monitor = SeriesMonitor(window=1200).fit(backed[:600]).partial_fit(backed[600:1200])
    assert_allclose(monitor.score_samples(backed[-300:]), expected)
    assert_allclose([r.score for r in push_all(monitor, backed[-300:])], expected, atol=1e-9)


@pytest.mark.parametrize("kind", [SVDDMonitor, SeriesMonitor])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_events_in_text_with_offsets_have_a_zone(kind, convert):
    X = office()
    X.iloc[-100:-80, 1] += 12
    text = convert(X.reset_index().assign(t=[time.isoformat() for time in X.index]))
    starts = pa.table(kind().fit(text[:1200]).events(text[1200:]))["start"].to_pylist()
    assert starts[-1] == X.index[-100]


def test_time_zone_must_be_a_zone_of_some_times():
    X = office(days=10)
    for zone in "Berlin", "Europe", "", 1:
        with pytest.raises(ValueError, match="time_zone must be"):
            SeriesMonitor(time_zone=zone).fit(X)
    for rows in X.to_numpy(), X.set_axis(X.index - X.index[0]):
        with pytest.raises(ValueError, match="needs times with dates"):
            SeriesMonitor(time_zone=BERLIN).fit(rows)


def test_a_period_is_read_only_in_known_units():
    timing = Timing(step=60.0)
    lengths = {"8h": 28_800, "1.5 hours": 5400, "90 Min": 5400, "week": 604_800, "daily": 86_400}
    for period, seconds in lengths.items():
        assert timing.periods(period) == [seconds]
    for period in "1 shift", "1 month", "2 decades", "5m", "0h", "1.2.3h", "", 2.5, True:
        with pytest.raises(ValueError, match="period must be"):
            timing.periods(period)


@pytest.mark.parametrize(("history_step", "later_step"), [(10, 60), (60, 10), (10, 20), (1, 600)])
def test_another_step_is_named(history_step, later_step):
    def rows(step, n_rows):
        times = pd.date_range("2024", periods=n_rows, freq=f"{step}s")
        return pd.DataFrame(slow(n_rows, 0, 0.98), times)

    monitor = SeriesMonitor().fit(rows(history_step, 500))
    message = f"come {later_step} s apart, but the history's came {history_step} s apart"
    with pytest.warns(UserWarning, match=message):
        monitor.predict(rows(later_step, 8))
    with pytest.warns(UserWarning, match=message) as caught:
        push_all(monitor, rows(later_step, 100))
    assert len(caught) == 1


@pytest.mark.filterwarnings("error:.*s apart")
@pytest.mark.parametrize("kind", ["jitter", "lost rows", "on change"])
def test_irregular_times_are_no_other_step(kind):
    rng = np.random.default_rng(0)
    steps = {
        "jitter": rng.uniform(8, 12, 20_000),
        "lost rows": 10 * rng.geometric(0.9, 20_000),
        "on change": rng.exponential(10, 20_000),
    }[kind]
    X = pd.DataFrame(slow(20_000, 0), 1.7e9 + steps.cumsum())
    monitor = SeriesMonitor().fit(X.iloc[:1000])
    assert alarm_rate(monitor, X.iloc[1000:]) < 0.05
