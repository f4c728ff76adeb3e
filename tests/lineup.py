"""Lists of estimators, for the tests that several of them must pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from svdd import SVDD, NystroemSVDD, SMOClassifier, SVDDMonitor
from svdd.svm import SVC, OneClassSVM

SPHERES = [SVDD(), NystroemSVDD(), NystroemSVDD(n_components=16)]

DETECTORS = [*SPHERES, SVDDMonitor()]

MACHINES = [
    *SPHERES,
    SMOClassifier(tol=1e-8),
    SVDD(kernel="linear"),
    SMOClassifier(kernel="linear", tol=1e-8),
]

EVERYTHING = [*MACHINES, SVDDMonitor()]

ONE_OF_EACH = [
    SVDD(sigma=2.0),
    NystroemSVDD(sigma=2.0),
    SMOClassifier(),
    SVC(kernel="linear"),
    OneClassSVM(),
]

METHODS = (
    "predict",
    "decision_function",
    "score_samples",
    "squared_distance",
    "feature_contributions",
    "p_values",
)


def each(models):
    return pytest.mark.parametrize("model", models, ids=repr, indirect=True)


def methods(model):
    return [getattr(model, name) for name in METHODS if hasattr(model, name)]


def assert_same_scores(first, second, atol=1e-4):
    assert_allclose(first, second, atol=atol * np.abs(second).max(), rtol=0)


def scores_after_fit(model, X, y, **options):
    return clone(model).fit(X, y, **options).decision_function(X)
