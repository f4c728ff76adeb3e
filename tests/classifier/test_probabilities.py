"""``SVC(probability=True)``."""

import numpy as np
import pytest
import sklearn
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from support import gaussian, normal, two_classes

from svdd.classifier.probabilities import _in_canonical_order
from svdd.classifier.training import ClassifiedRows
from svdd.inputs.labels import find_classes
from svdd.svm import SVC


def in_form(form, X):
    """The rows in one of the forms that a classifier takes, and the options that read it."""
    if form == "precomputed":
        return gaussian(X, X), {"kernel": "precomputed"}
    if form == "objects":
        kernel = lambda A, B: gaussian([a["x"] for a in A], [b["x"] for b in B])  # noqa: E731
        return [{"x": row} for row in X], {"kernel": kernel}
    return sparse.csr_matrix(X) if form == "sparse" else X, {"gamma": 1.0}


def uneven_classes(seed):
    """Two to five overlapping classes of 1 to 60 rows, some of them copies, with uneven weights."""
    rng = np.random.default_rng(seed)
    n_classes = 2 + seed % 4
    y = np.repeat(np.arange(n_classes), [60, *rng.choice([1, 3, 7, 40], n_classes - 1)])
    X = rng.normal(size=(len(y), 2)) + 2 * rng.normal(size=(n_classes, 2))[y]
    X[1:10] = X[0]
    return X, y, rng.lognormal(size=len(y))


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_two_classes_get_scikit_learns_calibration_on_the_same_folds(form):
    X, y = two_classes(203)
    weights = 1.0 + np.arange(203) % 3
    for label in -1, 1:  # scikit-learn counts a class by its weight, and not by its rows
        weights[y == label] /= weights[y == label].mean()
    X, options = in_form(form, X)
    ours = SVC(probability=True, tol=1e-8, **options).fit(X, y, weights)

    data = ClassifiedRows(X, find_classes(y, weights), weights)
    order = _in_canonical_order(data, ours.model_.basis.kernel)
    folds = np.empty(203, int)
    for label in -1, 1:
        rows = order[y[order] == label]
        folds[rows] = np.arange(len(rows)) % 5
    peer = sklearn.svm.SVC(tol=1e-8, **options)
    theirs = CalibratedClassifierCV(peer, cv=PredefinedSplit(folds), ensemble=False)
    assert_allclose(ours.predict_proba(X), theirs.fit(X, y, weights).predict_proba(X), atol=1e-4)
    assert_allclose(ours.predict_log_proba(X), np.log(ours.predict_proba(X)))


@pytest.mark.parametrize("seed", range(3))
def test_batches_in_file_order_are_not_held_out_whole(seed):
    batch = np.repeat(np.arange(10), 100)
    angles = 2 * np.pi * batch / 10
    X = 5 * np.c_[np.cos(angles), np.sin(angles)] + 0.3 * normal(1000, 2, seed)
    y = batch % 2
    found = SVC(probability=True, gamma=1).fit(X, y).predict_proba(X)
    assert roc_auc_score(y, found[:, 1]) == 1
    assert log_loss(y, found) < 0.01


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed", "objects"])
@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_the_rows_does_not_matter(form, seed):
    X, y, weights = uneven_classes(seed)

    def probabilities(order):
        rows, options = in_form(form, X[order])
        model = SVC(probability=True, tol=1e-9, **options).fit(rows, y[order], weights[order])
        return model.predict_proba(rows)

    shuffled = np.random.default_rng(seed).permutation(len(y))
    assert_allclose(probabilities(shuffled), probabilities(np.arange(len(y)))[shuffled], atol=1e-5)


@pytest.mark.parametrize("unit", [1e-3, 1e6])
@pytest.mark.parametrize("seed", range(4))
def test_the_unit_of_the_weights_does_not_matter(unit, seed):
    X, y, weights = uneven_classes(seed)
    plain = SVC(probability=True, tol=1e-9).fit(X, y, weights)
    scaled = SVC(probability=True, tol=1e-9, C=1 / unit).fit(X, y, unit * weights)
    assert_allclose(scaled.predict_proba(X), plain.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    "sizes",
    [(1, 1), (2, 2), (1, 200), (50, 2), (1, 2, 50), (2,) * 12, (1, 2, 4, *[40] * 8)],
    ids=str,
)
@pytest.mark.parametrize("options", [{}, {"C": 100}, {"kernel": "linear"}], ids=str)
def test_the_most_probable_class_is_the_predicted_one_on_tiny_classes(sizes, options):
    y = np.repeat(np.arange(len(sizes)), sizes)
    for seed in range(3):
        X = normal(len(y), 12, seed) + 12 * np.eye(12)[y]
        model = SVC(probability=True, **options).fit(X, y)
        assert_array_equal(model.predict_proba(X).argmax(axis=1), model.predict(X))
        if len(sizes) == 2:  # then it holds everywhere
            new = 10 * normal(500, 12, seed)
            assert_array_equal(model.predict_proba(new).argmax(axis=1), model.predict(new))


@pytest.mark.parametrize("C", [1e-4, 1.0])
@pytest.mark.parametrize("seed", range(5))
def test_probabilities_keep_the_order_of_the_decisions_even_on_noise(C, seed):
    X = normal(41, 3, seed)
    model = SVC(C=C, probability=True).fit(X, np.arange(41) % 2)
    in_order = X[np.argsort(model.decision_function(X))]
    found = model.predict_proba(in_order)[:, 1]
    assert np.all(np.diff(found) >= 0)
    assert found[-1] > found[0]


def test_the_sigmoid_is_also_given_in_libsvms_terms():
    X, y = two_classes()
    model = SVC(probability=True).fit(X, y)
    first_class = expit(-(model.probA_ * -model.decision_function(X) + model.probB_))
    assert_allclose(first_class, model.predict_proba(X)[:, 0])
    assert SVC().fit(X, y).probA_.size == SVC().fit(X, y).probB_.size == 0


def test_many_classes_get_probabilities_as_good_as_their_labels():
    X, y = load_digits(return_X_y=True)
    model = SVC(probability=True).fit(X[::2], y[::2])
    found = model.predict_proba(X[1::2])
    assert_allclose(found.sum(axis=1), 1)
    assert log_loss(y[1::2], found) < 0.16  # LIBSVM has about 0.13
    assert np.mean(found.argmax(axis=1) == model.predict(X[1::2])) > 0.99


@pytest.mark.parametrize("sizes", [(1, 1), (1, 30), (2, 3, 40), (1, 1, 1), (20, 0, 20)])
def test_probabilities_for_classes_of_any_size(sizes):
    y = np.repeat(np.arange(len(sizes)), np.maximum(sizes, 1))
    X, weights = normal(len(y), 2) + 5 * y[:, None], np.take(sizes, y) > 0
    found = SVC(probability=True, class_weight="balanced").fit(X, y, weights).predict_proba(X)
    assert found.shape == (len(y), np.count_nonzero(sizes))
    assert_allclose(found.sum(axis=1), 1)


def test_soft_voting_and_a_search_on_log_loss():
    X, y = two_classes(shift=2.0)
    members = [("svc", SVC(probability=True)), ("other", LogisticRegression())]
    voter, grid = VotingClassifier(members, voting="soft"), {"svc__gamma": [1e3, 0.2]}
    assert GridSearchCV(voter, grid, scoring="neg_log_loss").fit(X, y).best_index_ == 1
    plain = SVC().fit(X, y)
    assert not hasattr(plain, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        plain.set_params(probability=True).predict_proba(X)
