"""Pack dense rows for the dense sweep.

A *panel* holds as many rows z as a vector has lanes. It is stored feature by feature, so that one
load gives the same feature of all those rows.
"""

from functools import partial
from typing import NamedTuple, cast

import numpy as np

from svdd.kernels.backends.costs import PACKING_COST, seconds_per_dense_value
from svdd.kernels.backends.tiles import round_up
from svdd.runtime.arrays import Floats, Indices, read_only
from svdd.runtime.jit import compiled, reduction, subroutine
from svdd.runtime.simd import REGISTER_BYTES, aligned_empty
from svdd.runtime.threads import spread

VECTOR_BYTES = 2 * REGISTER_BYTES  # one register works while the other waits for its last result
# Up to this many columns, float64 distances are summed from differences. With so few, the faster
# expansion would cancel often, and save little.
MAX_DIRECT_FEATURES = 4
ZERO = cast(int, np.intp(0))  # for a literal argument, numba would compile the callee again


class Panels(NamedTuple):
    """The rows ``Z[columns] - origin``, in float32 or float64. Spare lanes repeat the last."""

    Z: Floats
    columns: Indices
    origin: Floats
    values: np.ndarray  # flattened from (n_panels, n_features, lanes)
    norms: np.ndarray  # squared
    weights: np.ndarray  # empty for a block, and zero in the spare lanes

    def __reduce__(self) -> tuple[object, ...]:
        """The number of lanes depends on the processor, so another process packs its own."""
        weights = self.weights[: len(self.columns)] if len(self.weights) else None
        precision = self.values.dtype.type
        return pack_panels, (self.Z, self.columns, self.origin, precision, weights)


def pack_panels(
    Z: Floats, columns: Indices, origin: Floats, precision: type, weights: Floats | None
) -> Panels:
    """Panels for this processor: with ``weights`` for sums, and without for a block."""
    n_features = Z.shape[1]
    lanes = VECTOR_BYTES // np.dtype(precision).itemsize
    width = round_up(len(columns), lanes)

    # One allocation serves all three arrays, since a single row's score waits for it.
    space = aligned_empty(width * (n_features + 2), precision)
    norms = space[:width]
    values = space[2 * width :]
    if weights is None:
        padded_weights = space[:0]
    else:
        padded_weights = space[width : 2 * width]
        padded_weights[: len(weights)] = weights
        padded_weights[len(weights) :] = 0.0

    is_direct = n_features <= MAX_DIRECT_FEATURES and precision is np.float64
    origin = np.zeros(n_features) if is_direct else np.array(origin)  # differences need none
    panels = Panels(read_only(Z), read_only(columns), origin, values, norms, padded_weights)
    seconds = width * PACKING_COST * seconds_per_dense_value(n_features)
    spread(partial(fill_panels, panels), width // lanes, seconds)
    return panels


@compiled
def fill_panels(panels: Panels, first_panel: int, stop_panel: int) -> None:
    """``values[panel, k, lane] = Z[columns[panel * lanes + lane], k] - origin[k]``, and norms."""
    Z, columns, origin, values, norms, _ = panels
    n_features = len(origin)
    lanes = VECTOR_BYTES // values.itemsize
    centred = aligned_empty(n_features, values.dtype)
    for j in range(first_panel * lanes, stop_panel * lanes):
        row = columns[min(j, len(columns) - 1)]
        norms[j] = centre_row(Z, row, origin, centred, ZERO)
        panel = j // lanes
        start = panel * n_features * lanes + j % lanes
        for k in range(n_features):
            values[np.uintp(start + k * lanes)] = centred[np.uintp(k)]


@compiled
def centred_norms(X: Floats, rows: Indices, origin: Floats, out: Floats) -> None:
    """``out[i] = |X[rows[i]] - origin|**2``."""
    centred = aligned_empty(len(origin), out.dtype)
    for i in range(len(rows)):
        out[i] = centre_row(X, rows[i], origin, centred, ZERO)


@subroutine
def centre_row(X: Floats, row: int, origin: Floats, out: np.ndarray, start: int) -> float:
    """Write ``X[row] - origin`` to ``out`` from ``start`` on, and return its squared norm."""
    for k in range(np.uintp(len(origin))):
        out[np.uintp(start) + k] = X[np.uintp(row), k] - origin[k]
    return _sum_of_squares(out, start, start + len(origin))


@reduction
def _sum_of_squares(values: np.ndarray, start: int, stop: int) -> float:
    """Of ``values[start:stop]``, in float64."""
    total = 0.0
    for k in range(np.uintp(start), np.uintp(stop)):
        total += np.float64(values[k]) * values[k]
    return total
