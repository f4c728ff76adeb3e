"""Many classes, wide rows, single rows, grids and ONNX: our time over the peer's."""

from functools import partial

import numpy as np
from sklearn import svm
from sklearn.base import is_classifier
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

from benchmarks.datasets import generated
from benchmarks.measuring import isolated, seconds, table
from svdd import SVDD
from svdd.svm import SVC


def small_classes(n_classes, n_rows, n_features):
    rng, y = np.random.default_rng(0), np.arange(n_classes * n_rows) % n_classes
    return rng.normal(size=(n_classes, n_features))[y] + rng.normal(size=(len(y), n_features)), y


def embeddings(n_features):
    """The digits through a random layer, in float32."""
    X, y = load_digits(return_X_y=True)
    layer = np.random.default_rng(0).normal(size=(64, n_features)) / 100
    return np.tanh(X @ layer).astype(np.float32), y


def _timed(model, X, y):
    y = y if is_classifier(model) else None
    model.fit(
        X[:300, :300] if model.kernel == "precomputed" else X[:300], None if y is None else y[:300]
    )
    fit, rows = seconds(partial(model.fit, X, y), 10, budget=3), X[:1000]
    batch = seconds(partial(model.predict, rows), 10, budget=1)
    return fit, batch, seconds(partial(model.predict, X[:1]), 200, budget=1), model.predict(rows)


def _one_dal(**options):
    from sklearnex.svm import SVC  # so that the other sections run without it

    return SVC(**options)


def classes(source):
    digits, labels = load_digits(return_X_y=True)
    mnist, wide = source.raw("MNIST digits"), generated(6000, 768)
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
    sphere, plane = SVDD(sigma="scale"), svm.OneClassSVM(nu=0.05)
    pairs += [
        ("SVDD on 1,797 x 384", sphere, plane, embeddings(384)),
        ("MNIST digits, against oneDAL", SVC(C=10), _one_dal(C=10), mnist),
        ("6,000 x 768, against oneDAL", SVC(), _one_dal(), wide),
    ]
    row = table("Case", "Our fit, s", "Fit", "Predict 1,000 rows", "Predict one", "Same labels")
    for name, *models, data in pairs:
        ours, peer = (isolated(_timed, model, *data) for model in models)
        ratios = (f"{ours[i] / peer[i]:.2f}" for i in range(3))
        row(name, ours[0], *ratios, f"{np.mean(ours[3] == peer[3]):.1%}")


def deployment(source):
    import skl2onnx
    from onnxruntime import InferenceSession

    from svdd.onnx import to_onnx

    row = table("Case", "Our time, s", "Ours / the peer's")
    grid = {"C": [0.1, 1, 10, 100], "gamma": [1e-4, 1e-3, 1e-2]}
    searches = (GridSearchCV(kind(), grid) for kind in (SVC, svm.SVC))
    ours, peer = (seconds(partial(s.fit, *load_digits(return_X_y=True)), 2) for s in searches)
    row("`GridSearchCV` on digits", ours, f"{ours / peer:.2f}")

    X, y, gamma = source.prepared("magic.gamma", 5000)
    rows = X[:1000].astype(np.float32)
    pairs = {
        "linear classifier": (SVC(kernel="linear"), svm.SVC(kernel="linear")),
        "Gaussian classifier": (SVC(), svm.SVC()),
        "sphere": (SVDD(0.1, sigma=gamma**-0.5), svm.OneClassSVM(nu=0.1, gamma=gamma)),
    }
    for name, models in pairs.items():
        timings = []
        for export, model in zip((to_onnx, skl2onnx.to_onnx), models, strict=True):
            session = InferenceSession(
                export(model.fit(X, y if is_classifier(model) else None), rows).SerializeToString()
            )
            timings.append(seconds(partial(session.run, None, {"X": rows}), 30))
        row(f"ONNX Runtime on 1,000 rows, {name}", timings[0], f"{timings[0] / timings[1]:.2f}")
