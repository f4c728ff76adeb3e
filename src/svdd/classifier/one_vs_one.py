"""Any number of classes, by one two-class machine for each pair, in LIBSVM's layout.

Support vectors are grouped by class. The machine for classes i < j keeps class i's coefficients
in row j - 1 of ``dual_coef_``, and class j's in row i. Its decision is positive for class i,
except that with only two classes it is positive for the second.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from svdd.classifier.two_class import separate
from svdd.inputs.merging import MergedRows
from svdd.kernels import Gram
from svdd.qp import Settings, Solution
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.progress import silent


@dataclass(frozen=True)
class Machines:
    support: Indices
    n_support: Indices
    dual_coef: Floats
    offsets: Floats
    n_iter: Indices
    worst: Solution  # the one with the largest KKT gap


def fit_pairs(
    gram: Gram, merged: MergedRows, bounds: Floats, n_classes: int, tol: float, settings: Settings
) -> Machines:
    """Fit every pair of classes, and gather the support vectors that they share."""
    members = [np.flatnonzero(merged.labels == label) for label in range(n_classes)]
    pairs = list(combinations(range(n_classes), 2))
    report = settings.report
    if n_classes > 2:  # the bar then counts pairs
        settings = replace(settings, report=silent)
    coefficients = np.zeros((n_classes - 1, len(bounds)))
    offsets, n_iter, worst = np.empty(len(pairs)), np.empty(len(pairs), np.intp), None
    for pair, (i, j) in enumerate(pairs):
        rows = np.concatenate([members[i], members[j]])
        is_positive = merged.labels[rows] == (i if n_classes > 2 else j)
        pair_gram = gram.take(rows).cached(settings.cache_size)
        solution = separate(pair_gram, is_positive, bounds[rows], tol, settings)
        split = len(members[i])
        coefficients[j - 1, members[i]] = solution.coefficients[:split]
        coefficients[i, members[j]] = solution.coefficients[split:]
        offsets[pair], n_iter[pair] = solution.offset, solution.n_iter
        if worst is None or not solution.gap <= worst.gap:
            worst = solution
        report((pair + 1) / len(pairs), f"{pair + 1} of {len(pairs)} pairs of classes")
    assert worst is not None

    support, distinct, dual_coef = merged.share_out(coefficients, bounds)
    order = np.argsort(merged.labels[distinct], kind="stable")
    n_support = np.bincount(merged.labels[distinct], minlength=n_classes)
    return Machines(support[order], n_support, dual_coef[:, order], offsets, n_iter, worst)


def sum_by_pair(
    dual_coef: Floats, n_support: Indices, weighted_sums: Callable[[Indices, Floats], Floats]
) -> Floats:
    """Add up ``weighted_sums(support vectors, their coefficients)`` for each machine.

    It is called once for each class, so no kernel value is computed twice.
    """
    if len(n_support) == 2:
        return weighted_sums(np.arange(dual_coef.shape[1]), dual_coef)
    groups = np.split(np.arange(dual_coef.shape[1]), np.cumsum(n_support)[:-1])
    sums = [weighted_sums(group, dual_coef[:, group]) for group in groups]
    return np.array([sums[i][j - 1] + sums[j][i] for i, j in combinations(range(len(sums)), 2)])


def class_scores(decisions: Floats, n_classes: int, with_confidence: bool) -> Floats:
    """Each class's votes, from decisions of shape (n_pairs, n_rows).

    The summed decisions are added after squeezing them into (-1/3, 1/3), to break ties alone.
    """
    votes, confidence = np.zeros((2, n_classes, decisions.shape[1]))
    for decision, (i, j) in zip(decisions, combinations(range(n_classes), 2), strict=True):
        votes[i] += decision > 0
        votes[j] += decision <= 0
        if with_confidence:
            confidence[i] += decision
            confidence[j] -= decision
    return (votes + confidence / (3 * (np.abs(confidence) + 1))).T
