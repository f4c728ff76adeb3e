"""Lasting faults are found, and blamed on the right sensor, whatever the history held."""

import numpy as np
import pandas as pd
import pytest
from logs import alarm_rate, slow
from machines import machine, with_fault
from scipy.ndimage import uniform_filter1d
from support import normal

from svdd import SeriesMonitor, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*(were set aside|are not watched)")
both = pytest.mark.parametrize("kind", [SVDDMonitor, SeriesMonitor])
seeds = pytest.mark.parametrize("seed", range(3))
sizes = pytest.mark.parametrize("n", [2000, 4000])


def assert_finds(monitor, healthy, faulty, is_faulty, column, found=0.9):
    assert alarm_rate(monitor, healthy) <= 0.025
    assert np.mean(monitor.predict(faulty)[is_faulty] == -1) >= found
    blame = np.asarray(monitor.feature_contributions(faulty))[is_faulty]
    assert np.mean(blame.argmax(axis=1) == column) >= 0.9


def assert_finds_shift(monitor, later, column, shift):
    is_faulty = np.arange(len(later)) >= len(later) // 2
    faulty = later + np.outer(is_faulty, np.eye(later.shape[1])[column]) * shift
    assert_finds(monitor, later, faulty, is_faulty, column)


def beside_noise(column, seed):
    return np.column_stack([column, normal(len(column), 2, seed + 77)])


@seeds
@sizes
def test_one_of_three_sensors_that_wander_together(seed, n):
    wander = 0.01 * normal(2 * n, 1, seed).cumsum(axis=0)
    X = np.sin(np.arange(2 * n) / 600)[:, None] + wander + 0.05 * normal(2 * n, 3, seed + 9)
    monitor = SeriesMonitor().fit(X[:n])
    assert_finds_shift(monitor, X[n : n + n // 2], seed, -0.75)
    assert np.all(monitor.sensitivity_ < 0.5)


@seeds
@pytest.mark.parametrize("length", [500, 1000])
def test_a_set_point_that_moved_is_still_watched(seed, length):
    points = uniform_filter1d(np.repeat([200.0, 100, 20, 200, 100], length), 50)
    X = beside_noise(points + normal(len(points), 1, seed)[:, 0], seed)
    assert_finds_shift(SeriesMonitor().fit(X[: 4 * length]), X[4 * length :], 0, 300)


@seeds
@pytest.mark.parametrize(
    ("period", "phase"), [(4000, 0), (4000, 1), (4000, 2.4), (2000, 0), (900, 0)]
)
@pytest.mark.parametrize("reading", [100, 10])
def test_a_slow_swing_is_no_licence(seed, period, phase, reading):
    swing = 55 + 25 * np.sin(2 * np.pi * np.arange(8000) / period + phase)
    noise = 0.5 * normal(8000, 1, seed)[:, 0]
    X = beside_noise(swing + noise, seed)
    is_faulty = np.arange(4000) >= 2000
    faulty = X[4000:].copy()
    faulty[is_faulty, 0] = reading + noise[6000:]
    assert_finds(SeriesMonitor().fit(X[:4000]), X[4000:], faulty, is_faulty, 0)


@seeds
@sizes
@pytest.mark.parametrize("when", [0.2, 0.5, 0.85])
def test_a_step_is_no_licence_for_another(seed, n, when):
    X = normal(n + 2000, 3, seed)
    X[int(when * n) :, 0] += 10
    assert_finds_shift(SeriesMonitor().fit(X[:n]), X[n:], 0, 6)


@seeds
@pytest.mark.parametrize("holidays", [[17], [3], [9, 38]], ids=str)
def test_a_holiday_in_the_history_does_not_hide_a_shut_day(seed, holidays):
    times = pd.date_range("2024-01-01", periods=12 * 168, freq="h")
    day = np.arange(len(times)) // 24
    is_open = (times.hour >= 7) & (times.hour < 19) & (times.day_of_week < 5)
    base = pd.DataFrame({"load": 20 + 2 * normal(len(times), 1, seed)[:, 0]}, times)
    X = base + 60 * (is_open & ~np.isin(day, holidays))[:, None]
    is_shut = is_open & (day == 65)
    faulty = X - 60 * is_shut[:, None]
    n = 8 * 168
    assert_finds(SeriesMonitor().fit(X[:n]), X[n:], faulty[n:], is_shut[n:], 0)


@seeds
@pytest.mark.parametrize("is_timed", [False, True])
@pytest.mark.parametrize("ramp", [1, 9])
def test_noise_that_grows_with_the_level_hides_no_fault_at_night(seed, is_timed, ramp):
    times = pd.date_range("2024-01-01", periods=6000, freq="15min")
    level = uniform_filter1d(np.where((times.hour >= 6) & (times.hour < 20), 100.0, 5.0), ramp)
    noise = 1 + 0.08 * normal(6000, 2, seed)
    # Without times, and with hours between the two levels, only a second meter can tell the night.
    meters = {"flow": level * noise[:, 0], "other": level * noise[:, 1]}
    X = pd.DataFrame(meters, times if is_timed else None)
    X = X[["flow"]] if is_timed or ramp == 1 else X
    is_faulty = (level < 5.5) & (np.arange(6000) >= 5000)
    faulty = X.assign(flow=X["flow"] * np.where(is_faulty, 3, 1))
    found = 0.85 if X.shape[1] == 2 else 0.9  # the other meter's noise costs a row each night
    monitor = SeriesMonitor().fit(X[:4000])
    assert_finds(monitor, X[4000:], faulty[4000:], is_faulty[4000:], 0, found)


@seeds
@pytest.mark.parametrize("period", [300, 1700, 2500])
def test_a_counter_that_resets_blinds_no_other_column(seed, period):
    X = np.column_stack([normal(6000, 2, seed), np.arange(6000) % period * 60])
    assert_finds_shift(SeriesMonitor().fit(X[:4000]), X[4000:], 0, 4)


@both
@seeds
def test_a_flow_that_falls_to_zero_is_an_alarm(kind, seed):
    X = np.column_stack([50 + 10 * slow(5000, seed, 0.995, 1), normal(5000, 2, seed)])
    later = X[4000:].copy()
    later[500:, 0] = 0.0
    events = kind().fit(X[:4000]).scores_and_events(later)[1]
    [alarm] = [event for event in events if event.kind == "alarm" and event.end == 999]
    assert (alarm.columns, alarm.observed) == ([0], [0.0])
    assert 490 <= alarm.start <= 510


@both
def test_a_whole_machine_that_stops_is_an_alarm(kind):
    load = 50 + 10 * slow(5000, 1, 0.995, 1)
    X = load * [1, 2, 0.1] * (1 + 0.01 * normal(5000, 3))
    X[4500:] = 0.0
    assert np.all(kind().fit(X[:4000]).predict(X[4000:])[500:] == -1)


@both
def test_generated_machines(kind):
    false_alarms, found, blamed = [], [], []
    for seed in range(12):
        history, later, _ = machine(seed)
        monitor = kind().fit(history)
        false_alarms.append(alarm_rate(monitor, later))
        for column in history.columns[2 + seed % 2 :: 2]:
            faulty = with_fault(later[:600], column, history[column].std(), 100, 200)
            found.append(np.mean(monitor.predict(faulty)[300:] == -1))
            blamed.append(monitor.feature_contributions(faulty)[300:].sum().idxmax() == column)
    assert np.mean(false_alarms) < (0.015 if kind is SeriesMonitor else 0.03)
    assert np.mean(found) > (0.95 if kind is SeriesMonitor else 0.85)  # which knows no lags
    assert np.mean(blamed) > 0.9


@both
@pytest.mark.parametrize("seed", range(12, 18))
def test_a_lasting_shift_by_the_sensitivity_is_found(kind, seed):
    history, later, _ = machine(seed, n_later=1000)
    monitor = kind().fit(history)
    for column, shift in zip(history, monitor.sensitivity_, strict=True):
        assert shift < 1.5 * np.ptp(history[column])
        for sign in 1, -1:
            faulty = with_fault(later, column, sign * shift, 0)
            assert np.mean(monitor.predict(faulty)[20:] == -1) >= 0.9
