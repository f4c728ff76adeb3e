"""Sparse input: its formats, its faults and its cost."""

import tracemalloc

import numpy as np
import pytest
from lineup import MACHINES, ONE_OF_EACH, assert_same_scores, each, methods
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier
from support import two_classes

from svdd import SVDD, NystroemSVDD, SMOClassifier, SVDDMonitor
from svdd.svm import SVC, OneClassSVM

pytestmark = pytest.mark.filterwarnings("ignore:.*normal rows can hold")


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def split_entries(X):
    """Each entry as two halves, out of order: valid CSR, but not canonical."""
    X = sparse.csr_matrix(X[:, ::-1])
    parts = np.repeat(X.data / 2, 2), np.repeat(X.shape[1] - 1 - X.indices, 2), 2 * X.indptr
    return sparse.csr_matrix(parts, shape=X.shape)


@each([*MACHINES, SVDDMonitor(SVDD(sigma="scale"))])
@pytest.mark.parametrize(
    "container",
    [wide_indices, split_entries, sparse.csc_matrix, sparse.coo_array, sparse.lil_array],
)
def test_sparse_input(model, container):
    X, y = two_classes(120, 6, shift=2.0)
    X[X < 0] = 0
    X[:, 0] += 1.7e9
    dense, given = clone(model).fit(X, y), container(X)
    expected, n_entries = dense.decision_function(X), given.nnz
    assert_same_scores(dense.decision_function(given), expected, 1e-9)
    assert_same_scores(model.fit(given, y).decision_function(X), expected)
    assert_same_scores(model.decision_function(given), expected)
    assert given.nnz == n_entries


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
@pytest.mark.parametrize("model", [*ONE_OF_EACH, SVDDMonitor(SVDD(sigma=2.0))], ids=repr)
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
