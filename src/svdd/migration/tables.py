"""Convert the columns of a monitor of format 4 or earlier, and the times of its streams."""

import math
import unicodedata
from typing import Any

import numpy as np

from svdd.runtime.plain import KIND, to_plain
from svdd.tables.clocks import STEP_TOLERANCE, Position, Timing
from svdd.tables.daylight import LastWeek
from svdd.tables.runs import MIN_STEPS_FORWARD

type Saved = dict[str, Any]

COLUMN_TAGS = "columns", "format 2 columns"
# The field that has moved into the timing, under each tag that had one.
MOVED = {"habits": "long_gap", "series scorer": "step", "format 2 series scorer": "step"}


def with_timing(state: Saved, long_gap: float) -> Saved:
    """Those formats knew no zone, and saved the step as a gap of ten steps."""
    step = long_gap / 10
    timing = Timing()
    if math.isfinite(step):
        timing = Timing(step, step / STEP_TOLERANCE, step * STEP_TOLERANCE)

    def convert(saved: Any) -> Any:
        if isinstance(saved, list):
            return [convert(item) for item in saved]
        if not isinstance(saved, dict) or KIND not in saved:
            return saved
        if saved[KIND] in COLUMN_TAGS:
            return _columns(saved) | {"timing": to_plain(timing)}
        moved = MOVED.get(saved[KIND])
        return {name: convert(part) for name, part in saved.items() if name != moved}

    return state | {name: convert(state[name]) for name in ("_columns", "_scorer", "_habits")}


def _columns(saved: Saved) -> Saved:
    """Only the reasons said which roles were given, and which times were epoch numbers."""
    reasons = np.array(saved["reasons"])
    return saved | {
        "given": np.flatnonzero(reasons == "given in roles"),
        "epochs": np.flatnonzero(reasons == "epoch times"),
        "levels": [[_composed(level) for level in levels] for levels in saved["levels"]],
    }


def _composed(level: float | str) -> float | str:
    """Cells are now read with their accents composed."""
    return unicodedata.normalize("NFC", level) if isinstance(level, str) else level


def with_position(stream: Saved) -> Saved:
    """A stream kept its place in time in three attributes, or in one in format 2."""
    stream = dict(stream)
    stream["position"] = Position(
        seconds=stream.pop("seconds"),
        clock=stream.pop("clock", math.nan),
        n_rows=stream["tracker"].n_rows,
        n_forward=stream.pop("n_forward", MIN_STEPS_FORWARD),
    )
    stream["last_week"] = LastWeek()
    return stream
