"""Times as they are logged give the result of parsed ones, in a batch and in a stream."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from logs import slow
from numpy.testing import assert_allclose, assert_array_equal

from svdd import SeriesMonitor, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*(were set aside|are not watched)")
both = pytest.mark.parametrize("kind", [SVDDMonitor, SeriesMonitor])
DAYS = pd.date_range("2021-01-01", periods=900).delete(slice(700, 760))
EPOCH = (DAYS - pd.Timestamp(0)) // pd.Timedelta("1s")
TIMES = {
    "seconds": EPOCH,
    "milliseconds": EPOCH * 1000.0,
    "nanoseconds": EPOCH * 10**9,
    "dates": pd.Index(DAYS.date),
    "periods": DAYS.to_period("D"),
    "durations": DAYS - DAYS[0],
    "text": pd.Index(DAYS.strftime("%Y-%m-%d")),
    "dotted text": pd.Index(DAYS.strftime("%d.%m.%Y 0:00")),
    "named text": pd.Index(DAYS.strftime("%b %d, %Y")),
    "a named offset": DAYS.tz_localize(dt.timezone(dt.timedelta(hours=5.5), "IST")),
    "dateutil": DAYS.tz_localize(tz.gettz("Europe/Oslo")),
}


@pytest.fixture(scope="module")
def parsed():
    X = pd.DataFrame(slow(len(DAYS), 0, n_columns=2), DAYS, ["a", "b"])
    X.iloc[680:720, 0] += 15
    return X, SeriesMonitor().fit(X[:600]).scores_and_events(X[600:])


@pytest.mark.parametrize("place", ["index", "column", "level"])
@pytest.mark.parametrize("form", TIMES)
def test_every_form_of_time(form, place, parsed):
    X, (scores, events) = parsed[0].set_axis(TIMES[form].rename("t")), parsed[1]
    if place == "column":
        X = X.reset_index()
    elif place == "level":
        X = X.assign(site="north").set_index("site", append=True).swaplevel()
    monitor = SeriesMonitor(window=600).fit(X[:300]).partial_fit(X[300:600])
    assert_allclose(monitor.score_samples(X[600:]), scores, atol=1e-9)
    assert [e[:3] for e in monitor.scores_and_events(X[600:])[1]] == [e[:3] for e in events]
    start = monitor.events(X[600:])["start"][0]
    assert start == (DAYS if "text" in form else TIMES[form])[600 + events[0].start]
    for rows in [row for _, row in X[600:].iterrows()], [X[i : i + 1] for i in range(600, len(X))]:
        stream = monitor.stream()
        assert_allclose([stream.push(row).score for row in rows], scores, atol=1e-9)
    with pytest.raises(ValueError, match="newest first"):
        SeriesMonitor().fit(X[::-1])


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
@pytest.mark.parametrize("form", ["seconds", "dates", "durations", "text"])
def test_other_libraries(form, convert, parsed):
    X, (scores, events) = (
        convert(parsed[0].set_axis(TIMES[form].rename("t")).reset_index()),
        parsed[1],
    )
    monitor = SeriesMonitor().fit(X[:600])
    assert_allclose(monitor.score_samples(X[600:]), scores, atol=1e-9)
    assert len(monitor.events(X[600:])) == len(events)
    stream = monitor.stream()
    assert_allclose(
        [stream.push(X[i : i + 1]).score for i in range(600, len(X))], scores, atol=1e-9
    )


def test_any_numbers_can_be_named_as_the_times(parsed):
    X = np.c_[EPOCH - EPOCH[0], parsed[0]]
    monitor = SeriesMonitor(roles={0: "time"}).fit(X[:600])
    assert_allclose(monitor.score_samples(X[600:]), parsed[1][0], atol=1e-9)


def test_the_autumn_clock_change_starts_a_run():
    times = pd.date_range("2024-10-26 22:00", periods=600, freq="min", tz="Europe/Oslo")
    X = pd.DataFrame(slow(600, 0), times.tz_localize(None))
    monitor, stream = (fitted := SeriesMonitor().fit(X)), fitted.stream()
    apart = np.r_[monitor.score_samples(X[:300]), monitor.score_samples(X[300:])]
    assert_allclose(monitor.score_samples(X), apart)
    assert_allclose([stream.push(row).score for _, row in X.iterrows()], apart, atol=1e-9)


@both
@pytest.mark.parametrize("every", [2, 10, 60])
def test_readings_on_a_finer_grid(kind, every):
    readings = pd.DataFrame(slow(900, 0), pd.date_range("2024", periods=900, freq=f"{every}min"))
    readings.iloc[800:830, 1] += 10
    grid, cut = readings.asfreq("min"), 600 * every
    monitor, expected = kind().fit(grid[:cut]), kind().fit(readings[:600])
    assert_array_equal(monitor.predict(grid[cut:])[::every], expected.predict(readings[600:]))
    assert np.sum(monitor.predict(grid[cut:]) == -1) == np.sum(
        expected.predict(readings[600:]) == -1
    )
    columns = ["start", "end", "kind", "columns"]
    assert monitor.events(grid[cut:])[columns].equals(expected.events(readings[600:])[columns])
