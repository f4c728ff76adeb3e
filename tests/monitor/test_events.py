import numpy as np
import pandas as pd
import polars as pl
import pytest
from logs import eventful, log, slow
from machines import machine, with_fault
from numpy.testing import assert_allclose
from plants import plant
from support import normal

from svdd import SeriesMonitor, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*(were set aside|normal rows can hold)")


def test_events_have_their_kinds_times_and_columns(series):
    X = eventful()
    events = series.events(X)
    assert list(events) == [
        "start",
        "end",
        "kind",
        "peak",
        "columns",
        "observed",
        "expected",
        "onset",
    ]
    assert events["kind"].tolist() == ["alarm", "stuck", "missing", "alarm"]
    assert [columns[0] for columns in events["columns"]] == ["flow", "pressure", "level", "heat"]
    assert events["start"].tolist() == X.index[[100, 300, 500, 700]].tolist()
    assert events["end"][1:3].tolist() == X.index[[379, 539]].tolist()
    assert X.index[159] <= events["end"][0] < X.index[175]
    assert events["peak"][0] == -series.score_samples(X)[100:175].min()
    assert series.events(X[:90]).shape == (0, 8)


@pytest.mark.parametrize("kind", [SeriesMonitor, SVDDMonitor])
def test_events_of_polars_frames_and_arrays(kind):
    def steady(table):
        return pl.from_pandas(table.drop(columns="heat").reset_index(names="time"))

    history, X = steady(log(2000, 0)), steady(eventful())
    events = kind(false_alarm_rate=0.002).fit(history).events(X)
    assert events["start"].to_list() == X["time"][[100, 300, 500]].to_list()
    plain = kind(false_alarm_rate=0.002).fit(history.drop("time").to_numpy())
    events = plain.events(X.drop("time").to_numpy(), groups=np.arange(900) >= 130)
    assert events["start"].tolist() == [100, 130, 300, 500]
    assert events["columns"].tolist() == [[0], [0], [1], [2]]
    assert events["group"].tolist() == [False, True, True, True]


def test_raising_and_clearing_count_rows():
    fitted, X = SVDDMonitor().fit(normal(500, 2)), normal(60, 2, 1) / 10
    X[np.r_[3:5, 10:13, 16, 21:24, 58:60]] = 9
    events = fitted.events(X, raise_after=3, clear_after=4)
    assert events[["start", "end"]].to_numpy().tolist() == [[10, 16], [21, 23]]


@pytest.mark.parametrize("column", [0, 2])
def test_one_wild_reading_alarms_but_raises_no_event(series, column):
    X = log(200, 4, first=2000)
    X.iloc[100, column] = -999
    assert series.predict(X)[100] == -1
    assert series.events(X).empty


both = pytest.mark.parametrize("kind", [SVDDMonitor, SeriesMonitor])


def listed(monitor, X, **options):
    """Each event's start, kind and first column. A stream must see the same."""
    events = monitor.scores_and_events(X, **options)[1]
    if isinstance(monitor, SeriesMonitor) and not options:
        stream = monitor.stream()
        rows = [row for _, row in X.iterrows()] if isinstance(X, pd.DataFrame) else X
        seen = {(e.start, e.kind): e.columns for row in rows if (e := stream.push(row).event)}
        assert list(seen.values()) == [event.columns for event in events]
    return [(event.start, event.kind, event.columns[0]) for event in events]


def strict(kind, X):
    return kind(false_alarm_rate=0.001).fit(X)


@both
def test_a_sensor_that_is_read_seldom(kind):
    X = normal(4000, 3)
    X[np.arange(4000) % 15 > 0, 2] = np.nan
    X[3300:3600, 2] += 8
    assert listed(strict(kind, X[:3000]), X[3000:]) == [(300, "alarm", 2)]


@both
@pytest.mark.parametrize(
    "seconds", [15 * np.arange(200), np.arange(200) // 4 * 60 + np.arange(200) % 4]
)
def test_short_runs(kind, seconds):
    monitor = strict(kind, pd.DataFrame(normal(2000, 2), pd.to_datetime(np.arange(2000), unit="s")))
    X = pd.DataFrame(normal(200, 2, 1), pd.to_datetime(seconds, unit="s"))
    X.iloc[100:160, 1] += 12
    assert listed(monitor, X) == [(100, "alarm", 1)]
    assert len(listed(monitor, X, groups=np.arange(200) // 4)) == 15


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        (SVDDMonitor, 8, 100),
        (SeriesMonitor, 8, 100),
        (SeriesMonitor, 100, 8),
        (SeriesMonitor, -30, 30),
    ],
)
def test_a_sudden_change_during_an_alarm_opens_its_own_event(kind, first, second):
    X = normal(700, 3, 1)
    X[100:600, 0] += first
    X[300:400, 2] += second
    assert listed(strict(kind, normal(2000, 3)), X) == [(100, "alarm", 0), (300, "alarm", 2)]


@both
def test_noise_that_collapses_is_stuck(kind):
    X = normal(800, 3, 1)
    X[200:600, 1] /= 100
    [event] = strict(kind, normal(2000, 3)).scores_and_events(X)[1]
    assert (event.kind, event.columns) == ("stuck", [1])
    assert_allclose(event[:2], [200, 599], atol=2)


@both
@pytest.mark.parametrize("length", [6, 200])
def test_an_outage_is_one_event(kind, length):
    X = slow(600, 1)
    X[200 : 200 + length] = np.nan
    assert listed(strict(kind, slow(3000, 0)), X) == [(200, "missing", 0)]


def test_on_random_plants_one_wild_reading_seldom_raises_an_event():
    raised = []
    for seed in range(1000, 1006):
        history, later, _ = plant(seed, n_later=200)
        monitor = SeriesMonitor().fit(history)
        for column in range(later.shape[1]):
            X = later.copy()
            X[100, column] = -1e9
            raised.append(any(event.start == 100 for event in monitor.scores_and_events(X)[1]))
    assert np.mean(raised) < 0.15


@both
def test_a_lasting_fault_is_one_event_with_its_values_and_onset(kind):
    right_onsets = []
    for seed in range(6):
        history, later, _ = machine(3 * seed, n_later=1200)
        monitor = kind().fit(history)
        size = history["head"].std()
        for n_rising, onset in (0, "sudden"), (150, "gradual"), (600, "gradual"):
            faulty = with_fault(later, "head", size, 100, n_rising)
            faulty.iloc[-100:] = later.iloc[-100:]  # its end is a sudden change too, but no event
            events = monitor.events(faulty)
            is_later = events["end"] > faulty.index[100 + n_rising + 20]
            [event] = events[is_later & (events["start"] < faulty.index[-80])].itertuples()
            assert event.columns == ["head"]
            assert faulty.index[-101] <= event.end < faulty.index[-50]
            assert event.observed[0] in faulty["head"].to_numpy()
            # The typical row of a long ramp may lie on the ramp.
            error = 0.4 if n_rising > 500 else 0.2
            assert event.observed[0] - event.expected[0] == pytest.approx(size, rel=error)
            right_onsets.append(event.onset == onset)
    assert all(right_onsets[::3])
    assert np.mean(right_onsets) > 0.9


@both
@pytest.mark.parametrize("column", [0, 2])
@pytest.mark.parametrize("length", [1, 3, 8])
def test_a_spike_does_not_take_over_a_long_event(kind, column, length):
    X = normal(700, 3, 1)
    X[100:, 0] += 8
    X[300 : 300 + length, column] += 1e4
    long, *others = strict(kind, normal(2000, 3)).scores_and_events(X)[1]
    assert (long.start, long.end, long.columns) == (100, 699, [0])
    assert long.observed[0] == pytest.approx(8, abs=2)
    assert all(event.start == 300 and event.end < 330 for event in others)


@both
@pytest.mark.parametrize("length", [3, 4])
def test_a_few_enormous_rows_are_an_event(kind, length):
    X = normal(300, 3, 1)
    X[100 : 100 + length, 1] = 1e6
    [event] = strict(kind, normal(2000, 3)).scores_and_events(X)[1]
    assert (event.start, event.columns, event.observed, event.onset) == (100, [1], [1e6], "sudden")
    assert event.expected[0] == pytest.approx(0, abs=0.2)
