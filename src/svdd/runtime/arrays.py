"""Names for the array types that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
# Validated rows: a C-ordered float64 array, or a float64 CSR matrix in canonical form.
Matrix: TypeAlias = Any


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return a read-only view, so that writable and mapped input share one compiled loop."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
