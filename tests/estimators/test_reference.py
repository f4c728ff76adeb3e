"""Every backend against solutions that were computed to a duality gap under 1e-10."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import DENSE_SOLVERS, coefficients, reference_cases

from svdd import SVDD, SMOClassifier

pytestmark = pytest.mark.parametrize("solver", ["smo", *DENSE_SOLVERS])


@pytest.mark.parametrize("case", reference_cases("svdd"), ids=lambda case: case["name"])
def test_svdd(case, solver):
    model = SVDD(sigma=case["sigma"], C=(case["c_target"], case["c_outlier"]), solver=solver)
    model.fit(case["X"], case["y"])
    assert model.solver_ == solver
    assert model.radius_**2 == pytest.approx(np.mean(case["radius2_interval"]), abs=1e-5)
    assert_allclose(model.squared_distance(case["X"]), case["dist2"], atol=1e-5, rtol=0)
    assert_allclose(model.squared_distance(case["X_test"]), case["dist2_test"], atol=1e-5, rtol=0)
    assert_allclose(coefficients(model, len(case["X"])), case["alpha"], atol=1e-3)
    assert len(model.support_) == case["n_support"]


@pytest.mark.parametrize("case", reference_cases("svc"), ids=lambda case: case["name"])
def test_classifier(case, solver):
    parameters = {
        key: case[key] for key in case.keys() & {"C", "kernel", "gamma", "coef0", "degree"}
    }
    model = SMOClassifier(**parameters, tol=1e-7, solver=solver).fit(case["X"], case["y"])
    assert model.solver_ == solver
    assert_allclose(
        model.decision_function(case["X_test"]), case["decision_test"], atol=1e-4, rtol=0
    )
    assert model.intercept_[0] == pytest.approx(case["intercept"], abs=1e-4)
    assert len(model.support_) == case["n_support"]
    if "w" in case:
        assert_allclose(model.coef_[0], case["w"], atol=1e-5)
