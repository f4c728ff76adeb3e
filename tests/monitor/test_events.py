import numpy as np
import polars as pl
import pytest
from logs import eventful, log
from support import normal

from svdd import SeriesMonitor, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*(were set aside|normal rows can hold)")


def test_events_have_their_kinds_times_and_columns(series):
    X = eventful()
    events = series.events(X)
    assert list(events) == ["start", "end", "kind", "peak", "columns"]
    assert events["kind"].tolist() == ["alarm", "stuck", "missing", "alarm"]
    assert [columns[0] for columns in events["columns"]] == ["flow", "pressure", "level", "heat"]
    assert events["start"].tolist() == X.index[[100, 300, 500, 700]].tolist()
    assert events["end"][1:3].tolist() == X.index[[379, 539]].tolist()
    assert X.index[159] <= events["end"][0] < X.index[175]
    assert events["peak"][0] == -series.score_samples(X)[100:175].min()
    assert series.events(X[:90]).shape == (0, 5)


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
