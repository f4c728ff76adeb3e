"""``svdd.svm`` against scikit-learn's own classes."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from support import gaussian, normal, two_classes

import svdd.svm
from svdd import SVDD, SMOClassifier
from svdd.svm import SVC, SVR, OneClassSVM

KERNELS = [
    {},
    {"gamma": "auto"},
    {"kernel": "linear"},
    {"kernel": "poly", "coef0": 1.0, "degree": 2},
]


def as_array(values):
    return values.toarray() if sparse.issparse(values) else values


def assert_same_attributes(ours, theirs, names):
    for name in names:
        first, second = getattr(ours, name), getattr(theirs, name)
        assert type(first) is type(second)
        assert getattr(first, "dtype", None) == getattr(second, "dtype", None)
        assert np.shape(first) == np.shape(second)
        if name != "n_iter_":
            assert_allclose(as_array(first), as_array(second), atol=3e-3)


@pytest.mark.parametrize("kind", [SVC, SVR, OneClassSVM])
def test_the_parameters_and_defaults_are_scikit_learns(kind):
    ours, theirs = kind().get_params(), getattr(sklearn.svm, kind.__name__)().get_params()
    assert {**ours, "probability": 0} == {**theirs, "probability": 0}


@pytest.mark.parametrize("options", [*KERNELS, {"class_weight": "balanced"}], ids=str)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.csr_array])
def test_svc(options, container):
    X, weights = normal(120, 4) + 1, np.random.default_rng(0).uniform(0.5, 2, 120)
    X, y = container(X), (X + normal(120, 4, 1))[:, :3].argmax(axis=1)
    ours, theirs = (
        kind(tol=1e-9, random_state=0, **options).fit(X, y, weights)
        for kind in (SVC, sklearn.svm.SVC)
    )
    names = ["support_", "n_support_", "intercept_", "class_weight_", "classes_", "n_iter_"]
    assert_same_attributes(ours, theirs, names)
    for name in ["support_vectors_", "dual_coef_", "coef_"][: 2 + hasattr(theirs, "coef_")]:
        assert sparse.issparse(getattr(ours, name)) == sparse.issparse(getattr(theirs, name))
        assert_allclose(as_array(getattr(ours, name)), as_array(getattr(theirs, name)), atol=3e-3)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    "options", [*KERNELS, {"kernel": "sigmoid", "gamma": 0.01}, {"kernel": "precomputed"}], ids=str
)
@pytest.mark.parametrize("n_rows", [150, 2500])
def test_one_class_svm(options, n_rows):
    X, new, weights = normal(n_rows, 4) + 2, normal(50, 4, 1) + 2, 1.0 + np.arange(n_rows) % 3
    if options.get("kernel") == "precomputed":
        X, new = gaussian(X, X, 2.0), gaussian(new, X, 2.0)
    kinds = OneClassSVM, sklearn.svm.OneClassSVM
    ours, theirs = (kind(nu=0.2, tol=1e-7, **options).fit(X, None, weights) for kind in kinds)
    size = max(abs(theirs.offset_[0]), 1)
    for method in "decision_function", "score_samples":
        assert_allclose(getattr(ours, method)(new), getattr(theirs, method)(new), atol=1e-5 * size)
    assert_array_equal(ours.predict(new), theirs.predict(new))
    assert_allclose([ours.offset_, -ours.intercept_], [theirs.offset_] * 2, atol=1e-5 * size)
    assert ours.dual_coef_.sum() == pytest.approx(theirs.dual_coef_.sum())
    assert hasattr(ours, "coef_") == hasattr(theirs, "coef_")
    if n_rows == 150:
        assert_same_attributes(ours, theirs, ["support_", "n_support_", "dual_coef_", "n_iter_"])


def test_every_name_is_there_and_the_rest_are_scikit_learns_own():
    assert set(svdd.svm.__all__) == set(sklearn.svm.__all__)
    for name in set(sklearn.svm.__all__) - {"SVC", "SVR", "OneClassSVM"}:
        assert getattr(svdd.svm, name) is getattr(sklearn.svm, name)


@pytest.mark.parametrize(
    ("interface", "kind"), [("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)]
)
def test_sparse_attributes_follow_the_sparse_interface(interface, kind):
    X, y = two_classes()
    with sklearn.config_context(sparse_interface=interface):
        for model in SVC(kernel="linear"), OneClassSVM(kernel="linear"), SVDD(), SMOClassifier():
            for container in sparse.csr_array, sparse.csr_matrix:
                assert type(model.fit(container(X), y).support_vectors_) is kind
        assert type(SVC(kernel="linear").fit(sparse.coo_array(X), y).coef_) is kind


@pytest.mark.parametrize("kind", [SMOClassifier, SVC])
def test_edge_cases_are_as_in_svc(kind):
    assert kind(kernel="linear").fit([[-1], [1]], [0, 1]).predict([[0]]) == 1
    X, y = two_classes(shift=6.0)
    hard, theirs = (
        k(C=np.inf, kernel="linear", tol=1e-6).fit(X, y) for k in (kind, sklearn.svm.SVC)
    )
    assert_allclose(hard.coef_, theirs.coef_, atol=1e-4)
    with pytest.raises(ValueError, match="break_ties must be True or False"):
        kind(break_ties="no").fit(X, y)


def test_the_sigmoid_kernel_is_as_good_as_svcs_by_default():
    X, y = load_digits(return_X_y=True)
    ours, theirs = (
        kind(kernel="sigmoid").fit(X[::2], y[::2]).score(X[1::2], y[1::2])
        for kind in (SMOClassifier, sklearn.svm.SVC)
    )
    assert ours > theirs - 0.01


def letter_counts(words):
    assert isinstance(words, list)
    return np.array([[word.count(letter) for letter in "abc"] for word in words], float)


@pytest.mark.parametrize("kind", [SMOClassifier, SVC, OneClassSVM, SVDD])
def test_a_callable_kernel_on_texts(kind):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abc"), rng.integers(2, 12))) for _ in range(90)]
    y = np.array([1 if word.count("a") > 1 else 2 for word in words])
    y = y if kind in (SMOClassifier, SVC) else None
    textual = kind(
        kernel=lambda A, B: gaussian(letter_counts(A), letter_counts(B), 3.0), tol=1e-8
    ).fit(words, y)
    numeric = kind(kernel=lambda A, B: gaussian(A, B, 3.0), tol=1e-8).fit(letter_counts(words), y)
    new = ["aaab", "cc", "bbbbbb"]
    assert_allclose(
        textual.decision_function(new), numeric.decision_function(letter_counts(new)), atol=1e-5
    )


@pytest.mark.parametrize(("kind", "n_classes"), [(SVC, 2), (SVC, 3), (SVR, 3), (OneClassSVM, 1)])
@pytest.mark.parametrize("gamma", ["scale", "auto", 0.3])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_private_attributes_that_converters_read(kind, n_classes, gamma, container):
    X = container(2 * normal(60, 4))
    y = np.arange(60) % n_classes
    ours = kind(gamma=gamma, tol=1e-9).fit(X, y)
    theirs = getattr(sklearn.svm, kind.__name__)(gamma=gamma, tol=1e-9).fit(X, y)
    assert ours._gamma == pytest.approx(theirs._gamma)
    assert ours._sparse == theirs._sparse
    assert_allclose(as_array(ours._dual_coef_), as_array(theirs._dual_coef_), atol=1e-3)
    assert_allclose(ours._intercept_, theirs._intercept_, atol=1e-3)
    if kind is SVC:
        assert_array_equal(ours._n_support, theirs._n_support)
    assert not hasattr(kind(), "_gamma")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [SMOClassifier, SVC, SVR, OneClassSVM])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_parameters_may_be_numpy_scalars(kind, n_classes):
    X = normal(80, 3)
    y = np.arange(80) % n_classes
    values = {"C": 2, "nu": 0.25, "epsilon": 0.125, "gamma": 0.5, "coef0": 1, "tol": 2**-10}
    plain = {name: values[name] for name in values.keys() & kind().get_params()}
    narrow = {name: np.float32(value) for name, value in plain.items()}
    for kernel in "rbf", "poly":
        expected = kind(kernel=kernel, **plain).fit(X, y).dual_coef_
        assert_allclose(kind(kernel=kernel, **narrow).fit(X, y).dual_coef_, expected)


def scores(model, X):
    return model.predict(X) if isinstance(model, SVR) else model.decision_function(X)


@pytest.mark.parametrize("kind", [SMOClassifier, SVC, SVR, OneClassSVM])
@pytest.mark.parametrize("container", [np.asarray, np.uint8, np.ndarray.tolist, pd.DataFrame])
def test_a_callable_kernel_may_index_a_stored_matrix(kind, container):
    X = normal(120, 3)
    y = X.argmax(axis=1)
    K = gaussian(X, X, 2.0)
    indices = np.arange(120)[:, None]
    indexing = kind(kernel=lambda A, B: K[np.ix_(A[:, 0], B[:, 0])], tol=1e-8)
    indexing.fit(container(indices[:90]), y[:90])
    expected = scores(kind(gamma=0.25, tol=1e-8).fit(X[:90], y[:90]), X[90:])
    assert_allclose(scores(indexing, container(indices[90:])), expected, atol=1e-5)
    assert_allclose(scores(indexing, da.from_array(indices[90:], chunks=16)), expected, atol=1e-5)
    with pytest.raises(ValueError, match="expecting 1 features"):
        scores(indexing, np.zeros((3, 2), int))


def test_integer_rows_keep_every_bit_and_do_not_overflow():
    def shared_bits(A, B):
        return np.bitwise_count(A & B.T).astype(float)

    packed = np.random.default_rng(0).integers(2**64, size=(60, 1), dtype=np.uint64)
    y = packed[:, 0] % 2
    ours = SVC(kernel=shared_bits, tol=1e-8, probability=True).fit(packed, y)
    theirs = sklearn.svm.SVC(kernel=shared_bits, tol=1e-8).fit(packed, y)
    assert_allclose(scores(ours, packed), scores(theirs, packed), atol=1e-4)

    pixels = np.random.default_rng(0).integers(256, size=(60, 3), dtype=np.uint8)
    called = SVC(kernel=lambda A, B: A @ B.T / 1e4, tol=1e-8).fit(pixels, y)
    built_in = SVC(kernel="linear", tol=1e-8).fit(pixels / 100, y)
    new = pixels + 0.5  # floats stay floats
    assert_allclose(scores(called, new), scores(built_in, new / 100), atol=1e-4)
