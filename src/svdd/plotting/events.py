"""One event: its score, and beneath that, what the columns to blame did."""

import textwrap
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from svdd.inputs.containers import as_rows, as_table, column_names
from svdd.inputs.labels import find_groups
from svdd.monitor.interface import Monitor
from svdd.plotting.monitors import EVENT_COLOURS, ControlChartDisplay, row_axis
from svdd.plotting.style import NORMAL, PLAIN, Display
from svdd.runtime.arrays import Column, Data, Floats
from svdd.tables.cells import Cells, raw_columns

MAX_TRACES, LEAST_CONTEXT = 3, 60


class Trace(NamedTuple):
    name: str
    readings: Floats
    band: Floats  # the lowest and highest normal reading at each row; NaN for a mode
    levels: Sequence[object] = ()  # a mode's values, whose positions are its readings


class EventDisplay(Display):
    """The score around one event, above the traces of the columns to blame and their normal bands.

    Make one with `from_estimator`. It keeps its ``axes_`` and ``figure_``.
    """

    def __init__(self, *, chart: ControlChartDisplay, traces: Sequence[Trace]) -> None:
        self.chart, self.traces = chart, traces

    @classmethod
    def from_estimator(
        cls,
        estimator: Monitor,
        X: Data,
        event: int | None = None,
        *,
        groups: Column = None,
        context: int | None = None,
        raise_after: int = 5,
        clear_after: int = 10,
        axes: Sequence[Axes] | None = None,
    ) -> Self:
        """Draw one of ``estimator.events(X)``.

        Parameters
        ----------
        estimator : fitted monitor
            An `SVDDMonitor` or a `SeriesMonitor`.
        X : array-like of shape (n_samples, n_features)
            Rows in time order.
        event : int, optional
            The event's position in the table, or its pandas row. By default, the highest peak's.
        groups : array-like of shape (n_samples,), optional
            Separates runs. Only the event's own group is drawn.
        context : int, optional
            The rows to show on each side. By default as many as the event has, and at least 60.
        raise_after, clear_after : int, default=5 and 10
            As in ``events``.
        axes : sequence of matplotlib Axes, optional
            One for the score, and one for each trace to draw; by default, in a new figure.

        Returns
        -------
        EventDisplay
            It holds the figure and what was drawn.
        """
        table = as_rows(as_table(X))
        scores, events = estimator.scores_and_events(
            table, groups=groups, raise_after=raise_after, clear_after=clear_after
        )
        if not events:
            raise ValueError("These rows raise no event, so there is nothing to draw.")
        place = (
            np.argmax([e.peak for e in events]) if event is None else getattr(event, "name", event)
        )
        if not isinstance(place, Integral) or not -len(events) <= int(place) < len(events):
            raise ValueError(f"event must be a position among {len(events)} events, not {event!r}.")
        chosen: Any = events[int(place)]
        numbers = find_groups(groups, len(scores))
        rows = np.arange(len(scores))
        rows = rows if numbers is None else rows[numbers == numbers[chosen.start]]
        first, last = np.searchsorted(rows, chosen[:2]).tolist()
        margin = max(last - first, LEAST_CONTEXT) if context is None else context
        rows = rows[max(first - margin, 0) : last + margin + 1]

        axis, span = row_axis(table, estimator), (*np.searchsorted(rows, chosen[:2]), chosen.kind)
        axis["index"] = axis["index"][rows]
        chart = ControlChartDisplay(
            abnormality=-scores[rows], threshold=-estimator.offset_, events=[span], **axis
        )
        bands, names, traces = estimator.normal_bands(table, groups), column_names(table), []
        columns, blamed = estimator.model_.columns, chosen.columns[:MAX_TRACES]
        assert columns is not None  # or it would have had no bands
        for column, raw in zip(blamed, raw_columns(table[rows], blamed), strict=True):
            cells, is_sensor = Cells.of(raw, columns.missing), column in columns.sensors
            levels = [] if is_sensor else cells.values
            readings = cells.numbers() if is_sensor else cells.labels(levels)
            traces.append(Trace(str(names[column]), readings, bands[:, rows, column], levels))
        return cls(chart=chart, traces=traces).plot(axes)

    def plot(self, axes: Sequence[Axes] | None = None) -> Self:
        """Draw the display again.

        Parameters
        ----------
        axes : sequence of matplotlib Axes, optional
            One for the score, and one for each trace; by default, in a new figure.

        Returns
        -------
        EventDisplay
            The display itself.
        """
        n_axes, chart = 1 + len(self.traces), self.chart
        if axes is None:
            options: dict[str, Any] = {"sharex": True, "squeeze": False, "layout": "constrained"}
            axes = plt.subplots(n_axes, figsize=(8, 1 + 1.6 * n_axes), **options)[1][:, 0]
        self.axes_ = list(axes)
        chart.plot(self._start(self.axes_[0]))
        [(start, end, kind)] = chart.events
        for ax, trace in zip(self.axes_[1:], self.traces, strict=False):
            ax.fill_between(chart.index, *trace.band, color="0.88", linewidth=0)
            ax.axvspan(
                *chart.index[[start, end]], color=EVENT_COLOURS[kind], alpha=0.15, linewidth=0
            )
            has_gaps = np.isnan(trace.readings).any()  # a reading between two gaps draws no line
            ax.plot(chart.index, trace.readings, ".-" if has_gaps else "-", c=NORMAL, lw=0.9, ms=2)
            ax.set_ylabel(textwrap.fill(trace.name, 18), **PLAIN)
            if trace.levels:
                ax.set_yticks(range(len(trace.levels)), list(map(str, trace.levels)), **PLAIN)
        self.ax_.fill_between([], [], color="0.88", label="normal band", gid="legend")
        self._legend()
        self.ax_.set_xlabel("")
        self.axes_[-1].set_xlabel(chart.label, **PLAIN)
        return self
