"""Choose a solver, and fall back to the next where one fails."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from svdd.qp.dense import MAX_ROWS, BackendError, solve_dense
from svdd.qp.greedy import solve_greedily
from svdd.qp.problem import Problem, Solution, Start, Status
from svdd.qp.smo import smo
from svdd.qp.start import choose_start, warm_start
from svdd.runtime.messages import warn
from svdd.runtime.progress import Report, silent

SOLVERS = ("auto", "smo", "cvxopt", "scipy")
# The sizes that a dense backend finishes within seconds, when nobody asked for it.
RESCUE_ROWS = {"cvxopt": MAX_ROWS["cvxopt"], "scipy": 200}


@dataclass(frozen=True)
class Settings:
    """The user's choices. Whoever poses the problems applies `tol`, the cache and `verbose`."""

    solver: str = "auto"
    max_iter: int | None = None
    tol: float = 1e-6
    cache_size: float = 200  # megabytes
    verbose: bool = False
    stops_early: bool = False  # for a sphere whose `tol` is loose enough for greedy steps


def solve(
    problem: Problem, settings: Settings, start: Start | None = None, report: Report = silent
) -> Solution:
    """Solve ``problem``. Only SMO uses a ``start``, and it chooses its own if given none."""
    if settings.solver == "scipy":
        return solve_dense(problem, "scipy")
    if settings.solver == "cvxopt":
        return _cvxopt_or_scipy(problem)
    if settings.stops_early:
        return _solve_loosely(problem, settings, start, report)
    solution = smo(problem, start or choose_start(problem), settings.max_iter, report)
    if settings.solver == "auto":
        return _rescue(problem, solution)
    return solution


def _solve_loosely(
    problem: Problem, settings: Settings, start: Start | None, report: Report
) -> Solution:
    """Take greedy steps if they suit the problem. SMO does whatever they leave undone."""
    by_smo = replace(settings, stops_early=False)
    first = solve_greedily(problem, start, settings.max_iter, report)
    if first is None:
        return solve(problem, by_smo, start, report)
    if first.outcome.status is not Status.STALLED:
        return first
    second = solve(problem, by_smo, warm_start(problem, first.coefficients, first.gradient), report)
    n_iter = first.outcome.n_iter + second.outcome.n_iter
    return replace(second, outcome=second.outcome._replace(n_iter=n_iter))


def _rescue(problem: Problem, solution: Solution) -> Solution:
    """Give a small problem on which SMO stalled to the dense backends, one after the other."""
    for backend, max_rows in RESCUE_ROWS.items():
        if solution.outcome.status is Status.STALLED and len(problem) <= max_rows:
            with suppress(BackendError):
                solution = _best(problem, [solution, solve_dense(problem, backend)])
    return solution


def _best(problem: Problem, attempts: list[Solution]) -> Solution:
    """One that converged, or else the one with the lowest objective."""

    def rank(solution: Solution) -> tuple[bool, float]:
        objective = np.sum(solution.coefficients * (solution.gradient + problem.linear)) / 2
        return not solution.converged, float(objective)

    return min(attempts, key=rank)


def _cvxopt_or_scipy(problem: Problem) -> Solution:
    """Solve with cvxopt, or warn and turn to scipy if cvxopt is missing or does not converge."""
    attempts = []
    try:
        solution = solve_dense(problem, "cvxopt")
    except BackendError as error:
        cause = str(error)
    else:
        if solution.converged or len(problem) > MAX_ROWS["scipy"]:
            return solution
        attempts.append(solution)
        cause = f"cvxopt stopped at a KKT gap of {solution.outcome.gap:.1e}"
    warn(f"{cause}, so scipy's SLSQP takes over. solver='smo' needs neither, and is faster.")
    attempts.append(solve_dense(problem, "scipy"))
    return _best(problem, attempts)
