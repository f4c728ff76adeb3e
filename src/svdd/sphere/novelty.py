"""A boundary that rejects a chosen share of unseen rows.

A training row is inside a narrow sphere thanks to its own term in the kernel sum, which an unseen
row lacks. So the boundary is a quantile of the *leave-one-out* sums. With m the targets' mass, a
row of coefficient b and kernel sum s has about

    (s - b) / (1 - b / m),

since the other targets would take up its coefficient. No refit is needed.
"""

import math

import numpy as np

from svdd.inputs.sampling import cut, near_cut
from svdd.kernels import Basis
from svdd.kernels.logarithms import Mixture
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix
from svdd.sphere.fitting import ROUNDING, SolvedSphere
from svdd.sphere.model import FAINT
from svdd.sphere.radius import CROWDED, Boundary

# A row is left out with all its copies, since repeats are often an accident of sampling. But the
# weight beyond this quantile belongs to states that recur, such as an idle machine's.
RECURRING = 0.95
TIE = 1e-11  # in the logarithm; keeps the first row inside there, however its sum rounds


def rejecting_unseen(share: float, X: Matrix, index: Indices, sphere: SolvedSphere) -> Boundary:
    """The boundary for ``share``, where ``X[index]`` are the sphere's rows."""
    b, targets = sphere.solution.coefficients, np.flatnonzero(~sphere.rows.is_outlier)
    weights, mass = sphere.rows.weights[targets], b[targets].sum()
    fresh = np.minimum(weights, np.quantile(weights, RECURRING, method="lower"))
    recurs = weights > fresh  # these stand twice: once left out, and once not
    rows, weights = np.r_[targets, targets[recurs]], np.r_[fresh, (weights - fresh)[recurs]]
    # A lone row cannot be left out.
    lost = np.r_[np.where(b[targets] < mass, b[targets], 0.0), np.zeros(recurs.sum())]
    kept = 1 - lost / mass

    sums = (sphere.heights[rows] + 1 - lost) / kept
    errors = (sphere.solution.errors[rows] + ROUNDING * np.abs(b).sum()) / kept
    logs = _log(sums)

    def refine(chosen: Mask) -> None:
        exact = sphere.exact_heights(rows[chosen]) + 1 - lost[chosen]
        is_faint, found = (np.abs(exact) < FAINT) & (lost == b[rows])[chosen], _log(exact)
        if is_faint.any():
            found[is_faint] = _faint_logs(X, index, sphere, rows[chosen][is_faint])
        logs[chosen] = found - np.log(kept[chosen])

    refine(has_no_sign := np.abs(sums) <= errors)
    negative = weights[np.isneginf(logs)].sum() / weights.sum()
    widened = max(share, negative + (1 - CROWDED) * share)
    refine(near_cut(widened, sums, errors, weights) & ~has_no_sign)
    outside, inside = logs[list(cut(widened, logs, weights))]
    inside = inside if np.isfinite(inside) else math.log1p(max(sphere.threshold, FAINT - 1))
    log_level = float(min((outside + inside) / 2 if outside > -np.inf else inside, inside - TIE))
    return Boundary(math.expm1(log_level), log_level)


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
