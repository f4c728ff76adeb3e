import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from drawing import NAMES, WRAPPERS, drawn_text, searched
from logs import eventful, log
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from support import normal, two_classes

from svdd import SVDD, NystroemSVDD, SeriesMonitor, SMOClassifier, SVDDMonitor
from svdd.plotting import (
    BoundaryDisplay,
    ContributionDisplay,
    ControlChartDisplay,
    EventDisplay,
    TuningDisplay,
)
from svdd.svm import SVC, OneClassSVM


@pytest.fixture
def ax():
    yield plt.subplots()[1]
    plt.close("all")


@pytest.mark.parametrize(
    "model",
    [
        SVDD(),
        NystroemSVDD(n_components=10),
        SMOClassifier(),
        SVC(),
        OneClassSVM(),
        SVDDMonitor(SVDD()),
        SVDDMonitor(),
    ],
)
def test_boundary(model, ax):
    X, y = two_classes(200, 2, shift=2.0)
    frame = pd.DataFrame(X, columns=NAMES)
    pipeline = make_pipeline(StandardScaler(), model).fit(frame, y)
    display = BoundaryDisplay.from_estimator(pipeline, frame, y, resolution=30, ax=ax)
    assert display.ax_ is ax
    grid = pd.DataFrame(np.c_[display.xx.ravel(), display.yy.ravel()], columns=NAMES)
    assert_allclose(display.responses[-1].ravel(), pipeline.decision_function(grid))
    if isinstance(model, SVDDMonitor):
        assert len(display.support_vectors) == len(getattr(model.estimator_, "support_", []))
    else:
        assert_array_equal(display.support_vectors, X[np.sort(model.support_)])
    assert all(name in drawn_text(display) for name in NAMES)


def test_boundary_names_many_classes_as_they_are(ax):
    X = normal(90, 2)
    y = np.array([*NAMES, "third"])[np.digitize(X[:, 0], [-0.5, 0.5])]
    text = drawn_text(BoundaryDisplay.from_estimator(SMOClassifier().fit(X, y), X, y, ax=ax))
    assert all(label in text for label in set(y))


def test_control_chart_marks_the_alarms(ax):
    X = pd.DataFrame(normal(300, 2), index=pd.date_range("2020", periods=300, name=NAMES[0]))
    monitor = SVDDMonitor().fit(X)
    X.iloc[200:, 0] += np.geomspace(1, 1e4, 100)
    display = ControlChartDisplay.from_estimator(monitor, X, ax=ax)
    assert len(ax.collections[0].get_offsets()) == np.sum(monitor.predict(X) == -1)
    assert NAMES[0] in drawn_text(display)


def test_contributions_put_the_largest_on_top(ax):
    X = pd.DataFrame(normal(300, 3), columns=[*NAMES, "third"])
    rows = X[:5] + np.array([4, 9, 0])
    display = ContributionDisplay.from_estimator(SVDDMonitor().fit(X), rows, top=2, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == NAMES
    assert all(name in drawn_text(display) for name in NAMES)


def test_contributions_of_chosen_rows_keep_their_past(ax):
    X, groups = normal(300, 3), np.arange(300) % 2
    monitor, rows = SeriesMonitor().fit(X, groups=groups), [40, 41, 200]
    display = ContributionDisplay.from_estimator(monitor, X, rows=rows, groups=groups, ax=ax)
    blame = monitor.feature_contributions(X, groups=groups)[rows]
    assert_allclose(display.contributions, (blame / blame.sum(axis=1, keepdims=True)).mean(axis=0))


def test_tuning_curve(ax):
    model = SVDD().fit(normal(300, 2))
    TuningDisplay.from_estimator(model, ax=ax)
    trials, goal, chosen = ax.lines
    assert_array_equal(trials.get_xdata(), np.sort(model.tuning_results_["sigma"]))
    assert (goal.get_ydata()[0], chosen.get_xdata()[0]) == (0.1, model.sigma_)


def test_refusals():
    model = SVDD(sigma=1.0).fit(normal(50, 3))
    with pytest.raises(ValueError, match="sigma='auto'"):
        TuningDisplay.from_estimator(model)
    with pytest.raises(ValueError, match="2 columns"):
        BoundaryDisplay.from_estimator(model, normal(50, 3))


@pytest.mark.parametrize("kind", [SVDDMonitor, SeriesMonitor])
def test_control_chart_shades_events_in_the_frames_own_zone(kind, ax):
    times = pd.date_range("2024-05-01 08:00", periods=600, freq="min", tz="Asia/Tokyo")
    X = pd.DataFrame(normal(600, 2), index=times)
    monitor = kind().fit(X)
    X.iloc[100:130, 0] += 9
    X.iloc[300:340, 1], X.iloc[500, 0] = 0.5, 1e12
    display = ControlChartDisplay.from_estimator(monitor, X, ax=ax)
    assert len(ax.patches) == len(monitor.events(X)) >= 2
    assert all(words in drawn_text(display) for words in ("event: stuck", "16:00"))
    assert "00:00" not in [label.get_text() for label in ax.get_xticklabels()]
    heights = (ax.transData + ax.transAxes.inverted()).transform([[0, 0], [0, display.threshold]])
    assert heights[1, 1] - heights[0, 1] > 0.1  # one vast score has not flattened the rest


def test_a_few_huge_rows_do_not_outvote_the_rest(ax):
    X = normal(500, 3)
    rows = X[:20] + np.array([7, 0, 0])
    rows[:2, 2] = 1e6
    display = ContributionDisplay.from_estimator(SVDDMonitor().fit(X), rows, ax=ax)
    assert display.contributions.argmax() == 0


def test_control_chart_of_a_one_class_svm(ax):
    X = normal(200, 2)
    model = OneClassSVM(nu=0.1).fit(X)
    ControlChartDisplay.from_estimator(model, X + 0.1, ax=ax)
    assert len(ax.collections[0].get_offsets()) == np.sum(model.predict(X + 0.1) == -1)


@pytest.mark.parametrize(
    "model",
    [SVDDMonitor(), SeriesMonitor(), SVDDMonitor(make_pipeline(SimpleImputer(), SVDD()))],
    ids=["rows", "series", "own estimator"],
)
def test_an_event_is_drawn_above_the_traces_to_blame(model):
    history, X = log(2000, 0).drop(columns="heat"), eventful().drop(columns="heat")
    monitor = clone(model).set_params(false_alarm_rate=0.002).fit(history)
    assert len(monitor.events(X)) >= 3
    for place, event in monitor.events(X).iterrows():
        display = EventDisplay.from_estimator(monitor, X, event, context=20)
        assert [ax.get_ylabel() for ax in display.axes_] == ["abnormality", *event["columns"]]
        name, (trace, *_) = event["columns"][0], display.traces
        shown = X.loc[event["start"] - pd.Timedelta("20min") : event["end"] + pd.Timedelta("20min")]
        assert_array_equal(display.axes_[1].lines[0].get_ydata(), shown[name])
        rows, column = X.index.isin(shown.index), X.columns.get_loc(name)
        if monitor.model_.has_baseline:
            assert_array_equal(trace.band, monitor.alarm_bands(X)[:, rows, column])
            expected = monitor.expected(X).loc[rows, name]
            assert_array_equal(display.axes_[1].lines[1].get_ydata(), expected)
            assert "alarm limits" in drawn_text(display)
        else:
            assert_array_equal(trace.band[:, place], history[name].agg(["min", "max"]))
            assert len(display.axes_[1].lines) == 1
            assert "normal band" in drawn_text(display)
    with pytest.raises(ValueError, match="no event"):
        EventDisplay.from_estimator(monitor, X[:50])


def test_a_long_chart_keeps_its_extremes_and_its_legend_covers_nothing():
    X = normal(100_000, 2)
    X[77_777] = 30
    monitor = SVDDMonitor().fit(X[:1000])
    ax = ControlChartDisplay.from_estimator(monitor, X).ax_
    rows, scores = ax.lines[0].get_data()
    assert len(rows) <= 4000
    assert rows[scores.argmax()] == 77_777
    ax.figure.canvas.draw()
    assert not ax.get_legend().get_window_extent().overlaps(ax.get_window_extent())


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("model", [SVDD(), SVDDMonitor(SVDD()), SVDDMonitor()], ids=repr)
@pytest.mark.parametrize("is_frozen", [False, True])
def test_displays_look_inside_pipelines_and_searches(wrapper, model, is_frozen, ax):
    X = pd.DataFrame(normal(300, 2) * [1, 100], columns=["flow", "heat"])
    X, new = train_test_split(X, random_state=0)
    new = new + np.array([0, 500])
    wrapped = WRAPPERS[wrapper](clone(model)).fit(X)
    wrapped = FrozenEstimator(wrapped) if is_frozen else wrapped
    scaler = StandardScaler().fit(X)
    bare = clone(model).fit(scaler.transform(X))

    chart = ControlChartDisplay.from_estimator(wrapped, new, ax=ax)
    assert_allclose(chart.abnormality, -bare.score_samples(scaler.transform(new)))
    assert chart.threshold == pytest.approx(-bare.offset_)
    bars = ContributionDisplay.from_estimator(wrapped, new, ax=ax)
    assert bars.feature_names[bars.contributions.argmax()] == "heat"
    boundary = BoundaryDisplay.from_estimator(wrapped, X, resolution=10, ax=ax)
    sphere = getattr(bare, "estimator_", bare)
    assert len(boundary.support_vectors) == len(getattr(sphere, "support_", []))
    if sphere is not None:
        assert TuningDisplay.from_estimator(wrapped, ax=ax).sigma == pytest.approx(sphere.sigma_)


@pytest.mark.parametrize("model", [SVC(), CalibratedClassifierCV(SVC(), ensemble=False)], ids=repr)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_boundary_of_a_searched_classifier_on_a_shuffled_frame(model, n_classes, ax):
    y = pd.Series(np.arange(120) % n_classes)
    X = pd.DataFrame(normal(120, 2) + 6 * y.to_numpy()[:, None], columns=["a", "b"])
    X, _, y, _ = train_test_split(X, y, random_state=0)
    search = searched(make_pipeline(StandardScaler(), model)).fit(X, y)
    display = BoundaryDisplay.from_estimator(search, X, y, resolution=20, ax=ax)
    grid = pd.DataFrame({"a": display.xx.ravel(), "b": display.yy.ravel()})
    assert_array_equal(display.responses.argmax(axis=0).ravel(), search.predict(grid))
    assert_array_equal(display.groups["1"], y == 1)


@pytest.mark.parametrize(
    ("step", "names"), [(PCA(2), ["pca0", "pca1"]), (FunctionTransformer(), ["a", "b", "c"])]
)
def test_contributions_are_named_for_the_columns_that_reach_the_detector(step, names, ax):
    X = pd.DataFrame(normal(200, 3), columns=["a", "b", "c"])
    pipeline = make_pipeline(step, SVDD()).fit(X)
    assert ContributionDisplay.from_estimator(pipeline, X, ax=ax).feature_names == names


@pytest.mark.parametrize(
    "kind",
    [BoundaryDisplay, ContributionDisplay, ControlChartDisplay],
    ids=lambda kind: kind.__name__,
)
def test_a_search_without_a_model_is_refused(kind):
    X = normal(100, 2)
    with pytest.raises(NotFittedError):
        kind.from_estimator(searched(SVDD()), X)
    with pytest.raises(ValueError, match="refit=True"):
        kind.from_estimator(searched(SVDD(sigma=3.0), refit=False).fit(X), X)


@pytest.mark.parametrize("model", [SVDD(), SVDDMonitor(), SeriesMonitor()], ids=repr)
@pytest.mark.parametrize("order", ["rising", "shuffled", "restarting"])
def test_a_chart_runs_from_left_to_right_whatever_the_index(model, order, ax):
    X = pd.DataFrame(normal(400, 2), index=10 * np.arange(400))
    model = clone(model).fit(X)
    if order == "shuffled":
        X, _ = train_test_split(X, random_state=0)
    elif order == "restarting":
        X = pd.concat([X, X])
    ControlChartDisplay.from_estimator(model, X, ax=ax)
    places, scores = ax.lines[0].get_data()
    assert_array_equal(places, X.index if order == "rising" else np.arange(len(X)))
    assert_allclose(scores, -model.score_samples(X))


@pytest.mark.parametrize("model", [SVDD(), SVDDMonitor()], ids=repr)
def test_shuffled_times_are_drawn_in_order(model, ax):
    X = pd.DataFrame(normal(400, 2), index=pd.date_range("2024", periods=400, freq="h"))
    model = clone(model).fit(X)
    ControlChartDisplay.from_estimator(model, X.sample(frac=1, random_state=0), ax=ax)
    places, scores = ax.lines[0].get_data()
    assert_array_equal(places, X.index)
    assert_allclose(scores, -model.score_samples(X))
