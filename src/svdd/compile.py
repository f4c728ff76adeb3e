"""Compile every loop ahead of use, for an image or a cluster: ``python -m svdd.compile``.

The code is cached for the processor that this runs on.
"""

import time
import warnings
from collections.abc import Callable

import joblib
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from svdd import SVDD, SeriesMonitor, SMOClassifier, SVDDMonitor
from svdd.runtime.arrays import Floats, Matrix

N_ROWS = 2000  # enough for the loops in float32


def _rows(n_rows: int, n_features: int, seed: int = 0) -> Floats:
    return np.random.default_rng(seed).normal(size=(n_rows, n_features))


def _fit_sphere(X: Matrix, metric: str = "euclidean") -> None:
    SVDD(0.3, sigma="scale", metric=metric).fit(X).predict(X)


def _dense_loops() -> None:
    _fit_sphere(_rows(N_ROWS, 8))
    X = _rows(N_ROWS, 3)
    SVDDMonitor().fit(X).events(X)
    SeriesMonitor(drift=[0]).fit(X).events(X)


def _sparse_loops() -> None:
    flags = (_rows(N_ROWS, 40) > 1).astype(np.float64)
    _fit_sphere(sparse.csr_array(flags))
    _fit_sphere(flags)  # dense rows that are mostly zeros are compressed first


def _stored_loops() -> None:
    X = _rows(100, 3)
    _fit_sphere(cdist(X, X), "precomputed")


def _leaf_loops() -> None:
    SVDD(novelty=True).fit(_rows(N_ROWS, 8))


def _classifier_loops() -> None:
    X = _rows(600, 5)
    # Overlapping classes and a large C make a problem that needs Newton steps.
    noisy = X + _rows(600, 5, seed=1)
    five_classes = X.argmax(axis=1)
    two_classes = X[:, 0] > 0
    for y in five_classes, two_classes:
        model = SMOClassifier(1e3, kernel="linear").fit(noisy, y)
        model.decision_function(X)
        model.predict(X)


JOBS = (_dense_loops, _sparse_loops, _classifier_loops, _stored_loops, _leaf_loops)


def _quietly(job: Callable[[], None]) -> None:
    with warnings.catch_warnings(action="ignore"):  # about made-up data
        job()


def compile_all() -> None:
    """Run small fits that reach every loop, in as many processes as there are cores."""
    n_processes = min(len(JOBS), joblib.cpu_count())
    joblib.Parallel(n_processes)(joblib.delayed(_quietly)(job) for job in JOBS)


if __name__ == "__main__":
    start = time.perf_counter()
    compile_all()
    print(f"svdd's loops are compiled ({time.perf_counter() - start:.0f} s).")
