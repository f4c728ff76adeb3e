"""Bring a saved sphere up to date."""

from typing import Any

import numpy as np

from svdd.base import migrate
from svdd.sphere.detector import SphereDetector


@migrate.register(SphereDetector)
def migrate_sphere(sphere: object, state: dict[str, Any], version: int) -> dict[str, Any]:
    if "support_" not in state:  # it was never fitted
        return state
    if version < 4:
        state = state | {"_is_logarithmic": False}
    if version < 5:
        state = state | {
            "score_bound_": None,
            "_whitening_fields": None,
            "_strays": np.empty(0, np.intp),
            "_had_outliers": False,
        }
    return state
