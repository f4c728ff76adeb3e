"""Choose a solver, and fall back to the next where one fails."""

import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from svdd.qp.dense import MAX_ROWS, BackendError, solve_dense
from svdd.qp.problem import Problem, Solution, Status
from svdd.qp.smo import Start, smo
from svdd.qp.start import choose_start
from svdd.runtime.arrays import Floats
from svdd.runtime.progress import Report, silent

SOLVERS = ("auto", "smo", "cvxopt", "scipy")
# The sizes that a dense backend finishes within seconds, when nobody asked for it.
RESCUE_ROWS = {"cvxopt": MAX_ROWS["cvxopt"], "scipy": 200}


@dataclass(frozen=True)
class Settings:
    solver: str = "auto"
    max_iter: int | None = None
    cache_size: float = 0  # megabytes, for whoever poses the problems to spend
    report: Report = silent


def solve(problem: Problem, settings: Settings, guess: Floats | None = None) -> Solution:
    """Solve ``problem``. SMO starts from ``guess``, the solution of a similar one, if given."""
    if settings.solver == "scipy":
        return solve_dense(problem, "scipy")
    if settings.solver == "cvxopt":
        return _cvxopt_or_scipy(problem)
    if guess is None:
        start = choose_start(problem)
    else:
        start = Start(problem.feasible(guess), np.arange(len(problem)))
    solution = smo(problem, start, settings.max_iter, settings.report)
    if settings.solver == "auto":
        for backend, max_rows in RESCUE_ROWS.items():
            if solution.status is Status.STALLED and len(problem) <= max_rows:
                with suppress(BackendError):
                    solution = _best(problem, [solution, solve_dense(problem, backend)])
    return solution


def _best(problem: Problem, attempts: list[Solution]) -> Solution:
    """One that converged, or else the one with the lowest objective."""

    def rank(solution: Solution) -> tuple[bool, float]:
        objective = np.sum(solution.coefficients * (solution.gradient + problem.linear)) / 2
        return solution.status is not Status.CONVERGED, float(objective)

    return min(attempts, key=rank)


def _cvxopt_or_scipy(problem: Problem) -> Solution:
    attempts = []
    try:
        attempts.append(solve_dense(problem, "cvxopt"))
        if attempts[0].status is Status.CONVERGED or len(problem) > MAX_ROWS["scipy"]:
            return attempts[0]
        cause = f"cvxopt stopped at a KKT gap of {attempts[0].gap:.1e}"
    except BackendError as error:
        cause = str(error)
    warnings.warn(
        f"{cause}, so scipy's SLSQP takes over. solver='smo' needs neither, and is faster.",
        UserWarning,
        stacklevel=2,
    )
    attempts.append(solve_dense(problem, "scipy"))
    return _best(problem, attempts)
