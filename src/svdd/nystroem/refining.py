"""From the exact sphere of a sample to one that has seen every row.

A row on the wrong side of the boundary has its coefficient at the bound. A pass *holds* all such
rows there, and they enter the problem through one sum, as part of the linear term. The pass also
samples both sides, most densely near the boundary, and the problem is solved on that sample. Each
sampled row stands for many. A held one may take back their coefficients, and any other may raise
theirs. So sampling adds noise only through rows that change sides, and a poor boundary is undone.
"""

from dataclasses import replace

import numpy as np

from svdd.inputs.merging import merge_rows
from svdd.inputs.sampling import evenly, weighted_quantile
from svdd.kernels import Gram
from svdd.kernels.span import Pool
from svdd.nystroem.passes import FINEST, HELD, Boundary, Refinement
from svdd.qp import Settings, Solution, solve
from svdd.runtime.arrays import Floats, Indices, Matrix
from svdd.sphere.fitting import SolvedSphere, TrainingSet, pose

SPARE_CANDIDATES = 2048  # to reach the data's thin edges, however few landmarks are kept
MIN_HELD = 50  # sample rows at their bound; with fewer, a sum is more noise than help


def choose_candidates(solution: Solution, n_components: int) -> Indices:
    """Support vectors, evenly spread; if they are too few, the rows nearest the boundary too."""
    size = n_components + SPARE_CANDIDATES
    support = np.flatnonzero(solution.coefficients)
    if len(support) >= size:
        return evenly(support, size)
    from_boundary = np.abs(solution.gradient - solution.offset)
    from_boundary[support] = -1.0  # so that they come first
    return np.sort(np.argsort(from_boundary)[:size])


class Refiner:
    """The current centre on the landmarks, and the weighted sample that it was solved on."""

    def __init__(self, pool: Pool, X: Matrix, sphere: SolvedSphere, n_components: int) -> None:
        self.pool = pool
        self.n_components = n_components
        self.costs = sphere.costs
        self.held_costs = _held_costs(sphere)

        self.X = X
        self.rows = sphere.rows
        # The centre is known by its kernel sums at the pool's candidates.
        self.sums = pool.sums(X, sphere.coefficients)
        self.target_mass = float(sphere.coefficients[~sphere.rows.is_outlier].sum())
        self.choose_landmarks()

    def choose_landmarks(self) -> None:
        """Take the candidates that best span the current centre, and project it on them."""
        self.chosen = self.pool.choose(self.sums, self.n_components)
        self.centre = self.pool.project(self.chosen, self.sums)

    @property
    def rejected_share(self) -> float:
        """The share of the targets that lies outside the best sphere around a fixed centre."""
        share_at_bound = self.target_mass / (self.costs.target * self.rows.target_weight)
        if self.costs.promise is None:
            return min(share_at_bound, 1 - 1e-9)  # at least one row sets the radius
        return min(share_at_bound, self.costs.promise)

    def boundary(self, share: float) -> Boundary:
        """Where the sample puts the sphere that rejects this share, around the current centre."""
        targets = np.flatnonzero(~self.rows.is_outlier)
        weights = self.rows.weights[targets]
        distances = self.centre.squared_distances(self.X[targets])
        level = weighted_quantile(distances, weights, 1 - share)
        # The band holds a tenth as many rows as lie outside, and at least one in a thousand.
        band_share = max(share / 10, 1e-3)
        band_width = weighted_quantile(np.abs(distances - level), weights, band_share)
        band_width = max(band_width, FINEST * level, 1e-100)
        return Boundary(self.centre, level, band_width, self.held_costs)

    def absorb(self, seen: Refinement, settings: Settings) -> Solution:
        """Solve again, on what a pass over the data returned."""
        sample = seen.sample
        merged = merge_rows(sample.X, sample.groups, sample.weights)
        is_held = merged.labels >= HELD
        is_outlier = merged.labels % HELD == 1
        gram = Gram.of(self.pool.kernel, sample.X, merged.index)
        self.X = sample.X[merged.index]
        self.rows = TrainingSet(gram, merged.weights, is_outlier)

        # The held rows are part of the centre already, so a held row in the sample can only take
        # its coefficient back: its bounds are mirrored.
        held_masses = self.held_costs * sample.totals[HELD:]
        held_sums = self.pool.estimate_sums(self.X, self.chosen, seen.held_sums, held_masses.sum())
        plain = pose(self.rows.cached(settings.cache_size), self.costs, settings.tol)
        problem = replace(
            plain,
            linear=plain.linear + held_sums,
            lower=np.where(is_held, -plain.upper, plain.lower),
            upper=np.where(is_held, -plain.lower, plain.upper),
            total=1 - held_masses.sum(),
        )
        solution = solve(problem, settings)

        self.target_mass = float(held_masses[0] + solution.coefficients[~is_outlier].sum())
        self.sums = seen.held_sums + self.pool.sums(self.X, solution.coefficients)
        self.centre = self.pool.project(self.chosen, self.sums)
        return solution


def _held_costs(sphere: SolvedSphere) -> Floats:
    """Each class's signed bound, or 0 if too few of its rows reach that to be worth holding."""
    costs = sphere.costs
    is_at_bound = np.abs(sphere.coefficients) == costs.bounds(sphere.rows)
    n_at_bound = np.bincount(sphere.rows.is_outlier[is_at_bound], minlength=2)
    return np.where(n_at_bound >= MIN_HELD, [costs.target, -costs.outlier], 0)
