"""What the ONNX tests share. Importing this skips them where the extra "onnx" is missing."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal

to_onnx = pytest.importorskip("svdd.onnx", exc_type=ImportError).to_onnx
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
skl2onnx = pytest.importorskip("skl2onnx")


def load(exported):
    return onnxruntime.InferenceSession(exported.SerializeToString())


def run(model, X):
    exported = to_onnx(model, X[:1])
    onnx.checker.check_model(exported)
    assert [output.name for output in exported.graph.output] == ["label", "scores"]
    inputs = (
        {name: X[[name]].to_numpy() for name in X.columns} if hasattr(X, "columns") else {"X": X}
    )
    return load(exported).run(["label", "scores"], inputs)


def assert_same(model, X):
    labels, scores = run(model, X)
    assert_array_equal(labels, model.predict(X))
    assert_allclose(scores, model.decision_function(X), atol=1e-8, rtol=1e-10)
