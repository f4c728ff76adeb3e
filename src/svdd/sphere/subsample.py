"""The sample on which a novelty fit is made, where there are very many rows."""

import math
from typing import NamedTuple

import numpy as np

from svdd.inputs.merging import MergedRows
from svdd.inputs.sampling import systematic_sample
from svdd.runtime.arrays import Floats

# The time grows with the square of the rows, and more of them no longer detect measurably better.
MAX_ROWS = 250_000
MIN_ROWS_BELOW_LEVEL = 50  # so a very low rate takes a larger sample


class Unsampled(NamedTuple):
    """The targets that a sample leaves out."""

    share: float = 0.0  # of the targets' weight
    rate: float = 0.0  # at which the sphere rejects them, since it has not seen them

    def error_shares(self, in_sample: Floats) -> Floats:
        """The shares of all targets rejected and of outliers accepted, from the sample's."""
        rejected, accepted = in_sample
        return np.array([(1 - self.share) * rejected + self.share * self.rate, accepted])


def sampled_weights(
    merged: MergedRows, n_rows: int, rate: float
) -> tuple[Floats, Unsampled] | None:
    """Weights for the caller's ``n_rows`` that leave an even sample of the targets, or None.

    None means that all the rows are wanted. The sample keeps the total weight, every labelled
    outlier, and every row that is heavy or much repeated.
    """
    target_weights = merged.weights[merged.labels == 0]
    n_targets = len(target_weights)
    if n_targets <= MAX_ROWS or rate * n_targets <= MIN_ROWS_BELOW_LEVEL:
        return None
    size = max(MAX_ROWS, math.ceil(MIN_ROWS_BELOW_LEVEL / rate))
    sample, sample_weights = systematic_sample(target_weights, size)
    factors = np.ones(len(merged.index))
    factors[:n_targets] = 0.0
    factors[sample] = sample_weights / target_weights[sample]

    weights = np.zeros(n_rows)
    weights[merged.copies] = merged.copy_weights * np.repeat(factors, np.diff(merged.starts))
    share_left_out = 1 - target_weights[sample].sum() / target_weights.sum()
    return weights, Unsampled(float(share_left_out), rate)
