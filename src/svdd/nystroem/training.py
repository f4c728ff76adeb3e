"""From blocks of rows to a sphere on a few landmarks, in four passes.

1. Draw a sample, and find its exact sphere.
2. Refine that sphere's centre on all the rows, twice.
3. Set the radius on all the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sklearn.utils import check_random_state

from svdd.inputs.blocks import Blocks, Summable
from svdd.inputs.labels import warn_of_unmatched_label
from svdd.inputs.validation import validate_weights
from svdd.kernels import Basis, Expansion, Point
from svdd.kernels.expansion import diagonal
from svdd.kernels.span import Pool
from svdd.nystroem.passes import Census, Refinement, Survey
from svdd.nystroem.refining import Refiner, choose_candidates
from svdd.nystroem.reservoir import Reservoir
from svdd.qp import Settings
from svdd.runtime.arrays import Indices
from svdd.runtime.progress import progress
from svdd.sphere.fitting import RELATIVE_ROUNDING
from svdd.sphere.model import SphereModel
from svdd.sphere.parameters import SphereParameters
from svdd.sphere.radius import clear_of_ripples, ripple_margin
from svdd.sphere.strays import find_strays
from svdd.sphere.training import LabelledRows, SphereFit, solve_exactly

N_REFINEMENTS = 2  # the second undoes what a poor first boundary did
# Landmarks may not reach the rows of a heavy tail that set the radius. A sigma that the user left
# open then grows by this factor, so many times at most.
WIDENING = 4
MAX_WIDENINGS = 10


@dataclass(frozen=True)
class Passes:
    """The training data, which can be read any number of times."""

    blocks: Blocks
    outlier_label: object
    sample_size: int
    seed: int
    verbose: bool

    def run[Summary: Summable](
        self, title: str, summarise: Callable[..., Summary], **options: object
    ) -> Summary:
        """The sum of ``summarise(batch, **options)`` over all the batches."""
        summarise = partial(summarise, outlier_label=self.outlier_label, **options)
        blocks = self.blocks
        with progress(title, self.verbose) as report:
            return blocks.summarise(summarise, lambda done: report(done, f"{blocks.n_rows:,} rows"))


def train_confined(
    blocks: Blocks,
    outlier_label: object,
    parameters: SphereParameters,
    settings: Settings,
    n_components: int,
    sample_size: int,
) -> tuple[SphereFit, Indices]:
    """A sphere whose centre lies in the span of ``n_components`` rows, and the strays of those."""
    seed = check_random_state(parameters.random_state).randint(2**31 - 1)
    passes = Passes(blocks, outlier_label, sample_size, seed, settings.verbose)
    sample = _draw_sample(passes)
    fit = _fit_landmarks(passes, sample, parameters, settings, n_components)
    for _ in range(MAX_WIDENINGS):
        if fit.model.is_bounded or parameters.sigma != "auto":
            break
        wider = replace(parameters, sigma=WIDENING * fit.sigma)
        fit = _fit_landmarks(passes, sample, wider, settings, n_components)
    if not fit.model.is_bounded:
        raise ValueError(
            f"With sigma={fit.sigma:.3g}, n_components={n_components} landmarks are too few to "
            "reach the rows, so the sphere would accept every possible row. Widen sigma, or raise "
            "n_components."
        )
    targets = np.flatnonzero(sample.groups == 0)
    return fit, find_strays(fit.model.basis.vectors, sample.X, targets, sample.weights[targets])


def _draw_sample(passes: Passes) -> Reservoir:
    survey = passes.run("Sampling", Survey.of, size=passes.sample_size, seed=passes.seed)
    n_with_weight = survey.sample.counts[:2]
    validate_weights(n_with_weight, 2)  # raises the error for weights that are all zero
    if len(survey.labels) > 1 and passes.outlier_label not in survey.labels:
        warn_of_unmatched_label(passes.outlier_label)
    return survey.sample


def _fit_landmarks(
    passes: Passes,
    sample: Reservoir,
    parameters: SphereParameters,
    settings: Settings,
    n_components: int,
) -> SphereFit:
    """Solve exactly on the sample, refine that sphere on all rows, and set its radius on them."""
    data = LabelledRows(sample.X, sample.groups == 1, sample.weights)
    exact = solve_exactly(data, parameters, settings)
    sample_fit = exact.as_fit()
    if sample.is_complete and len(sample_fit.support) <= n_components:
        return replace(sample_fit, support=sample.positions[sample_fit.support])

    distinct = exact.merged.index
    candidates = distinct[choose_candidates(exact.solved.solution, n_components)]
    pool = Pool(exact.solved.kernel, sample.X[candidates])
    refiner = Refiner(pool, sample.X[distinct], exact.solved, n_components)
    outcome = sample_fit.outcome
    if not sample.is_complete:
        for turn in range(1, N_REFINEMENTS + 1):
            seen = passes.run(
                f"Refining {turn}/{N_REFINEMENTS}",
                Refinement.of,
                pool=pool,
                boundary=refiner.boundary(refiner.rejected_share),
                size=passes.sample_size // 2,
                seed=passes.seed + turn,
            )
            solution = refiner.absorb(seen, settings)
            outcome = outcome.followed_by(solution.outcome)
        refiner.choose_landmarks()

    has_copies = len(distinct) < len(sample.positions)
    census, squared_radius = _set_radius(passes, refiner, parameters.contamination, has_copies)
    if exact.rule is clear_of_ripples:
        squared_radius = _clear_of_ripples(refiner.centre, squared_radius, census)
    support = sample.positions[candidates[refiner.chosen]]
    model = _in_order(refiner.centre, np.argsort(support), squared_radius)
    return replace(
        sample_fit,
        model=model,
        support=np.sort(support),
        errors=census.errors(squared_radius),
        outcome=outcome,
        is_overfitted=False,  # few of the rows that set this radius are landmarks
    )


def _set_radius(
    passes: Passes, refiner: Refiner, contamination: float | None, has_copies: bool
) -> tuple[Census, float]:
    """The distances of all the rows from the refined centre, and the squared radius among them."""
    share = refiner.rejected_share if contamination is None else contamination
    expected = refiner.boundary(share)

    def measure(margin: float) -> tuple[Census, float]:
        census = passes.run(
            "Setting the radius",
            Census.of,
            centre=refiner.centre,
            level=expected.level,
            margin=margin,
        )
        if contamination is None or not has_copies:
            return census, census.squared_radius(share)
        return census, census.squared_radius(census.share_with_ties(share))

    # The radius nearly always falls in the band that the sample points to, so only the distances
    # near that band need to be exact.
    census, squared_radius = measure(margin=2 * expected.band_width)
    all_were_exact = refiner.centre.expansion.basis.float32 is None
    if all_were_exact or abs(squared_radius - expected.level) < expected.band_width:
        return census, squared_radius
    return measure(margin=np.inf)


def _clear_of_ripples(centre: Point, squared_radius: float, census: Census) -> float:
    """As `clear_of_ripples`. A squared distance is a constant less twice the kernel sum."""
    above_zero = SphereModel(centre, squared_radius).level
    below_one = (squared_radius - centre.constant) / 2
    median_depth = (squared_radius - census.squared_radius(0.5)) / 2
    return squared_radius + 2 * ripple_margin(min(above_zero, below_one), median_depth)


def _in_order(centre: Point, order: Indices, squared_radius: float) -> SphereModel:
    """Reorder the landmarks. The row that set the radius stays inside, however its sum rounds."""
    landmarks = centre.expansion.basis.vectors[order]
    b = centre.expansion.weights[order]
    reordered = Point(Expansion(Basis(centre.kernel, landmarks), b), centre.constant)
    term_sizes = np.abs(b) * (squared_radius + diagonal(centre.kernel, landmarks))
    rounding = 10 * RELATIVE_ROUNDING * term_sizes.sum()
    return SphereModel.reaching(reordered, squared_radius + rounding)
