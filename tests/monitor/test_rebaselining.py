"""Living with a monitor: repairs, new machines and updates."""

import pickle

import numpy as np
import pandas as pd
import pytest
from logs import alarm_rate, slow
from machines import machine, with_fault
from numpy.testing import assert_allclose, assert_array_equal
from support import normal

from svdd import SeriesMonitor, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*(were set aside|lie in an event)")
both = pytest.mark.parametrize("kind", [SVDDMonitor, SeriesMonitor])


@both
@pytest.mark.parametrize("is_named", [False, True])
def test_a_swapped_sensor(kind, is_named):
    false_alarms = []
    for seed in range(6):
        history, later, _ = machine(seed)
        column = history.columns[3 + seed % 2]
        shift = [1.5, -4, 100][seed // 2] * history[column].std()
        swapped = with_fault(later, column, shift, 0)
        monitor = kind().fit(history)
        offset = monitor.offset_
        assert monitor.rebaseline(swapped[:100], [column] if is_named else None) is monitor
        monitor = pickle.loads(pickle.dumps(monitor))
        false_alarms.append(alarm_rate(monitor, swapped[100:]))
        assert alarm_rate(monitor, later[100:]) >= 0.9
        assert monitor.offset_ == offset
        [accepted] = monitor.accepted().itertuples()
        assert (accepted.column, accepted.rows) == (column, 100)
        assert accepted.shift == pytest.approx(shift, abs=0.1 * history[column].std())
        assert_allclose(monitor.summary()["low"][column], history[column].min() + shift, rtol=0.05)
    assert np.mean(false_alarms) < 0.025


@both
def test_several_sensors_and_a_constant_move_at_once_and_healthy_rows_move_nothing(kind):
    X = np.c_[normal(3000, 1) + 0.1 * normal(3000, 4, 1), normal(3000, 1, 2), np.full(3000, 7.0)]
    monitor = kind().fit(X[:2000])
    assert monitor.rebaseline(X[2000:2100]).accepted().empty
    shifts = np.array([0, 2, 0, -30, 3, 0.3])
    monitor.rebaseline(X[2000:2100] + shifts)
    assert monitor.accepted()["column"].tolist() == [1, 3, 4, 5]
    assert_allclose(monitor.accepted()["shift"], shifts[shifts != 0], rtol=0.1)
    assert alarm_rate(monitor, X[2100:] + shifts) < 0.025


@both
@pytest.mark.parametrize("rating", [1, 3, 0.2])
def test_a_new_machine_joins_from_400_rows(kind, rating):
    def log(n_rows, seed, offsets):
        return slow(n_rows, seed, 0.9, 1) + 0.1 * normal(n_rows, 3, seed + 50) + offsets

    history = np.vstack([log(1500, seed, offsets) for seed, offsets in enumerate(10 * np.eye(3))])
    groups = np.repeat(["a", "b", "c"], 1500)
    monitor = kind().fit(history, groups=groups)
    before = monitor.score_samples(history, groups)
    new = rating * log(3400, 7, [20, -5, 3])
    monitor.rebaseline(new[:400], groups=["d"] * 400)
    assert monitor.machines_ == ["a", "b", "c", "d"]
    assert set(monitor.accepted()["group"]) == {"d"}
    assert_array_equal(monitor.score_samples(history, groups), before)
    own = monitor.for_group("d")
    assert alarm_rate(own, new[400:]) < 0.025
    assert alarm_rate(own, new[400:] + np.array([0, 1.2 * rating, 0])) >= 0.9
    assert alarm_rate(own, history[:1500]) >= 0.9


@both
def test_what_is_refused_changes_nothing(kind):
    X = pd.DataFrame(normal(1000, 2), columns=["a", "b"])
    monitor = kind(window=500).fit(X)
    saved = pickle.dumps(monitor)
    for arguments, cause in [
        ((X[:10] + 5,), "10 rows are too few .* at least 50"),
        ((X + 5, None, ["p"] * 940 + ["q"] * 60), "60 rows of group 'q' are too few"),
        ((X + 5, ["typo"]), r"columns names \['typo'\]"),
        ((X.assign(a=np.nan), ["a"]), "too few to move its baseline"),
        ((X.assign(a=np.inf),), "infinity in column 'a'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            monitor.rebaseline(*arguments)
        assert pickle.dumps(monitor) == saved
    fleet = kind().fit(X + 50 * (X.index >= 500)[:, None], groups=X.index >= 500)
    with pytest.raises(ValueError, match="pass groups"):
        fleet.rebaseline(X)
    with pytest.raises(ValueError, match=r"groups names \['typo'\], but the machines are"):
        fleet.rebaseline(X, ["a"], groups="typo")


@both
def test_a_change_that_no_shift_mends_is_said_to_be(kind):
    with pytest.warns(UserWarning, match="still raise alarms"):
        kind().fit(normal(1000, 2)).rebaseline(10 * normal(200, 2, 1))


@both
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("growth", ["by steps", "steadily"])
@pytest.mark.parametrize("n_each", [50, 400])
def test_updates_do_not_absorb_a_growing_fault(kind, seed, growth, n_each):
    monitor = kind(window=400).fit(normal(400, 3, seed))
    X = normal(9 * n_each, 3, seed + 10)
    steps = np.repeat(np.linspace(4, 44, 9), n_each)
    X[:, 0] += steps if growth == "by steps" else np.linspace(0, 44, len(X))
    *batches, last = np.split(X, 9)
    for batch in batches:
        monitor.partial_fit(batch)
    assert alarm_rate(monitor, last) >= 0.9
    assert monitor.expected(last)[:, 0].max() < 4


@both
def test_an_event_goes_on_through_batches_of_a_few_rows_and_is_reported(kind):
    monitor = kind(window=400).fit(normal(400, 3))
    X = normal(60, 3, 1) + np.array([7, 0, 0])
    monitor.partial_fit(X[:20])
    scores = monitor.score_samples(X)
    for batch in np.split(X[20:], 20):
        with pytest.warns(UserWarning, match="2 of the 2 rows lie in an event"):
            monitor.partial_fit(batch)
    assert_array_equal(monitor.score_samples(X), scores)


@both
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("first", [0, 1000])
def test_slow_healthy_drift_is_followed(kind, seed, first):
    X = normal(5000, 3, seed)
    X[:, 0] += np.maximum(np.arange(5000) - first, 0) / 400
    monitor = kind(window=1000).fit(X[:1000])
    rates = []
    for batch in np.split(X[1000:], 20):
        rates.append(alarm_rate(monitor, batch))
        monitor.partial_fit(batch)
    assert np.mean(rates) < 0.025


@both
def test_updates_go_on_from_a_rebaseline(kind):
    history, later, _ = machine(0)
    swapped = with_fault(later, "head", 3 * history["head"].std(), 0)
    monitor = kind(window=3000).fit(history).rebaseline(swapped[:100])
    monitor.partial_fit(swapped[:400])
    assert alarm_rate(monitor, swapped[400:]) < 0.03
    assert alarm_rate(monitor, later[400:]) >= 0.9
    assert monitor.accepted()["column"].tolist() == ["head"]


@both
def test_a_machine_that_has_left_the_window_keeps_its_model(kind):
    groups = np.repeat([0, 1, 2], 400)
    X = normal(1200, 2) + 20 * groups[:, None]
    monitor = kind(window=600).fit(X, groups=groups)
    monitor.partial_fit(normal(600, 2, 1) + 40, groups=[2] * 600)
    later = normal(1200, 2, 2) + 20 * groups[:, None]
    assert alarm_rate(monitor, later, groups=groups) < 0.025
    assert alarm_rate(monitor, later + 8, groups=groups) > 0.95
