"""From blocks of rows to a sphere on a few landmarks, in four passes."""

from collections.abc import Callable
from dataclasses import replace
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
from svdd.qp import Settings
from svdd.runtime.arrays import Indices
from svdd.runtime.progress import progress
from svdd.sphere.fitting import RELATIVE_ROUNDING
from svdd.sphere.model import SphereModel
from svdd.sphere.parameters import SphereParameters
from svdd.sphere.radius import clear_of_ripples, ripple_margin
from svdd.sphere.training import LabelledRows, SphereFit, solve_exactly

N_REFINEMENTS = 2


def train_confined(
    blocks: Blocks,
    outlier_label: object,
    parameters: SphereParameters,
    settings: Settings,
    n_components: int,
    sample_size: int,
) -> SphereFit:
    """Solve exactly on a sample, refine that sphere on all rows, and set its radius on all rows."""

    def run_pass[Summary: Summable](
        title: str, function: Callable[..., Summary], **options: object
    ) -> Summary:
        with progress(title, settings.verbose) as report:
            function = partial(function, outlier_label=outlier_label, **options)
            return blocks.summarise(function, lambda done: report(done, f"{blocks.n_rows:,} rows"))

    seed = check_random_state(parameters.random_state).randint(2**31 - 1)
    survey = run_pass("Sampling", Survey.of, size=sample_size, seed=seed)
    sample, positions = survey.sample, survey.sample.records["position"]
    validate_weights(sample.counts[:2], 2)  # the error for weights that are all zero
    if len(survey.labels) > 1 and outlier_label not in survey.labels:
        warn_of_unmatched_label(outlier_label)
    data = LabelledRows(sample.X, sample.groups == 1, sample.weights)
    exact = solve_exactly(data, parameters, settings)
    first = exact.as_fit()
    if sample.is_complete and len(first.support) <= n_components:
        return replace(first, support=positions[first.support])

    X = sample.X[exact.merged.index]
    candidates = choose_candidates(exact.solved.solution, n_components)
    pool, outcome = Pool(exact.solved.rows.gram.kernel, X[candidates]), first.outcome
    refiner = Refiner(pool, X, exact.solved, n_components)
    if not sample.is_complete:
        for turn in range(1, N_REFINEMENTS + 1):
            seen = run_pass(
                f"Refining {turn}/{N_REFINEMENTS}",
                Refinement.of,
                pool=pool,
                boundary=refiner.boundary(refiner.rejected_share),
                size=sample_size // 2,
                seed=seed + turn,
            )
            outcome = outcome.followed_by(refiner.absorb(seen, settings).outcome)
        refiner.choose_landmarks()

    share = refiner.rejected_share if parameters.contamination is None else parameters.contamination
    centre, boundary = refiner.centre, refiner.boundary(share)
    # The radius nearly always falls in the band that the sample points to.
    for margin in 2 * boundary.band_width, np.inf:
        options = {"centre": centre, "level": boundary.level, "margin": margin}
        census = run_pass("Setting the radius", Census.of, **options)
        squared_radius = census.squared_radius(share)
        if (
            centre.expansion.basis.float32 is None
            or abs(squared_radius - boundary.level) < margin / 2
        ):
            break
    if exact.rule is clear_of_ripples:
        level = SphereModel(centre, squared_radius).level
        room = min(level, (squared_radius - centre.constant) / 2)
        squared_radius += 2 * ripple_margin(room, (squared_radius - census.squared_radius(0.5)) / 2)
    support = positions[exact.merged.index[candidates[refiner.chosen]]]
    model = _in_order(centre, np.argsort(support), squared_radius)
    if not model.is_bounded:
        raise ValueError(
            f"With sigma={first.sigma:.3g}, n_components={n_components} landmarks are too few to "
            "reach the rows, so the sphere would accept every possible row. Widen sigma, or raise "
            "n_components."
        )
    errors = census.errors(squared_radius)
    found = replace(first, model=model, support=np.sort(support), errors=errors, outcome=outcome)
    return replace(found, is_overfitted=False)  # few of the rows that set this radius are landmarks


def _in_order(centre: Point, order: Indices, squared_radius: float) -> SphereModel:
    """Reorder the landmarks. The row that set the radius stays inside, however its sum rounds."""
    landmarks, b = centre.expansion.basis.vectors[order], centre.expansion.weights[order]
    sizes = squared_radius + diagonal(centre.kernel, landmarks)
    rounding = 10 * RELATIVE_ROUNDING * np.sum(np.abs(b) * sizes)
    reordered = Point(Expansion(Basis(centre.kernel, landmarks), b), centre.constant)
    return SphereModel.reaching(reordered, squared_radius + rounding)
