"""Rare events score a bounded amount, and labelled faults count."""

import pickle

import numpy as np
import pandas as pd
import pytest
from logs import alarm_rate, assert_sees
from support import normal

from svdd import SVDD, SeriesMonitor, SVDDMonitor
from svdd.metrics import roc_auc_scorer

pytestmark = pytest.mark.filterwarnings("ignore:.*(were set aside|normal rows can hold)")
both = pytest.mark.parametrize("kind", [SVDDMonitor, SeriesMonitor])


@both
@pytest.mark.parametrize("seed", range(3))
def test_one_stray_mode_blinds_nothing(kind, seed):
    X, new = (
        pd.DataFrame(normal(n, 2, seed + n), columns=["a", "b"]).assign(
            mode=np.where(np.arange(n) // 10 % 2, "idle", "run")
        )
        for n in (150, 2000)
    )
    X.loc[71, "mode"] = "Run"
    monitor = kind().fit(X)
    assert alarm_rate(monitor, new) < 0.025
    assert alarm_rate(monitor, new.assign(a=new["a"] + 8)) > 0.95


@both
@pytest.mark.parametrize(("column", "value"), [(2, 49.9), (2, 75.0), (3, 7.001), (3, 1e30)])
def test_a_new_value_alarms_but_ranks_below_an_excursion(kind, column, value):
    X = np.c_[normal(1100, 2), 50 + 50 * (np.arange(1100) // 40 % 2), np.full(1100, 7.0)]
    monitor, changed, excursion = kind().fit(X[:1000]), X[1000:].copy(), X[1000:].copy()
    changed[50, column], excursion[50, 0] = value, 15.0
    assert (
        monitor.score_samples(excursion)[50] < monitor.score_samples(changed)[50] < monitor.offset_
    )
    assert monitor.feature_contributions(changed)[50].argmax() == column


@both
def test_one_step_of_a_switch_is_bounded(kind):
    on = np.arange(1100) // 40 % 2
    X = np.c_[normal(1100, 2), on, on]
    monitor = kind().fit(X[:1000])
    X[1050:, 3] = 1 - on[1050:]
    excursion = monitor.score_samples(X[1000:1050] + np.array([20, 0, 0, 0]))
    assert excursion.max() < monitor.score_samples(X[1000:]).min() < monitor.offset_


@both
def test_a_mode_that_one_fold_holds_does_not_hide_new_modes(kind):
    X = pd.DataFrame(normal(1000, 2), columns=["a", "b"]).assign(mode="run")
    X.loc[300:340, "mode"] = "holiday"
    assert alarm_rate(kind().fit(X), X[:50].assign(mode="strike")) == 1


@both
def test_the_short_side_of_a_skewed_column_is_watched(kind):
    X = np.c_[normal(2000, 2), 100 * np.exp(1.5 * normal(2000, 1, 1))]
    assert kind().fit(X).predict([[0.0, 0.0, -999.0]]) == -1


@both
def test_a_reading_between_two_states_alarms_among_many_columns(kind):
    X = normal(2000, 30)
    X[:, 0] += 40 * (np.arange(2000) // 50 % 2)
    assert kind().fit(X).predict(20 * np.eye(30)[:1]) == -1


@both
def test_many_modes_take_few_numbers(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(100, size=(4000, 10))).map("m{}".format).add_prefix("c")
    X["flow"] = rng.normal(size=4000)
    monitor, new = kind().fit(X[:3000]), X[3000:]
    assert len(pickle.dumps(monitor)) < 5e6
    assert alarm_rate(monitor, new) < 0.025
    assert alarm_rate(monitor, new.assign(flow=new["flow"] + 8)) > 0.95
    assert alarm_rate(monitor, new.assign(c3="other")) == 1


@both
@pytest.mark.parametrize(("label", "seed"), [(-1, 0), (1, 1), ("leak", 2)])
def test_labelled_faults_are_found_and_unknown_ones_still_are(kind, label, seed):
    X, y = normal(1050, 3, seed), np.zeros(1050, object)
    X[500:550], y[500:550] = 1.4 + 0.2 * X[500:550], label
    monitor, faults = kind(outlier_label=label).fit(X, y), 1.4 + 0.2 * normal(500, 3, 9)
    assert alarm_rate(monitor, faults) >= 0.9
    assert alarm_rate(kind().fit(X[y == 0]), faults) < 0.1
    assert_sees(monitor, normal(3000, 3, 8), range(3))
    assert roc_auc_scorer(monitor, X, y) > 0.95


def test_an_estimator_s_outlier_label_holds_unless_the_monitor_has_its_own():
    X, y = normal(300, 2), np.arange(300) % 30 == 0
    for monitor in SVDDMonitor(SVDD(outlier_label=1)), SVDDMonitor(SVDD(), outlier_label=1):
        assert len(monitor.fit(X + 5 * y[:, None], y).calibration_scores_) == 290
        assert roc_auc_scorer(monitor, X + 5 * y[:, None], y) > 0.95


@both
def test_a_fold_without_the_labelled_faults_is_not_scored_in_silence(kind):
    X, y = normal(400, 2), np.where(np.arange(400) < 380, 1, -1)
    monitor = kind().fit(X + 5 * (y == -1)[:, None], y)
    with pytest.warns(UserWarning, match="two different measures"):
        monitor.score(X[:200], y[:200])
