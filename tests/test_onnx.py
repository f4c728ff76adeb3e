import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import gaussian, normal, two_classes

from svdd import SVDD, NystroemSVDD, SMOClassifier, SVDDMonitor
from svdd.onnx import to_onnx


def run(model, X):
    exported = to_onnx(model, X[:1])
    onnx.checker.check_model(exported)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    inputs = {name: X[[name]].to_numpy() for name in X} if hasattr(X, "iloc") else {"X": X}
    return session.run(["label", "scores"], inputs)


def assert_same(model, X):
    labels, scores = run(model, X)
    assert_array_equal(labels, model.predict(X))
    assert_allclose(scores, model.decision_function(X), atol=1e-8, rtol=1e-10)


@pytest.mark.parametrize(
    "model",
    [
        SVDD(),
        SVDD(0.0, sigma=0.7),
        SVDD(sigma=1e6, outlier_label=None),
        *(SVDD(kernel=kernel) for kernel in ("laplacian", "linear", "poly")),
        NystroemSVDD(n_components=12),
        SVDDMonitor(),
        SVDDMonitor(SVDD(sigma=1e4, outlier_label=None)),
        SVDDMonitor(SVDD(kernel="linear")),
        SVDDMonitor(SVDD(0.01, sigma=1.5)),
        SVDDMonitor(make_pipeline(StandardScaler(), PCA(2), NystroemSVDD(n_components=20))),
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


@pytest.mark.parametrize("model", [SVDD(), SVDDMonitor()])
def test_a_nan_row_is_never_called_normal(model):
    labels, _ = run(model.fit(normal(200, 2)), np.array([[0.0, 0.0], [np.nan, 0.0]]))
    assert labels.tolist() == [1, -1]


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
    with pytest.raises(NotFittedError):
        to_onnx(SVDD(), X)
    wide = sparse.eye_array(200, 2**20, format="csr")
    with pytest.raises(ValueError, match="at most 134,217,728 values"):
        to_onnx(SVDD(sigma=1.0).fit(wide), wide)
