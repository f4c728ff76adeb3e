import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from support import classifier_gap, gaussian, needs_cvxopt, normal, sphere_gap, two_classes

from svdd import SVDD, SMOClassifier


def assert_scipy_takes_over(cause):
    X = normal(60, 2)
    with pytest.warns(UserWarning, match=f"{cause}.*scipy"):
        model = SVDD(0.1, sigma=1.5, solver="cvxopt").fit(X)
    assert model.solver_ == "scipy"
    assert sphere_gap(model, gaussian(X, X, 1.5), 1 / 6) < 1e-6


def test_fallback_when_cvxopt_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "cvxopt", None)
    assert_scipy_takes_over("not installed")


@needs_cvxopt
def test_fallback_when_cvxopt_raises(monkeypatch):
    def singular(*args, **kwargs):
        raise ValueError("Rank(A) < p")

    monkeypatch.setattr("cvxopt.solvers.qp", singular)
    assert_scipy_takes_over("Rank")


@needs_cvxopt
@pytest.mark.parametrize("status", ["optimal", "unknown"])
@pytest.mark.parametrize("value", [1 / 60, np.nan])
def test_fallback_when_cvxopt_returns_a_wrong_answer(monkeypatch, status, value):
    import cvxopt

    answer = {"status": status, "x": cvxopt.matrix(value, (60, 1)), "iterations": 3}
    monkeypatch.setattr("cvxopt.solvers.qp", lambda *args, **kwargs: answer)
    assert_scipy_takes_over("cvxopt")


@needs_cvxopt
def test_cvxopt_keeps_its_global_options_and_prints_nothing(capfd):
    import cvxopt.solvers

    SVDD(sigma=1.0, solver="cvxopt").fit(normal(30, 2))
    assert cvxopt.solvers.options == {}
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(("solver", "n_rows"), [("cvxopt", 3001), ("scipy", 601)])
def test_dense_backends_refuse_large_problems(solver, n_rows):
    with pytest.raises(ValueError, match="solver='smo'"):
        SVDD(solver=solver).fit(normal(n_rows, 2))


@pytest.mark.parametrize("model", [SVDD(sigma=1.0, max_iter=5), SMOClassifier(max_iter=5)])
def test_max_iter_ends_the_fit_with_a_warning(model):
    X, y = two_classes()
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model.fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()


@needs_cvxopt
def test_auto_finishes_a_stalled_fit_with_a_dense_backend(monkeypatch):
    monkeypatch.setattr("svdd.qp.smo.step_budget", lambda n_rows: 5)
    X, y = two_classes()
    model = SMOClassifier(gamma=1.0).fit(X, y)
    assert model.solver_ == "cvxopt"
    assert classifier_gap(model, gaussian(X, X), 1.0, y) < 1e-3
    with pytest.warns(ConvergenceWarning, match="Scale the columns"):
        SMOClassifier(gamma=1.0, solver="smo").fit(X, y)


def test_auto_finishes_a_stalled_fit_with_scipy_where_cvxopt_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "cvxopt", None)
    monkeypatch.setattr("svdd.qp.smo.step_budget", lambda n_rows: 5)
    X, y = two_classes(100)
    model = SMOClassifier(gamma=1.0).fit(X, y)
    assert model.solver_ == "scipy"
    assert classifier_gap(model, gaussian(X, X), 1.0, y) < 1e-3


@pytest.mark.parametrize("sigma", [0.1, 0.5, 3.0, 100.0])
@pytest.mark.parametrize("fraction", [0.01, 0.3])
def test_large_spheres_meet_the_kkt_conditions(sigma, fraction):
    X = normal(3000, 3)
    model = SVDD(fraction, sigma=sigma).fit(X)
    scale = min(model.radius_**2, 1 - model.radius_**2)
    assert sphere_gap(model, gaussian(X, X, sigma), 1 / (3000 * fraction)) < 2e-6 * scale


@pytest.mark.parametrize("C", [0.01, 1.0, 1000.0])
def test_large_classifiers_meet_the_kkt_conditions(C):
    X, y = two_classes(3000)
    assert classifier_gap(SMOClassifier(C, gamma=1.0).fit(X, y), gaussian(X, X), C, y) < 1e-3


@pytest.mark.parametrize("C", [1e8, 1e30])
def test_a_huge_C_is_a_hard_margin(C):
    X, y = two_classes(3000, shift=4.0)
    model = SMOClassifier(C, gamma=1.0).fit(X, y)
    assert classifier_gap(model, gaussian(X, X), C, y) < 1e-3
    assert sphere_gap(SVDD(C=C, sigma=1.0).fit(X, y), gaussian(X, X), C, y) < 1e-6


def test_a_solver_that_cannot_move_ends_with_a_warning(monkeypatch):
    def stand_still(problem, rows, b, g, *limits, **options):
        return b, g, 0

    monkeypatch.setattr("svdd.qp.smo.minimise_block", stand_still)
    with pytest.warns(ConvergenceWarning, match="stalled"):
        SVDD(sigma=1.0, solver="smo").fit(normal(3000, 2))


def test_smo_alone_solves_an_unscaled_linear_problem():
    X, y = load_breast_cancer(return_X_y=True)
    model = SMOClassifier(100.0, kernel="linear", solver="smo").fit(X, y)
    assert classifier_gap(model, X @ X.T, 100.0, 2 * y - 1) < 1e-3


@pytest.mark.parametrize("sigma", [1e9, 1e80])
def test_tol_still_bites_when_sigma_is_huge(sigma):
    X = normal(300, 3)
    plain = SVDD(kernel="linear").fit(X)
    wide = SVDD(sigma=sigma).fit(X)
    assert_allclose(wide.squared_distance(X) * sigma**2 / 2, plain.squared_distance(X), rtol=1e-4)
