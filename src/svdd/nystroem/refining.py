"""The driver's side of the fit: from the exact sphere of a sample to one that has seen every row.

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
from svdd.runtime.arrays import Indices, Matrix
from svdd.sphere.fitting import SolvedSphere, TrainingSet, pose

SPARE_CANDIDATES = 2048  # to reach the data's thin edges, however few landmarks are kept
MIN_HELD = 50  # sample rows at their bound; with fewer, a sum is more noise than help


def choose_candidates(solution: Solution, n_components: int) -> Indices:
    """Support vectors, evenly spread; if they are too few, the rows nearest the boundary too."""
    size = n_components + SPARE_CANDIDATES
    support = np.flatnonzero(solution.coefficients)
    if len(support) >= size:
        return evenly(support, size)
    depth = np.where(solution.coefficients != 0, -1.0, np.abs(solution.gradient - solution.offset))
    return np.sort(np.argsort(depth)[:size])


class Refiner:
    """The current centre on the landmarks, and the weighted sample that it was solved on."""

    def __init__(self, pool: Pool, X: Matrix, sphere: SolvedSphere, n_components: int) -> None:
        rows = sphere.rows
        self.pool, self.X, self.rows, self.n_components = pool, X, rows, n_components
        self.costs, b = sphere.costs, sphere.solution.coefficients
        self.sums, self.target_mass = pool.sums(X, b), float(b[~rows.is_outlier].sum())
        n_bounded = np.bincount(rows.is_outlier[np.abs(b) == self.costs.bounds(rows)], minlength=2)
        self.held_costs = np.where(
            n_bounded >= MIN_HELD, [self.costs.target, -self.costs.outlier], 0
        )
        self.choose_landmarks()

    def choose_landmarks(self) -> None:
        self.chosen = self.pool.choose(self.sums, self.n_components)
        self.centre = self.pool.project(self.chosen, self.sums)

    @property
    def rejected_share(self) -> float:
        """The share of the targets that lies outside the best sphere around a fixed centre."""
        weight, promise = self.rows.weights[~self.rows.is_outlier].sum(), self.costs.promise
        share = self.target_mass / (self.costs.target * weight)
        return min(share, 1 - 1e-9 if promise is None else promise)

    def boundary(self, share: float) -> Boundary:
        """Where the sample puts the sphere that rejects this share, around the current centre."""
        targets = np.flatnonzero(~self.rows.is_outlier)
        distances = self.centre.squared_distances(self.X[targets])
        weights = self.rows.weights[targets]
        level = weighted_quantile(distances, weights, 1 - share)
        # The width of the band that holds a tenth as many rows as lie outside.
        width = weighted_quantile(np.abs(distances - level), weights, max(share / 10, 1e-3))
        return Boundary(self.centre, level, max(width, FINEST * level, 1e-100), self.held_costs)

    def absorb(self, seen: Refinement, settings: Settings) -> Solution:
        """Solve again, on what a pass over the data returned."""
        pool, chosen, sample = self.pool, self.chosen, seen.sample
        merged = merge_rows(sample.X, sample.groups, sample.weights)
        is_held, is_outlier = merged.labels >= HELD, merged.labels % HELD == 1
        self.X, gram = sample.X[merged.index], Gram.of(pool.kernel, sample.X, merged.index)
        self.rows = TrainingSet(gram, merged.weights, is_outlier)

        held_masses = self.held_costs * sample.totals[HELD:]
        pull = pool.estimate_sums(self.X, chosen, seen.held_sums, held_masses.sum())
        plain = pose(self.rows.cached(settings.cache_size), self.costs, settings.tol)
        problem = replace(
            plain,
            linear=plain.linear + pull,
            lower=np.where(is_held, -plain.upper, plain.lower),
            upper=np.where(is_held, -plain.lower, plain.upper),
            total=1 - held_masses.sum(),
        )
        solution = solve(problem, settings)
        self.target_mass = float(held_masses[0] + solution.coefficients[~is_outlier].sum())
        self.sums = seen.held_sums + pool.sums(self.X, solution.coefficients)
        self.centre = pool.project(chosen, self.sums)
        return solution
