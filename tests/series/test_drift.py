import numpy as np
import pytest
from logs import alarm_rate, log
from support import normal

from svdd import SeriesMonitor, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*(were set aside|normal rows can hold)")


def test_a_column_that_wandered_may_go_on(series):
    later = log(1000, 3, first=2000)
    assert series.drifting_columns_ == ["heat"]
    assert alarm_rate(series, later) < 0.01
    assert alarm_rate(SeriesMonitor(drift=None).fit(log(2000, 0)), later[600:]) > 0.9
    assert alarm_rate(series, log(1000, 3, first=5000)) > 0.9  # but not without end
    assert SeriesMonitor(drift=["heat", 0]).fit(log(500, 0)).drifting_columns_ == ["flow", "heat"]
    with pytest.raises(ValueError, match=r"drift names \['typo'\]"):
        SeriesMonitor(drift=["typo"]).fit(log(500, 0))


def stepped(seed):
    X = normal(1000, 3, seed)
    X[-100:, 0] += 4
    return X


@pytest.mark.parametrize("seed", range(3))
def test_a_wandering_column_is_still_watched(seed):
    monitor, run = SeriesMonitor().fit(stepped(seed)), normal(300, 3, 9)
    assert alarm_rate(monitor, run + np.array([1e6, 0, 0])) == 1
    steady = np.tile(np.median(stepped(seed), axis=0), (50, 1))
    for column, shift in enumerate(monitor.sensitivity_):
        steps = np.outer(np.arange(50) >= 30, np.eye(3)[column]) * shift
        for sign in 1, -1:
            assert np.all(monitor.predict(steady + sign * steps)[40:] == -1)
            assert alarm_rate(monitor, steady + sign * steps / 5) == 0
    run[100:112], run[112:, 0] = np.nan, run[112:, 0] + 500
    assert np.all(monitor.predict(run)[112:] == -1)
    run[100:112, 1:] = 0.0
    assert [event.columns for event in monitor.scores_and_events(run)[1] if event.start == 112] == [
        [0]
    ]


@pytest.mark.parametrize("n", [1000, 4000])
def test_a_cycle_is_no_licence_for_a_ramp(n):
    X, run = normal(n, 3), normal(1000, 3, 1)
    X[:, 0] += 3 * np.sin(6 * np.pi * np.arange(n) / n)
    run[:, 0] += np.linspace(0, 60, 1000)
    assert np.all(SeriesMonitor().fit(X).predict(run)[500:] == -1)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("kind", [SeriesMonitor, SVDDMonitor])
def test_machines_at_different_levels_neither_drift_nor_blind(kind, interleaved):
    groups = np.arange(2000) % 4 if interleaved else np.arange(2000) // 500
    X, new = (normal(2000, 3, seed) + 20 * groups[:, None] for seed in (0, 1))
    monitor = kind().fit(X, groups=groups)
    assert getattr(monitor, "drifting_columns_", []) == []
    assert alarm_rate(monitor, new, groups=groups) < 0.025
    assert alarm_rate(monitor, new + np.array([0, 8, 0]), groups=groups) > 0.95


def test_wander_is_found_within_each_machine():
    groups = np.arange(3000) % 3
    X = normal(3000, 2) + np.c_[100 * groups + np.arange(3000) / 300, 0 * groups]
    assert SeriesMonitor().fit(X, groups=groups).drifting_columns_ == [0]


def test_only_a_named_column_is_free_of_its_level():
    monitor, run = SeriesMonitor(drift=[0]).fit(normal(1000, 3)), normal(1000, 3, 1)
    run[:, 0] += 1e6
    assert alarm_rate(monitor, run) < 0.025
    run[500:, 0] += 20
    assert [event[:3:2] for event in monitor.scores_and_events(run)[1] if event.peak > 3] == [
        (500, "alarm")
    ]
