import numpy as np
import pytest
from support import gaussian, kkt_gap, normal

from svdd.kernels import Gram, Kernel
from svdd.qp import Problem, Settings, Status, solve, warm_start
from svdd.qp.greedy import solve_greedily

N_ROWS = 2500


def sphere_problem(X, sigma, outside, tol, seed=0, n_outliers=0):
    """The textbook kernel matrix, and a problem with uneven bounds."""
    bounds = np.random.default_rng(seed).lognormal(size=len(X))
    upper = bounds / (outside * bounds.sum())
    lower = np.zeros(len(X))
    upper[:n_outliers] = 0.0
    lower[:n_outliers] = -0.1
    gram = Gram.of(Kernel("rbf", sigma**-2), X, np.arange(len(X)))
    problem = Problem(gram, np.zeros(len(X)), lower, upper, 1.0, lambda offset: tol * (offset + 1))
    return gaussian(X, X, sigma), problem


def assert_solved(problem, K, solution):
    b = solution.coefficients
    gradient = K @ b - 1
    assert solution.converged
    assert b.sum() == pytest.approx(1, abs=1e-12)
    assert np.all(np.abs(solution.gradient - gradient) <= solution.errors + 1e-14)
    true_gap = kkt_gap(b, gradient, problem.lower, problem.upper)
    assert true_gap - 1e-14 <= solution.outcome.gap <= problem.tolerance(solution.offset)


@pytest.mark.parametrize("seed", range(24))
def test_the_reported_gap_and_errors_are_bounds(seed):
    rng = np.random.default_rng(seed)
    n_features = rng.choice([1, 2, 5, 12, 40])
    X = rng.standard_t(rng.choice([2, 30]), (N_ROWS, n_features))
    X += rng.choice([0, 5, 500]) * rng.integers(3, size=(N_ROWS, 1))
    sigma = rng.choice([0.1, 0.35, 1]) * n_features**0.5
    outside = rng.choice([1e-9, 0.05, 0.8])
    K, problem = sphere_problem(X, sigma, outside, rng.choice([0.1, 0.01]), seed)
    assert_solved(problem, K, solve_greedily(problem, None, None))


@pytest.mark.parametrize("n_features", [2, 8])
def test_labelled_outliers(n_features):
    X = normal(N_ROWS, n_features)
    K, problem = sphere_problem(X, 0.35 * n_features**0.5, 0.05, 0.02, n_outliers=30)
    solution = solve(problem, Settings(stops_early=True))
    assert solution.coefficients.min() < 0
    assert_solved(problem, K, solution)


@pytest.mark.parametrize("tol", [0.04, 0.004, 1e-6])
def test_a_finer_solve_goes_on_from_a_looser_one(tol):
    X = normal(N_ROWS, 5)
    loose = solve_greedily(sphere_problem(X, 0.8, 0.05, 0.1)[1], None, None)
    K, problem = sphere_problem(X, 0.8, 0.05, tol)
    start = warm_start(problem, loose.coefficients, loose.gradient, loose.errors)
    assert_solved(problem, K, solve(problem, Settings(stops_early=True), start))


def test_smo_finishes_what_greedy_steps_cannot(monkeypatch):
    monkeypatch.setattr("svdd.qp.greedy.STEPS_PER_ROW", 0)
    K, problem = sphere_problem(normal(N_ROWS, 5), 0.8, 0.05, 0.02)
    assert solve_greedily(problem, None, None).outcome.status is Status.STALLED
    assert_solved(problem, K, solve(problem, Settings(stops_early=True)))


def test_max_iter_ends_the_search():
    _, problem = sphere_problem(normal(N_ROWS, 5), 0.8, 0.05, 0.02)
    outcome = solve(problem, Settings(max_iter=7, stops_early=True)).outcome
    assert (outcome.status, outcome.n_iter) == (Status.MAX_ITER, 7)
