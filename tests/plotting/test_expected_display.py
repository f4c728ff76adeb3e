"""`ExpectedDisplay`, and the traces that it shares with `EventDisplay`."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from drawing import NAMES, WRAPPERS, drawn_text
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler
from support import normal

from svdd import SVDD, SeriesMonitor, SVDDMonitor
from svdd.plotting import EventDisplay, ExpectedDisplay
from svdd.plotting.traces import Trace, draw_trace

SENSORS = ["flow", "pressure", "current", "heat"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def pump(n_rows, seed):
    """Four sensors that follow one load, a row a minute."""
    noise = normal(n_rows, 5, seed)
    readings = 50 + 3 * noise[:, :1] + 0.2 * noise[:, 1:]
    times = pd.date_range("2024-05-01 08:00", periods=n_rows, freq="min")
    return pd.DataFrame(readings, times, SENSORS)


def faulty_pump(n_rows=600, seed=1):
    """The pressure reads too high in the last third."""
    X = pump(n_rows, seed)
    X.iloc[2 * n_rows // 3 :, 1] += 3
    return X


@pytest.fixture(scope="module", params=[SVDDMonitor, SeriesMonitor])
def monitor(request):
    return request.param().fit(pump(1000, 0))


def labels(display):
    return [ax.get_ylabel() for ax in display.axes_]


def test_it_draws_what_the_monitor_says_of_the_sensor_to_blame(monitor):
    X = faulty_pump()
    display = ExpectedDisplay.from_estimator(monitor, X)
    assert len(display.axes_) == 3
    ax = display.axes_[0]
    observed, expected = ax.lines
    band, dots = ax.collections
    assert ax.get_ylabel() == "pressure"
    assert_array_equal(observed.get_xdata(), X.index)
    assert_array_equal(observed.get_ydata(), X["pressure"])
    assert_array_equal(expected.get_ydata(), monitor.expected(X)["pressure"])
    assert set(band.get_paths()[0].vertices[:, 1]) == set(monitor.alarm_bands(X)[:, :, 1].flat)
    assert 190 <= len(dots.get_offsets()) <= np.sum(monitor.predict(X) == -1)
    assert len(display.axes_[1].collections[1].get_offsets()) <= 10


def test_the_difference_is_measured_from_the_expected_value(monitor):
    X = faulty_pump()
    ax = ExpectedDisplay.from_estimator(monitor, X, "pressure", difference=True).ax_
    assert_allclose(ax.lines[0].get_ydata(), (X - monitor.expected(X))["pressure"])
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() < 3


@pytest.mark.parametrize(
    ("convert", "columns", "names"),
    [
        (pd.DataFrame.copy, ["heat", 0], ["heat", "flow"]),
        (pd.DataFrame.to_numpy, [3, "x0"], ["x3", "x0"]),
        (pl.from_pandas, ["heat", 0], ["heat", "flow"]),
        (lambda X: X.set_axis([3, 2, 1, 0], axis=1), [0, 3], ["0", "3"]),
    ],
    ids=["pandas", "array", "polars", "numbered"],
)
def test_columns_are_chosen_by_name_or_position(convert, columns, names):
    monitor = SVDDMonitor().fit(convert(pump(300, 0)))
    X = pump(50, 1)
    display = ExpectedDisplay.from_estimator(monitor, convert(X), columns)
    assert labels(display) == names
    assert_array_equal(display.traces[0].readings, X["heat"])


def test_only_judged_sensors_are_drawn():
    X = pump(300, 0).assign(crew=np.resize(["A", "A", "B"], 300))
    monitor = SVDDMonitor(roles={"heat": "context"}).fit(X)
    assert set(labels(ExpectedDisplay.from_estimator(monitor, X[:3], top=9))) == set(SENSORS[:3])
    for columns in ["heat"], ["crew"], ["flw"], [9], []:
        with pytest.raises(ValueError, match=r"\['flow', 'pressure', 'current'\]"):
            ExpectedDisplay.from_estimator(monitor, X, columns)


def test_refusals():
    X = pump(200, 0)
    with pytest.raises(ValueError, match="no expected values"):
        ExpectedDisplay.from_estimator(SVDDMonitor(SVDD()).fit(X), X)
    for kind in ExpectedDisplay, EventDisplay:
        with pytest.raises(TypeError, match="needs an SVDDMonitor"):
            kind.from_estimator(SVDD().fit(X), X)
    assert not plt.get_fignums()


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_both_displays_look_inside_pipelines_and_searches(wrapper):
    history, X = pump(300, 0), faulty_pump(150)
    wrapped = WRAPPERS[wrapper](SVDDMonitor()).fit(history)
    scaled = StandardScaler().fit(history).transform(X)
    for kind in ExpectedDisplay, EventDisplay:
        display = kind.from_estimator(wrapped, X)
        [trace, *_] = display.traces
        assert trace.name == "pressure"
        assert_allclose(trace.readings[-50:], scaled[-50:, 1])
        assert display.axes_[-1].lines[0].get_xdata()[-1] == X.index[-1]


def test_one_machine_of_a_fleet_is_drawn_against_its_own_baseline():
    def fleet(first, second):
        both = pd.concat([first.assign(unit=NAMES[0]), (second + 40).assign(unit=NAMES[1])])
        both = both.sort_index(kind="stable")
        return both[SENSORS], both["unit"]

    history, units = fleet(pump(600, 0), pump(600, 2))
    monitor = SeriesMonitor().fit(history, groups=units)
    X, units = fleet(pump(600, 3), faulty_pump())
    worst = ExpectedDisplay.from_estimator(monitor, X, groups=units)
    event = EventDisplay.from_estimator(monitor, X, groups=units, context=600)
    alone = monitor.for_group(NAMES[1]).expected(faulty_pump() + 40)
    for display in worst, event:
        assert_allclose(display.traces[0].expected, alone["pressure"])
    assert NAMES[1] in drawn_text(worst)

    healthy = ExpectedDisplay.from_estimator(monitor, X, ["flow"], groups=units, group=NAMES[0])
    assert_array_equal(healthy.traces[0].readings, pump(600, 3)["flow"])
    with pytest.raises(ValueError, match="'third'"):
        ExpectedDisplay.from_estimator(monitor, X, groups=units, group="third")


@pytest.mark.parametrize("kind", [ExpectedDisplay, EventDisplay])
@pytest.mark.parametrize("is_utc", [False, True])
def test_names_and_zones_are_shown_as_they_are_on_the_users_axes(kind, is_utc):
    def dressed(X):
        X = X.set_axis(["flow", *NAMES, "heat"], axis=1).tz_localize("Asia/Tokyo")
        return (X.tz_convert("UTC") if is_utc else X).rename_axis(NAMES[1])

    monitor = SeriesMonitor(time_zone="Asia/Tokyo" if is_utc else None).fit(dressed(pump(500, 0)))
    _, axes = plt.subplots(2)
    display = kind.from_estimator(monitor, dressed(faulty_pump()), axes=axes)
    assert all(name in drawn_text(display) for name in NAMES)
    for ax in axes:
        assert "16:00" in [label.get_text() for label in ax.get_xticklabels()]


def test_no_line_crosses_a_gap_and_a_lone_reading_is_a_dot():
    monitor = SeriesMonitor(missing_values=-999).fit(pump(500, 0))
    X = pump(600, 1).drop(pump(600, 1).index[300:400])
    X.iloc[[10, 11, 13, 14], 0] = [np.nan, np.nan, -999, np.nan]
    observed, expected = ExpectedDisplay.from_estimator(monitor, X, ["flow"]).ax_.lines
    assert np.flatnonzero(np.isnan(observed.get_ydata())).tolist() == [10, 11, 13, 14, 300]
    assert np.flatnonzero(observed.get_markevery()).tolist() == [12]
    assert np.flatnonzero(np.isnan(expected.get_ydata())).tolist() == [300]


def test_shuffled_times_are_drawn_in_order():
    X = pump(300, 0)
    display = ExpectedDisplay.from_estimator(SVDDMonitor().fit(X), X.sample(frac=1), ["flow"])
    assert_array_equal(display.ax_.lines[0].get_ydata(), X["flow"])


def test_a_long_log_with_gaps_keeps_its_extremes():
    X = pump(50_000, 1)
    X.iloc[::3, 0] = np.nan
    X.iloc[[20_000, 40_000], 0] = [90, 10]
    ax = ExpectedDisplay.from_estimator(SVDDMonitor().fit(pump(500, 0)), X, ["flow"]).ax_
    readings = ax.lines[0].get_ydata()
    assert len(readings) <= 4000
    assert (readings.min(), readings.max()) == (10, 90)
    assert len(ax.collections[0].get_paths()[0].vertices) < 20_000


def test_an_infinite_band_reaches_the_side_of_its_panel():
    _, ax = plt.subplots()
    band = np.array([[-2.0, -2.0, -np.inf], [np.inf] * 3])
    draw_trace(ax, np.arange(3), Trace("flow", np.array([0.0, 1.0, 0.5]), band))
    bottom, top = ax.get_ylim()
    assert -3 < bottom < -2 < 1 < top < 2
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {bottom, -2, top}


def test_an_event_shows_a_modes_values():
    history = pump(400, 0).assign(crew=np.resize(["A", "A", "B"], 400))
    X = pump(100, 1).assign(crew=["A"] * 50 + [NAMES[0]] * 50)
    display = EventDisplay.from_estimator(SVDDMonitor().fit(history), X)
    assert [label.get_text() for label in display.axes_[1].get_yticklabels()] == ["A", NAMES[0]]
    assert NAMES[0] in drawn_text(display)
