"""Bring models that were saved in an earlier format up to date."""

from typing import Any

from svdd.base import migrate
from svdd.migration import spheres, svms  # noqa: F401  # they register themselves
from svdd.migration.format1 import from_format_1
from svdd.migration.format2 import from_format_2, stream_from_format_2
from svdd.migration.format4 import from_format_4, stream_from_format_4
from svdd.migration.tables import with_position, with_timing
from svdd.monitor.interface import Monitor
from svdd.series.stream import Stream


@migrate.register(Monitor)
def _migrate_monitor(monitor: object, state: dict[str, Any], version: int) -> dict[str, Any]:
    if "offset_" not in state:  # it was never fitted
        return state
    if version == 1:
        return from_format_4(from_format_1(state))
    long_gap = state["_habits"]["long_gap"]
    if version == 2:
        state = from_format_2(state)
    return from_format_4(with_timing(state, long_gap))


@migrate.register(Stream)
def _migrate_stream(stream: object, state: dict[str, Any], version: int) -> dict[str, Any]:
    convert = stream_from_format_2 if version == 2 else stream_from_format_4
    return with_position(convert(state))
