"""The sample on which a novelty fit is made, where there are very many rows."""

import math

import numpy as np

from svdd.inputs.merging import MergedRows
from svdd.inputs.sampling import systematic_sample
from svdd.runtime.arrays import Floats

# The time grows with the square of the rows, and more of them no longer detect measurably better.
MAX_ROWS = 250_000
MIN_ROWS_BELOW_LEVEL = 50  # so a very low rate takes a larger sample


def sampled_weights(merged: MergedRows, n_rows: int, rate: float) -> Floats | None:
    """Weights for the caller's ``n_rows`` that leave an even sample of the targets, or None.

    None means that all the rows are wanted. The sample keeps the total weight, every labelled
    outlier, and every row that is heavy or much repeated.
    """
    n_targets = int(np.count_nonzero(merged.labels == 0))
    if n_targets <= MAX_ROWS or rate * n_targets <= MIN_ROWS_BELOW_LEVEL:
        return None
    size = max(MAX_ROWS, math.ceil(MIN_ROWS_BELOW_LEVEL / rate))
    sample, sample_weights = systematic_sample(merged.weights[:n_targets], size)
    factors = np.ones(len(merged.index))
    factors[:n_targets] = 0.0
    factors[sample] = sample_weights / merged.weights[sample]

    weights = np.zeros(n_rows)
    weights[merged.copies] = merged.copy_weights * np.repeat(factors, np.diff(merged.starts))
    return weights
