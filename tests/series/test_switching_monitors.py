"""A stream goes on through updates, and still says what the batch methods say."""

import pickle

import numpy as np
import pandas as pd
import pytest
from logs import slow
from machines import machine, with_fault
from numpy.testing import assert_allclose
from support import normal

from svdd import SeriesMonitor, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*(set aside|lie in an event|still raise alarms)")


def pushed(stream, X):
    return [stream.push(row) for _, row in X.iterrows()]


def test_an_open_event_goes_on_and_a_rebaseline_clears_it():
    history, later, _ = machine(0, n_later=600)
    later = with_fault(later, "head", 2 * history["head"].std(), 100)
    monitor = SeriesMonitor(window=3000).fit(history)
    stream = monitor.stream()
    before = pushed(stream, later[:300])[-1].event
    assert stream.switch_to(monitor.partial_fit(later[:300])) is stream
    after = pushed(stream, later[300:400])[-1].event
    assert (after.start, after.end, after.columns) == (before.start, 399, ["head"])
    stream.switch_to(monitor.rebaseline(later[300:400]))
    readings = pushed(stream, later[400:])
    assert readings[0].event.start == before.start
    assert readings[20].event is None
    assert_allclose([r.score for r in readings], monitor.score_samples(later)[400:], atol=1e-8)


def test_another_kind_of_monitor_or_other_columns_are_refused():
    X = pd.DataFrame(normal(300, 2), columns=["a", "b"])
    stream = SeriesMonitor().fit(X).stream()
    with pytest.raises(TypeError, match="takes a fitted SeriesMonitor"):
        stream.switch_to(SVDDMonitor().fit(X))
    with pytest.raises(ValueError, match=r"the columns \['a', 'b'\], but the monitor \['b', 'a'\]"):
        stream.switch_to(SeriesMonitor().fit(X[["b", "a"]]))


@pytest.mark.parametrize("seed", range(6))
def test_any_sequence_of_calls(seed):
    rng = np.random.default_rng(seed)
    n = 3000
    times = pd.date_range("2024-03-01", periods=n, freq="h", tz="Europe/Oslo")
    day = 2 * np.sin(2 * np.pi * times.hour.to_numpy() / 24)[:, None]
    X = pd.DataFrame(slow(n, seed, 0.9, 1) + day + 0.1 * normal(n, 3, seed), times, [*"abc"])
    X["b"] += 3 * np.cumsum(rng.random(n) < 0.002)
    X = X.mask(rng.random(X.shape) < 0.01).assign(mode=np.array([*"xyz"])[np.arange(n) // 37 % 3])

    first = now = 700
    monitor = SeriesMonitor(window=600, lags=seed % 3).fit(X[:first])
    stream = monitor.stream()
    in_use = monitor.for_group()
    for step in rng.choice(["fit", "update", "rebaseline", "save", "switch", "refused"], 18):
        recent = X[now - 100 : now]
        if step == "fit":
            monitor.fit(X[now - 500 : now])
        elif step == "update":
            monitor.partial_fit(recent)
        elif step == "rebaseline":
            monitor.rebaseline(recent)
        elif step == "save":
            monitor, stream = pickle.loads(pickle.dumps([monitor, stream]))
        elif step == "switch":
            stream.switch_to(monitor)
            in_use = monitor.for_group()
        else:
            saved = pickle.dumps([monitor, stream])
            bad = recent.assign(a=np.inf)
            for call in monitor.fit, monitor.partial_fit, monitor.rebaseline, stream.push:
                with pytest.raises(ValueError, match="infinity"):
                    call(bad.iloc[0] if call == stream.push else bad)
            assert pickle.dumps([monitor, stream]) == saved

        readings = pushed(stream, X[now : now + 100])
        now += 100
        batch = in_use.score_samples(X[first:now])[-100:]
        assert_allclose([reading.score for reading in readings], batch, atol=1e-7)
