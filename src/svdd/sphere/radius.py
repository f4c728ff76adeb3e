"""Where a solved sphere's boundary goes, and the further solves that a boundary can call for.

A *rule* reads the solved sphere, and returns a `Boundary`. If that lies beyond the solver's own,
the outliers that the solver held on its sphere would be inside. So they get a clearance of that
difference and a margin, and the problem is solved again.

An outlier among the targets takes its neighbours out with it. If the boundary is *crowded* with
such targets, the outliers give way: first they lose most of their margin, and then their bound.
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
from svdd.sphere.stopping import finer_settings


class Boundary(NamedTuple):
    """The edge of the region that a model accepts."""

    threshold: float  # the gradient below which a row lies outside
    log_level: float | None = None  # for novelties: the logarithm of the kernel sum there
    margin: float = 1.0  # for the outliers, as a share of its distance from the solver's sphere
    is_crowded: bool = False  # whether the outliers must give way
    is_flat: bool = False  # whether too few targets lie outside the solver's sphere to set it


type Rule = Callable[[SolvedSphere], Boundary]


def solve_to_boundary(
    rows: TrainingSet,
    costs: Costs,
    rule: Rule,
    settings: Settings,
    guess: Guess | None,
    report: Report,
) -> tuple[SolvedSphere, Boundary]:
    """Solve until the rule can set its boundary, and the labelled outliers lie beyond it."""
    sphere = solve_sphere(rows, costs, settings, guess, report)
    boundary = rule(sphere)
    while True:
        softer = _softened(sphere.costs) if boundary.is_flat else None
        finer = finer_settings(settings, sphere, boundary.log_level)
        if softer is not None:
            sphere = solve_sphere(rows, softer, settings, None, report).after(sphere)
        elif finer is not None:
            settings = finer
            so_far = sphere.guess._replace(errors=sphere.solution.errors)
            sphere = solve_sphere(rows, sphere.costs, settings, so_far, report).after(sphere)
        else:
            break
        boundary = rule(sphere)
    if rows.is_outlier.any():
        return _clear_outliers(sphere, boundary, rule, settings, report)
    return sphere, boundary


# Each further solve lets this many times more targets out. All of them would leave no sphere.
SOFTENING = 4
MOST_OUTSIDE = 0.8


def _softened(costs: Costs) -> Costs | None:
    """Lower bounds, which let more targets out; or None if they are the user's, or low already.

    The kernel sum is the same all over the inside of a flat sphere, so it can rank only the rows
    outside.
    """
    if not costs.promise or costs.promise >= MOST_OUTSIDE:
        return None
    promise = min(SOFTENING * costs.promise, MOST_OUTSIDE)
    return costs._replace(target=costs.target * costs.promise / promise, promise=promise)


# As shares of the tolerance: the least clearance, and the KKT gap that is then allowed. They add
# up to under 1, so the result still solves the textbook problem.
LEAST_CLEARANCE = 0.4
CLEARED_GAP = 0.15
# Where the boundary lies far beyond the solver's, a full margin digs deep holes among the targets.
SLIM_MARGIN = 0.05


def _clear_outliers(
    first_sphere: SolvedSphere,
    first_boundary: Boundary,
    rule: Rule,
    settings: Settings,
    report: Report,
) -> tuple[SolvedSphere, Boundary]:
    """Solve again until every outlier that is below its bound lies beyond the boundary."""
    sphere = first_sphere
    boundary = first_boundary
    rows = sphere.rows
    tighter = settings
    if not settings.stops_early:
        tighter = replace(settings, tol=CLEARED_GAP * settings.tol)
    least_clearance = LEAST_CLEARANCE * sphere.tolerance
    for turn in range(2 * MAX_SOLVES):
        if boundary.is_crowded and first_boundary.margin > SLIM_MARGIN:
            slim = first_boundary._replace(margin=SLIM_MARGIN)
            return _clear_outliers(first_sphere, slim, rule, settings, report)

        costs = sphere.costs
        beyond = max(sphere.threshold - boundary.threshold, 0.0)
        if costs.clearance:
            required_gap = least_clearance / 10
        else:  # the first time, the margin is due even to outliers that are outside already
            required_gap = first_boundary.margin * beyond + least_clearance
        is_too_close = _innermost_outlier(sphere) >= boundary.threshold - required_gap

        if boundary.is_crowded:
            largest = np.max(-sphere.coefficients / rows.weights)
            costs = costs._replace(outlier=largest / 2)
        elif is_too_close and sphere.solution.converged:
            margin = min(first_boundary.margin * 2**turn, 1.0)
            clearance = (1 + margin) * max(beyond, costs.clearance)
            costs = costs._replace(clearance=max(clearance, least_clearance))
        else:
            break
        sphere = solve_sphere(rows, costs, tighter, sphere.guess, report).after(sphere)
        boundary = rule(sphere)
    return sphere, boundary


def _innermost_outlier(sphere: SolvedSphere) -> float:
    """The highest gradient of an outlier whose coefficient is short of its bound."""
    is_held = sphere.rows.is_outlier & (sphere.coefficients > sphere.problem.lower)
    return float(sphere.exact_gradient(np.flatnonzero(is_held)).max(initial=-np.inf))


def as_solved(sphere: SolvedSphere) -> Boundary:
    """The textbook sphere."""
    return Boundary(sphere.threshold)


N_DEPTH_ROWS = 1000  # enough for a median


def clear_of_ripples(sphere: SolvedSphere) -> Boundary:
    """The solver's sphere, with a margin if its inside is flat."""
    rows = sphere.rows
    sample, weights = systematic_sample(rows.weights * ~rows.is_outlier, N_DEPTH_ROWS)
    median = weighted_quantile(sphere.exact_gradient(sample), weights, 0.5)
    room = min(sphere.kernel.headroom(sphere.threshold))
    return Boundary(sphere.threshold - ripple_margin(room, median - sphere.threshold))


# With few columns, a narrow sigma leaves the inside of the sphere flat, and ripples in it would
# reject the densest rows. Both figures are shares of how far the level could move at most.
FLAT_DEPTH = 0.25
RIPPLE_MARGIN = 0.015


def ripple_margin(room: float, median_depth: float) -> float:
    """How far to lower the kernel sum on the sphere, if the median target's is hardly above it."""
    if median_depth < FLAT_DEPTH * room:
        return RIPPLE_MARGIN * room
    return 0.0


# Far rows have a kernel sum of 0, so a level below that would accept them all. Targets that
# outliers push to a negative sum may therefore take only this part of the rejections.
CROWDED_SHARE = 0.5


def rejecting(share: float, sphere: SolvedSphere) -> Boundary:
    """Halfway between the farthest targets that hold this share, and the next one."""
    targets = np.flatnonzero(~sphere.rows.is_outlier)
    weights = sphere.rows.weights[targets]
    gradient = sphere.solution.gradient[targets]
    errors = sphere.solution.errors[targets]

    def make_exact_near(share: float) -> None:
        is_unsure = near_cut(share, gradient, errors + sphere.rounding_bound, weights)
        gradient[is_unsure] = sphere.exact_gradient(targets[is_unsure])

    make_exact_near(share)
    _, first_inside = cut(share, gradient, weights)
    depths = gradient - gradient[first_inside]
    without_ties = np.average(depths < -sphere.rounding_bound, weights=weights)
    with_ties = np.average(depths <= sphere.rounding_bound, weights=weights)
    has_copies = weights[first_inside] >= 2
    if has_copies and should_reject_ties(share, without_ties, with_ties):
        share = with_ties
        make_exact_near(share)

    last_outside, first_inside = cut(share, gradient, weights)
    at_infinity = -1.0 if sphere.kernel.radial else -np.inf
    halfway = (max(gradient[last_outside], at_infinity) + gradient[first_inside]) / 2
    # Rows that tie with the first one inside must stay inside, however their sums round.
    highest = gradient[first_inside] - sphere.scoring_errors(targets[[first_inside]])[0]

    is_negative = gradient < at_infinity - errors - FAINTEST_LEVEL
    is_crowded = weights[is_negative].sum() > CROWDED_SHARE * share * weights.sum()
    return Boundary(float(min(halfway, highest)), margin=SLIM_MARGIN, is_crowded=bool(is_crowded))


# Rows that tie are all rejected or all accepted. Accepting them is fine if it leaves this much of
# the share. A block that would multiply the share by more than the second is a normal state.
NEAR_ENOUGH = 0.8
LARGEST_BLOCK = 4


def should_reject_ties(share: float, without_ties: float, with_ties: float) -> bool:
    """Whether to reject a block of equal rows that lies across the cut at ``share``.

    It is rejected if that misses the share by a smaller factor than accepting it does.
    """
    if without_ties >= NEAR_ENOUGH * share or with_ties > min(LARGEST_BLOCK * share, 0.5):
        return False
    return with_ties * without_ties < share**2
