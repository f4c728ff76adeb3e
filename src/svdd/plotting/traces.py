"""One column's readings over time, beside what a monitor makes of them."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from svdd.inputs.containers import Rows, as_rows, as_table
from svdd.monitor.interface import Monitor
from svdd.monitor.pipeline.steps import transform
from svdd.plotting.rows import after_gaps, left_to_right, outline
from svdd.plotting.style import INK, NORMAL, PLAIN, names_after, steps_and_estimator
from svdd.runtime.arrays import Column, Data, Floats, Indices
from svdd.tables.cells import Cells, raw_columns

BAND = "0.85"  # a light grey
LABEL_WIDTH = 18  # characters, which fit beside one panel


class Trace(NamedTuple):
    """One column, with a value for each row that is shown."""

    name: str
    readings: Floats
    band: Floats  # the lower and the upper edge; NaN for a mode
    expected: Floats | None = None  # with it, the band is the alarm limit's, not the normal range
    levels: Sequence[object] = ()  # a mode's values, whose positions are its readings

    def less_expected(self) -> Trace:
        """The same trace, measured from its expected value."""
        assert self.expected is not None
        return self._replace(
            name=f"{self.name}, less expected",
            readings=self.readings - self.expected,
            band=self.band - self.expected,
            expected=np.zeros(len(self.expected)),
        )


class MonitoredLog(NamedTuple):
    """A log as it reaches the monitor, after any steps of a pipeline."""

    monitor: Monitor
    table: Rows
    names: list[str]
    groups: Column

    @classmethod
    def of(cls, estimator: BaseEstimator, X: Data | Rows, groups: Column) -> MonitoredLog:
        steps, monitor = steps_and_estimator(estimator)
        if not isinstance(monitor, Monitor):
            raise TypeError(
                f"This display needs an SVDDMonitor or a SeriesMonitor, but got {monitor!r}."
            )
        preprocessed = transform(steps, as_rows(as_table(X)))
        return cls(monitor, as_rows(preprocessed), names_after(steps, preprocessed), groups)

    def traces(self, positions: Sequence[int], rows: Indices) -> list[Trace]:
        """These columns at these rows. The whole log is scored, since a row needs its past."""
        monitor = self.monitor
        if monitor.model_.has_baseline:
            expected = np.asarray(monitor.expected(self.table, self.groups), float)
            bands = monitor.alarm_bands(self.table, self.groups)
        else:
            expected = np.full(self.table.shape, np.nan)
            bands = monitor.normal_bands(self.table, self.groups)

        traces = []
        for position in positions:
            readings, levels = self._readings(position, rows)
            trace = Trace(self.names[position], readings, bands[:, rows, position], levels=levels)
            if not np.isnan(expected[rows, position]).all():
                trace = trace._replace(expected=expected[rows, position])
            traces.append(trace)
        return traces

    def _readings(self, position: int, rows: Indices) -> tuple[Floats, Sequence[object]]:
        """A column as numbers, and if it is a mode, the values that they stand for."""
        columns = self.monitor.model_.columns
        assert columns is not None  # or the monitor would have had no bands
        [raw] = raw_columns(self.table, [position])
        cells = Cells.of(raw[rows], columns.missing)
        if position in columns.sensors:
            return cells.numbers(), ()
        return cells.labels(cells.values), cells.values


def stacked_axes(n_panels: int) -> list[Axes]:
    """A new figure's panels, one above another, on one x axis."""
    size = (8, 1.2 + 1.6 * n_panels)
    _, grid = plt.subplots(n_panels, figsize=size, sharex=True, squeeze=False, layout="constrained")
    return list(grid[:, 0])


def draw_trace(ax: Axes, index: np.ndarray, trace: Trace) -> None:
    """Draw the readings, any expected values and the band. ``index`` is each row's place."""
    places, readings = _thinned(index, trace.readings)
    ax.plot(
        places,
        readings,
        color=NORMAL,
        linewidth=0.9,
        zorder=2.5,  # above the expected value
        marker=".",
        markersize=3,
        markevery=_is_alone(readings),  # a reading between two gaps draws no line
        label="observed",
        gid="legend",
    )
    if trace.expected is not None:
        places, expected = _thinned(index, trace.expected)
        ax.plot(places, expected, color=INK, linewidth=0.7, label="expected", gid="legend")
    if trace.levels:
        labels = [str(level) for level in trace.levels]
        ax.set_yticks(range(len(labels)), labels, **PLAIN)
    else:
        _draw_band(ax, index, trace)
    ax.set_ylabel(textwrap.fill(trace.name, LABEL_WIDTH), **PLAIN)


def _draw_band(ax: Axes, index: np.ndarray, trace: Trace) -> None:
    """An infinite edge reaches the side of the panel, which is sized by all that is finite."""
    places, lower, upper = _thinned(index, *trace.band)
    edges = np.concatenate([lower, upper])
    ax.update_datalim(np.column_stack([np.zeros(len(edges)), edges]), updatex=False)
    ax.autoscale_view()
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top)
    ax.fill_between(
        places,
        np.clip(lower, bottom, top),
        np.clip(upper, bottom, top),
        color=BAND,
        linewidth=0,
        label="normal band" if trace.expected is None else "alarm limits",
        gid="legend",
    )


def _thinned(index: np.ndarray, *curves: Floats) -> list[np.ndarray]:
    """The places and the curves at the rows worth drawing, with a NaN in each gap of the times."""
    in_order = left_to_right(index)
    resumes = after_gaps(index[in_order])
    outlines = [outline(curve[in_order]) for curve in curves]
    kept = np.unique(np.concatenate([*outlines, resumes - 1, resumes]))
    rows = in_order[kept]
    breaks = np.searchsorted(kept, resumes)
    places = np.insert(index[rows], breaks, index[rows[breaks]])
    return [places, *(np.insert(curve[rows], breaks, np.nan) for curve in curves)]


def _is_alone(values: Floats) -> np.ndarray:
    is_missing = np.pad(np.isnan(values), 1, constant_values=True)
    return is_missing[:-2] & ~is_missing[1:-1] & is_missing[2:]
