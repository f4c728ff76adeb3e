"""Every public method of every estimator, in milliseconds."""

import warnings
from copy import deepcopy
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import svm

from benchmarks.datasets import generated
from benchmarks.measuring import seconds, table
from svdd import SVDD, NystroemSVDD, SeriesMonitor, SMOClassifier, SVDDMonitor
from svdd.svm import SVC, OneClassSVM

ESTIMATORS = SVDD, NystroemSVDD, OneClassSVM, SMOClassifier, SVC, SVDDMonitor, SeriesMonitor
METHODS = "predict", "decision_function", "score", "feature_contributions", "p_values", "events"


def inputs(n_rows):
    X, y = generated(n_rows, 30, n_classes=3)
    rng = np.random.default_rng(0)
    thin = sparse.random(n_rows, 2000, 0.01, "csr", random_state=rng)
    return {"dense": X, "frame": pd.DataFrame(X).add_prefix("x"), "sparse": thin}, y


def run(source):
    warnings.simplefilter("ignore")
    row = table("Estimator", "Rows", "Input", "fit", *METHODS, "predict one row")
    for kind in ESTIMATORS:
        for n_rows in 300, 20_000:
            tables, y = inputs(n_rows)
            y = y if kind in (SMOClassifier, SVC) else None
            for name, X in tables.items():
                if name == "sparse" and not kind().__sklearn_tags__().input_tags.sparse:
                    continue
                model = kind()
                jobs = [partial(model.fit, X, y)]
                for method in METHODS:
                    arguments = (X, y) if method == "score" else (X,)
                    jobs.append(
                        hasattr(model, method) and partial(getattr(model, method), *arguments)
                    )
                jobs.append(partial(model.predict, X[:1]))
                timings = (f"{1e3 * seconds(job, 3, budget=5):.4g}" if job else "" for job in jobs)
                row(kind.__name__, f"{n_rows:,}", name, *timings)


def streaming(source):
    """Live use, beside the obvious other way."""
    row = table("Measure", "Ours, ms", "The other way, ms")
    X = generated(20_500, 50)[0]
    stream, peer = SeriesMonitor().fit(X[:5000]).stream(), svm.OneClassSVM().fit(X[:5000])
    live = iter(X[5000:])
    jobs = (lambda: stream.push(next(live))), (lambda: peer.predict(next(live)[None]))
    row("`push` of 50 columns; `OneClassSVM.predict`", *(1e3 * seconds(job, 500) for job in jobs))
    for n_features, sigma in product((10, 50), ("auto", "scale")):
        X = generated(20_500, n_features)[0]
        model = SVDD(sigma=sigma, window=20_000).fit(X[:20_000])
        copies = [deepcopy(model) for _ in range(5)]
        update = min(seconds(partial(copy.partial_fit, X[20_000:]), 1) for copy in copies)
        fresh = seconds(partial(SVDD(sigma=sigma).fit, X[500:]), 5)
        name = f'`partial_fit` of 500 rows, {n_features} columns, `sigma="{sigma}"`; a fresh fit'
        row(name, 1e3 * update, 1e3 * fresh)


def growth(source):
    """How the default monitor's time grows with the rows and the columns."""
    row = table("SVDDMonitor", "Seconds", "Beside, s", "Ratio")
    X = generated(500_000, 20)[0]
    large, small = (seconds(partial(SVDDMonitor().fit, X[:n])) for n in (500_000, 50_000))
    row("Fit on 500,000 x 20, beside 50,000", large, small, large / small)
    X = np.random.default_rng(0).normal(size=(3000, 1024))
    monitor = SVDDMonitor().fit(X[:2000])
    methods = monitor.feature_contributions, monitor.p_values
    blame, p_values = (seconds(partial(method, X[2000:])) for method in methods)
    row("Contributions at 1,024 columns, beside `p_values`", blame, p_values, blame / p_values)
