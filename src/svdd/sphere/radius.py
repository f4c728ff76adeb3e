"""Where a solved sphere's boundary goes, and how labelled outliers are kept beyond it.

A *rule* reads the solved sphere, and returns a `Boundary`. If that lies beyond the solver's own,
the outliers that the solver held on its sphere would be inside. So they get a clearance of that
difference and a margin, and the problem is solved again.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svdd.inputs.sampling import cut, near_cut, systematic_sample, weighted_quantile
from svdd.qp import Settings
from svdd.runtime.progress import Report
from svdd.sphere.fitting import MAX_SOLVES, Costs, Guess, SolvedSphere, TrainingSet, solve_sphere
from svdd.sphere.model import FAINTEST_LEVEL

# With few columns, a tuned sigma leaves the inside of the sphere flat, and ripples in it would
# reject the densest rows. Both figures are shares of how far the level could move at most.
FLAT_DEPTH, RIPPLE_MARGIN = 0.25, 0.015
N_DEPTH_ROWS = 1000
# Of the tolerance: the least clearance, and the gap that is then allowed. They add up to under 1.
LEAST_CLEARANCE, CLEARED_GAP = 0.4, 0.15
# Far rows have a kernel sum of 0, so a level below that would accept them all. Targets that
# outliers push to a negative sum may therefore take only this part of the rejections.
CROWDED = 0.5
RELENTING = 0.5  # what is left of the outliers' largest coefficient, where they push out more
SLIM_MARGIN = 0.05  # with contamination, the boundary lies far beyond the solver's


class Boundary(NamedTuple):
    threshold: float  # the height below which a row lies outside
    log_level: float | None = None  # for novelties: the logarithm of the kernel sum there
    margin: float = 1.0  # for the outliers, as a share of its distance from the solver's sphere
    is_crowded: bool = False  # whether the outliers must give way


type Rule = Callable[[SolvedSphere], Boundary]


def solve_to_boundary(
    rows: TrainingSet,
    costs: Costs,
    rule: Rule,
    settings: Settings,
    guess: Guess | None,
    report: Report,
) -> tuple[SolvedSphere, Boundary]:
    """Solve until every outlier that is below its bound lies beyond the rule's boundary."""
    sphere = solve_sphere(rows, costs, settings, guess, report)
    boundary = rule(sphere)
    if not rows.is_outlier.any():
        return sphere, boundary
    tighter = replace(settings, tol=CLEARED_GAP * settings.tol)
    least = LEAST_CLEARANCE * sphere.problem.tolerance(sphere.solution.offset)
    for turn in range(2 * MAX_SOLVES):
        solution, costs = sphere.solution, sphere.costs
        beyond = max(sphere.threshold - boundary.threshold, 0.0)
        is_held = rows.is_outlier & (solution.coefficients > sphere.problem.lower)
        highest = sphere.exact_heights(np.flatnonzero(is_held)).max(initial=-np.inf)
        # The first time, the margin is due even to outliers that are outside already.
        due = least / 10 if costs.clearance else boundary.margin * beyond + least
        if boundary.is_crowded:
            largest = np.max(-solution.coefficients / rows.weights)
            costs = costs._replace(outlier=RELENTING * largest)
        elif highest >= boundary.threshold - due and solution.converged:
            margin = min(boundary.margin * 2**turn, 1.0)
            clearance = (1 + margin) * max(beyond, costs.clearance)
            costs = costs._replace(clearance=max(clearance, least))
        else:
            break
        sphere = solve_sphere(rows, costs, tighter, sphere.guess, report).after(sphere)
        boundary = rule(sphere)
    return sphere, boundary


def as_solved(sphere: SolvedSphere) -> Boundary:
    return Boundary(sphere.threshold)


def clear_of_ripples(sphere: SolvedSphere) -> Boundary:
    rows = sphere.rows
    sample, weights = systematic_sample(rows.weights * ~rows.is_outlier, N_DEPTH_ROWS)
    depth = weighted_quantile(sphere.exact_heights(sample), weights, 0.5) - sphere.threshold
    room = min(rows.gram.kernel.headroom(sphere.threshold))
    return Boundary(sphere.threshold - ripple_margin(room, depth))


def ripple_margin(room: float, median_depth: float) -> float:
    """How far to lower the kernel sum on the sphere, if the median target's is hardly above it."""
    return RIPPLE_MARGIN * room if median_depth < FLAT_DEPTH * room else 0.0


def rejecting(share: float, sphere: SolvedSphere) -> Boundary:
    """Halfway between the farthest targets that hold at most this share, and the next one."""
    targets = np.flatnonzero(~sphere.rows.is_outlier)
    heights, weights = sphere.heights[targets], sphere.rows.weights[targets]
    unsure = near_cut(share, heights, sphere.solution.errors[targets] + sphere.wear, weights)
    heights[unsure] = sphere.exact_heights(targets[unsure])
    outside, inside = cut(share, heights, weights)
    # Rows that tie with the first one inside must stay inside, however their sums round.
    least = heights[inside] - sphere.rounding(targets[[inside]])[0]
    far = -1.0 if sphere.rows.gram.kernel.radial else -np.inf  # the height of rows that are far out
    threshold = float(min((max(heights[outside], far) + heights[inside]) / 2, least))
    is_negative = heights < far - sphere.solution.errors[targets] - FAINTEST_LEVEL
    is_crowded = weights[is_negative].sum() > CROWDED * share * weights.sum()
    return Boundary(threshold, None, SLIM_MARGIN, bool(is_crowded))
