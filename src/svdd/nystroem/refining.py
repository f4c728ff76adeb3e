"""The driver's side of the fit: from the exact sphere of a sample to one that has seen every row.

A target that is surely outside has its coefficient at the bound, so all such rows enter the
problem through one sum, as part of the linear term. The rows in doubt are solved for as usual.
"""

from dataclasses import dataclass, replace

import numpy as np

from svdd.inputs.merging import merge_rows
from svdd.kernels import Gram, Kernel
from svdd.nystroem.passes import Boundary, Refinement
from svdd.nystroem.span import Centre
from svdd.qp import Settings, Solution, solve
from svdd.runtime.arrays import Floats, Indices, Matrix
from svdd.sphere.fitting import Costs, TrainingSet, pose

MIN_IN_DOUBT = 100  # sample rows on each side of the boundary


@dataclass(frozen=True)
class Estimate:
    """A solution on some weighted rows, and its centre's projection on the landmarks."""

    X: Matrix
    rows: TrainingSet
    solution: Solution
    centre: Centre
    outside_weight: float = 0.0  # of the targets that were summed, and so are not among the rows

    @property
    def target_mass(self) -> float:
        return float(1 - self.solution.coefficients[self.rows.is_outlier].sum())

    def rejected_share(self, costs: Costs) -> float:
        """The share of the targets that lies outside the best sphere around a fixed centre."""
        weight = self.outside_weight + self.rows.weights[~self.rows.is_outlier].sum()
        share = self.target_mass / (costs.target * weight)
        return min(share, 1 - 1e-9 if costs.promise is None else costs.promise)

    def boundary(self, costs: Costs) -> Boundary:
        """Rank the sample's targets by distance; a quarter of those outside stay in doubt."""
        targets = np.flatnonzero(~self.rows.is_outlier)
        distances = self.centre.squared_distances(self.X[targets])
        order = np.argsort(-distances)
        beyond = self.outside_weight + np.cumsum(self.rows.weights[targets][order])
        rank = int(np.searchsorted(beyond[:-1], self.rejected_share(costs) * beyond[-1]))
        distances, margin = distances[order], max(rank // 4, MIN_IN_DOUBT)
        level, inner = distances[rank], distances[min(rank + margin, len(order) - 1)]
        cutoff = distances[rank - margin] if rank > 2 * margin else np.inf
        return Boundary(self.centre, level, max(level - inner, 1e-9 * level, 1e-100), cutoff)


def choose_landmarks(solution: Solution, n_components: int) -> Indices:
    """Support vectors, evenly spread; if they are too few, the rows nearest the boundary too."""
    support = np.flatnonzero(solution.coefficients)
    if len(support) >= n_components:
        return support[np.arange(n_components) * len(support) // n_components]
    depth = np.where(solution.coefficients != 0, -1.0, np.abs(solution.gradient - solution.offset))
    return np.sort(np.argsort(depth)[:n_components])


def refine(
    previous: Estimate, seen: Refinement, costs: Costs, tol: float, settings: Settings
) -> Estimate:
    """Solve for the sampled rows, with the summed ones held at their bound."""
    kernel, landmarks, sample = previous.centre.kernel, previous.centre.landmarks, seen.sample
    merged = merge_rows(sample.X, sample.is_outlier.astype(np.int8), sample.weights)
    X = sample.X[merged.index]
    gram = Gram.of(kernel, sample.X, merged.index).cached(settings.cache_size)
    rows = TrainingSet(gram, merged.weights, merged.labels == 1)
    problem, held_sums = pose(rows, costs, tol), np.zeros(landmarks.shape[0])
    if seen.outside_weight:
        # Should the cutoff have been too close, some mass must still be left to solve for.
        available = min(previous.target_mass, 1 - problem.lower.sum())
        mass = min(costs.target * seen.outside_weight, 0.99 * available)
        held_sums = seen.outside_sums * (mass / seen.outside_weight)
        held = Centre.nearest(kernel, landmarks, held_sums, mass)
        pull = held.sums(X) + kernel.shift * (held.coefficients.sum() - mass)
        problem = replace(problem, linear=problem.linear + pull, total=1 - mass)
    solution = solve(problem, settings)
    centre = project_solution(kernel, landmarks, X, solution, held_sums)
    return Estimate(X, rows, solution, centre, seen.outside_weight)


def project_solution(
    kernel: Kernel,
    landmarks: Matrix,
    X: Matrix,
    solution: Solution,
    held_sums: Floats | float = 0.0,
) -> Centre:
    """The point in the landmarks' span that is nearest to a solution's centre."""
    support = np.flatnonzero(solution.coefficients)
    sums = kernel.sums(landmarks, X[support], solution.coefficients[support])
    return Centre.nearest(kernel, landmarks, sums + held_sums, 1.0)
