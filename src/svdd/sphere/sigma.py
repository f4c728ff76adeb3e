"""Choose sigma: by a named rule, or by tuning."""

import math
from dataclasses import replace
from typing import NamedTuple

from sklearn.utils import check_random_state

from svdd.kernels.widths import median_distance, narrow_width, total_variance
from svdd.qp import Settings
from svdd.runtime.arrays import Floats, Indices, Matrix, is_numeric
from svdd.runtime.messages import warn
from svdd.runtime.progress import progress
from svdd.sphere.clusters import has_separate_clusters
from svdd.sphere.fitting import Costs, Guess, TrainingSet
from svdd.sphere.parameters import SphereParameters
from svdd.sphere.tuning import SigmaSearch, tuning_sample


class Targets(NamedTuple):
    """The distinct normal rows ``X[rows]``, as the functions of `svdd.kernels.widths` take them."""

    X: Matrix
    rows: Indices
    weights: Floats
    precomputed: bool


def sigma_by_rule(rule: float | str, targets: Targets) -> float:
    """The width that ``rule`` names. One that is to be tuned starts as "scale"."""
    if not isinstance(rule, str):
        return float(rule)
    if not is_numeric(targets.X):  # the user's kernel has its own width
        return 1.0
    if rule == "median":
        return median_distance(*targets)
    if rule == "narrow":
        return narrow_width(*targets)
    return math.sqrt(total_variance(*targets))


class Tuned(NamedTuple):
    """What tuning found."""

    sigma: float
    guess: Guess | None  # the solution at that sigma, unless it was found on a sample
    is_capped: bool  # whether it stopped at "scale", for the sake of separate clusters
    search: SigmaSearch


N_MEDIAN_ROWS = 100  # enough for the median distance that tuning starts from
# The default range, in median distances. Beyond the top, a radial kernel is as good as linear.
LOWEST_SIGMA = 1e-12
HIGHEST_SIGMA = 30
SAMPLE_TOL = 1e-4  # a sample's share of support vectors is no more accurate than this leaves it


def tune_sigma(
    targets: Targets,
    rows: TrainingSet,
    costs: Costs,
    parameters: SphereParameters,
    settings: Settings,
    scale: float,
    last_sigma: float | None,
) -> Tuned:
    """Search for the sigma at which ``frac_error + frac_sv`` of the targets are support vectors.

    ``scale`` is the width of that name, and ``last_sigma`` that of a fit on similar rows.
    """
    median = median_distance(*targets, n_sampled=N_MEDIAN_ROWS)
    bounds = parameters.sigma_bounds
    has_own_bounds = bounds is not None
    if bounds is None:
        bounds = LOWEST_SIGMA * median, HIGHEST_SIGMA * max(median, scale)
    goal = min(1.0, costs.rejected_share(rows) + parameters.frac_sv)

    phase = check_random_state(parameters.random_state).uniform()
    sample = tuning_sample(rows, parameters.max_tuning_samples, phase)
    if sample is not rows:
        settings = replace(settings, tol=max(settings.tol, SAMPLE_TOL))

    with progress("Tuning sigma", settings.verbose) as report:
        search = SigmaSearch(sample, costs, goal, settings, report)
        best = search.run(last_sigma or median, *bounds, is_close=last_sigma is not None)
        # Any wider than "scale", and the sphere would bridge the gaps between clusters.
        is_capped = best.sigma > scale and not has_own_bounds and has_separate_clusters(*targets)
        if is_capped:
            best = search.at_most(scale)
    if not has_own_bounds:
        _warn_if_out_of_reach(best.support_fraction, goal, len(targets.rows))
    guess = best.guess if sample is rows else None
    return Tuned(best.sigma, guess, is_capped, search)


MIN_ROWS_FOR_GOAL = 100  # fewer rows are expected to miss it
FAR_FROM_GOAL = 0.05  # doubles the false alarms that the defaults ask for


def _warn_if_out_of_reach(share: float, goal: float, n_targets: int) -> None:
    if n_targets >= MIN_ROWS_FOR_GOAL and share > goal + FAR_FROM_GOAL:
        warn(
            f"The goal of {goal:.0%} support vectors is out of reach on this data: at best there "
            f"are {share:.0%}, so expect as many false alarms on new rows. More rows or fewer "
            "columns help. SVDD(novelty=True) holds a false-alarm rate on any data."
        )
