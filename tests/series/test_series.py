import numpy as np
import pytest
from logs import alarm_rate, eventful, log, slow
from numpy.testing import assert_allclose
from support import normal

from svdd import SeriesMonitor, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*(were set aside|normal rows can hold)")


@pytest.mark.parametrize("memory", [0.0, 0.95])
def test_the_rate_holds_on_independent_and_on_slow_rows(memory):
    rates = [
        alarm_rate(SeriesMonitor().fit(slow(1000, k, memory)), slow(3000, 50 + k, memory))
        for k in range(8)
    ]
    assert 0.003 < np.mean(rates) < 0.015


@pytest.mark.parametrize("n_columns", [1, 4, 40])
def test_a_fault_that_lasts_keeps_alarming(n_columns):
    fitted, X = SeriesMonitor().fit(slow(3000, 0, 0.95, n_columns)), slow(1500, 1, 0.95, n_columns)
    X[500:, 0] += 8
    assert alarm_rate(fitted, X[:500]) < 0.05
    assert np.mean(fitted.predict(X)[500:] == -1) > 0.98


def test_it_sees_a_jump_that_stays_within_the_usual_range():
    history, X = slow(2000, 0, 0.98), slow(400, 1, 0.98) / 2
    X[200:, 0] += 1.5 * np.resize([1, -1], 200)
    assert alarm_rate(SVDDMonitor().fit(history), X[200:]) < 0.2
    assert alarm_rate(SeriesMonitor().fit(history), X[200:]) > 0.95


def test_a_score_depends_on_its_row_and_earlier_ones_alone(series):
    X = eventful()
    assert_allclose(series.score_samples(X[:520]), series.score_samples(X)[:520], atol=1e-9)


def test_batches_change_nothing(series, monkeypatch):
    expected = series.score_samples(eventful())
    monkeypatch.setattr("svdd.inputs.batches.MAX_BATCH_ROWS", 37)
    assert_allclose(series.score_samples(eventful()), expected, atol=1e-9)


def test_the_first_rows_of_a_run_do_not_alarm_for_lack_of_a_past():
    X, groups = np.vstack([slow(4, seed, 0.98) for seed in range(1, 500)]), np.arange(1996) // 4
    assert alarm_rate(SeriesMonitor().fit(slow(5000, 0, 0.98)), X, groups=groups) < 0.01


@pytest.mark.parametrize("gaps_in_training", [False, True])
def test_gaps_alone_raise_no_alarm(gaps_in_training):
    rng = np.random.default_rng(0)
    history, X = (
        slow(n, n, 0.95, 3) @ normal(3, 6, 7) + 0.1 * normal(n, 6, n + 1) for n in (2000, 3000)
    )
    for rows in [X, history][: 1 + gaps_in_training]:
        rows[:, 1:][rng.random((len(rows), 5)) < 0.1] = np.nan
    X[1000:1200, 2] = np.nan
    fitted = SeriesMonitor().fit(history)
    assert alarm_rate(fitted, X) < 0.025
    X[2000:, 0] += 8 * history[:, 0].std()
    assert np.mean(fitted.predict(X)[2000:] == -1) > 0.95


def dirty(X):
    X[400:420], X[::97, 1] = 50, -999
    return X


@pytest.mark.parametrize(
    ("spoil", "change"),
    [
        (dirty, lambda X: X),
        (lambda X: np.r_[X, X], lambda X: X),
        (None, lambda X: X + (20 * normal(4, 4, 9)).repeat(len(X) // 4, axis=0)),
        (None, lambda X: np.c_[X, np.arange(len(X)) % 400 < 30]),
        (None, lambda X: np.c_[X, np.full(len(X), 21.3), X[:, 1] + X[:, 2]]),
    ],
    ids=["dirt", "repeated", "regimes", "a switch", "a constant and a sum"],
)
def test_real_histories_do_not_blind_it(spoil, change):
    fitted, X = (
        SeriesMonitor().fit((spoil or change)(slow(2000, 0, 0.5))),
        change(slow(4000, 1, 0.5)),
    )
    assert fitted.drifting_columns_ == []
    assert alarm_rate(fitted, X) < 0.025
    X[:, 0] += 8
    assert alarm_rate(fitted, X) > 0.95


def test_contributions_sensitivity_scores_and_recalibration(series):
    X = eventful()
    assert series.feature_contributions(X)[100:160].idxmax(axis=1).eq("flow").all()
    # The heat has climbed by 20, and may go on, so only a shift across all of that is sure to show.
    assert np.all((series.sensitivity_ > 1) & (series.sensitivity_ < [10, 10, 50, 10]))
    assert_allclose(np.sort(series.training_scores_), series.calibration_scores_, atol=1e-7)
    assert series.score(log(500, 6, first=2000)) > 0.7
    fitted, noisier = SeriesMonitor().fit(slow(1000, 0)), 1.4 * slow(3000, 1)
    assert alarm_rate(fitted, noisier) > 0.1
    assert alarm_rate(fitted.recalibrate(noisier), 1.4 * slow(3000, 2)) < 0.03
    with pytest.raises(ValueError, match="must be new"):
        fitted.recalibrate(slow(1000, 0))


@pytest.mark.parametrize(
    "options", [{"lags": 0}, {"lags": 7}, {"smoothing": 1.0}, {"smoothing": 0.02}], ids=str
)
def test_other_lags_and_smoothing(options):
    fitted, X = SeriesMonitor(**options).fit(slow(3000, 0, 0.6)), slow(3000, 1, 0.6)
    assert alarm_rate(fitted, X) < 0.03
    assert alarm_rate(fitted, X + np.array([8, 0, 0, 0])) > 0.95


def test_scattered_faults_leave_the_runs_whole_and_runs_of_one_row_are_refused():
    X, is_fault = normal(2000, 2), np.arange(2000) % 3 == 0
    monitor = SeriesMonitor().fit(X + 3 * is_fault[:, None], np.where(is_fault, -1, 1))
    assert alarm_rate(monitor, normal(4000, 2, 1)) < 0.025
    with pytest.raises(ValueError, match="Every run is too short"):
        SeriesMonitor().fit(X, groups=np.arange(2000))


def test_a_sensor_that_was_read_seldom_may_be_read_often():
    X = normal(2000, 3)
    X[:1000, 0][np.arange(1000) % 20 > 0] = np.nan
    assert alarm_rate(SeriesMonitor().fit(X[:1000]), X[1000:]) < 0.025


def test_the_score_keeps_falling_with_the_size_of_a_lasting_fault():
    X = slow(2200, 0, 0.9, 1) + 0.05 * normal(2200, 3)
    monitor = SeriesMonitor().fit(X[:2000])
    scores = [monitor.score_samples(X[2000:] + np.eye(3)[0] * size)[-1] for size in (0.5, 1, 2, 4)]
    assert np.all(np.diff(scores) < 0)


def test_sensors_that_all_shift_a_little_are_found():
    X = normal(3000, 1) + normal(3000, 15, 1)
    monitor = SeriesMonitor().fit(X[:2000])
    assert alarm_rate(monitor, X[2000:] + 2.5 * X.std()) > 0.9
