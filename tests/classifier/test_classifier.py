import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from support import gaussian, two_classes

from svdd import SMOClassifier


def blobs(n_classes):
    return make_blobs(40 * n_classes, 3, centers=n_classes, center_box=(-2, 2), random_state=0)


@pytest.mark.parametrize("n_classes", [2, 3, 5])
@pytest.mark.parametrize(
    "parameters",
    [
        {"gamma": "scale"},
        {"gamma": "auto", "class_weight": {0: 3.0}},
        {"gamma": 0.3, "decision_function_shape": "ovo"},
        {"gamma": 0.3, "break_ties": True},
        {"kernel": "linear", "C": 0.5},
        {"kernel": "poly", "gamma": 0.2, "coef0": 1.0, "degree": 2},
        {"kernel": "sigmoid", "gamma": 0.02, "C": 4.0},
    ],
    ids=str,
)
def test_everything_equals_svc(n_classes, parameters):
    X, y = blobs(n_classes)
    ours = SMOClassifier(tol=1e-8, **parameters).fit(X, y)
    theirs = SVC(tol=1e-8, **parameters).fit(X, y)
    for name in "classes_", "support_", "support_vectors_", "n_support_", "shape_fit_":
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    for name in "dual_coef_", "intercept_", "class_weight_", "fit_status_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-3)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert_allclose(ours.decision_function(X + 0.1), theirs.decision_function(X + 0.1), atol=1e-4)
    assert_array_equal(ours.predict(X + 0.1), theirs.predict(X + 0.1))
    assert hasattr(ours, "coef_") == hasattr(theirs, "coef_")
    if hasattr(theirs, "coef_"):
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)


def test_weights_equal_svc():
    X, y = two_classes()
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    for class_weight, sample_weight in ("balanced", None), ({-1: 2.0}, weights):
        ours, theirs = (
            kind(gamma=0.5, class_weight=class_weight, tol=1e-8).fit(X, y, sample_weight)
            for kind in (SMOClassifier, SVC)
        )
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


def test_precomputed_and_callable_kernels_equal_the_built_in_one():
    X, y = blobs(3)
    expected = SMOClassifier(gamma=1.0, tol=1e-8).fit(X, y).decision_function(X + 0.1)
    called = SMOClassifier(kernel=gaussian, tol=1e-8).fit(X, y)
    ready = SMOClassifier(kernel="precomputed", tol=1e-8).fit(gaussian(X, X), y)
    assert_allclose(called.decision_function(X + 0.1), expected, atol=1e-6)
    assert_allclose(ready.decision_function(gaussian(X + 0.1, X)), expected, atol=1e-6)


def test_the_default_gamma_is_scale_on_standardised_data():
    X, y = two_classes()
    X = StandardScaler().fit_transform(X)
    assert SMOClassifier().fit(X, y).gamma_ == pytest.approx(1 / (3 * X.var()))


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-7, 3], [0.0, 1.0]])
def test_labels_of_any_type_come_back(labels):
    X, y = two_classes(shift=8.0)
    y = np.array(labels)[(y > 0).astype(int)]
    predicted = SMOClassifier().fit(X, y).predict(X)
    assert predicted.dtype == y.dtype
    assert_array_equal(predicted, y)


def test_digits_are_classified_as_by_svc():
    X, y = load_digits(return_X_y=True)
    ours = SMOClassifier(gamma="scale").fit(X[::2], y[::2]).predict(X[1::2])
    assert np.mean(ours == SVC().fit(X[::2], y[::2]).predict(X[1::2])) > 0.998


def test_repeated_rows_with_many_classes_equal_svc():
    X, y = blobs(4)
    X = X.round()
    ours, theirs = (
        kind(gamma=0.5, tol=1e-8, decision_function_shape="ovo").fit(X, y)
        for kind in (SMOClassifier, SVC)
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert np.abs(ours.dual_coef_).max() <= 1 + 1e-9


def test_calibration_gives_the_probabilities_that_svc_gets():
    X, y = blobs(4)
    ours, theirs = (
        CalibratedClassifierCV(kind(gamma=0.3, tol=1e-8)).fit(X, y).predict_proba(X)
        for kind in (SMOClassifier, SVC)
    )
    assert_allclose(ours, theirs, atol=1e-3)


def test_sample_weights_are_routed():
    X, y = blobs(3)
    weights = np.where(y == 0, 10.0, 0.1)
    direct = SMOClassifier().fit(X, y, weights).decision_function(X)
    with sklearn.config_context(enable_metadata_routing=True):
        model = SMOClassifier().set_fit_request(sample_weight=True)
        pipeline = make_pipeline(FunctionTransformer(), model).fit(X, y, sample_weight=weights)
        search = GridSearchCV(model.set_score_request(sample_weight=True), {"C": [1.0]}, cv=2)
        for routed in pipeline, search.fit(X, y, sample_weight=weights):
            assert_allclose(routed.decision_function(X), direct)


def test_verbose_counts_the_pairs(capsys):
    SMOClassifier(verbose=True).fit(*blobs(4))
    assert "6 of 6 pairs" in capsys.readouterr().err
