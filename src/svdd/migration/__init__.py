"""Bring models that were saved in an earlier format up to date."""

from typing import Any

from svdd.base import migrate
from svdd.migration.format1 import from_format_1
from svdd.migration.format2 import from_format_2, stream_from_format_2
from svdd.monitor.interface import Monitor
from svdd.series.stream import Stream
from svdd.sphere.detector import SphereDetector
from svdd.svm import SVC


@migrate.register(Monitor)
def _migrate_monitor(monitor: object, state: dict[str, Any], version: int) -> dict[str, Any]:
    if version > 2 or "offset_" not in state:  # without one, it was never fitted
        return state
    return from_format_1(state) if version == 1 else from_format_2(state)


@migrate.register(Stream)
def _migrate_stream(stream: object, state: dict[str, Any], version: int) -> dict[str, Any]:
    return stream_from_format_2(state) if version == 2 else state


@migrate.register(SVC)
def _migrate_svc(svc: object, state: dict[str, Any], version: int) -> dict[str, Any]:
    return {**state, "sigmoids_": None} if "support_" in state else state


@migrate.register(SphereDetector)
def _migrate_sphere(sphere: object, state: dict[str, Any], version: int) -> dict[str, Any]:
    return {**state, "_is_logarithmic": False} if "offset_" in state else state
