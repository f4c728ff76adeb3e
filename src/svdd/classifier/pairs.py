"""Solve the soft-margin SVM between each pair of classes.

With signs y = +-1 and p = -y, a free row's gradient is ``sum_j b[j] k(x[j], x) - y``, so the
decision function is that sum less the offset.
"""

from typing import NamedTuple

import numpy as np

from svdd.classifier.layout import pairs, row_against
from svdd.kernels import Gram
from svdd.qp import Outcome, Problem, Settings, Solution, solve
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.progress import Report, progress, silent


class SolvedPairs(NamedTuple):
    coefficients: Floats  # in the layout's rows, with a column for every training row
    offsets: Floats
    n_iter: Indices
    worst: Outcome  # of the pair with the largest KKT gap


def solve_pairs(gram: Gram, starts: Indices, bounds: Floats, settings: Settings) -> SolvedPairs:
    """The rows of ``gram`` are grouped by class, and ``starts`` says where each class begins."""
    n_classes = len(starts) - 1
    first, second = pairs(n_classes)
    coefficients = np.zeros((n_classes - 1, len(bounds)))
    offsets, n_iter, outcomes = np.empty(len(first)), np.empty(len(first), np.intp), []
    with progress("Fitting", settings.verbose) as report:
        for pair, (i, j) in enumerate(zip(first, second, strict=True)):
            own, other = (np.arange(starts[c], starts[c + 1]) for c in (i, j))
            rows = np.concatenate([own, other])
            is_positive = (rows < starts[j]) != (n_classes == 2)
            pair_report = report if n_classes == 2 else silent  # otherwise the bar counts pairs
            solution = _separate(gram.take(rows), is_positive, bounds[rows], settings, pair_report)
            coefficients[row_against(i, j), own] = solution.coefficients[: len(own)]
            coefficients[row_against(j, i), other] = solution.coefficients[len(own) :]
            offsets[pair], n_iter[pair] = solution.offset, solution.outcome.n_iter
            outcomes.append(solution.outcome)
            report((pair + 1) / len(first), f"{pair + 1} of {len(first)} pairs of classes")
    worst = outcomes[np.argmax([outcome.gap for outcome in outcomes])]
    return SolvedPairs(coefficients, offsets, n_iter, worst)


def _separate(
    gram: Gram, is_positive: Mask, bounds: Floats, settings: Settings, report: Report
) -> Solution:
    """Find the coefficients, each of its row's sign and at most its bound in size."""
    lower, upper = np.where(is_positive, 0.0, -bounds), np.where(is_positive, bounds, 0.0)
    linear, gram = np.where(is_positive, -1.0, 1.0), gram.cached(settings.cache_size)
    problem = Problem(gram, linear, lower, upper, 0.0, lambda offset: settings.tol)
    return solve(problem, settings, report=report)
