"""Fit the ensemble of regressions: one member without each fold, which that fold then tests."""

import numpy as np

from svdd.monitor.baseline.regression import Regressions
from svdd.monitor.baseline.selection import choose_predictors
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.blas import serial_blas

# Each target takes the penalty with the least held-out error. The last one predicts a constant.
RIDGES = np.array([1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, np.inf])
# A prediction must remove this share of the held-out variance, or it may be chance.
LEAST_EXPLAINED = 0.2
MOSTLY = 0.8  # if this share of the rows have no gap, the others can be spared
LEAST_KEPT = 0.25  # a predictor is passed over if its gaps would leave fewer of the target's rows


def fit_regressions(
    features: Floats, sources: Indices, standard: Floats, targets: Indices, folds: Indices
) -> Regressions:
    """Regress the ``standard`` readings of the numbers ``targets``. ``folds`` number the rows."""
    n_features = features.shape[1]
    table = np.hstack([features, standard])
    own = n_features + np.arange(len(targets))
    tests = [folds == fold for fold in range(folds.max() + 1)]
    is_complete = ~np.isnan(table).any(axis=1)
    share_complete = min(is_complete[test].mean() for test in tests)
    # If complete rows are too few to choose predictors by, a gap takes its column's mean.
    filled = table if share_complete >= LEAST_KEPT else _with_means_in_gaps(table)
    is_used = ~np.isnan(filled).any(axis=1)

    def sums_of_products(is_wanted: Mask) -> Floats:
        rows = filled[is_wanted & is_used]
        return rows.T @ rows

    def member(is_test: Mask, overall: Floats) -> tuple[Indices, Floats, Floats]:
        """Its predictors, and their sums of products in the other folds and in its own."""
        tested = sums_of_products(is_test)
        trained = overall - tested if len(tests) > 1 else tested
        chosen = choose_predictors(trained, sources, targets, n_features)
        columns = np.column_stack([chosen, own])
        if share_complete < MOSTLY:
            return _complete_cases(table, columns, is_test)
        places = columns[:, :, None], columns[:, None, :]
        return chosen, trained[places], tested[places]

    with serial_blas():
        overall = sums_of_products(is_used)
        members = [member(is_test, overall) for is_test in tests]
        del overall  # on a wide table, it is the largest array here
        predictors, trained, tested = (
            np.stack(each, axis=1) for each in zip(*members, strict=True)
        )
        del members
        size = (predictors > 0).sum(axis=2).max(initial=0) + 1
        used = np.r_[:size, -1]
        trained = trained[:, :, used[:, None], used]
        tested = tested[:, :, used[:, None], used]
        return _best_ridges(predictors[:, :, :size], trained, tested)


def _with_means_in_gaps(table: Floats) -> Floats:
    is_gap = np.isnan(table)
    means = np.nansum(table, axis=0) / np.maximum((~is_gap).sum(axis=0), 1)
    return np.where(is_gap, means, table)


def _complete_cases(
    table: Floats, columns: Indices, is_test: Mask
) -> tuple[Indices, Floats, Floats]:
    """Each target's predictors and sums of products, from the rows that have all of them."""
    predictors = np.zeros_like(columns[:, :-1])
    sums = np.zeros((2, *columns.shape, columns.shape[1]))
    is_present = np.ascontiguousarray(~np.isnan(table.T))
    is_train = ~is_test | is_test.all()
    for t, (*wanted, own) in enumerate(columns.tolist()):
        rows = is_present[own]
        least = LEAST_KEPT * np.count_nonzero(rows & is_train)
        kept = [0]
        for feature in filter(None, wanted):
            fewer = rows & is_present[feature]
            if np.count_nonzero(fewer & is_train) >= least:
                rows = fewer
                kept.append(feature)
        predictors[t, : len(kept)] = kept
        for part, is_inside in enumerate([is_train, is_test]):
            block = table[np.ix_(rows & is_inside, [*predictors[t], own])]
            sums[part, t] = block.T @ block
    return predictors, sums[0], sums[1]


def _best_ridges(predictors: Indices, trained: Floats, tested: Floats) -> Regressions:
    """``trained`` and ``tested`` sum the products of each member's predictors and then target."""
    is_padding = predictors == 0
    is_padding[:, :, 0] = False
    is_used = np.concatenate([~is_padding, np.ones_like(is_padding[:, :, :1])], axis=2)
    n_trained = np.maximum(trained[:, :, :1, :1], 1)
    moments = trained / n_trained * (is_used[..., :, None] & is_used[..., None, :])
    moments[:, :, 0, 0] = 1.0
    penalised = np.diag(np.arange(predictors.shape[2]) > 0)  # the constant has no penalty

    def regressions(ridges: Floats) -> Regressions:
        is_constant = np.isinf(ridges)[:, None, None]
        penalties = np.where(is_constant, 1.0, ridges[:, None, None])[..., None] * penalised
        precisions = np.linalg.inv(moments[..., :-1, :-1] + penalties)
        weights = np.matvec(precisions, moments[..., :-1, -1])
        # A target that nothing explains is expected at its mean, which is 0 once standardised.
        kept = ~is_constant
        return Regressions(predictors * kept, weights * kept, precisions)

    def held_out_errors(ridge: float) -> Floats:
        weights = regressions(np.full(len(predictors), ridge)).weights
        to_residual = np.concatenate([weights, -np.ones_like(weights[..., :1])], axis=2)
        return np.vecdot(to_residual, np.matvec(tested, to_residual)).sum(axis=1)

    errors = np.array([held_out_errors(ridge) for ridge in RIDGES])
    errors[-1] *= 1 - LEAST_EXPLAINED
    return regressions(RIDGES[::-1][errors[::-1].argmin(axis=0)])
