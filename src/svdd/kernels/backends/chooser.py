"""The one place that decides how a kernel is evaluated."""

import numpy as np

from svdd.inputs.structure import MAX_DENSITY, MIN_SPARSE_COLUMNS, dense_if_full
from svdd.kernels.backends.base import Backend, ProfileBackend
from svdd.kernels.backends.callables import CallableBackend
from svdd.kernels.backends.dense import DenseBackend
from svdd.kernels.backends.linear import LinearBackend
from svdd.kernels.backends.sparse import SparseBackend
from svdd.kernels.backends.stored import StoredBackend
from svdd.kernels.kernel import Kernel
from svdd.kernels.origins import subtract_row, trial_rows, typical_row
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Floats, Matrix, dense, read_only


def kernel_backend(kernel: Kernel, Z: Matrix) -> Backend:
    """The back end for ``kernel`` against the rows ``Z``."""
    if callable(kernel.function):
        return CallableBackend(kernel.function, Z)
    if kernel.function == "linear":
        Z = dense_if_full(Z)
        if kernel.origin is not None:
            Z = subtract_row(Z, kernel.origin)
        return LinearBackend(Z, kernel.origin, profile_backend(kernel.profile, Z))
    return profile_backend(kernel.profile, Z, kernel.precomputed)


def profile_backend(profile: Profile, Z: Matrix, precomputed: bool = False) -> ProfileBackend:
    """The back end for a function of distances or dot products.

    Distances ignore a shift, so for them each column's commonest value counts as its zero. That
    makes one-hot columns sparse again after a scaler has moved them.
    """
    if precomputed:
        return StoredBackend(profile, needs_squaring=profile.radial, matrix=dense(Z))
    Z = dense_if_full(Z)
    if not isinstance(Z, np.ndarray):
        return SparseBackend.of(profile, Z, typical_row(Z) if profile.radial else None)
    origin = typical_row(Z) if profile.radial else np.zeros(Z.shape[1])
    if _is_worth_compressing(Z, origin):
        return SparseBackend.of(profile, Z, origin)
    return DenseBackend(profile, read_only(Z), origin)


MIN_COMPRESSED_ROWS = 400  # fewer dense rows would not repay being made sparse


def _is_worth_compressing(Z: Floats, origin: Floats) -> bool:
    """Whether dense rows are many, wide, and equal to the origin in most of their cells."""
    n_rows, n_features = Z.shape
    if n_rows < MIN_COMPRESSED_ROWS or n_features < MIN_SPARSE_COLUMNS:
        return False
    density = np.mean(Z[trial_rows(n_rows)] != origin)
    return bool(density <= MAX_DENSITY)
