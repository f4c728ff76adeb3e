"""A boundary that rejects a chosen share of unseen rows.

A training row is inside a narrow sphere thanks to its own term in the kernel sum, which an unseen
row lacks. So the level is a quantile of the *leave-one-out* sums, which need no refit.

Leave a row out, with its copies. Their coefficients add up to b, and their terms leave its kernel
sum. A neighbour at a kernel value k takes up about b k, as far as its bound allows, and so gives
back b k**2. The rest of b is *lost*, and is spread over all the targets, whose mass is m. So

    leave-one-out sum = (sum - terms left out + given back) / (1 - lost / m).
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp

from svdd.inputs.batches import batches
from svdd.inputs.sampling import cut, near_cut, weighted_quantile
from svdd.kernels import Kernel
from svdd.kernels.distances import Distances
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix
from svdd.sphere.calibration import CalibrationRows
from svdd.sphere.fitting import RELATIVE_ROUNDING, SolvedSphere
from svdd.sphere.leverage import Leverage
from svdd.sphere.radius import CROWDED_SHARE, RIPPLE_MARGIN, Boundary, clear_of_ripples

# In the logarithm. It keeps the first row inside the level there, however its sum rounds.
TIE = 1e-11
# A sum that is a smaller share of the coefficients is lost in the rounding of its own term.
FAINT_SUM = 1e-9
# On a plateau, many neighbours make up for a row, so the estimate above is too low. It is good
# for a level that lies this share of the way from the plateau down to 0, or more.
CLEAR_DROP = 0.4


def rejecting_unseen(
    X: Matrix,
    index: Indices,
    calibration: CalibrationRows,
    leverage: Leverage | None,
    sphere: SolvedSphere,
) -> Boundary:
    """The boundary for the calibration's share, where ``X[index]`` are the sphere's rows."""
    left_out = LeftOut.of(X, index, calibration, leverage, sphere)
    sums, errors = left_out.estimates()
    logs = _log(sums)
    # Some estimates do not even tell the sign, and none allows for the whitening.
    is_exact = (np.abs(sums) <= errors) | left_out.has_leverage
    logs[is_exact] = left_out.exact_logs(np.flatnonzero(is_exact))
    sums[is_exact] = np.exp(logs[is_exact])

    weights = calibration.weights_for(logs)
    # Sums that outliers make negative lie outside any level, and get only part of the share.
    negative_share = np.average(np.isneginf(logs), weights=weights)
    share = max(calibration.share, negative_share + (1 - CROWDED_SHARE) * calibration.share)
    unsure = np.flatnonzero(near_cut(share, sums, errors, weights) & ~is_exact)
    logs[unsure] = left_out.exact_logs(unsure)

    log_level = _level_between(share, logs, weights)
    if math.isinf(log_level):  # no sum is positive, so take the solver's own level
        log_level = math.log(max(sphere.threshold + 1, FAINT_SUM)) - TIE
    # Once those sums fill the whole share, the outliers give way, unless their margin is hard.
    is_crowded = negative_share > calibration.share and math.isfinite(sphere.costs.outlier)
    return _boundary_at(log_level, share, sphere)._replace(is_crowded=bool(is_crowded))


def _level_between(share: float, scores: Floats, weights: Floats) -> float:
    """Halfway between the lowest scores that hold at most this share, and the next one.

    Where scores tie, those lowest may be a few far rows. So the level stays near the others: no
    farther below them than their median is above, plus a factor of 2 in the sum.
    """
    last_outside, first_inside = cut(share, scores, weights)
    inside = scores[first_inside]
    if np.isneginf(scores[last_outside]):
        return float(inside - TIE)
    half_gap = (inside - scores[last_outside]) / 2
    spread = max(weighted_quantile(scores, weights, 0.5) - inside, 0.0)
    return float(inside - np.clip(half_gap, TIE, spread + math.log(2)))


def _boundary_at(log_level: float, share: float, sphere: SolvedSphere) -> Boundary:
    """With few columns, the sphere can be flat inside, and the level close to that plateau."""
    threshold = math.expm1(log_level)
    room = min(sphere.kernel.headroom(sphere.threshold))
    plateau = sphere.solution.offset
    drop = plateau - threshold
    if not -RIPPLE_MARGIN * room < drop < CLEAR_DROP * room:
        return Boundary(threshold, log_level)
    below_ripples = clear_of_ripples(sphere).threshold
    # The estimate is good, too, among rows that lie well outside the solver's sphere.
    is_at_bound = sphere.coefficients >= sphere.problem.upper
    is_well_outside = is_at_bound & (sphere.solution.gradient < plateau - RIPPLE_MARGIN * room)
    share_outside = sphere.rows.share(is_well_outside, among=~sphere.rows.is_outlier)
    is_flat = bool(below_ripples < sphere.threshold and share_outside < 2 * share)
    if below_ripples < threshold:
        return Boundary(below_ripples, math.log1p(below_ripples), is_flat=is_flat)
    return Boundary(threshold, log_level, is_flat=is_flat)


@dataclass(frozen=True)
class LeftOut:
    """What leaving out each calibration row does to its kernel sum."""

    X: Matrix
    index: Indices
    calibration: CalibrationRows
    leverage: Leverage | None  # if X was whitened
    sphere: SolvedSphere
    removed: Floats  # the coefficient that each of the row's neighbours gives up
    terms: Floats  # what those added to the sum
    log_given_back: Floats
    kept: Floats  # 1 - lost / m

    @classmethod
    def of(
        cls,
        X: Matrix,
        index: Indices,
        calibration: CalibrationRows,
        leverage: Leverage | None,
        sphere: SolvedSphere,
    ) -> Self:
        neighbours = calibration.neighbours
        b = sphere.coefficients[neighbours.positions]
        bounds = sphere.problem.upper[neighbours.positions]
        target_mass = sphere.coefficients[~sphere.rows.is_outlier].sum()
        log_values = _log_kernel(sphere.kernel, neighbours.squares)

        removed = b * calibration.is_left_out
        # A state that recurs loses one copy, and the others hold as much as their bounds allow.
        stays = calibration.has_copies_that_stay
        remaining_bounds = bounds[stays, 0] * (1 - 1 / calibration.n_copies[stays])
        removed[stays, 0] = np.maximum(b[stays, 0] - remaining_bounds, 0.0)
        # A row that holds the whole centre cannot be left out.
        removed[removed.sum(axis=1) >= target_mass * (1 - FAINT_SUM)] = 0.0
        removed_mass = removed.sum(axis=1)

        terms = np.sum(removed * np.exp(log_values), axis=1)
        if leverage is not None:
            log_values = _log_kernel(sphere.kernel, leverage.neighbour_squares)
        room = np.where(calibration.is_left_out, 0.0, bounds - b)
        log_taken_up = np.minimum(_log(removed_mass)[:, None] + log_values, _log(room))
        log_given_back = np.max(log_taken_up + log_values, axis=1)
        kept = 1 - (removed_mass - np.exp(log_given_back)) / target_mass
        return cls(X, index, calibration, leverage, sphere, removed, terms, log_given_back, kept)

    def estimates(self) -> tuple[Floats, Floats]:
        """The leave-one-out sums from the solver's gradient, and bounds on their errors."""
        rows = self.calibration.rows
        sums = self.sphere.solution.gradient[rows] + 1 - self.terms + np.exp(self.log_given_back)
        errors = self.sphere.solution.errors[rows] + RELATIVE_ROUNDING * self._total_mass
        return sums / self.kept, errors / self.kept

    def exact_logs(self, chosen: Indices) -> Floats:
        """The logarithms of some of those sums, however small; minus infinity if negative."""
        sums = self.sphere.exact_gradient(self.calibration.rows[chosen]) + 1
        sums += np.exp(self.log_given_back[chosen]) - self.terms[chosen]
        logs = _log(sums)
        needs_all_terms = np.abs(sums) < FAINT_SUM * self._total_mass
        needs_all_terms |= self.has_leverage[chosen]
        if needs_all_terms.any():
            logs[needs_all_terms] = self._logs_term_by_term(chosen[needs_all_terms])
        return logs - np.log(self.kept[chosen])

    @property
    def has_leverage(self) -> Mask:
        """The rows whose distances change once the whitening is learnt without them."""
        if self.leverage is None:
            return np.zeros(len(self.kept), bool)
        return self.leverage.is_material

    @property
    def _total_mass(self) -> float:
        return float(np.abs(self.sphere.coefficients).sum())

    def _logs_term_by_term(self, chosen: Indices) -> Floats:
        """Add up the terms that remain, where subtracting would cancel or the distances change."""
        kernel = self.sphere.kernel
        support = np.flatnonzero(self.sphere.coefficients)
        distances = Distances(self.X, self.index[support], kernel.precomputed)
        X = self.X[self.index[self.calibration.rows[chosen]]]
        logs = np.empty(len(chosen))
        for batch in batches(X, width=len(support)):
            removed = self.removed[chosen[batch]]
            lines, places = np.nonzero(removed)
            positions = self.calibration.neighbours.positions[chosen[batch]][lines, places]
            b = np.tile(self.sphere.coefficients[support], (len(removed), 1))
            b[lines, np.searchsorted(support, positions)] -= removed[lines, places]

            squares = distances.of(X[batch])
            if self.leverage is not None:
                squares += self.leverage.added_squares(chosen[batch], self.X[self.index[support]])
            log_values = _log_kernel(kernel, squares)
            # What is given back is one more term, with a coefficient of 1.
            log_values = np.column_stack([log_values, self.log_given_back[chosen[batch]]])
            b = np.column_stack([b, np.ones(len(b))])
            sizes, signs = logsumexp(log_values, axis=1, b=b, return_sign=True)
            logs[batch] = np.where(signs > 0, sizes, -np.inf)
        return logs


def _log_kernel(kernel: Kernel, squares: Floats) -> Floats:
    """The logarithm of a radial kernel at these squared distances."""
    with np.errstate(over="ignore"):
        scaled = kernel.gamma * squares
    if kernel.function == "laplacian":
        return -np.sqrt(scaled)
    return -scaled


def _log(values: Floats) -> Floats:
    """Minus infinity for all that are not positive."""
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(values, 0.0))
