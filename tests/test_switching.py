"""``svdd.svm`` against scikit-learn's own classes, and what PyOD's users need."""

import pickle

import numpy as np
import pytest
import sklearn
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import gaussian, normal, two_classes

import svdd.svm
from svdd import SVDD, NystroemSVDD, SeriesMonitor, SMOClassifier, SVDDMonitor
from svdd.metrics import average_precision_scorer, f1_scorer, roc_auc_scorer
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


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_two_classes_get_scikit_learns_calibration(form):
    (X, y), weights = two_classes(203), 1.0 + np.arange(203) % 3
    X = {"dense": X, "sparse": sparse.csr_matrix(X), "precomputed": gaussian(X, X)}[form]
    options = {"kernel": form if form == "precomputed" else "rbf", "gamma": 0.5, "tol": 1e-8}
    ours = SVC(probability=True, **options).fit(X, y, weights)
    theirs = CalibratedClassifierCV(sklearn.svm.SVC(**options), ensemble=False).fit(X, y, weights)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
    assert_allclose(ours.predict_log_proba(X), np.log(ours.predict_proba(X)))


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


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="added in 1.9")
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


# Outliers in an unlabelled table


@pytest.mark.usefixtures("small_samples")
@pytest.mark.parametrize("kind", [SVDD, NystroemSVDD])
@pytest.mark.parametrize("frac_error", [0.01, 0.9])
@pytest.mark.parametrize(("n_rows", "share"), [(400, 0.05), (400, 0.0), (8000, 0.2)])
def test_contamination_sets_the_share_outside(kind, frac_error, n_rows, share):
    X, model = normal(n_rows, 4), kind(frac_error, sigma="scale", contamination=share)
    flagged = model.fit_predict(X) == -1
    assert share - 0.001 <= flagged.mean() <= share
    assert model.frac_error_[0] == pytest.approx(flagged.mean())
    plain = kind(frac_error, sigma="scale").fit(X)
    assert_allclose(model.score_samples(X), plain.score_samples(X), atol=1e-9)


def test_contamination_counts_weights_and_targets_alone():
    (X, y), weights = two_classes(400, shift=3.0), np.arange(400) % 5
    flagged = SVDD(contamination=0.2).fit(X, y, weights).predict(X) == -1
    assert np.average(flagged[y == 1], weights=weights[y == 1]) == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("label", [1, 0, "fault"])
@pytest.mark.parametrize(
    "wrap", [lambda sphere: make_pipeline(StandardScaler(), sphere), SVDDMonitor]
)
def test_scorers_know_which_label_is_the_outlier(label, wrap):
    X, signs = two_classes(400, shift=2.0)
    truth = signs == -1
    y = np.where(truth, label, "ok" if label == "fault" else 1 - label)
    model = wrap(SVDD(sigma=3.0, outlier_label=label)).fit(X, y)
    abnormality = -model.decision_function(X)
    assert roc_auc_scorer(model, X, y) == roc_auc_score(truth, abnormality) > 0.9
    assert average_precision_scorer(model, X, y) == average_precision_score(truth, abnormality)
    assert f1_scorer(model, X, y) == f1_score(truth, model.predict(X) == -1)


def test_a_search_with_a_scorer_picks_the_better_model():
    X, signs = two_classes(400, shift=2.0)
    y, folds = (signs == -1).astype(int), StratifiedKFold(3)
    search = GridSearchCV(
        SVDD(outlier_label=1), {"sigma": [0.02, 3.0]}, scoring=roc_auc_scorer, cv=folds
    )
    assert search.fit(X, y).best_params_ == {"sigma": 3.0}
    assert roc_auc_scorer(search, X, y) > 0.9
    with pytest.raises(ValueError, match="outlier_label=-1"):
        roc_auc_scorer(SVDD().fit(X), X, y)


@pytest.mark.parametrize("is_routed", [False, True])
def test_weights_reach_a_dict_of_scorers(is_routed):
    if not is_routed:  # earlier searches give their scorers no weights
        pytest.importorskip("sklearn", minversion="1.7")
    (X, y), weights = two_classes(), 1.0 + 9 * (np.arange(200) % 5 == 0)
    train, test = np.split(np.arange(200), 2)
    scoring = {"area": roc_auc_scorer, "f1": f1_scorer}
    with sklearn.config_context(enable_metadata_routing=is_routed):
        model = SVDD().set_fit_request(sample_weight=True) if is_routed else SVDD()
        search = GridSearchCV(model, {"sigma": [2.0]}, scoring=scoring, cv=[(train, test)])
        results = search.set_params(refit=False).fit(X, y, sample_weight=weights).cv_results_
    scores = SVDD(sigma=2.0).fit(X[train], y[train], weights[train]).decision_function(X[test])
    expected = roc_auc_score(y[test], scores, sample_weight=weights[test])
    assert results["mean_test_area"] == pytest.approx(expected)
    assert expected != pytest.approx(roc_auc_score(y[test], scores))


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_groups_reach_a_series_monitor(in_pipeline):
    groups, y = np.arange(1200) % 4, np.where(np.arange(1200) // 40 == 20, -1, 1)
    X = normal(1200, 3) + 6 * (y == -1)[:, None]
    with sklearn.config_context(enable_metadata_routing=True):
        model = SeriesMonitor().set_fit_request(groups=True)
        model = make_pipeline(StandardScaler(), model) if in_pipeline else model
        options = {"cv": GroupKFold(2), "params": {"groups": groups}, "error_score": "raise"}
        assert (
            cross_validate(model, X, y, scoring=roc_auc_scorer, **options)["test_score"].min() > 0.9
        )
    declining = roc_auc_scorer.set_score_request(groups=False).get_metadata_routing()
    assert declining.score.requests == {"sample_weight": True, "groups": False}
