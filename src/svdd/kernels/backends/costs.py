"""About what kernel values cost on one core.

The costs decide how work is cut into pieces, and whether a cache or a bound would pay.
"""

SECONDS_PER_VALUE = 5e-10  # to apply the profile
SECONDS_PER_TERM = 3e-11  # for each column of a dense dot product
SECONDS_PER_ENTRY = 8e-11  # for each stored entry of a sparse one
PACKING_COST = 32  # moving a row into its lane takes as long as this many kernel values


def seconds_per_dense_value(n_features: int) -> float:
    return SECONDS_PER_VALUE + SECONDS_PER_TERM * n_features
