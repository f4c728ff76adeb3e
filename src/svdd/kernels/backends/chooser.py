"""The one place that decides how a kernel is evaluated."""

import numpy as np

from svdd.inputs.structure import MAX_DENSITY, MIN_SPARSE_COLUMNS, dense_if_full
from svdd.kernels.backends.base import Backend, ProfileBackend
from svdd.kernels.backends.dense import DenseBackend
from svdd.kernels.backends.sparse import SparseBackend
from svdd.kernels.backends.stored import StoredBackend
from svdd.kernels.backends.uncompiled import CallableBackend, LinearBackend
from svdd.kernels.kernel import Kernel
from svdd.kernels.origins import probe, subtract_row, typical_row
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Matrix, dense, read_only

MIN_COMPRESSED_ROWS = 400  # fewer dense rows would not repay being made sparse


def kernel_backend(kernel: Kernel, Z: Matrix) -> Backend:
    """The back end for ``kernel`` against the rows ``Z``."""
    if callable(kernel.function):
        return CallableBackend(kernel.function, Z)
    if kernel.function != "linear":
        return profile_backend(kernel.profile, Z, kernel.precomputed)
    Z = dense_if_full(Z)
    Z = Z if kernel.origin is None else subtract_row(Z, kernel.origin)
    return LinearBackend(Z, kernel.origin, profile_backend(kernel.profile, Z))


def profile_backend(profile: Profile, Z: Matrix, precomputed: bool = False) -> ProfileBackend:
    """The back end for a function of distances or dot products.

    Distances ignore a shift, so for them each column's commonest value counts as its zero. That
    makes one-hot columns sparse again after a scaler has moved them.
    """
    if precomputed:
        return StoredBackend(profile, needs_squaring=profile.radial, square=dense(Z))
    if not isinstance(Z := dense_if_full(Z), np.ndarray):
        return SparseBackend.of(profile, Z, typical_row(Z) if profile.radial else None)
    origin = typical_row(Z) if profile.radial else np.zeros(Z.shape[1])
    is_large = Z.shape[1] >= MIN_SPARSE_COLUMNS and len(Z) >= MIN_COMPRESSED_ROWS
    if is_large and np.mean(probe(Z) != origin) <= MAX_DENSITY:
        return SparseBackend.of(profile, Z, origin)
    return DenseBackend(profile, read_only(Z), origin)
