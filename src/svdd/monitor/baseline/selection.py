"""Choose the few features from which each sensor is predicted, by forward selection."""

import numpy as np

from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.jit import compiled

# Enough for several related sensors with their bends and lags, and few enough to score quickly.
MAX_PREDICTORS = 16
LEAST_VARIANCE = 1e-4  # that a feature must add to the chosen ones; it keeps near copies out


def choose_predictors(
    moments: Floats, sources: Indices, targets: Indices, n_features: int, n_rows: int
) -> Indices:
    """A row of features for each target, best first. It begins with feature 0, which also pads it.

    ``moments`` are the mean products of the features and then the targets. ``targets`` are the
    numbers that those are, to compare with the features' ``sources``.
    """
    # By chance, the best of p features explains about 2 log(p) / n of what is left.
    least_share = 2 * np.log(n_features + 1) / n_rows
    chosen = np.zeros((len(targets), 1 + MAX_PREDICTORS), np.intp)
    basis = np.empty((1 + MAX_PREDICTORS, n_features))
    _select(moments, sources, targets, least_share, basis, np.empty((2, n_features)), chosen)
    return chosen


@compiled
def _select(
    moments: Floats,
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
    for t in range(len(targets)):
        unexplained = moments[n_features + t, n_features + t]
        for f in range(n_features):
            is_own = sources[0, f] == targets[t] or sources[1, f] == targets[t]
            variances[f] = 0.0 if is_own else moments[f, f]
            covariances[f] = moments[n_features + t, f]

        best = 0
        for k in range(len(basis)):
            chosen[t, k] = best
            deviation = np.sqrt(variances[best])
            slope = covariances[best] / deviation
            unexplained -= slope**2
            new = basis[k]
            for f in range(n_features):
                new[f] = moments[best, f] / deviation
            for earlier in range(k):
                overlap = basis[earlier, best] / deviation
                for f in range(n_features):
                    new[f] -= overlap * basis[earlier, f]

            best = 0
            most = least_share * max(unexplained, LEAST_VARIANCE**2)
            for f in range(n_features):
                variances[f] -= new[f] ** 2
                covariances[f] -= slope * new[f]
                if variances[f] > LEAST_VARIANCE and covariances[f] ** 2 > most * variances[f]:
                    best = f
                    most = covariances[f] ** 2 / variances[f]
            if best == 0:
                break
