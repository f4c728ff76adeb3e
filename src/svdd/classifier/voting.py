"""Compiled loops from kernel values to the pairs' decisions, and from those to a class.

The decision between classes i < j is ``sum_s coefficient[s] * k(x, vector[s]) - offset``, over the
support vectors of both. Class i gets the pair's vote if that is positive, and class j otherwise.
"""

from typing import NamedTuple

import numpy as np

from svdd.classifier.layout import pair_number, row_against
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.jit import compiled, reduction, subroutine

TILE_ROWS = 4  # so few rows stay in the processor's cache while every pair reads them


class Machines(NamedTuple):
    """The pairs' machines, in the order of `layout`."""

    coefficients: Floats  # with no rows if the values are already each pair's sum
    starts: Indices  # where each class's support vectors begin, and where the last ends
    offsets: Floats


@reduction
def _class_sum(values: Floats, row: int, machines: Machines, own: int, other: int) -> float:
    """What the support vectors of class ``own`` add to its decision against ``other``."""
    # Unsigned indices need no check for a minus sign, so the loop vectorises.
    coefficient_row = np.uintp(row_against(own, other))
    total = 0.0
    for vector in range(np.uintp(machines.starts[own]), np.uintp(machines.starts[own + 1])):
        total += machines.coefficients[coefficient_row, vector] * values[np.uintp(row), vector]
    return total


@subroutine
def _decision(values: Floats, row: int, machines: Machines, i: int, j: int) -> float:
    """Positive for class ``i`` against a later class ``j``."""
    pair = pair_number(i, j, len(machines.starts) - 1)
    if len(machines.coefficients) == 0:
        return values[row, pair] - machines.offsets[pair]
    total = _class_sum(values, row, machines, i, j) + _class_sum(values, row, machines, j, i)
    return total - machines.offsets[pair]


@compiled
def decide(values: Floats, machines: Machines, decisions: Floats) -> None:
    """Fill in every pair's decision for each row of kernel values."""
    n_classes = len(machines.starts) - 1
    n_rows = len(decisions)
    for first_row in range(0, n_rows, TILE_ROWS):
        for i in range(n_classes):
            for j in range(i + 1, n_classes):
                pair = pair_number(i, j, n_classes)
                for row in range(first_row, min(first_row + TILE_ROWS, n_rows)):
                    decisions[row, pair] = _decision(values, row, machines, i, j)


@compiled
def tally(decisions: Floats, scores: Floats) -> None:
    """Fill in each class's votes, plus its summed decisions squeezed into (-1/3, 1/3).

    That is scikit-learn's rule. The sums break ties, but can never outweigh a vote.
    """
    n_classes = scores.shape[1]
    sums = np.empty(n_classes)
    for row in range(len(decisions)):
        for i in range(n_classes):
            scores[row, i] = 0.0
            sums[i] = 0.0
        for i in range(n_classes):
            for j in range(i + 1, n_classes):
                decision = decisions[row, pair_number(i, j, n_classes)]
                winner = i if decision > 0 else j
                scores[row, winner] += 1.0
                sums[i] += decision
                sums[j] -= decision
        for i in range(n_classes):
            scores[row, i] += sums[i] / (3 * (abs(sums[i]) + 1))


@compiled
def elect(values: Floats, machines: Machines, winners: Indices, margins: Floats) -> None:
    """Fill in the first class with the most votes, and the size of the closest decision used.

    The *leader*, the first class with the fewest losses so far, meets the others in order. Once it
    has met them all, none can beat it. So a row usually takes about two decisions for each class,
    not one for each pair. The margin is NaN if a decision is not finite.
    """
    n_classes = len(machines.starts) - 1
    losses = np.empty(n_classes, np.intp)
    next_opponent = np.empty(n_classes, np.intp)
    for row in range(len(values)):
        for i in range(n_classes):
            losses[i] = 0
            next_opponent[i] = 0
        leader = 0
        margin = np.inf
        while next_opponent[leader] < n_classes:
            opponent = next_opponent[leader]
            next_opponent[leader] += 1
            have_met = next_opponent[opponent] > leader  # while the opponent was leading
            if opponent == leader or have_met:
                continue

            i = min(leader, opponent)
            j = max(leader, opponent)
            decision = _decision(values, row, machines, i, j)
            if not np.isfinite(decision):
                margin = np.nan
                break
            margin = min(margin, abs(decision))
            loser = j if decision > 0 else i
            losses[loser] += 1
            if loser == leader:
                leader = 0
                for i in range(n_classes):
                    if losses[i] < losses[leader]:
                        leader = i
        winners[row] = leader
        margins[row] = margin
