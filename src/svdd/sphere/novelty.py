"""A boundary that rejects a chosen share of unseen rows.

A training row is inside a narrow sphere thanks to its own term in the kernel sum, which an unseen
row lacks. So the boundary is a quantile of the *leave-one-out* sums, which need no refit.

Take out a row of coefficient b and kernel sum s. Its nearest target, at a kernel value k, takes up
about b k, and so gives back b k**2. The rest of b is *lost*, and is spread over all the targets,
whose mass is m. The row's sum is then

    (s - lost) / (1 - lost / m).
"""

import math

import numpy as np

from svdd.inputs.sampling import cut, evenly, near_cut, weighted_quantile
from svdd.kernels import Basis, Gram
from svdd.kernels.backends.costs import SECONDS_PER_VALUE
from svdd.kernels.logarithms import Mixture
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix
from svdd.runtime.threads import in_parts
from svdd.sphere.fitting import ROUNDING, SolvedSphere
from svdd.sphere.model import FAINT
from svdd.sphere.radius import CROWDED, RIPPLE_MARGIN, Boundary, clear_of_ripples

# A row is left out with all its copies, since repeats are often an accident of sampling. But the
# weight beyond this quantile belongs to states that recur, such as an idle machine's.
RECURRING = 0.95
# Neighbours are sought for the lowest sums alone, this many times the share, among so many targets.
LOWEST, MAX_NEIGHBOURS, NEIGHBOURS_ROWS = 3, 4096, 256
TIE = 1e-11  # in the logarithm; keeps the first row inside there, however its sum rounds


def rejecting_unseen(share: float, X: Matrix, index: Indices, sphere: SolvedSphere) -> Boundary:
    """The boundary for ``share``, where ``X[index]`` are the sphere's rows."""
    b, targets = sphere.solution.coefficients, np.flatnonzero(~sphere.rows.is_outlier)
    weights, mass = sphere.rows.weights[targets], b[targets].sum()
    fresh = np.minimum(weights, np.quantile(weights, RECURRING, method="lower"))
    recurs = weights > fresh  # these stand twice: once left out, and once not
    rows, weights = np.r_[targets, targets[recurs]], np.r_[fresh, (weights - fresh)[recurs]]
    # A lone row cannot be left out.
    own = np.r_[np.where(b[targets] < mass, b[targets], 0.0), np.zeros(recurs.sum())]
    heights, lost = sphere.heights[rows] + 1, own.copy()
    limit = weighted_quantile(heights - own, weights, min(LOWEST * share + 0.01, 1.0))
    low = np.flatnonzero((heights - own <= limit) & (own > 0))
    lost[low] *= 1 - _nearest_values(sphere.rows.gram.uncached, rows[low], targets) ** 2
    kept = 1 - lost / mass

    sums = (heights - lost) / kept
    errors = (sphere.solution.errors[rows] + ROUNDING * np.abs(b).sum()) / kept
    logs = _log(sums)

    def refine(chosen: Mask) -> None:
        exact = sphere.exact_heights(rows[chosen]) + 1 - lost[chosen]
        is_faint, found = (np.abs(exact) < FAINT) & (own == b[rows])[chosen], _log(exact)
        if is_faint.any():
            found[is_faint] = _faint_logs(X, index, sphere, rows[chosen][is_faint])
        logs[chosen] = found - np.log(kept[chosen])

    # Sums that outliers make negative lie outside any level, and get only part of the share.
    refine(has_no_sign := np.abs(sums) <= errors)
    negative = weights[np.isneginf(logs)].sum() / weights.sum()
    widened = max(share, negative + (1 - CROWDED) * share)
    refine(near_cut(widened, sums, errors, weights) & ~has_no_sign)
    outside, inside = logs[list(cut(widened, logs, weights))]
    inside = inside if np.isfinite(inside) else math.log1p(max(sphere.threshold, FAINT - 1))
    log_level = float(min((outside + inside) / 2 if outside > -np.inf else inside, inside - TIE))
    return _clear_of_ripples(sphere, log_level)


def _clear_of_ripples(sphere: SolvedSphere, log_level: float) -> Boundary:
    """With few columns and many rows, the level can be all but the solver's own."""
    threshold, room = math.expm1(log_level), min(sphere.rows.gram.kernel.headroom(sphere.threshold))
    if abs(sphere.threshold - threshold) < RIPPLE_MARGIN * room:
        threshold = min(threshold, clear_of_ripples(sphere).threshold)
        log_level = min(log_level, math.log1p(threshold))
    return Boundary(threshold, log_level)


def _nearest_values(gram: Gram, rows: Indices, targets: Indices) -> Floats:
    """Each row's largest kernel value with another target."""
    others = evenly(targets, MAX_NEIGHBOURS)

    def largest(some: slice) -> Floats:
        return gram.block(rows[some], others).max(1, initial=-1, where=rows[some, None] != others)

    return 1 + in_parts(largest, len(rows), len(others) * SECONDS_PER_VALUE, NEIGHBOURS_ROWS)


def _log(values: Floats) -> Floats:
    """Minus infinity for all that are not positive."""
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(values, 0.0))


def _faint_logs(X: Matrix, index: Indices, sphere: SolvedSphere, rows: Indices) -> Floats:
    """The logarithms of sums without their own terms, where subtracting those would cancel."""
    kernel, b = sphere.rows.gram.kernel, sphere.solution.coefficients

    def logs(sign: int) -> Floats:
        part = np.flatnonzero(sign * b > 0)
        if len(part) == 0:
            return np.full(len(rows), -np.inf)
        mixture = Mixture(Basis.among(kernel, X, index[part]), sign * b[part], apart=sign > 0)
        return mixture.logs(X[index[rows]])

    log_P, log_N = logs(+1), logs(-1)
    return log_P + _log(-np.expm1(np.minimum(log_N - log_P, 0.0)))
