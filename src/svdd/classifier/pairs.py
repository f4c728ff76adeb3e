"""Solve the soft-margin SVM between each pair of classes.

With signs y = +-1 and p = -y, a free row's gradient is ``sum_j b[j] k(x[j], x) - y``, so the
decision function is that sum less the offset.
"""

import numpy as np

from svdd.classifier.layout import pairs, row_against
from svdd.classifier.small_pairs import SolvedPairs, solve_small_pairs
from svdd.kernels import Gram
from svdd.qp import Outcome, Problem, Settings, Solution, Status, solve
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.progress import Report, progress, silent

FEW_CLASSES, FEW_ROWS = 3, 500  # so little work would not repay compiling the loop over pairs


def solve_pairs(
    gram: Gram, starts: Indices, bounds: Floats, settings: Settings
) -> tuple[SolvedPairs, Outcome]:
    """Every pair's machine, and how the solve with the largest KKT gap ended.

    The rows of ``gram`` are grouped by class, and ``starts`` says where each class begins.
    """
    n_classes = len(starts) - 1
    first, second = pairs(n_classes)
    out, outcomes = SolvedPairs.unsolved(n_classes, len(bounds)), []
    is_large = n_classes > FEW_CLASSES or len(bounds) > FEW_ROWS
    with progress("Fitting", settings.verbose) as report:
        if is_large and n_classes > 2 and settings.solver in ("auto", "smo"):
            solve_small_pairs(gram, starts, bounds, settings, out, report)
        unsolved = np.flatnonzero(np.isnan(out.gaps))
        n_solved = len(first) - len(unsolved)
        if n_solved:
            outcomes.append(Outcome("smo", Status.CONVERGED, float(np.nanmax(out.gaps)), 0))
        for done, pair in enumerate(unsolved, n_solved + 1):
            i, j = first[pair], second[pair]
            own, other = (np.arange(starts[c], starts[c + 1]) for c in (i, j))
            rows = np.concatenate([own, other])
            is_positive = (rows < starts[j]) != (n_classes == 2)
            pair_report = report if n_classes == 2 else silent  # otherwise the bar counts pairs
            solution = _separate(gram.take(rows), is_positive, bounds[rows], settings, pair_report)
            out.coefficients[row_against(i, j), own] = solution.coefficients[: len(own)]
            out.coefficients[row_against(j, i), other] = solution.coefficients[len(own) :]
            out.offsets[pair], out.n_iter[pair] = solution.offset, solution.outcome.n_iter
            outcomes.append(solution.outcome)
            report(done / len(first), f"{done} of {len(first)} pairs of classes")
    return out, outcomes[np.argmax([outcome.gap for outcome in outcomes])]


def _separate(
    gram: Gram, is_positive: Mask, bounds: Floats, settings: Settings, report: Report
) -> Solution:
    """Find the coefficients, each of its row's sign and at most its bound in size."""
    lower, upper = np.where(is_positive, 0.0, -bounds), np.where(is_positive, bounds, 0.0)
    linear, gram = np.where(is_positive, -1.0, 1.0), gram.cached(settings.cache_size)
    problem = Problem(gram, linear, lower, upper, 0.0, lambda offset: settings.tol)
    return solve(problem, settings, report=report)
