import datetime as dt

import numpy as np
import pandas as pd
import pytest
from logs import alarm_rate, slow
from numpy.testing import assert_allclose, assert_array_equal
from support import normal

from svdd import SeriesMonitor, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*(were set aside|are not watched)")
both = pytest.mark.parametrize("kind", [SVDDMonitor, SeriesMonitor])


def load(days, seed, first="2024-01-01", freq="1h", weekends=False):
    times = pd.date_range(
        first, periods=days * (pd.Timedelta("1D") // pd.Timedelta(freq)), freq=freq
    )
    is_busy = (times.hour >= 7) & (times.hour < 20) & ~(weekends & (times.day_of_week > 4))
    X = pd.DataFrame(normal(len(times), 2, seed), times, ["load", "plain"])
    return X.assign(load=X["load"] + 10 + 12 * is_busy)


@pytest.mark.parametrize("freq", ["1h", "10min"])
@pytest.mark.parametrize("weekends", [False, True])
def test_a_peak_that_fails_to_come(freq, weekends):
    history, later = (
        load(42, 0, freq=freq, weekends=weekends),
        load(28, 1, "2024-03-04", freq, weekends),
    )
    monitor = SeriesMonitor().fit(history)
    assert_array_equal(monitor.summary()["period"], [86400 * (7 if weekends else 1), np.nan])
    assert alarm_rate(monitor, later) < 0.025
    bands = monitor.normal_bands(later)[:, :, 0]
    assert np.mean((bands[0] < later["load"]) & (later["load"] < bands[1])) > 0.98
    assert np.ptp(bands, axis=0).max() < 10
    day = later.loc["2024-03-13 07:00":"2024-03-13 19:59"].index
    later.loc[day, "load"] -= 12
    assert np.mean(monitor.predict(later)[later.index.isin(day)] == -1) > 0.95
    assert (
        np.mean(SeriesMonitor(period=None).fit(history).predict(later)[later.index.isin(day)] == -1)
        < 0.3
    )
    stream = monitor.stream()
    pushed = [stream.push(row).score for _, row in later[:300].iterrows()]
    assert_allclose(pushed, monitor.score_samples(later[:300]), atol=1e-9)


@pytest.mark.parametrize(
    "period", ["1D", "24h", "day", 24, dt.timedelta(days=1), np.timedelta64(1, "D")], ids=str
)
def test_every_way_to_give_a_period(period):
    X = load(30, 0)
    assert_allclose(*(SeriesMonitor(period=p).fit(X).score_samples(X) for p in (period, "auto")))


def test_a_period_in_rows_goes_by_the_index_or_by_each_group():
    X = load(60, 0).reset_index(drop=True)
    monitor = SeriesMonitor(period=24, window=900).fit(X[:500]).partial_fit(X[500:1000])
    assert alarm_rate(monitor, X[1000:]) < 0.025
    assert alarm_rate(monitor, X[1008:].to_numpy(), groups=np.arange(432) // 48) < 0.025


def test_the_cycle_follows_the_wall_clock_and_ignores_a_trend():
    X = load(70, 0, "2024-02-15").tz_localize("Europe/Oslo", nonexistent="NaT")
    X = X[X.index.notna()]
    X["plain"] += np.arange(len(X)) / 100
    monitor = SeriesMonitor().fit(X[:1000])
    assert monitor.summary()["period"].notna().tolist() == [True, False]
    assert alarm_rate(monitor, X[1000:]) < 0.025


@pytest.mark.parametrize("memory", [0.0, 0.9, 0.99])
@pytest.mark.parametrize("days", [4, 30])
def test_no_cycle_costs_nothing(memory, days):
    n = days * 96
    X = pd.DataFrame(slow(n, 0, memory, 10), pd.date_range("2024", periods=n, freq="15min"))
    assert_array_equal(*(SeriesMonitor(period=p).fit(X).score_samples(X) for p in ("auto", None)))


def test_what_a_cycle_needs_is_said():
    X = load(30, 0)
    monitor = SeriesMonitor().fit(X)
    for method, rows in (
        (monitor.predict, X.reset_index(drop=True)),
        (monitor.stream().push, [1, 2]),
    ):
        with pytest.raises(ValueError, match="needs each row's time"):
            method(rows)
    for period, cause in (
        ("monthly", "period must be"),
        (1, "period must be"),
        ("8h", "needs times"),
    ):
        with pytest.raises(ValueError, match=cause):
            SeriesMonitor(period=period).fit(X.to_numpy())
    with pytest.warns(UserWarning, match="No column repeats with period='5h'"):
        SeriesMonitor(period="5h").fit(X)
