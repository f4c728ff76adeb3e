import numpy as np
import pandas as pd
import polars as pl
import pytest
from exporting import assert_same, load, run, skl2onnx, to_onnx
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import gaussian, normal, two_classes

from svdd import SVDD, NystroemSVDD, SeriesMonitor, SMOClassifier, SVDDMonitor
from svdd.svm import SVC, SVR, OneClassSVM


@pytest.mark.parametrize(
    "model",
    [
        SVDD(),
        SVDD(0.0, sigma=0.7),
        SVDD(novelty=True),
        SVDD(novelty=True, kernel="laplacian", outlier_label=None),
        SVDD(sigma=1e6, outlier_label=None),
        *(SVDD(kernel=kernel) for kernel in ("laplacian", "linear", "poly")),
        NystroemSVDD(n_components=12),
        SVC(kernel="poly"),
        *(SMOClassifier(kernel=k) for k in ("rbf", "laplacian", "linear", "poly", "sigmoid")),
    ],
    ids=repr,
)
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_labels_and_scores_match_on_training_boundary_and_far_rows(model, in_pipeline):
    X, y = two_classes(shift=2.0)
    model = make_pipeline(StandardScaler(), clone(model)) if in_pipeline else clone(model)
    assert_same(model.fit(X, y), np.r_[X, 2 * normal(100, 3, seed=1), 50 * normal(5, 3, seed=2)])


@pytest.mark.parametrize("labels", [["é", "b", "$", "d"], [3, -1, 7], [True, False], [1.0, 2.0]])
@pytest.mark.parametrize("options", [{}, {"decision_function_shape": "ovo"}, {"break_ties": True}])
def test_any_labels_and_any_number_of_classes(labels, options):
    X = normal(120, 2)
    assert_same(SMOClassifier(**options).fit(X, np.resize(labels, 120)), normal(500, 2, seed=1))


@pytest.mark.parametrize("model", [SVDD(), SVDD(kernel="linear"), SVDDMonitor(), SMOClassifier()])
def test_offsets_cost_no_accuracy(model):
    X, y = two_classes()
    assert_same(model.fit(X + 1.7e9, y), X + 1.7e9)


def test_dataframes_give_one_input_for_each_column():
    X = pd.DataFrame(normal(200, 3), columns=["a", "b", "c"])
    columns = make_column_transformer((StandardScaler(), ["c", "a"]))
    for model in SVDD(), SVDDMonitor(), SVDDMonitor(make_pipeline(columns, SVDD())):
        assert_same(model.fit(X), X)


def test_float32_input_and_a_sparse_fit():
    X = normal(200, 3).astype(np.float32)
    assert_same(SVDD().fit(sparse.csr_array(X)), X)


@pytest.mark.parametrize("model", [SVDD(), SVDDMonitor(SVDD())])
def test_a_nan_row_is_never_called_normal(model):
    labels, _ = run(model.fit(normal(200, 2)), np.array([[0.0, 0.0], [np.nan, 0.0]]))
    assert labels.tolist() == [1, -1]


@pytest.mark.parametrize(
    "options", [{}, {"kernel": "linear"}, {"kernel": "poly"}, {"epsilon": 50}], ids=str
)
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_regressor_gives_its_prediction(options, in_pipeline):
    X = pd.DataFrame(normal(200, 2) + 3, columns=["a", "prediction"])
    model = make_pipeline(StandardScaler(), SVR(**options)) if in_pipeline else SVR(**options)
    session = load(to_onnx(model.fit(X, np.sin(X["a"])), X))
    inputs = {"a": X[["a"]].to_numpy(), "prediction_": X[["prediction"]].to_numpy()}
    assert_allclose(session.run(["prediction"], inputs)[0][:, 0], model.predict(X), atol=1e-8)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_probabilities_are_a_third_output(n_classes, in_pipeline):
    X, model = normal(200, n_classes), SVC(probability=True)
    model = make_pipeline(StandardScaler(), model) if in_pipeline else model
    session = load(to_onnx(model.fit(X, X.argmax(axis=1)), X))
    found = session.run(["label", "scores", "probabilities"], {"X": X})
    for values, method in zip(
        found, ["predict", "decision_function", "predict_proba"], strict=True
    ):
        assert_allclose(values, getattr(model, method)(X), atol=1e-8)


def test_refusals():
    X, y = two_classes(40)
    for model, data, cause in [
        (SVDD(kernel=gaussian), X, "callable"),
        (SMOClassifier(kernel=gaussian), X, "callable"),
        (SVDD(metric="precomputed"), cdist(X, X), "precomputed"),
        (SMOClassifier(kernel="precomputed"), gaussian(X, X), "precomputed"),
    ]:
        with pytest.raises(ValueError, match=f"{cause} kernel cannot be exported"):
            to_onnx(model.fit(data, y), data)
    with pytest.raises(TypeError, match="keeps no past"):
        to_onnx(SeriesMonitor().fit(normal(200, 3)), X)
    with pytest.raises(NotFittedError):
        to_onnx(SVDD(), X)
    wide = sparse.eye_array(200, 2**20, format="csr")
    with pytest.raises(ValueError, match="at most 134,217,728 values"):
        to_onnx(SVDD(sigma=1.0).fit(wide), wide)


@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"], [0, 1, 2]])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ensemble", [False, True])
def test_calibrated_probabilities(labels, dtype, ensemble):
    X = normal(150, 3).astype(dtype)
    y = np.array(labels)[(X + normal(150, 3, 1))[:, : len(labels)].argmax(axis=1)]
    model = CalibratedClassifierCV(SMOClassifier(), ensemble=ensemble).fit(X, y)
    predicted, chances = load(to_onnx(model, X, options={"zipmap": False})).run(None, {"X": X})
    assert_allclose(chances, model.predict_proba(X), atol=1e-5 if dtype is np.float32 else 1e-10)
    assert_array_equal(predicted, model.predict(X))
    zipped = load(to_onnx(model, X)).run(None, {"X": X})[1]
    assert_allclose([[row[label] for label in labels] for row in zipped], chances, atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("in_pipeline", [False, True])
@pytest.mark.parametrize("probability", [False, True])
def test_a_calibrator_around_an_svc(n_classes, dtype, in_pipeline, probability):
    X = normal(150, 3).astype(dtype)
    y = (X + normal(150, 3, 1))[:, :n_classes].argmax(axis=1)
    classifier = SVC(probability=probability)
    if in_pipeline:
        classifier = make_pipeline(StandardScaler(), classifier)
    model = CalibratedClassifierCV(classifier).fit(X, y)
    predicted, chances = load(to_onnx(model, X, options={"zipmap": False})).run(None, {"X": X})
    assert_allclose(chances, model.predict_proba(X), atol=1e-5)
    assert_array_equal(predicted, model.predict(X))


@pytest.mark.parametrize("method", ["isotonic", "temperature"])
def test_a_calibration_that_skl2onnx_cannot_convert_is_refused(method):
    X, y = two_classes()
    calibrated = CalibratedClassifierCV(SMOClassifier(), method=method)
    search = GridSearchCV(calibrated, {"cv": [2]}, cv=2)
    for model in calibrated, search, make_pipeline(StandardScaler(), calibrated):
        with pytest.raises(ValueError, match=f"method='{method}'.*method='sigmoid'"):
            to_onnx(model.fit(X, y), X)


def test_a_calibrator_around_a_frozen_classifier_is_refused():
    X, y = two_classes()
    calibrated = CalibratedClassifierCV(FrozenEstimator(SVC().fit(X, y))).fit(X, y)
    with pytest.raises(ValueError, match="the classifier itself"):
        to_onnx(calibrated, X)


def test_a_graph_that_would_disagree_is_refused():
    X, y = two_classes()
    isotonic = CalibratedClassifierCV(SMOClassifier(), method="isotonic")
    hidden = VotingClassifier([("isotonic", isotonic)], voting="soft", flatten_transform=False)
    with pytest.raises(ValueError, match=r"disagrees with the model's|does not run"):
        to_onnx(hidden.fit(X, y), X)


def test_a_sample_with_the_wrong_columns_gets_the_error_of_predict():
    X = pd.DataFrame(normal(100, 3), columns=["a", "b", "c"])
    for sample in X[["c", "b", "a"]], X[["a", "b"]]:
        with pytest.raises(ValueError, match="feature names should match"):
            to_onnx(SVDD().fit(X), sample)
    with pytest.raises(ValueError, match="expecting 3 features"):
        to_onnx(SVDD().fit(X.to_numpy()), X.to_numpy()[:, :2])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_scaler_keeps_the_digits_of_a_frame(frame):
    X = frame(dict(zip("abc", (normal(300, 3) * [1, 0.01, 1] + [0, 1e6, 0]).T, strict=True)))
    assert_same(make_pipeline(StandardScaler(), SVDD()).fit(X), X)
    assert_same(SVDDMonitor(make_pipeline(StandardScaler(), SVDD())).fit(X), X)


def test_text_and_integer_columns_through_an_encoder():
    X = pd.DataFrame({"a": normal(200, 1)[:, 0], "mode": ["day", "night"] * 100})
    columns = make_column_transformer((StandardScaler(), ["a"]), (OneHotEncoder(), ["mode"]))
    assert_same(make_pipeline(columns, SVDD(sigma=1.0)).fit(X), X)


@pytest.mark.parametrize(
    ("columns", "names"),
    [([0, 1, 2], ["0", "1", "2"]), (["label", "a b", "a_b"], ["label_", "a b", "a_b"])],
)
def test_any_column_names(columns, names):
    X = pd.DataFrame(normal(200, 3) * [1, 2, 3], columns=columns)
    selecting = make_pipeline(make_column_transformer((StandardScaler(), columns[::-1])), SVDD())
    for model in SVDD().fit(X), selecting.fit(X):
        inputs = {name: X[[column]].to_numpy() for name, column in zip(names, columns, strict=True)}
        scores = load(to_onnx(model, X)).run(["label", "scores"], inputs)[1]
        assert_allclose(scores, model.decision_function(X), atol=1e-8)


@pytest.mark.parametrize("opset", [13, 15, 18, None])
@pytest.mark.parametrize(
    "model", [SVDD(), SVDD(kernel="poly"), SVDDMonitor(), SMOClassifier()], ids=repr
)
def test_every_operator_set_plain_skl2onnx_and_batches_of_any_length(model, opset):
    X = normal(200, 3)
    model = clone(model).fit(X, X.argmax(axis=1) if isinstance(model, SMOClassifier) else None)
    session = load(to_onnx(model, X, target_opset=opset) if opset else skl2onnx.to_onnx(model, X))
    assert [len(result) for result in session.run(None, {"X": X[:0]})] == [0, 0]
    new = normal(9000, 3, 1)
    assert_allclose(session.run(None, {"X": new})[1], model.decision_function(new), atol=1e-8)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_a_one_class_svm(kernel):
    assert_same(OneClassSVM(kernel=kernel, nu=0.1).fit(normal(300, 3) + 1), normal(300, 3, 1) + 1)
