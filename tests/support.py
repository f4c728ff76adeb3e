"""Data and independent calculations that the tests share. Nothing here uses svdd's own maths."""

import importlib.util
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals or rlimits")
needs_cvxopt = pytest.mark.skipif(
    importlib.util.find_spec("cvxopt") is None,
    reason="needs the extra 'cvxopt', which has no build for Python 3.15",
)
DENSE_SOLVERS = [pytest.param("cvxopt", marks=needs_cvxopt), "scipy"]


def run_python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, env={**os.environ, **environment}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def reference_cases(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())


def normal(n_rows, n_features, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, n_features))


def two_classes(n_rows=200, n_features=3, seed=0, shift=1.0):
    """Overlapping clouds, labelled +1 and, for every fourth row, -1."""
    y = np.where(np.arange(n_rows) % 4 == 3, -1, 1)
    return normal(n_rows, n_features, seed) + shift * (y == -1)[:, None], y


def ring(n_rows=200, seed=0):
    rng = np.random.default_rng(seed)
    angle = rng.uniform(0, 2 * np.pi, n_rows)
    return np.c_[np.cos(angle), np.sin(angle)] * rng.normal(3, 0.2, (n_rows, 1))


def gaussian(X, Z, sigma=1.0):
    return np.exp(-cdist(X, Z, "sqeuclidean") / sigma**2)


def coefficients(model, n_rows):
    b = np.zeros(n_rows)
    b[model.support_] = model.dual_coef_[0]
    return b


def kkt_gap(b, gradient, lower, upper):
    """Check that ``b`` is within its bounds, and return its KKT gap."""
    slack = 1e-9 * np.abs(b).max()
    assert np.all((b >= lower - slack) & (b <= upper + slack))
    can_fall, can_rise = b > lower + slack, b < upper - slack
    return gradient[can_fall].max(initial=-np.inf) - gradient[can_rise].min(initial=np.inf)


def sphere_gap(model, K, C, y=None):
    b = coefficients(model, len(K))
    assert abs(b.sum() - 1) < 1e-9
    y = np.ones(len(K)) if y is None else y
    return kkt_gap(b, K @ b - K.diagonal() / 2, np.minimum(C * y, 0), np.maximum(C * y, 0))


def classifier_gap(model, K, C, y):
    b = coefficients(model, len(K))
    assert abs(b.sum()) < 1e-9 * np.abs(b).max()
    return kkt_gap(b, K @ b - y, np.minimum(C * y, 0), np.maximum(C * y, 0))


def rejected(model, X, weights=None):
    """The share of ``X`` that a detector rejects."""
    return np.average(model.predict(X) == -1, weights=weights)


def labelled(targets, outliers):
    return np.r_[targets, outliers], np.repeat([1, -1], [len(targets), len(outliers)])
