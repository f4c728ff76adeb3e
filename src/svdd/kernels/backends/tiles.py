"""What the compiled sweeps share.

A *sweep* computes kernel values one *tile* at a time: a block that is small enough to stay in the
first-level cache while the profile is applied to it and it is summed.

Sweeps index arrays with ``np.uintp``, so that numba emits no test for a negative index.
"""

# The expansion |x|**2 + |z|**2 - 2 x.z has lost three digits once it is this small a share of
# |x|**2 + |z|**2. Such close rows have like norms, so twice either norm stands in for their sum.
CANCELLATION = 1e-3


def round_up(count: int, multiple: int) -> int:
    """The least multiple that is at least ``count``."""
    return count + (-count) % multiple
