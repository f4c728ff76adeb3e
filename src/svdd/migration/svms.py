"""Bring a saved class of `svdd.svm` up to date."""

from typing import Any

from svdd.base import migrate
from svdd.svm import SVC


@migrate.register(SVC)
def migrate_svc(svc: object, state: dict[str, Any], version: int) -> dict[str, Any]:
    is_fitted = "support_" in state
    if version < 4 and is_fitted:  # probabilities came with format 4
        return {**state, "sigmoids_": None}
    return state
