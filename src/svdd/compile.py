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


def _rows(n_rows: int, n_features: int) -> Floats:
    return np.random.default_rng(0).normal(size=(n_rows, n_features))


def _sphere(X: Matrix, metric: str = "euclidean") -> None:
    SVDD(0.3, sigma="scale", metric=metric).fit(X).predict(X)


def _dense_loops() -> None:
    _sphere(_rows(N_ROWS, 8))
    X = _rows(N_ROWS, 3)
    for monitor in SVDDMonitor(), SeriesMonitor(drift=[0]):
        monitor.fit(X).events(X)


def _sparse_loops() -> None:
    flags = 1.0 * (_rows(N_ROWS, 40) > 1)
    _sphere(sparse.csr_array(flags))
    _sphere(flags)


def _stored_loops() -> None:
    X = _rows(100, 300)
    _sphere(cdist(X, X), "precomputed")
    _sphere(X)


def _classifier_loops() -> None:
    X = _rows(600, 5)
    for y in X.argmax(axis=1), X[:, 0] > 0:
        model = SMOClassifier(1e3, kernel="linear").fit(X + _rows(601, 5)[1:], y)
        model.decision_function(X), model.predict(X)


JOBS = _dense_loops, _sparse_loops, _classifier_loops, _stored_loops


def _quietly(job: Callable[[], None]) -> None:
    with warnings.catch_warnings(action="ignore"):  # about made-up data
        job()


def compile_all() -> None:
    """Run small fits that reach every loop, in as many processes as there are cores."""
    joblib.Parallel(min(len(JOBS), joblib.cpu_count()))(map(joblib.delayed(_quietly), JOBS))


if __name__ == "__main__":
    start = time.perf_counter()
    compile_all()
    print(f"svdd's loops are compiled ({time.perf_counter() - start:.0f} s).")
