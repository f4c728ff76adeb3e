"""Each machine is judged against its own baseline and spread. Batches share one."""

import pickle

import numpy as np
import pandas as pd
import pytest
from logs import alarm_rate, slow
from numpy.testing import assert_allclose
from support import normal

from svdd import SeriesMonitor, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*(were set aside|are not watched)")
both = pytest.mark.parametrize("kind", [SVDDMonitor, SeriesMonitor])


def rated(n_groups, n_each, seed, interleaved=False):
    rows = np.arange(n_groups * n_each)
    groups = rows % n_groups if interleaved else rows // n_each
    ratings = np.geomspace(5, 200, n_groups)[groups, None]
    return ratings * (1 + 0.02 * normal(len(rows), 2, seed)), groups


@both
@pytest.mark.parametrize(("n_groups", "n_each"), [(12, 333), (2, 1000), (30, 130)])
@pytest.mark.parametrize("interleaved", [False, True])
def test_the_smallest_machine_doubles(kind, n_groups, n_each, interleaved):
    history, groups = rated(n_groups, n_each, 0, interleaved)
    later, _ = rated(n_groups, n_each, 1, interleaved)
    monitor = kind().fit(history, groups=groups)
    assert sorted(map(int, monitor.machines_)) == list(range(n_groups))
    assert alarm_rate(monitor, later, groups=groups) <= 0.025
    is_smallest = groups == 0
    assert_allclose(monitor.expected(later, groups)[is_smallest], 5, rtol=0.05)
    assert monitor.summary(group=0)["sensitivity"].max() < 1
    later[is_smallest, 0] += 5
    assert np.mean(monitor.predict(later, groups)[is_smallest] == -1) > 0.95
    assert monitor.feature_contributions(later, groups)[is_smallest].sum(axis=0).argmax() == 0
    events = monitor.events(later, groups=groups)
    [event] = events[events["peak"] > 10].itertuples()
    assert (event.group, event.columns) == (0, [0])


@both
def test_machines_that_differ_only_in_a_relation(kind):
    groups = np.arange(6000) % 3
    X = slow(6000, 0, 0.9, 1) + 0.03 * normal(6000, 3)
    X[:, 1] += 0.3 * groups
    monitor = kind().fit(X[:4500], groups=groups[:4500])
    assert alarm_rate(monitor, X[4500:], groups=groups[4500:]) <= 0.025
    assert alarm_rate(monitor, X[4500:], groups=(groups[4500:] + 1) % 3) > 0.9


@both
def test_an_unseen_group_gets_the_pooled_model(kind):
    history, groups = rated(6, 300, 0)
    monitor = kind().fit(history, groups=groups)
    later = rated(6, 100, 1)[0][200:300]
    with pytest.warns(UserWarning, match="judged against the pooled baseline"):
        pooled = monitor.score_samples(later)
    with pytest.warns(UserWarning, match="name others, such as 'new'"):
        assert_allclose(monitor.score_samples(later, ["new"] * 100), pooled)
    assert_allclose(monitor.for_group().score_samples(later), pooled)
    assert np.mean(pooled < monitor.offset_) <= 0.05
    assert alarm_rate(monitor, 100 * later, groups=["new"] * 100) == 1


@both
@pytest.mark.parametrize("memory", [0.0, 0.9])
def test_batches_of_one_process_are_no_machines(kind, memory):
    groups = np.arange(3000) // 150
    monitor = kind().fit(slow(3000, 0, memory), groups=groups)
    assert monitor.machines_ == []
    assert alarm_rate(monitor, slow(3000, 1, memory), groups=groups) <= 0.025


def test_a_stream_and_a_saved_copy_follow_their_machine():
    history, groups = rated(3, 300, 0, interleaved=True)
    later = rated(3, 100, 1, interleaved=True)[0]
    names = np.array(["a", "b", "c"])[groups]
    times = pd.Timestamp("2024") + pd.to_timedelta(np.arange(900) // 3, "min")
    monitor = pickle.loads(
        pickle.dumps(SeriesMonitor().fit(pd.DataFrame(history, times), None, names))
    )
    later = pd.DataFrame(later, times[:300])
    scores = monitor.score_samples(later, names[:300])
    own = later[names[:300] == "b"]
    stream = monitor.stream(group="b")
    assert_allclose([stream.push(row).score for _, row in own.iterrows()], scores[1::3], atol=1e-9)
    assert_allclose(monitor.for_group("b").score_samples(own), scores[1::3], atol=1e-9)


@both
def test_recalibrating_a_fleet_uses_each_machine_s_model(kind):
    history, groups = rated(4, 300, 0)
    monitor = kind().fit(history, groups=groups).recalibrate(rated(4, 300, 1)[0], groups)
    assert 0 < alarm_rate(monitor, rated(4, 300, 2)[0], groups=groups) < 0.025
    assert monitor.offset_ > -2


@both
def test_whole_floats_name_the_same_machine_and_one_may_lack_a_sensor(kind):
    X, groups = rated(3, 300, 0)
    X[groups == 1, 0] = np.nan
    monitor = kind().fit(X, groups=groups)
    scores = monitor.score_samples(X, groups)
    assert_allclose(monitor.score_samples(X, groups.astype(float)), scores)
    assert alarm_rate(monitor, X, groups=groups) < 0.025
