"""Bring a saved sphere up to date."""

from typing import Any

from svdd.base import migrate
from svdd.sphere.detector import SphereDetector


@migrate.register(SphereDetector)
def migrate_sphere(sphere: object, state: dict[str, Any], version: int) -> dict[str, Any]:
    if version < 4 and "offset_" in state:
        state = {**state, "_is_logarithmic": False}
    return state
