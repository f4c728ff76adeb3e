"""Time zones: their names, and what the clocks in them show."""

import re
from datetime import UTC, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import narwhals.stable.v2 as nw
import numpy as np

from svdd.runtime.arrays import Floats

HOUR = 3600
DAY = 24 * HOUR
QUARTER_HOUR = HOUR // 4  # clocks change only at multiples of this, in UTC


def is_zone_name(name: object) -> bool:
    """Whether this names a zone of the IANA database, as "Europe/Berlin" and "CET" do."""
    if not isinstance(name, str):
        return False
    try:
        ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        return False
    return True


def zone_of(times: nw.Series[Any]) -> tzinfo | None:
    """The zone of a column of parsed times, if it has one."""
    if getattr(times.dtype, "time_zone", None) is None:
        return None
    first = times.drop_nulls()[:1].to_list()
    return first[0].tzinfo if first else UTC


def zone_name(times: nw.Series[Any]) -> str | None:
    """The zone of a column as any library reads it: an IANA name, or an offset such as +05:30."""
    zone = zone_of(times)
    if zone is None:
        return None
    # A fixed offset may carry any label, so its name is not to be trusted.
    if zone.utcoffset(None) is None or isinstance(zone, ZoneInfo):
        name = str(getattr(times.dtype, "time_zone", None))
        path = re.search(r"zoneinfo/([^']+)", name)  # dateutil names a zone by its file
        name = path[1] if path else name
        if is_zone_name(name):
            return name
    offset = times.drop_nulls()[:1].to_list() or [datetime.now(UTC)]
    text = offset[0].strftime("%:z")
    return "UTC" if text == "+00:00" else text


def utc_offset(seconds: float, zone: tzinfo) -> float:
    """The seconds by which the zone's clocks are ahead of UTC, at one epoch time."""
    offset = datetime.fromtimestamp(seconds, zone).utcoffset()
    return offset.total_seconds() if offset else 0.0


def local_seconds(seconds: Floats, zone: tzinfo) -> Floats:
    """Epoch times as the zone's clocks show them. NaN stays NaN."""
    is_known = ~np.isnan(seconds)
    known = seconds[is_known]
    # Asking the zone is slow, so ask about each day, and look closer only where clocks change.
    offsets = _offsets_at_start(known, DAY, zone)
    changes = offsets != _offsets_at_start(known + DAY, DAY, zone)
    offsets[changes] = _offsets_at_start(known[changes], QUARTER_HOUR, zone)
    local = seconds.copy()
    local[is_known] += offsets
    return local


def _offsets_at_start(seconds: Floats, interval: int, zone: tzinfo) -> Floats:
    """The zone's offset at the start of the interval in which each time falls."""
    numbers, positions = np.unique(np.floor(seconds / interval), return_inverse=True)
    offsets = [utc_offset(number * interval, zone) for number in numbers.tolist()]
    return np.array(offsets, np.float64)[positions]
