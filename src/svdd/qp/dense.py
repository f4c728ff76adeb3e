"""General-purpose solvers on the whole kernel matrix: cvxopt, and scipy's SLSQP.

Both stop near the optimum with many coefficients that are almost, but not quite, at a bound.
Their answers are snapped and polished here, and then checked like any other.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize

from svdd.qp.block import minimise_block
from svdd.qp.kkt import NEGLIGIBLE, kkt_interval
from svdd.qp.problem import Problem, Solution, conclude
from svdd.runtime.arrays import Floats

MAX_ROWS = {"cvxopt": 3000, "scipy": 600}  # their time grows with the cube of the rows
NEAR_BOUND = 1e-6  # how close to a bound these solvers stop, relative to the largest coefficient
POLISHING_STEPS = 20  # pair steps for each row, beyond a thousand


class BackendError(Exception):
    """A dense backend is missing or gave no answer."""


class DenseProblem(NamedTuple):
    """A `Problem` whose whole matrix is in memory."""

    K: Floats
    linear: Floats
    lower: Floats
    upper: Floats
    total: float


def check_size(n_rows: int, solver: str) -> None:
    """Refuse a problem that is too large for the chosen solver."""
    if n_rows > MAX_ROWS.get(solver, n_rows):
        raise ValueError(
            f"The {solver} solver holds the whole kernel matrix and takes at most "
            f"{MAX_ROWS[solver]} distinct rows, but got {n_rows}. Use solver='smo'."
        )


def solve_dense(problem: Problem, backend: str) -> Solution:
    """Solve with one backend, and judge its answer."""
    check_size(len(problem), backend)
    scaled, unit = _scaled(problem)
    scaled_b, n_iter = BACKENDS[backend](scaled)
    if not np.isfinite(scaled_b).all():
        raise BackendError(f"{backend} returned coefficients that are not finite")
    b = _polish(problem, problem.feasible(scaled_b * unit))
    return conclude(problem, b, problem.gradient(b), n_iter, backend)


def _scaled(problem: Problem) -> tuple[DenseProblem, float]:
    """The problem with kernel values and coefficients near 1, and the coefficients' unit."""
    rows = np.arange(len(problem))
    K = problem.gram.block(rows, rows)
    # Centring changes nothing while the sum is fixed, and makes a shifted kernel semidefinite.
    means = K.mean(axis=0)
    K = K - means - means[:, None] + means.mean()
    linear = problem.linear + problem.total * means
    linear = linear - linear.mean()

    curvature = K.diagonal().mean() or 1.0
    steepest = np.abs(linear).max()
    # A sphere's coefficients are on the scale of their sum, and a margin's on that of one step.
    unit = problem.total or min(steepest / curvature, problem.upper.max())
    gradient_unit = max(curvature * unit, steepest)
    scaled = DenseProblem(
        K * (unit / gradient_unit),
        linear / gradient_unit,
        problem.lower / unit,
        problem.upper / unit,
        problem.total / unit,
    )
    return scaled, unit


def _cvxopt(problem: DenseProblem) -> tuple[Floats, int]:
    try:
        from cvxopt import matrix, solvers, spmatrix  # GPL, so optional and imported on use
    except ImportError as error:
        raise BackendError("cvxopt is not installed (the extra 'cvxopt' brings it)") from error
    n = len(problem.linear)
    # The bounds, as G b <= limits.
    limits = np.concatenate([problem.upper, -problem.lower])
    finite = np.flatnonzero(limits < 1e10)  # one further off only unbalances the iterations
    signs = np.where(finite < n, 1.0, -1.0)
    G = spmatrix(signs.tolist(), range(len(finite)), (finite % n).tolist(), (len(finite), n))
    options = {"show_progress": False, "abstol": 1e-13, "reltol": 1e-12, "feastol": 1e-10}
    try:
        result = solvers.qp(
            matrix(problem.K),
            matrix(problem.linear),
            G,
            matrix(limits[finite]),
            matrix(np.ones((1, n))),
            matrix(float(problem.total)),
            options=options,
        )
    except (ValueError, ArithmeticError) as error:
        raise BackendError(f"cvxopt failed with {error!r}") from error
    return np.array(result["x"], dtype=np.float64).ravel(), result.get("iterations", 0)


def _slsqp(problem: DenseProblem) -> tuple[Floats, int]:
    K, linear, lower, upper, total = problem
    capacity = np.minimum(upper, 1.0)
    start = capacity * (total / capacity.sum())

    def objective_and_gradient(b: Floats) -> tuple[float, Floats]:
        sums = K @ b
        return float(b @ (sums / 2 + linear)), sums + linear

    result = optimize.minimize(
        objective_and_gradient,
        start,
        jac=True,
        method="SLSQP",
        bounds=optimize.Bounds(lower, upper),
        constraints=optimize.LinearConstraint(np.ones((1, len(K))), total, total),
        options={"ftol": 1e-15, "maxiter": 1000},
    )
    return result.x, result.nit


BACKENDS: dict[str, Callable[[DenseProblem], tuple[Floats, int]]] = {
    "cvxopt": _cvxopt,
    "scipy": _slsqp,
}


def _polish(problem: Problem, b: Floats) -> Floats:
    """Put the rows that lie next to a bound on it, and repair what that disturbs."""
    lower = problem.lower
    upper = problem.upper
    near = NEAR_BOUND * np.abs(b).max()
    nearer_bound = np.where(b - lower <= upper - b, lower, upper)
    b = problem.feasible(np.where(np.abs(b - nearer_bound) <= near, nearer_bound, b))
    g = problem.gradient(b)
    top, bottom = kkt_interval(b, g, lower, upper)
    # A gap of a tenth of the gradient's range is no rounding error. The check will refuse it.
    if top - bottom > 0.1 * np.ptp(g) + 0.01 * abs(top + bottom):
        return b
    target_gap = NEGLIGIBLE * problem.tolerance((top + bottom) / 2)
    max_steps = POLISHING_STEPS * len(b) + 1000
    b, _, _ = minimise_block(problem, np.arange(len(b)), b, g, target_gap, max_steps)
    return b
