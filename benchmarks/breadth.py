"""Many classes, wide rows, single rows, grids and ONNX: our time over the peer's."""

from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn import svm
from sklearn.base import is_classifier
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

from benchmarks.datasets import generated
from benchmarks.measuring import first_rows, isolated, seconds, table
from svdd import SVDD
from svdd.svm import SVC


def small_classes(n_classes, n_rows, n_features):
    """A cloud of ``n_rows`` rows for each class."""
    rng = np.random.default_rng(0)
    y = np.arange(n_classes * n_rows) % n_classes
    centres = rng.normal(size=(n_classes, n_features))
    return centres[y] + rng.normal(size=(len(y), n_features)), y


def embeddings(n_features):
    """The digits through a random layer, in float32."""
    X, y = load_digits(return_X_y=True)
    layer = np.random.default_rng(0).normal(size=(64, n_features)) / 100
    return np.tanh(X @ layer).astype(np.float32), y


class Timings(NamedTuple):
    """Seconds, and the labels of the batch."""

    fit: float
    batch: float
    one_row: float
    labels: np.ndarray


def _timed(model, X, y):
    if not is_classifier(model):
        y = None
    few_rows, few_labels = first_rows(X, y, 300)
    if model.kernel == "precomputed":
        few_rows = few_rows[:, :300]
    model.fit(few_rows, few_labels)  # loads compiled code

    rows = X[:1000]
    fit = seconds(partial(model.fit, X, y), repeats=10, budget=3)
    batch = seconds(partial(model.predict, rows), repeats=10, budget=1)
    one_row = seconds(partial(model.predict, X[:1]), repeats=200, budget=1)
    return Timings(fit, batch, one_row, model.predict(rows))


def _one_dal(**options):
    from sklearnex.svm import SVC  # so that the other sections run without it

    return SVC(**options)


def classes(source):
    digits, labels = load_digits(return_X_y=True)
    cases = [
        ("100 classes of 10 rows", small_classes(100, 10, 20), {}),
        ("the same, linear", small_classes(100, 10, 20), {"kernel": "linear"}),
        ("200 classes of 5 rows x 512", small_classes(200, 5, 512), {}),
        ("300 classes of 10 rows", small_classes(300, 10, 20), {}),
        ("digits", (digits, labels), {}),
        ("digits, precomputed", (rbf_kernel(digits / 8), labels), {"kernel": "precomputed"}),
        ("1,797 x 2,048 embeddings", embeddings(2048), {}),
        ("letter.scale", source.raw("letter.scale"), {}),
        ("sector.scale, linear", source.raw("sector.scale"), {"kernel": "linear"}),
    ]
    pairs = [(name, SVC(**options), svm.SVC(**options), data) for name, data, options in cases]
    pairs += [
        ("SVDD on 1,797 x 384", SVDD(sigma="scale"), svm.OneClassSVM(nu=0.05), embeddings(384)),
        ("MNIST digits, against oneDAL", SVC(C=10), _one_dal(C=10), source.raw("MNIST digits")),
        ("6,000 x 768, against oneDAL", SVC(), _one_dal(), generated(6000, 768)),
    ]
    row = table("Case", "Our fit, s", "Fit", "Predict 1,000 rows", "Predict one", "Same labels")
    for name, model, peer_model, (X, y) in pairs:
        ours = isolated(_timed, model, X, y)
        peer = isolated(_timed, peer_model, X, y)
        row(
            name,
            ours.fit,
            f"{ours.fit / peer.fit:.2f}",
            f"{ours.batch / peer.batch:.2f}",
            f"{ours.one_row / peer.one_row:.2f}",
            f"{np.mean(ours.labels == peer.labels):.1%}",
        )


def deployment(source):
    import skl2onnx
    from onnxruntime import InferenceSession

    from svdd.onnx import to_onnx

    row = table("Case", "Our time, s", "Ours / the peer's")
    grid = {"C": [0.1, 1, 10, 100], "gamma": [1e-4, 1e-3, 1e-2]}
    digits = load_digits(return_X_y=True)
    ours = seconds(partial(GridSearchCV(SVC(), grid).fit, *digits), repeats=2)
    peer = seconds(partial(GridSearchCV(svm.SVC(), grid).fit, *digits), repeats=2)
    row("`GridSearchCV` on digits", ours, f"{ours / peer:.2f}")

    X, y, gamma = source.prepared("magic.gamma", 5000)
    rows = X[:1000].astype(np.float32)
    pairs = {
        "linear classifier": (SVC(kernel="linear"), svm.SVC(kernel="linear")),
        "Gaussian classifier": (SVC(), svm.SVC()),
        "sphere": (SVDD(0.1, sigma=gamma**-0.5), svm.OneClassSVM(nu=0.1, gamma=gamma)),
    }

    def seconds_in_onnx(model, export):
        model.fit(X, y if is_classifier(model) else None)
        session = InferenceSession(export(model, rows).SerializeToString())
        return seconds(partial(session.run, None, {"X": rows}), repeats=30)

    for name, (model, peer_model) in pairs.items():
        ours = seconds_in_onnx(model, to_onnx)
        peer = seconds_in_onnx(peer_model, skl2onnx.to_onnx)
        row(f"ONNX Runtime on 1,000 rows, {name}", ours, f"{ours / peer:.2f}")
