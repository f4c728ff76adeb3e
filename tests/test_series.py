import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from support import normal

from svdd import SeriesMonitor, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*(were set aside|normal rows can hold)")
NAMES = ["flow", "pressure", "heat", "level"]


def slow(n_rows, seed, memory=0.9, n_columns=4):
    """An AR(1) process of unit variance."""
    noise = normal(n_rows + 200, n_columns, seed) * np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], noise, axis=0)[200:]


def log(n_rows, seed, first=0):
    """A row a minute. The heat climbs steadily."""
    minutes = first + np.arange(n_rows)
    times = pd.Timestamp("2024-03-01", tz="Europe/Oslo") + pd.to_timedelta(minutes, "min")
    table = pd.DataFrame(slow(n_rows, seed, 0.7), columns=NAMES, index=times)
    return table.assign(heat=table["heat"] + minutes / 100)


def eventful():
    X = log(900, 1, first=2000)
    X.iloc[100:160, 0] += 8
    X.iloc[300:380, 1] = X.iloc[300, 1]
    X.iloc[500:540, 3] = np.nan
    X.iloc[700:, 2] += 15
    return X


@pytest.fixture(scope="module")
def monitor():
    return SeriesMonitor(false_alarm_rate=0.002).fit(log(2000, 0))


def alarm_rate(monitor, X, **options):
    return np.mean(monitor.predict(X, **options) == -1)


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


def test_a_score_depends_on_its_row_and_earlier_ones_alone(monitor):
    X = eventful()
    assert_allclose(monitor.score_samples(X[:520]), monitor.score_samples(X)[:520], atol=1e-9)


def test_batches_change_nothing(monitor, monkeypatch):
    expected = monitor.score_samples(eventful())
    monkeypatch.setattr("svdd.inputs.batches.MAX_BATCH_ROWS", 37)
    assert_allclose(monitor.score_samples(eventful()), expected, atol=1e-9)


def test_nothing_reaches_across_groups_or_a_long_gap(monitor):
    first, second = eventful()[:150], log(150, 2, first=9000)
    apart = np.r_[monitor.score_samples(first), monitor.score_samples(second)]
    assert_allclose(monitor.score_samples(pd.concat([first, second])), apart)
    second.index = first.index
    together, groups = pd.concat([first, second]), np.repeat(["a", "b"], 150)
    assert_allclose(monitor.score_samples(together, groups), apart)
    mixed = np.argsort(together.index, kind="stable")
    assert_allclose(monitor.score_samples(together.iloc[mixed], groups[mixed]), apart[mixed])


def test_the_first_rows_of_a_run_do_not_alarm_for_lack_of_a_past():
    X, groups = np.vstack([slow(4, seed, 0.98) for seed in range(1, 500)]), np.arange(1996) // 4
    assert alarm_rate(SeriesMonitor().fit(slow(5000, 0, 0.98)), X, groups=groups) < 0.01


def test_times_out_of_order_name_the_row(monitor):
    X = log(300, 1).iloc[np.r_[:120, 121, 120, 122:300]]
    for method in monitor.predict, monitor.events, SeriesMonitor().fit:
        with pytest.raises(ValueError, match="backwards at row 121"):
            method(X)


def test_a_drifting_column_is_judged_by_its_recent_level(monitor):
    later = log(1000, 3, first=5000)
    assert monitor.drifting_columns_ == ["heat"]
    assert alarm_rate(monitor, later) < 0.01
    assert alarm_rate(SeriesMonitor(drift=None).fit(log(2000, 0)), later) > 0.9
    assert SeriesMonitor(drift=["heat", 0]).fit(log(500, 0)).drifting_columns_ == ["flow", "heat"]
    with pytest.raises(ValueError, match=r"drift names \['typo'\]"):
        SeriesMonitor(drift=["typo"]).fit(log(500, 0))


def test_events_have_their_kinds_times_and_columns(monitor):
    X = eventful()
    events = monitor.events(X)
    assert list(events) == ["start", "end", "kind", "peak", "columns"]
    assert events["kind"].tolist() == ["alarm", "stuck", "missing", "alarm"]
    assert [columns[0] for columns in events["columns"]] == ["flow", "pressure", "level", "heat"]
    assert events["start"].tolist() == X.index[[100, 300, 500, 700]].tolist()
    assert events["end"][1:3].tolist() == X.index[[379, 539]].tolist()
    assert X.index[159] <= events["end"][0] < X.index[175]
    assert events["peak"][0] == -monitor.score_samples(X)[100:175].min()
    assert monitor.events(X[:90]).shape == (0, 5)


@pytest.mark.parametrize("kind", [SeriesMonitor, SVDDMonitor])
def test_events_of_polars_frames_and_arrays(kind):
    def steady(table):
        return pl.from_pandas(table.drop(columns="heat").reset_index(names="time"))

    history, X = steady(log(2000, 0)), steady(eventful())
    events = kind(false_alarm_rate=0.002).fit(history).events(X)
    assert events["start"].to_list() == X["time"][[100, 300, 500]].to_list()
    plain = kind(false_alarm_rate=0.002).fit(history.drop("time").to_numpy())
    events = plain.events(X.drop("time").to_numpy(), groups=np.arange(900) >= 130)
    assert events["start"].tolist() == [100, 130, 300, 500]
    assert events["columns"].tolist() == [[0], [0], [1], [2]]
    assert events["group"].tolist() == [False, True, True, True]


def test_raising_and_clearing_count_rows():
    fitted, X = SVDDMonitor().fit(normal(500, 2)), normal(60, 2, 1) / 10
    X[np.r_[3:5, 10:13, 16, 21:24, 58:60]] = 9
    events = fitted.events(X, raise_after=3, clear_after=4)
    assert events[["start", "end"]].to_numpy().tolist() == [[10, 16], [21, 23]]


@pytest.mark.parametrize("column", [0, 2])
def test_one_wild_reading_alarms_but_raises_no_event(monitor, column):
    X = log(200, 4, first=2000)
    X.iloc[100, column] = -999
    assert monitor.predict(X)[100] == -1
    assert monitor.events(X).empty


@pytest.mark.parametrize("form", ["series", "dict", "array"])
def test_a_stream_gives_the_batch_row_by_row_and_survives_pickling(monitor, form):
    X = eventful().drop(eventful().index[820:850])
    stream, readings, sizes = monitor.stream(), [], []
    for i, (time, row) in enumerate(X.iterrows()):
        arguments = {
            "series": (row,),
            "dict": ({"at": time, **row},),
            "array": (row.to_numpy(), time),
        }
        readings.append(stream.push(*arguments[form]))
        if i % 130 == 0:
            sizes.append(len(saved := pickle.dumps(stream)))
            stream = pickle.loads(saved)
    scores, p_values, alarms, events = zip(*readings, strict=True)
    assert_allclose(scores, monitor.score_samples(X), atol=1e-9)
    assert_allclose(p_values, monitor.p_values(X))
    assert_array_equal(alarms, monitor.predict(X) == -1)
    last_seen = {(event.start, event.kind): event for event in events if event}
    for streamed, batch in zip(
        last_seen.values(), monitor.events(X).itertuples(index=False), strict=True
    ):
        assert streamed._replace(peak=pytest.approx(streamed.peak)) == tuple(batch)
    assert [events[row] is not None for row in (103, 104)] == [False, True]
    assert max(sizes) - min(sizes) < 3000


def test_a_refused_row_changes_nothing(monitor):
    X, stream = log(20, 5), monitor.stream()
    for _, row in X[:10].iterrows():
        stream.push(row)
    for bad, cause in [
        (X.iloc[3], "backwards"),
        (X.iloc[10].drop("flow"), "no 'flow'"),
        ([1.0, 2.0], "one row of 4"),
        ([1.0, np.inf, 0.0, 0.0], "infinity in column 'pressure'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            stream.push(bad)
    assert stream.push(X.iloc[10]).score == pytest.approx(monitor.score_samples(X)[10])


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


def test_contributions_sensitivity_scores_and_recalibration(monitor):
    X = eventful()
    assert monitor.feature_contributions(X)[100:160].idxmax(axis=1).eq("flow").all()
    assert np.all((monitor.sensitivity_ > 1) & (monitor.sensitivity_ < 10))
    assert_allclose(np.sort(monitor.training_scores_), monitor.calibration_scores_, atol=1e-7)
    assert monitor.score(log(500, 6, first=2000)) > 0.7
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


@pytest.mark.parametrize("form", ["column", "index", "polars"])
def test_times_as_iso_text_count_as_times(form):
    def as_text(frame):
        columns = {"time": [time.isoformat() for time in frame.index], **frame.to_dict("list")}
        if form == "polars":
            return pl.DataFrame(columns)
        return pd.DataFrame(columns).set_index("time") if form == "index" else pd.DataFrame(columns)

    history, live = log(600, 0), pd.concat([log(50, 1, first=600), log(50, 2, first=900) + 3])
    expected = SeriesMonitor().fit(history).score_samples(live)
    monitor, rows = SeriesMonitor().fit(as_text(history)), as_text(live)
    assert_allclose(monitor.score_samples(rows), expected)
    pushed = rows.iter_rows(named=True) if form == "polars" else (row for _, row in rows.iterrows())
    stream = monitor.stream()
    assert_allclose([stream.push(row).score for row in pushed], expected, atol=1e-9)
    with pytest.raises(ValueError, match="backwards at row 1"):
        SeriesMonitor().fit(as_text(history[::-1]))
