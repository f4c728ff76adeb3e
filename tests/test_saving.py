import copy
import gzip
import json
import pickle
from pathlib import Path
from unittest.mock import ANY

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from saved.write_monitors import PAUSE, pushed, results
from scipy import sparse
from sklearn.base import clone
from support import normal, two_classes

from svdd import SVDD, NystroemSVDD, SeriesMonitor, SMOClassifier, SVDDMonitor
from svdd.base import FORMAT_VERSION
from svdd.monitor.whitening import Whitener
from svdd.svm import SVC, SVR, OneClassSVM

SAVED = Path(__file__).parent / "saved"
TRUSTED = [SVDD, NystroemSVDD, SMOClassifier, SVDDMonitor, Whitener, sparse.csr_matrix]
TRUSTED += [SeriesMonitor, SVC, SVR, OneClassSVM]
FORMATS = {
    "pickle": (
        lambda model, path: path.write_bytes(pickle.dumps(model)),
        lambda path: pickle.loads(path.read_bytes()),
    ),
    "joblib": (joblib.dump, lambda path: joblib.load(path, mmap_mode="r")),
    "skops": (skops.io.dump, lambda path: skops.io.load(path, trusted=TRUSTED)),
}
MODELS = [SVDD(), NystroemSVDD(n_components=10), SMOClassifier(kernel="linear"), SVDDMonitor()]
MODELS += [SeriesMonitor(window=100), SVDD(window=50), SVC(), OneClassSVM()]
MODELS += [SVDD(novelty=True), SVC(probability=True), SVR(kernel="linear")]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("kind", FORMATS)
def test_round_trip(model, kind, tmp_path):
    (X, y), (save, load) = two_classes(), FORMATS[kind]
    X = pd.DataFrame(X, columns=["a", "b", "c"])
    model = clone(model).fit(X, y)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert vars(loaded).keys() == vars(model).keys()
    for method in "predict", "decision_function", "predict_proba":
        if hasattr(model, method):
            assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("kind", FORMATS)
def test_models_of_every_format_version_load_and_score_alike(version, kind):
    folder = SAVED / f"format{version}"
    models = FORMATS[kind][1](folder / f"models.{kind}")
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        X = expected.pop("X")
        for method, values in expected.items():
            compare = assert_array_equal if isinstance(values[0], str) else assert_allclose
            compare(getattr(models[name], method)(X), values)
        assert vars(clone(models[name])).keys() == vars(type(models[name])()).keys()


def pinned_monitors(version):
    folder = SAVED / f"format{version}"
    models, expected = (
        gzip.decompress((folder / f"monitors.{kind}.gz").read_bytes())
        for kind in ("pickle", "json")
    )
    return pickle.loads(models), json.loads(expected)


def as_listed_before(version, name, events):
    """Before format 5, fewer sudden changes during an event were listed apart from it."""
    listed = []
    for event in events:
        around = [e for e in listed if e[2] == event.kind == "alarm" and e[1] >= event.start]
        if around and version < 5:
            around[0][3] = max(around[0][3], event.peak)
        else:
            listed.append(list(event))
    if (version, name) == (2, "modes"):  # its second column had the blame for that change too
        listed[0][4] = listed[0][4][::-1]
    return listed


def without_repeated_outage(version, name, events):
    """Format 2 listed an outage as an alarm too."""
    is_repeat = (version, name) == (2, "series drifting")
    return [event for event in events if not (is_repeat and event[:3] == [130, 149, "alarm"])]


def assert_alike(found, expected):
    if isinstance(expected, list):
        if len(expected) == 5 and expected[2] in ("alarm", "stuck", "missing"):
            found = found[:5]  # events had no values and no onset before format 5
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-6, abs=1e-8, nan_ok=True)
    else:
        assert found == expected


@pytest.mark.filterwarnings("ignore:.*pooled baseline")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
@pytest.mark.parametrize("saved_again", [False, True])
def test_saved_monitors_and_streams_say_all_that_they_said(version, saved_again):
    models, pinned = pinned_monitors(version)
    models = pickle.loads(pickle.dumps(models)) if saved_again else models
    for name, expected in pinned.items():
        X = np.array(expected["X"], object)
        found = results(models[name], X)
        found["events"] = as_listed_before(version, name, found["events"])
        expected["events"] = without_repeated_outage(version, name, expected["events"])
        for what, values in found.items():
            assert_alike(values, expected[what])
        if "stream" in expected:
            rest = pushed(models[f"{name} stream"], X, range(PAUSE, len(X)))
            has_inner_events = False
            for reading, (*scored, event) in zip(rest, expected["stream"], strict=True):
                is_outage = version == 2 and event and event[3] == 1e3
                assert_alike(reading[:3], scored)
                if is_outage:
                    continue
                assert bool(reading[3]) == bool(event)
                # From the first inner event on, the outer one's peak and blame may differ.
                has_inner_events |= bool(version < 5 and event and reading[3][0] > event[0])
                assert_alike(reading[3], ANY if has_inner_events else event)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["svdd window", "monitor with gaps", "series"])
def test_a_saved_window_goes_on_learning(name):
    model = FORMATS["pickle"][1](SAVED / "format2" / "models.pickle")[name]
    model.partial_fit(normal(20, 2))
    assert_array_equal(model.predict([[0.0, 0.0], [30.0, 30.0]]), [1, -1])


def test_a_model_from_a_later_format_is_refused():
    state = {**SVDD().__getstate__(), "_svdd_format": FORMAT_VERSION + 1}
    with pytest.raises(ValueError, match="Upgrade svdd"):
        SVDD().__setstate__(state)


@pytest.mark.parametrize(
    "model", [SVDD(0.01, sigma=5.0), NystroemSVDD(n_components=20), SMOClassifier()]
)
def test_a_model_holds_its_support_vectors_and_little_else(model):
    X = normal(20_000, 4)
    model.fit(X, np.sign(X[:, 0]) if isinstance(model, SMOClassifier) else None)
    assert len(pickle.dumps(model)) < len(model.support_) * 8 * (4 + 2) + 2500


COMPILED = "vectors", "weights", "matrix", "references", "initials", "caps", "needed_hits"
COMPILED += "predictors", "precisions", "knots", "low", "high"


def arrays_in(saved):
    """Each place in a saved tree that holds an array."""
    places = saved.items() if isinstance(saved, dict) else enumerate(saved)
    for key, value in places:
        if isinstance(value, np.ndarray) and value.size:
            yield saved, key
        elif isinstance(value, dict | list):
            yield from arrays_in(value)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", [2, FORMAT_VERSION])
@pytest.mark.parametrize("name", ["modes", "labelled", "series"])
def test_a_damaged_monitor_says_so(version, name):
    models, pinned = pinned_monitors(version)
    monitor, X = models[name], np.array(pinned[name]["X"], object)
    for owner, key in arrays_in([monitor._scorer, monitor._columns, monitor._habits]):
        whole = owner[key]
        is_positions = whole.dtype.kind == "i" and key not in ("needed_hits", "strides")
        damages = [whole + 1000, whole - 1000] if is_positions else [whole[..., :-1]]
        for damaged in damages * (is_positions or key in COMPILED):
            owner[key] = damaged
            with pytest.raises(ValueError, match="The model is damaged"):
                copy.copy(monitor).events(X)
        owner[key] = whole
