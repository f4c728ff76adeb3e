"""Lay rows along the x axis, and choose those of a long log that are worth drawing."""

import math
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from svdd.inputs.containers import Rows
from svdd.inputs.times import Times, as_datetimes, find_times
from svdd.monitor.interface import Monitor
from svdd.runtime.arrays import Floats, Indices

MAX_POINTS = 4000  # more than a chart has pixels across
LONG_GAP = 10  # usual steps; a few lost rows break no line
VISIBLE_GAP = 0.002  # of the axis, which is about a pixel


def row_axis(X: Rows, detector: object, rows: Indices | None = None) -> dict[str, Any]:
    """The x axis for all or some rows, as a display's ``index``, ``label`` and ``zone``."""
    axis = _whole_axis(X, detector)
    if rows is not None:
        axis["index"] = axis["index"][rows]
    return axis


def _whole_axis(X: Rows, detector: object) -> dict[str, Any]:
    times = _times(X, detector)
    if times is not None:
        label = str(getattr(times.original, "name", None) or "time")
        if not times.are_dates:
            return {"index": times.seconds, "label": f"{label} (s)"}
        first_known = int(np.argmin(np.isnan(times.seconds)))
        zone = getattr(times.at(first_known), "tzinfo", None)
        return {"index": as_datetimes(times.seconds), "label": label, "zone": zone}
    index = nw.maybe_get_index(X) if isinstance(X, nw.DataFrame) else None
    # A shuffled or restarting index says nothing of the order in which the rows were scored.
    if index is not None and index.dtype.kind in "fiu" and index.is_monotonic_increasing:
        return {"index": index.to_numpy(), "label": str(index.name or "row")}
    return {"index": np.arange(X.shape[0])}


def _times(X: Rows, detector: object) -> Times | None:
    """The times as a monitor reads them if ``X`` has its columns, or else any that ``X`` shows."""
    if isinstance(detector, Monitor):
        columns = detector.model_.columns
        if columns is not None and columns.n_inputs == X.shape[1]:
            return columns.times(X)
    return find_times(X)


def sorted_by_time(X: Rows, detector: object) -> Rows:
    times = _times(X, detector)
    if times is None or not np.any(np.diff(times.seconds) < 0):
        return X
    return X[np.argsort(times.seconds, kind="stable")]


def show_dates(ax: Axes, index: np.ndarray, zone: Any) -> None:
    """Give the x axis short labels in this time zone, if ``index`` holds dates."""
    if index.dtype.kind == "M":
        locator = AutoDateLocator(zone)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))


def left_to_right(index: np.ndarray) -> Indices:
    """The rows in the order of the x axis. One with no time has no place there."""
    in_order = np.argsort(index, kind="stable")
    return in_order[~np.isnan(index[in_order])]


def after_gaps(places: np.ndarray) -> Indices:
    """Of sorted places on the x axis, those that follow a gap that no line should cross."""
    steps = np.diff(places).astype(float)
    if not steps.any():
        return np.empty(0, np.intp)
    usual_step = np.median(steps[steps > 0])
    is_gap = (steps > LONG_GAP * usual_step) & (steps > VISIBLE_GAP * steps.sum())
    return np.flatnonzero(is_gap) + 1


def outline(values: Floats) -> Indices:
    """The lowest and highest row of each narrow stretch, which draw the same line as all do.

    A missing value is chosen only if its stretch has no other.
    """
    width = math.ceil(2 * len(values) / MAX_POINTS)  # each stretch gives two points
    if width <= 1:
        return np.arange(len(values))
    n_padded = -len(values) % width
    stretches = np.pad(values, (0, n_padded), "edge").reshape(-1, width)
    is_missing = np.isnan(stretches)
    lowest = np.where(is_missing, np.inf, stretches).argmin(axis=1)
    highest = np.where(is_missing, -np.inf, stretches).argmax(axis=1)
    starts = width * np.arange(len(stretches))
    return np.union1d(starts + lowest, starts + highest)
