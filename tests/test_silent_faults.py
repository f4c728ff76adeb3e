"""Inputs that once gave a wrong answer without a word, a crash, or an error that helped nobody."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.preprocessing import normalize
from support import normal, ring, two_classes

from svdd import SVDD, NystroemSVDD, SMOClassifier, SVDDMonitor
from svdd.svm import SVC, OneClassSVM

MACHINES = [
    SVDD(sigma=2.0),
    NystroemSVDD(sigma=2.0),
    SMOClassifier(),
    SVC(kernel="linear"),
    OneClassSVM(),
]
METHODS = (
    "predict",
    "decision_function",
    "score_samples",
    "squared_distance",
    "feature_contributions",
    "p_values",
)
machines = pytest.mark.parametrize("model", MACHINES, ids=repr)


def methods(model):
    return [getattr(model, name) for name in METHODS if hasattr(model, name)]


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        (SVDD, (300, 2)),
        (SVDD, (1000, 2)),
        (SVDD, (1000, 3)),
        (SVDD, (2000, 4)),
        (NystroemSVDD, (50_000, 1)),
    ],
)
def test_the_centre_of_few_columns_is_accepted(kind, shape):
    new = normal(4000, shape[1], 99)
    lengths = np.linalg.norm(new, axis=1)
    for seed in range(6 if kind is SVDD else 1):
        model = kind().fit(normal(*shape, seed))
        assert np.mean(model.predict(new[lengths < np.median(lengths)]) == -1) <= 0.003
        assert model.predict(np.array([[0.0], [6.0]]) * np.ones(shape[1])).tolist() == [1, -1]


def test_the_hole_of_a_ring_is_still_rejected():
    assert SVDD().fit(ring(1000)).predict([[0, 0], [3, 0]]).tolist() == [-1, 1]


@pytest.mark.filterwarnings("ignore:The goal of")
@pytest.mark.parametrize(("shape", "seed"), [((300, 50), 0), ((300, 50), 1), ((500, 60), 2)])
def test_tuning_does_not_bridge_the_void_between_clusters(shape, seed):
    X, between = normal(*shape, seed), normal(500, shape[1], 99)
    X[::2, 0] += 20
    between[:, 0] += 10
    tuned, plain = (np.mean(SVDD(sigma=s).fit(X).predict(between) == -1) for s in ("auto", "scale"))
    assert tuned >= plain


def test_a_goal_that_is_out_of_reach_is_said_to_be():
    documents = normalize(sparse.random_array((400, 5000), density=0.01, rng=0, format="csr"))
    with pytest.warns(UserWarning, match="goal of 10% support vectors is out of reach"):
        SVDD().fit(documents)


def test_too_few_landmarks_never_give_a_sphere_that_accepts_everything():
    with pytest.raises(ValueError, match=r"sigma=0\.5, n_components=256"):
        NystroemSVDD(sigma=0.5, n_components=256).fit(normal(1500, 10))


def malformed(fault):
    X = sparse.csr_matrix(np.arange(1.0, 25).reshape(6, 4))
    if fault == "a huge index":
        X.indices[5] = 10**8
    elif fault == "a negative index":
        X.indices[5] = -3
    elif fault == "indices from one":
        X.indices += 1
    elif fault == "a falling indptr":
        X.indptr[2] = 20
    elif fault == "an indptr past the end":
        X.indptr[-1] = 10**7
    elif fault == "short data":
        X.data = X.data[:5]
    elif fault == "columns":
        X = X.tocsc()
        X.indices[3] = 10**8
    else:
        X = X.tocoo()
        X.row[3] = 10**8
    return X


@pytest.mark.filterwarnings("ignore:.*normal rows can hold")
@pytest.mark.parametrize("model", [*MACHINES, SVDDMonitor(SVDD(sigma=2.0))], ids=repr)
@pytest.mark.parametrize(
    "fault",
    [
        "a huge index",
        "a negative index",
        "indices from one",
        "a falling indptr",
        "an indptr past the end",
        "short data",
        "columns",
        "coordinates",
    ],
)
def test_malformed_sparse_input_is_refused(model, fault):
    X, y = two_classes(40, 4)
    with pytest.raises(ValueError, match="malformed"):
        clone(model).fit(malformed(fault), y[:6])
    for method in methods(clone(model).fit(X, y)):
        with pytest.raises(ValueError, match="malformed"):
            method(malformed(fault))


@machines
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("support_vectors_", lambda Z: Z[:-2]),
        ("support_vectors_", lambda Z: Z[:, :-1]),
        ("dual_coef_", lambda b: b[:, :-2]),
    ],
)
def test_a_damaged_model_is_refused(model, container, name, damage):
    X, y = two_classes(60, 30)
    X = container(X * (X > 1))
    model = clone(model).fit(X, y)
    model.predict(X)
    setattr(model, name, damage(getattr(model, name)))
    for method in methods(model):
        with pytest.raises(ValueError, match="damaged"):
            method(X)


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


@pytest.mark.filterwarnings("ignore:The goal of")
@pytest.mark.parametrize(
    "model",
    [
        SVDD(),
        SVDD(kernel="linear"),
        NystroemSVDD(),
        SMOClassifier(),
        SVC(),
        SVC(kernel="linear"),
        SMOClassifier(kernel="linear"),
        OneClassSVM(),
    ],
    ids=repr,
)
def test_the_cost_of_sparse_rows_follows_their_entries(model):
    rng = np.random.default_rng(0)
    columns = np.sort(rng.integers(2**24, size=(500, 20)) // 2**12 * 2**12, axis=1)
    X = sparse.csr_array(
        (rng.random(10_000), columns.ravel(), np.arange(0, 10_001, 20)), (500, 2**24)
    )
    y = np.arange(500) % 20 if is_classifier(model) else None
    narrow = X[:, np.unique(columns)]

    def work():
        model.fit(X, y).predict(X)
        return hasattr(model, "score") and model.score(X, y)

    work()
    assert peak_megabytes(work) < 40
    if getattr(model, "gamma", None) != "scale" or model.kernel == "linear":  # it counts columns
        expected = clone(model).fit(narrow, y).decision_function(narrow)
        assert_allclose(model.decision_function(X), expected, atol=5e-3)


@machines
@pytest.mark.parametrize(
    "read", [pd.read_csv, lambda file: pl.read_csv(file, try_parse_dates=True)]
)
@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("", "NaN.* in column 'b', first in row 17.*SimpleImputer"),
        ("Bad", "'Bad'.* in column 'b', first in row 17"),
    ],
)
def test_a_bad_cell_is_named(model, read, cell, message):
    X, y = two_classes(40, 2)
    table = pd.DataFrame(X, columns=["a", "b"]).astype(object)
    fitted = clone(model).fit(table, y)
    table.loc[17, "b"] = cell
    bad = read(io.BytesIO(table.to_csv(index=False).encode()))
    for method in lambda X: clone(model).fit(X, y), *methods(fitted):
        with pytest.raises(ValueError, match=message):
            method(bad)


def test_a_bad_cell_in_a_late_batch_has_its_own_row():
    X = np.zeros((300_000, 2))
    X[250_123, 1] = np.nan
    with pytest.raises(ValueError, match="column 1, first in row 250123"):
        SVDD().fit(normal(50, 2)).predict(X)


@machines
def test_times_and_files_that_were_misread_are_named(model):
    X, y = two_classes(40, 2)
    table = pd.DataFrame(X, columns=["a", "b"])
    dated = table.assign(when=pd.date_range("2024", periods=40))
    for bad, message in [
        (dated, "times.* in column 'when'"),
        (pl.from_pandas(dated), "times.* in column 'when'"),
        (pd.read_csv(io.StringIO(table.to_csv(sep=";", index=False))), "sep=';'"),
        (
            pd.read_csv(io.StringIO(table.to_csv(sep=";", decimal=",", index=False)), sep=";"),
            "decimal=','",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            clone(model).fit(bad, y)


@pytest.mark.parametrize("model", [*MACHINES, SVDDMonitor()], ids=repr)
@pytest.mark.parametrize(
    "convert", [pa.table, lambda table: table.astype(pd.SparseDtype(float, 0.0))]
)
def test_arrow_tables_and_sparse_frames_work_in_every_method(model, convert):
    X, y = two_classes()
    table = pd.DataFrame(X * (X > -0.5), columns=["a", "b", "c"])
    plain, other = clone(model).fit(table, y), clone(model).fit(convert(table), y)
    for expected, method in zip(methods(plain), methods(other), strict=True):
        assert_allclose(np.asarray(method(convert(table))), np.asarray(expected(table)), atol=1e-9)
    if hasattr(model, "score"):
        assert other.score(convert(table), y) == plain.score(table, y)
    for method in lambda X: clone(model).fit(X, y), *methods(plain):
        with pytest.raises(TypeError, match=r"collect\(\)"):
            method(pl.from_pandas(table).lazy())
