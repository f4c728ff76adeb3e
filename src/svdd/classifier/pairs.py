"""Solve the soft-margin SVM between each pair of classes.

With signs y = +-1 and p = -y, a free row's gradient is ``sum_j b[j] k(x[j], x) - y``, so the
decision function is that sum less the offset.
"""

import numpy as np

from svdd.classifier.layout import pairs, row_against
from svdd.classifier.small_pairs import SolvedPairs, solve_small_pairs
from svdd.kernels import Gram
from svdd.qp import Outcome, Problem, Settings, Solution, Status, solve
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.progress import Report, progress, silent

FEW_ROWS = 500  # three classes with so few rows would not repay compiling the loop over pairs


def solve_pairs(
    gram: Gram, starts: Indices, bounds: Floats, settings: Settings
) -> tuple[SolvedPairs, Outcome]:
    """Every pair's machine, and how the solve with the largest KKT gap ended.

    The rows of ``gram`` are grouped by class, and ``starts`` says where each class begins.
    """
    n_classes = len(starts) - 1
    n_rows = len(bounds)
    first, second = pairs(n_classes)
    n_pairs = len(first)
    solved = SolvedPairs.unsolved(n_classes, n_rows)
    outcomes = []
    with progress("Fitting", settings.verbose) as report:
        has_many_pairs = n_classes > 3 or (n_classes == 3 and n_rows > FEW_ROWS)
        if has_many_pairs and settings.solver in ("auto", "smo"):
            solve_small_pairs(gram, starts, bounds, settings, solved, report)
        unsolved = np.flatnonzero(np.isnan(solved.gaps))
        n_solved = n_pairs - len(unsolved)
        if n_solved:
            outcomes.append(Outcome("smo", Status.CONVERGED, float(np.nanmax(solved.gaps)), 0))

        # The bar follows the solver if there is one pair, and otherwise counts the pairs.
        solver_report = report if n_pairs == 1 else silent
        for pair in unsolved:
            i = first[pair]
            j = second[pair]
            rows_i = np.arange(starts[i], starts[i + 1])
            rows_j = np.arange(starts[j], starts[j + 1])
            rows = np.concatenate([rows_i, rows_j])
            signs = np.repeat([1.0, -1.0], [len(rows_i), len(rows_j)])
            if n_classes == 2:  # see `layout`
                signs = -signs
            solution = _separate(gram.take(rows), signs, bounds[rows], settings, solver_report)

            solved.coefficients[row_against(i, j), rows_i] = solution.coefficients[: len(rows_i)]
            solved.coefficients[row_against(j, i), rows_j] = solution.coefficients[len(rows_i) :]
            solved.offsets[pair] = solution.offset
            solved.n_iter[pair] = solution.outcome.n_iter
            outcomes.append(solution.outcome)
            n_solved += 1
            report(n_solved / n_pairs, f"{n_solved} of {n_pairs} pairs of classes")
    worst = np.argmax([outcome.gap for outcome in outcomes])  # unlike max, it never skips a NaN
    return solved, outcomes[worst]


def _separate(
    gram: Gram, signs: Floats, bounds: Floats, settings: Settings, report: Report
) -> Solution:
    """Find coefficients that sum to 0, each of its row's sign and at most its bound in size."""
    lower = np.where(signs > 0, 0.0, -bounds)
    upper = np.where(signs > 0, bounds, 0.0)
    gram = gram.cached(settings.cache_size)
    problem = Problem(gram, -signs, lower, upper, 0.0, lambda offset: settings.tol)
    return solve(problem, settings, report=report)
