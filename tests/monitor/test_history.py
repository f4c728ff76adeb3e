"""Histories that would blind a monitor, or make it cry wolf.

Unless a test says otherwise, the monitor is asked for 1%. It must give at most 2.5% false alarms on
new clean rows, and alarm on 95% of those that are shifted by 8 deviations in any one column.
"""

import warnings

import numpy as np
import pytest
from logs import alarm_rate, assert_sees
from numpy.testing import assert_array_equal
from scipy.signal import lfilter
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import normal

from svdd import SVDD, SeriesMonitor, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*(were set aside|normal rows can hold)")
cases = pytest.mark.parametrize(("n", "seed"), [(1000, 0), (600, 1), (3000, 2)])


def stop(X, start, length=15):
    X[start : start + length] = 0
    return np.arange(start, start + length)


def raised(X, start, columns=slice(None)):
    X[start : start + 20, columns] += 20
    return np.arange(start, start + 20)


def ramp(X):
    X[:40] *= np.linspace(0, 1, 40)[:, None]
    return np.arange(35)


def code(X, rows, value):
    X[rows, 2] = value
    return np.arange(len(X))[rows]


def spikes(X, rows):
    X[rows, np.arange(10) % 3] += np.linspace(50, 500, 10)
    return rows


def totals(X):
    X[-1] = X[:-1].sum(axis=0)
    return [len(X) - 1]


def wide_noise(X):
    X[::50] = 100 + 10 * (X[::50] - 100)
    return np.flatnonzero(np.linalg.norm(X - 100, axis=1) > 12)


DIRT = {
    "a stop": lambda X: stop(X, len(X) // 2),
    "a stop across a fold's edge": lambda X: stop(X, 2 * len(X) // 5 - 7),
    "two stops": lambda X: np.r_[stop(X, 100, len(X) // 70), stop(X, 400, len(X) // 70)],
    "raised rows": lambda X: raised(X, len(X) // 2),
    "one raised column across an edge": lambda X: raised(X, len(X) // 5 - 10, 1),
    "a start-up ramp": ramp,
    "one code": lambda X: code(X, [77], -999),
    "every 40th a code": lambda X: code(X, slice(None, None, 40), 65535),
    "8% codes": lambda X: code(X, slice(None, None, 12), -9999),
    "a run of an unusual code": lambda X: code(X, slice(200, 200 + len(X) // 12), -200),
    "scattered spikes": lambda X: spikes(X, np.arange(10) * 53 + 7),
    "spikes together": lambda X: spikes(X, np.arange(300, 310)),
    "a totals row": totals,
    "scattered wide noise": wide_noise,
}


@cases
@pytest.mark.parametrize("dirt", DIRT)
def test_dirt_is_set_aside_and_alarms_when_it_recurs(dirt, n, seed):
    X = normal(n, 5, seed) + 100
    rows = DIRT[dirt](X)
    with pytest.warns(UserWarning, match=f"of the {n} rows were set aside") as caught:
        monitor = SVDDMonitor().fit(X)
    assert len(caught) == 1
    assert monitor.set_aside_[rows].all()
    assert monitor.set_aside_.sum() <= len(rows) + 0.012 * n
    assert_array_equal(monitor.predict(X[rows]), -1)
    assert_sees(monitor, normal(3000, 5, 99) + 100)


@pytest.mark.parametrize("dirt", DIRT)
def test_a_given_estimator_and_recalibration_have_the_same_guards(dirt):
    X, new = normal(1000, 5) + 100, normal(3000, 5, 99) + 100
    DIRT[dirt](X)
    given = SVDDMonitor(make_pipeline(StandardScaler(), SVDD(sigma="narrow")))
    assert_sees(given.fit(X), new)
    assert_sees(given.fit(new[:800] + 1e-3).recalibrate(X), new)
    assert_sees(SVDDMonitor().fit(new[:800] + 1e-3).recalibrate(X), new)


@cases
def test_clean_rows_are_all_kept_without_a_word(n, seed):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        monitor = SVDDMonitor().fit(normal(n, 5, seed))
    assert not monitor.set_aside_.any()
    assert_sees(monitor, normal(3000, 5, 99))


def test_screen_false_trusts_every_row():
    X = normal(1000, 5) + 100
    stop(X, 500)
    monitor = SVDDMonitor(screen=False).fit(X)
    assert not monitor.set_aside_.any()
    assert monitor.predict(X[500:501]) == 1


@pytest.mark.parametrize("rows", [[5], slice(None, None, 40)])
def test_a_code_in_a_constant_column(rows):
    X, new = (np.c_[normal(n, 5, n), np.full(n, 21.3)] for n in (1000, 3000))
    X[rows, 5] = -999
    monitor = SVDDMonitor().fit(X)
    assert_sees(monitor, new)
    assert monitor.predict([[0, 0, 0, 0, 0, -999], [0, 0, 0, 0, 0, 21.4]]).tolist() == [-1, -1]


def test_codes_in_most_rows_count_as_missing_cells_and_lose_no_row():
    X = normal(1000, 40)
    X[np.random.default_rng(1).random(X.shape) < 0.03] = -999
    with pytest.warns(UserWarning, match="were taken as missing"):
        monitor = SVDDMonitor().fit(X)
    assert monitor.set_aside_.mean() < 0.01
    assert alarm_rate(monitor, X) < 0.025
    assert_sees(monitor, normal(3000, 40, 99))


@pytest.mark.parametrize("seed", range(3))
def test_fit_predict_flags_a_few_wild_rows(seed):
    X = normal(1000, 5, seed)
    X[::200] *= 10
    assert_array_equal(SVDDMonitor().fit_predict(X)[::200], -1)


@cases
@pytest.mark.parametrize("draw", ["standard_t", "lognormal"])
def test_a_heavy_tail_is_no_bad_stretch(draw, n, seed):
    sample = getattr(np.random.default_rng(seed), draw)
    X = sample(2, (n + 5000, 5)) if draw == "standard_t" else sample(size=(n + 5000, 5))
    assert alarm_rate(SVDDMonitor().fit(X[:n]), X[n:]) <= 0.02


@cases
def test_a_heavy_tailed_column_does_not_drown_the_others(n, seed):
    X = np.c_[normal(n + 3000, 5, seed), np.exp(2 * normal(n + 3000, 2, seed + 9))]
    assert_sees(SVDDMonitor().fit(X[:n]), X[n:])


@pytest.mark.parametrize(
    ("n_regimes", "length", "seed"), [(6, 200, 0), (6, 200, 1), (3, 500, 2), (20, 100, 3)]
)
@pytest.mark.parametrize("cv", [5, KFold(4)])
def test_regimes_in_sequence_are_each_normal(n_regimes, length, seed, cv):
    centres = 20 * normal(n_regimes, 5, seed)
    X, new = (centres.repeat(k, axis=0) + normal(k * n_regimes, 5, k) for k in (length, 301))
    monitor = SVDDMonitor(cv=cv).fit(X)
    assert monitor.set_aside_.mean() < 0.01
    assert_sees(monitor, np.random.default_rng(0).permutation(new))


def zipf(rng, n):
    chances = 1 / np.arange(1, 51)
    return np.eye(50)[rng.choice(50, n, p=chances / chances.sum())]


SWITCHES = {
    "a pump that was on for 30 rows": lambda rng, n: (np.arange(n) % 1000 - 300) // 30 == 0,
    "30 rare flags": lambda rng, n: rng.random((n, 30)) < 0.001,
    "a Zipf one-hot": zipf,
    "a noisy valve": lambda rng, n: (rng.random(n) < 0.04) + 1e-4 * rng.normal(size=n),
    "a noisy valve, open once": lambda rng, n: (
        (np.arange(n) % 1000 < 40) + 1e-4 * rng.normal(size=n)
    ),
    "a flow that is mostly off": lambda rng, n: (rng.random(n) < 0.05) * rng.normal(80, 2, n),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("switches", SWITCHES)
def test_rare_switches_are_normal(switches, seed):
    rng = np.random.default_rng(seed)
    X, new = (np.c_[rng.normal(size=(n, 5)), SWITCHES[switches](rng, n)] for n in (1000, 4000))
    monitor = SVDDMonitor().fit(X)
    assert monitor.set_aside_.mean() < 0.005
    assert_sees(monitor, new)


@pytest.mark.parametrize("seed", range(2))
def test_a_plant_that_switches_something_most_days_is_still_watched(seed):
    rng, X = np.random.default_rng(seed), normal(5000, 100, seed)
    for tag in range(40, 100):
        start = rng.integers(4900)
        X[start : start + rng.integers(6, 30), tag] += rng.uniform(20, 200)
    monitor = SVDDMonitor().fit(X)
    assert monitor.set_aside_[np.abs(X).max(axis=1) < 6].mean() < 0.01
    assert_sees(monitor, normal(2000, 100, 99))


@cases
@pytest.mark.parametrize("estimator", [None, SVDD(sigma="narrow")])
@pytest.mark.parametrize(
    "repeat",
    [
        lambda X: np.r_[X, X],
        lambda X: np.tile(X, (5, 1)),
        lambda X: np.random.default_rng(0).permutation(np.r_[X, X]),
    ],
)
def test_a_log_that_is_repeated(repeat, estimator, n, seed):
    assert_sees(SVDDMonitor(estimator).fit(repeat(normal(n, 5, seed))), normal(3000, 5, 99))


@pytest.mark.parametrize(("n", "d"), [(110, 100), (500, 450), (500, 1000)])
def test_about_as_many_columns_as_rows(n, d):
    monitor, new = SVDDMonitor().fit(normal(n, d)), normal(2000, d, 99)
    assert_sees(monitor, new, [0, d - 1], shift=20.0)
    assert_sees(monitor, new, [slice(None)], shift=1.0)


@cases
def test_a_sum_of_two_columns_in_rounded_rows(n, seed):
    X, new = (
        np.c_[rows, rows[:, 0] + rows[:, 1]] for rows in (normal(n, 5, seed), normal(3000, 5, 99))
    )
    monitor = SVDDMonitor().fit(X)
    assert_sees(monitor, new.round(2))
    assert_sees(monitor, new.round(2), [5], shift=1.0)


@pytest.mark.parametrize(("fitted", "scored"), [(np.float64, np.float32), (np.float32, np.float64)])
def test_a_constant_column_in_another_precision(fitted, scored):
    X, new = (np.c_[normal(n, 5, n), np.full(n, 21.3)] for n in (1000, 3000))
    monitor = SVDDMonitor().fit(X.astype(fitted))
    assert_sees(monitor, new.astype(scored))
    assert_sees(monitor, new.astype(scored), [5], shift=0.1)


@pytest.mark.parametrize("estimator", [None, SVDD()])
@pytest.mark.parametrize("n", [300, 5000])
def test_recalibrating_on_the_training_rows_is_refused(estimator, n):
    X = normal(n, 5)
    monitor = SVDDMonitor(estimator).fit(X)
    for rows in X, X[::-2]:
        with pytest.raises(ValueError, match="must be new"):
            monitor.recalibrate(rows)


def test_new_rows_that_repeat_by_nature_are_accepted():
    X, new = (np.round(normal(2000, 3, seed)) for seed in (0, 1))
    assert alarm_rate(SVDDMonitor().fit(X).recalibrate(new), np.round(normal(3000, 3, 2))) < 0.025


def test_a_short_and_slow_history_gets_a_margin():
    def run(n, seed):
        return lfilter([1], [1, -0.95], normal(n + 200, 20, seed), axis=0)[200:]

    new = run(10_000, 99)
    assert np.mean([alarm_rate(SVDDMonitor().fit(run(500, seed)), new) for seed in range(5)]) < 0.02


def test_a_long_history_is_sampled_and_still_holds_its_rate():
    X = normal(30_000, 5)
    rows = stop(X, 20_000)
    X[rows] = 30
    monitor = SVDDMonitor().fit(X)
    assert monitor.set_aside_[rows].all()
    assert 0.007 < alarm_rate(monitor, normal(30_000, 5, 99)) < 0.013


def idling(X, rng):
    X[:, 2] = np.where(np.arange(len(X)) % 200 < 40, 4.0, 12 + X[:, 2])


def peaks(X, rng):
    X[rng.random(len(X)) < 0.02] += 15


def rare_peaks(X, rng):
    X[100 :: 1000 // 6, 2] += 40


def stops(X, rng):
    X[np.arange(len(X)) % 300 < 4] = -50.0


@pytest.mark.parametrize(("n", "seed"), [(1000, 0), (2000, 1), (4000, 2)])
@pytest.mark.parametrize("habit", [idling, peaks, rare_peaks, stops])
@pytest.mark.parametrize("kind", [SVDDMonitor, SeriesMonitor])
def test_what_recurs_is_normal(kind, habit, n, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + 4000, 4))
    habit(X, rng)
    monitor = kind().fit(X[:n])
    assert not monitor.set_aside_.any()
    assert_sees(monitor, X[n:], [0, 1])


def test_a_stretch_with_a_broken_relation_is_set_aside():
    X, new = (normal(n, 1, n) + 0.02 * normal(n, 3, n + 1) for n in (2000, 3000))
    X[900:940, 0] += 1.5
    monitor = SVDDMonitor().fit(X)
    assert monitor.set_aside_[900:940].all()
    assert_sees(monitor, new, [0], shift=0.3)
