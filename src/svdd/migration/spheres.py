"""Bring a saved sphere up to date."""

from typing import Any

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
            "_typical_rows": None,
            "_had_outliers": False,
        }
    return state
