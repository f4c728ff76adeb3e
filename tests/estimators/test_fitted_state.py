"""A fitted model stays whole, and a damaged one is refused."""

import numpy as np
import pandas as pd
import pytest
from lineup import EVERYTHING, MACHINES, ONE_OF_EACH, each, methods
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support import normal, two_classes

pytestmark = pytest.mark.filterwarnings("ignore:.*normal rows can hold")


@each(EVERYTHING)
def test_a_fit_that_raises_leaves_the_old_model_whole(model):
    X, y = two_classes(40)
    with pytest.raises(ValueError, match="y has shape"):
        model.fit(X, y[1:])
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = model.fit(X, y).decision_function(X)
    with pytest.raises(ValueError, match="y has shape"):
        model.fit(pd.DataFrame(normal(40, 2), columns=["a", "b"]), y[1:])
    assert_array_equal(model.decision_function(X), before)


@each(MACHINES)
def test_setting_parameters_does_not_change_a_fitted_model(model):
    X, y = two_classes(40)
    before = model.fit(X, y).decision_function(X)
    assert_array_equal(model.set_params(kernel="poly", degree=5).decision_function(X), before)


@each(ONE_OF_EACH)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("support_vectors_", lambda Z: Z[:-2]),
        ("support_vectors_", lambda Z: Z[:, :-1]),
        ("dual_coef_", lambda b: b[:, :-2]),
    ],
)
def test_a_damaged_model_is_refused(model, container, name, damage):
    X, y = two_classes(60, 30)
    X = container(X * (X > 1))
    model = clone(model).fit(X, y)
    model.predict(X)
    setattr(model, name, damage(getattr(model, name)))
    for method in methods(model):
        with pytest.raises(ValueError, match="damaged"):
            method(X)
