"""Ill-conditioned problems."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from support import (
    DENSE_SOLVERS,
    classifier_gap,
    two_classes,
)

from svdd import SVDD, SMOClassifier

pytestmark = pytest.mark.filterwarnings("ignore:.*normal rows can hold")


@pytest.mark.parametrize("solver", ["auto", "smo"])
@pytest.mark.parametrize("gamma", ["variance", "scale", "auto"])
def test_an_unscaled_polynomial_ends_with_the_solution_or_says_to_scale(solver, gamma):
    X, y = two_classes(30, 2, shift=0.5)
    model = SMOClassifier(10.0, kernel="poly", degree=4, gamma=gamma, solver=solver)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(X + 30, y)
    if caught:
        assert "Scale the columns" in str(caught[0].message)
    else:
        exact = np.longdouble(X + 30)
        assert classifier_gap(model, (model.gamma_ * exact @ exact.T) ** 4, 10.0, y) < 0.1


@pytest.mark.parametrize("solver", ["smo", *DENSE_SOLVERS])
def test_a_linear_kernel_on_huge_features(solver):
    X, y = two_classes(60, shift=6.0)
    sphere = SVDD(kernel="linear", solver=solver).fit(X * 1e8)
    assert sphere.radius_ == pytest.approx(1e8 * SVDD(kernel="linear").fit(X).radius_)
    machine = SMOClassifier(kernel="linear", tol=1e-6, solver=solver).fit(X * 1e8, y)
    hard_margin = SMOClassifier(1e6, kernel="linear", tol=1e-6).fit(X, y)
    assert_allclose(machine.coef_ * 1e8, hard_margin.coef_, atol=1e-4)
    assert sphere.solver_ == machine.solver_ == solver
