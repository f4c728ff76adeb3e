"""The rate holds on stationary plants of any kind, and the monitor is blind to no column."""

import numpy as np
import pytest
from logs import alarm_rate, assert_sees
from numpy.testing import assert_allclose, assert_array_equal
from plants import plant
from sklearn.base import clone
from support import normal

from svdd import SeriesMonitor, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*(were set aside|normal rows can hold)")
both = pytest.mark.parametrize("kind", [SVDDMonitor, SeriesMonitor])


@both
def test_random_plants(kind):
    rates = []
    for seed in range(1000, 1020):
        history, later, _ = plant(seed, n_later=2000)
        monitor = kind().fit(history)
        rates.append(alarm_rate(monitor, later))
        assert alarm_rate(monitor, later[:100] + 10 * np.eye(later.shape[1])[0]) > 0.95
        assert np.mean(monitor.predict(history)[~monitor.set_aside_] == -1) < 0.015
        far = later[0] + 101 * np.diag(np.ptp(history, axis=0) + (np.ptp(history, axis=0) == 0))
        is_sensor = np.ptp(history, axis=0) > 0
        for fitted in monitor, clone(monitor).fit(history).recalibrate(later):
            assert_array_equal(fitted.predict(far, groups=np.arange(len(far)))[is_sensor], -1)
    assert np.mean(rates) < 0.015
    assert np.mean(np.array(rates) > 0.03) <= 0.05
    assert max(rates) < 0.1


CYCLES = {
    "pump": lambda i, N: np.where(i % 200 < 100, 15 + 0.5 * N, 0.01 * N),
    "compressor": lambda i, N: 40 * (i % 20 < 8) + 0.5 * N,
    "tank": lambda i, N: i % 100 + 0.1 * N,
    "exact": lambda i, N: i % 7,
}


@both
@pytest.mark.parametrize("n", [1000, 4000])
@pytest.mark.parametrize("cycle", CYCLES)
def test_a_cycling_column_and_the_truth_about_its_history(kind, cycle, n):
    X = normal(n + 4000, 3, n)
    X[:, 2] = CYCLES[cycle](np.arange(len(X)), X[:, 2])
    monitor = kind().fit(X[:n])
    assert_sees(monitor, X[n:], [0, 1])
    assert alarm_rate(monitor, X[:n]) <= 0.01
    deciles = [
        np.quantile(s, [0.1, 0.5]) for s in (monitor.training_scores_, monitor.score_samples(X[n:]))
    ]
    assert_allclose(*deciles, atol=0.2)


@both
@pytest.mark.parametrize("seed", [13, 14])
def test_heavy_tails(kind, seed):
    X = np.random.default_rng(seed).lognormal(0, 1.5, (6000, 5))
    assert alarm_rate(kind().fit(X[:1000]), X[1000:]) <= 0.025


def counts(n, seed):
    return np.random.default_rng(seed).poisson(np.geomspace(1e-4, 1, 100), (n, 100)).astype(float)


def rectified(n, seed):
    return np.maximum(normal(n, 10, seed) @ normal(10, 700, 99) - 5, 0)


@both
@pytest.mark.parametrize("draw", [counts, rectified])
def test_columns_that_are_mostly_nil(kind, draw):
    rates = [alarm_rate(kind().fit(draw(500, seed)), draw(1500, 9)) for seed in range(2)]
    assert np.mean(rates) <= 0.02


@both
def test_recalibrating_on_counts_blinds_no_column(kind):
    monitor = kind().fit(counts(500, 0)).recalibrate(counts(500, 1))
    assert alarm_rate(monitor, counts(3000, 2)) < 0.025
    assert alarm_rate(monitor, counts(100, 3) + 1000 * np.eye(100), groups=np.arange(100)) == 1


@both
def test_a_far_reading_alarms_under_any_threshold(kind):
    monitor = kind().fit(normal(500, 2)).recalibrate(1e5 * normal(500, 2, 1))
    assert monitor.predict([[0.0, 700.0]]) == -1


@both
def test_rows_of_a_few_kinds_do_not_flood(kind):
    X = np.c_[np.arange(5000) // 10 % 2, np.arange(5000) // 15 % 2] + 1e-5 * normal(5000, 2)
    assert alarm_rate(kind().fit(X[:1000]), X[1000:]) < 0.025
