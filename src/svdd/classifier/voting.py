"""Compiled loops from kernel values to the pairs' decisions, and from those to a class."""

from typing import NamedTuple

import numpy as np

from svdd.classifier.layout import pair_number, row_against
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.jit import compiled, reduction, subroutine

TILE_ROWS = 4


class Machines(NamedTuple):
    coefficients: Floats  # with no rows if the values are already each pair's sum
    starts: Indices  # where each class's support vectors begin, and where the last ends
    offsets: Floats


@reduction
def _class_sum(values: Floats, row: int, machines: Machines, own: int, other: int) -> float:
    total, line = 0.0, np.uintp(row_against(own, other))
    for s in range(np.uintp(machines.starts[own]), np.uintp(machines.starts[own + 1])):
        total += machines.coefficients[line, s] * values[np.uintp(row), s]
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
def decide(values: Floats, machines: Machines, out: Floats) -> None:
    """Every pair's decision, for a few rows at a time, which then stay in the processor's cache."""
    n_classes = len(machines.starts) - 1
    for first in range(0, len(out), TILE_ROWS):
        for i in range(n_classes):
            for j in range(i + 1, n_classes):
                pair = pair_number(i, j, n_classes)
                for row in range(first, min(first + TILE_ROWS, len(out))):
                    out[row, pair] = _decision(values, row, machines, i, j)


@compiled
def tally(decisions: Floats, scores: Floats) -> None:
    """Each class's votes, plus its summed decisions squeezed into (-1/3, 1/3) to break ties."""
    n_classes = scores.shape[1]
    sums = np.empty(n_classes)
    for row in range(len(decisions)):
        for i in range(n_classes):
            scores[row, i] = sums[i] = 0.0
        for i in range(n_classes):
            for j in range(i + 1, n_classes):
                decision = decisions[row, pair_number(i, j, n_classes)]
                scores[row, i if decision > 0 else j] += 1.0
                sums[i] += decision
                sums[j] -= decision
        for i in range(n_classes):
            scores[row, i] += sums[i] / (3 * (abs(sums[i]) + 1))


@compiled
def elect(values: Floats, machines: Machines, winners: Indices, closest: Floats) -> None:
    """The first class with the most votes, and the decision nearest zero that this rests on.

    The class with the fewest losses so far plays on. Once it has met every other, none can beat
    it, so a row usually takes about two decisions for each class, not one for each pair.
    """
    n_classes = len(machines.starts) - 1
    losses, next_opponent = np.empty(n_classes, np.intp), np.empty(n_classes, np.intp)
    for row in range(len(values)):
        for i in range(n_classes):
            losses[i] = next_opponent[i] = 0
        leader, closest[row] = 0, np.inf
        while next_opponent[leader] < n_classes:
            other = next_opponent[leader]
            next_opponent[leader] += 1
            if other == leader or next_opponent[other] > leader:  # they have met
                continue
            i, j = min(leader, other), max(leader, other)
            decision = _decision(values, row, machines, i, j)
            closest[row] = min(closest[row], abs(decision)) if np.isfinite(decision) else np.nan
            loser = j if decision > 0 else i
            losses[loser] += 1
            if not np.isfinite(decision):
                break
            if loser == leader:
                leader = 0
                for i in range(n_classes):
                    leader = i if losses[i] < losses[leader] else leader
        winners[row] = leader
