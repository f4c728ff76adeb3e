"""Bring a saved class of `svdd.svm` up to date."""

from typing import Any

from svdd.base import migrate
from svdd.svm import SVC


@migrate.register(SVC)
def migrate_svc(svc: object, state: dict[str, Any], version: int) -> dict[str, Any]:
    if version < 4 and "support_" in state:
        state = {**state, "sigmoids_": None}
    return state
