"""Expected values come from the other columns alone, and follow gaps, modes and context."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from logs import alarm_rate, slow
from machines import machine, with_fault
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from support import normal

from svdd import SVDD, SeriesMonitor, SVDDMonitor
from svdd.monitor.baseline.regression import Regressions

pytestmark = pytest.mark.filterwarnings("ignore:.*(were set aside|are not watched)")
both = pytest.mark.parametrize("kind", [SVDDMonitor, SeriesMonitor])


def test_eliminating_gaps_gives_the_ridge_regression_on_the_other_features():
    X = normal(400, 5) @ normal(5, 5, 1)
    y = X @ normal(5, 1, 2)[:, 0] + normal(400, 1, 3)[:, 0]
    features = np.c_[np.ones(400), X]
    precision = np.linalg.inv(features.T @ features / 400 + 0.01 * np.diag([0, 1, 1, 1, 1, 1]))
    weights = precision @ features.T @ y / 400
    regressions = Regressions(np.arange(6)[None, None], weights[None, None], precision[None, None])
    for gaps in [], [2], [0, 3, 4], [0, 1, 2, 3]:
        rows = features.copy()
        rows[:, 1:][:, gaps] = np.nan
        others = np.delete(X, gaps, axis=1)
        reference = Ridge(alpha=4.0).fit(others, y).predict(others)
        prediction = regressions.predict(rows)
        assert_allclose(prediction.means[:, 0], reference, atol=1e-8)
        added = np.mean((reference - features @ weights) ** 2)
        assert_allclose(prediction.gap_errors**2, added, rtol=0.1, atol=1e-12)


@both
@pytest.mark.parametrize("seed", range(3))
def test_a_fault_moves_neither_its_own_expected_value_nor_its_neighbours(kind, seed):
    history, later, _ = machine(seed, n_later=600)
    monitor = kind().fit(history)
    healthy = monitor.expected(later)
    assert healthy.index.equals(later.index)
    assert healthy.columns.equals(later.columns)
    deviations = history.std()
    assert ((healthy - later).abs().median() < 0.15 * deviations)[2:].all()
    column = history.columns[4]
    for size in 1, 1e6:
        faulty = with_fault(later, column, size * deviations[column], 100)
        moved = (monitor.expected(faulty) - healthy)[120:].abs() / deviations
        assert moved[column].median() == 0
        assert (moved.median() < 0.15)[2:].all()
        blame = monitor.feature_contributions(faulty)[120:]
        assert (blame[column] / blame.sum(axis=1)).median() > 0.7


@both
def test_gaps_get_an_expected_value_and_hide_no_fault(kind):
    history, later, _ = machine(0)
    rng = np.random.default_rng(0)
    gapped, gapped_later = (X.mask(rng.random(X.shape) < 0.1) for X in (history, later))
    for monitor in kind().fit(history), kind().fit(gapped):
        errors = (monitor.expected(gapped_later) - later)["head"].abs()
        assert errors[gapped_later["head"].isna()].median() < 0.1 * history["head"].std()
        assert alarm_rate(monitor, gapped_later) < 0.03
        assert alarm_rate(monitor, later.assign(speed=np.nan)) < 0.03
        faulty = with_fault(later.assign(speed=np.nan), "head", history["head"].std(), 0)
        assert alarm_rate(monitor, faulty) > 0.9


@both
def test_a_mode_may_change_a_level_and_a_slope(kind):
    gears = np.arange(5000) // 70 % 4
    motor = 1000 + 200 * slow(5000, 0, 0.9, 1)[:, 0]
    wheel = motor * np.array([0.2, 0.9, 0.4, 0.6])[gears] + 3 * normal(5000, 1)[:, 0]
    X = pd.DataFrame({"motor": motor, "wheel": wheel, "gear": np.array(list("abcd"))[gears]})
    monitor = kind().fit(X[:4000])
    expected = monitor.expected(X[4000:])
    assert (expected["wheel"] - X["wheel"]).std() < 5
    assert expected["gear"].isna().all()
    assert alarm_rate(monitor, with_fault(X[4000:], "wheel", 40, 0)) > 0.9


@both
def test_expected_values_and_bands_for_every_container_and_column(kind):
    X = normal(1500, 1) + 0.1 * normal(1500, 3, 1)
    X = np.c_[X, np.full(1500, 7.0)]
    monitor = kind().fit(X[:1000])
    expected = monitor.expected(X[1000:])
    assert_array_equal(expected[:, 3], 7.0)
    low, high = monitor.alarm_bands(X[1000:])
    assert np.all((low <= expected) & (expected <= high))
    for share, alarms in (0.3, False), (1.3, True):
        moved = X[1000:].copy()
        moved[:, 0] = expected[:, 0] + share * (high - expected)[:, 0]
        assert np.mean((monitor.predict(moved) == -1) == alarms) > 0.9
    frame = pl.DataFrame(X, ["a", "b", "c", "d"])
    assert_allclose(kind().fit(frame[:1000]).expected(frame[1000:]).to_numpy(), expected)


def test_a_monitor_with_its_own_model_has_no_baseline():
    X = normal(300, 2)
    monitor = SVDDMonitor(SVDD(sigma="narrow")).fit(X)
    for method in monitor.expected, monitor.alarm_bands, monitor.rebaseline:
        with pytest.raises(ValueError, match="needs the default score's baseline"):
            method(X)


def heated(weather, seed):
    noise = normal(len(weather), 3, seed)
    load = 100 + 4 * np.maximum(18 - weather, 0)
    columns = {"load": load + 2 * noise[:, 0], "flow": load / 10 + 0.2 * noise[:, 1]}
    return pd.DataFrame({"outside": weather, **columns, "other": noise[:, 2]})


@both
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("cold", [-5, -20])
def test_context_beyond_the_history_raises_few_alarms_and_hides_no_fault(kind, seed, cold):
    weather = 14 + 4 * slow(5000, seed, 0.98, 1)[:, 0]
    history = heated(weather[:4000], seed)
    spell = heated(cold + (weather[4000:] - 14) / 4, seed + 1)
    assert alarm_rate(kind().fit(history), spell) > 0.9
    monitor = kind(roles={"outside": "context"}).fit(history)
    assert alarm_rate(monitor, spell) <= 0.025
    assert_allclose(monitor.expected(spell)["load"].mean(), spell["load"].mean(), rtol=0.05)
    widths = [np.ptp(monitor.alarm_bands(X)[:, :, 1], axis=0).mean() for X in (history, spell)]
    assert widths[1] > 1.2 * widths[0]
    for X, size in (history[:1000], 30), (spell, 90):
        faulty = with_fault(X, "load", -size, 0)
        assert alarm_rate(monitor, faulty) > 0.9
        assert monitor.feature_contributions(faulty).sum().idxmax() == "load"


@both
def test_context_is_never_judged_or_blamed(kind):
    X = heated(14 + 4 * slow(3000, 0, 0.98, 1)[:, 0], 0).assign(crew=np.resize(list("AAB"), 3000))
    monitor = kind(roles={"outside": "context", "crew": "context"}).fit(X[:2000])
    summary = monitor.summary()
    assert summary["role"].tolist() == ["context", "sensor", "sensor", "sensor", "context"]
    assert np.isnan(summary.loc["outside", "sensitivity"])
    for changed in {"outside": np.nan}, {"outside": -999.0}, {"crew": "C"}:
        assert alarm_rate(monitor, X[2000:].assign(**changed)) <= 0.025
        assert not monitor.events(X[2000:].assign(**changed))["kind"].ne("alarm").any()
    for rows in X[2000:].assign(outside=30.0), X[2000:2010].map(lambda _: np.nan):
        assert not monitor.feature_contributions(rows)[["outside", "crew"]].any(axis=None)
    with pytest.raises(ValueError, match="nothing to watch"):
        kind(roles={"outside": "context"}).fit(X[["outside"]])
