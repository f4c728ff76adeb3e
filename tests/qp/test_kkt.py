import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from sklearn.exceptions import ConvergenceWarning
from support import normal

from svdd import SVDD, SMOClassifier
from svdd.qp.kkt import settle
from svdd.svm import SVC, SVR, OneClassSVM

WEIGHTS = {
    "fading": lambda n_rows: 0.99 ** np.arange(n_rows),
    "fading to underflow": lambda n_rows: 0.7 ** np.arange(n_rows)[::-1] * 50,
    "of two sizes": lambda n_rows: np.where(np.arange(n_rows) % 3, 1e-18, 1.0),
}
MODELS = [SVDD(sigma=2.0, outlier_label=None), SMOClassifier(), SVC(), SVR(), OneClassSVM()]


def test_a_coefficient_with_hardly_any_room_stays_on_its_own_bound():
    b = np.array([0.5, 1e-20, 0.0, -1e-20])
    lower = np.array([0.0, 0.0, 0.0, -1e-20])
    upper = np.array([1.0, 1e-20, 1e-20, 0.0])
    gradient = np.array([0.0, -3.0, 3.0, 3.0])
    gap, offset, _ = settle(b, gradient, lower, upper, np.ones(4), 1e-3)
    assert_array_equal(b, [0.5, 1e-20, 0.0, -1e-20])
    assert (gap, offset) == (0, 0)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("n_rows", [400, 5000])
def test_rows_of_tiny_weight_neither_warn_nor_matter(model, kind, n_rows):
    X = normal(n_rows, 4)
    y = X[:, 0] + normal(n_rows, 1, seed=1)[:, 0]
    y = y if is_regressor(model) else y > 0
    weights = WEIGHTS[kind](n_rows)
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        with_tiny = clone(model).fit(X, y, weights)
    without = clone(model).fit(X, y, np.where(weights > 1e-9, weights, 0))
    method = "predict" if is_regressor(model) else "decision_function"
    assert_allclose(getattr(with_tiny, method)(X), getattr(without, method)(X), atol=0.01)
