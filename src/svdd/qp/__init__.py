"""One quadratic programme for every estimator, and the solvers for it."""

from svdd.qp.backends import SOLVERS, Settings, solve
from svdd.qp.dense import check_size
from svdd.qp.problem import Outcome, Problem, Solution, Start, Status
from svdd.qp.start import warm_start

__all__ = [
    "SOLVERS",
    "Outcome",
    "Problem",
    "Settings",
    "Solution",
    "Start",
    "Status",
    "check_size",
    "solve",
    "warm_start",
]
