"""Choose the few features from which each sensor is predicted, by forward selection."""

import numpy as np

from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.jit import compiled

# Enough for several related sensors with their bends and lags, and few enough to score quickly.
MAX_PREDICTORS = 16
LEAST_VARIANCE = 1e-4  # that a feature must add to the chosen ones; it keeps near copies out


def choose_predictors(sums: Floats, sources: Indices, targets: Indices, n_features: int) -> Indices:
    """A row of features for each target, best first. It begins with feature 0, which also pads it.

    ``sums`` are those of the products of the features and then the targets. ``targets`` are the
    numbers that those are, to compare with the features' ``sources``.
    """
    n_rows = sums[0, 0]  # feature 0 is the constant
    # By chance, the best of p features explains about 2 log(p) / n of what is left.
    least_share = 2 * np.log(n_features + 1) / n_rows
    chosen = np.zeros((len(targets), 1 + MAX_PREDICTORS), np.intp)
    basis = np.empty((1 + MAX_PREDICTORS, n_features))
    scratch = np.empty((2, n_features))
    _select(sums, sources, targets, least_share, basis, scratch, chosen)
    return chosen


@compiled
def _select(
    sums: Floats,
    sources: Indices,
    targets: Indices,
    least_share: float,
    basis: Floats,
    scratch: Floats,
    chosen: Indices,
) -> None:
    """Add the feature that explains most of what is left of the target, as long as that is enough.

    This is a pivoted Cholesky factorisation. Row k of ``basis`` holds every feature's covariance
    with the new part of the k-th chosen one. With those parts removed, a feature has a variance v
    and a covariance c with the target, and would explain ``c**2 / v``.
    """
    n_features = basis.shape[1]
    variances = scratch[0]
    covariances = scratch[1]
    least_variance = LEAST_VARIANCE * sums[0, 0]  # here, all are sums over the rows
    for t in range(len(targets)):
        unexplained = sums[n_features + t, n_features + t]
        for f in range(n_features):
            is_own = sources[0, f] == targets[t] or sources[1, f] == targets[t]
            variances[f] = 0.0 if is_own else sums[f, f]
            covariances[f] = sums[n_features + t, f]

        best = 0
        for k in range(len(basis)):
            chosen[t, k] = best
            deviation = np.sqrt(variances[best])
            slope = covariances[best] / deviation
            unexplained -= slope**2
            new = basis[k]
            for f in range(n_features):
                new[f] = sums[best, f] / deviation
            for earlier in range(k):
                overlap = basis[earlier, best] / deviation
                for f in range(n_features):
                    new[f] -= overlap * basis[earlier, f]

            best = 0
            most = least_share * max(unexplained, LEAST_VARIANCE * least_variance)
            for f in range(n_features):
                variances[f] -= new[f] ** 2
                covariances[f] -= slope * new[f]
                if variances[f] > least_variance and covariances[f] ** 2 > most * variances[f]:
                    best = f
                    most = covariances[f] ** 2 / variances[f]
            if best == 0:
                break
