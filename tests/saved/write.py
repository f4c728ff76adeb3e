"""Write the saved models of a new format version: ``python tests/saved/write.py``.

Files of earlier versions are never rewritten. Every later release must load them and score alike.
"""

import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import skops.io
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from svdd import SVDD, NystroemSVDD, SeriesMonitor, SMOClassifier, SVDDMonitor
from svdd.base import FORMAT_VERSION
from svdd.svm import SVC, SVR, OneClassSVM

METHODS = "predict", "decision_function", "predict_proba", "p_values", "feature_contributions"

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(110, 2)), 2 * rng.normal(size=(5, 2))
    y = np.where(X[:, 0] > 1.5, -1, 1)
    models = {
        "svdd": SVDD().fit(X, y),
        "svdd sparse poly": SVDD(kernel="poly").fit(sparse.csr_matrix(X)),
        "svdd precomputed": SVDD(metric="precomputed").fit(cdist(X[:12], X[:12])),
        "nystroem": NystroemSVDD(n_components=6).fit(X),
        "classifier": SMOClassifier().fit(
            X, np.array(["a", "b", "c"])[np.digitize(X[:, 0], [-1, 1])]
        ),
        "classifier linear": SMOClassifier(kernel="linear").fit(X, y),
        "monitor": SVDDMonitor().fit(X),
        "monitor with gaps": SVDDMonitor(window=100).fit(np.where(X > 1.8, np.nan, X)),
        "monitor pipeline": SVDDMonitor(make_pipeline(StandardScaler(), SVDD())).fit(X),
        "series": SeriesMonitor(window=100, drift=[0]).fit(X),
        "svdd window": SVDD(window=50).fit(X, y),
        "svdd novelty": SVDD(novelty=True).fit(X, y),
        "svdd whitened": SVDD(novelty=True, metric="mahalanobis").fit(X),
        "svdd large": SVDD(0.95, sigma=2.0).fit(rng.normal(size=(1600, 2))),
        "svc": SVC().fit(X, y),
        "svc with probabilities": SVC(probability=True).fit(X, np.digitize(X[:, 0], [-1, 1])),
        "svr": SVR().fit(X, np.sin(X[:, 0])),
        "one class": OneClassSVM(nu=0.1).fit(X),
    }
    expected = {}
    for name, model in models.items():
        rows = cdist(new, X[:12]) if "precomputed" in name else new
        methods = [m for m in METHODS[: 2 if "precomputed" in name else None] if hasattr(model, m)]
        expected[name] = {
            "X": rows.tolist(),
            **{m: getattr(model, m)(rows).tolist() for m in methods},
        }

    folder = Path(__file__).parent / f"format{FORMAT_VERSION}"
    folder.mkdir()
    (folder / "models.pickle").write_bytes(pickle.dumps(models))
    joblib.dump(models, folder / "models.joblib")
    skops.io.dump(models, folder / "models.skops", compression=8)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
