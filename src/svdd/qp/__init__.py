"""One quadratic programme for every estimator, and the solvers for it."""

from svdd.qp.backends import SOLVERS, Settings, solve
from svdd.qp.dense import check_size
from svdd.qp.problem import Problem, Solution, Status

__all__ = ["SOLVERS", "Problem", "Settings", "Solution", "Status", "check_size", "solve"]
