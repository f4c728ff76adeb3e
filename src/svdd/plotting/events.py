"""One event: its score, and beneath that, what the columns to blame did."""

from collections.abc import Sequence
from numbers import Integral
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from svdd.inputs.containers import as_rows, as_table
from svdd.inputs.labels import group_names
from svdd.monitor.events.tracker import Event
from svdd.plotting.monitors import ControlChartDisplay, shade_event
from svdd.plotting.rows import row_axis, show_dates
from svdd.plotting.style import PLAIN, Display
from svdd.plotting.traces import MonitoredLog, Trace, draw_trace, stacked_axes
from svdd.runtime.arrays import Column, Data, Indices

MAX_TRACES = 3  # more panels would not fit on a screen
MIN_CONTEXT = 60  # rows on each side, which show what is usual even beside a short event


class EventDisplay(Display):
    """The score around one event, above the traces of the columns to blame.

    Each sensor is drawn with its expected value and the band of the alarm limit. A monitor that was
    given an ``estimator`` has no expected values, so its sensors are drawn with their normal bands.

    Make one with `from_estimator`. It keeps its ``axes_`` and ``figure_``.
    """

    def __init__(self, *, chart: ControlChartDisplay, traces: Sequence[Trace]) -> None:
        self.chart = chart
        self.traces = traces

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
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
            Alone, or in a pipeline or a search. The traces are of the columns that reach it.
        X : array-like of shape (n_samples, n_features)
            Rows in time order.
        event : int, optional
            The event's position in the table, or its pandas row. By default, the highest peak's.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run. Only the event's own group is drawn.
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
        log = MonitoredLog.of(estimator, table, groups)
        scores, events = log.monitor.scores_and_events(
            log.table, groups=groups, raise_after=raise_after, clear_after=clear_after
        )
        chosen = _choose(events, event)
        rows = _rows_around(chosen, group_names(groups, len(scores)), context)
        first, last = np.searchsorted(rows, [chosen.start, chosen.end]).tolist()
        chart = ControlChartDisplay(
            abnormality=-scores[rows],
            threshold=-log.monitor.offset_,
            events=[(first, last, chosen.kind)],
            **row_axis(table, log.monitor, rows),
        )
        traces = log.traces(chosen.columns[:MAX_TRACES], rows)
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
        chart = self.chart
        if axes is None:
            axes = stacked_axes(1 + len(self.traces))
        self.axes_ = list(axes)
        chart.plot(self._start(self.axes_[0]))

        [(first, last, kind)] = chart.events
        sensor_panels = []
        for ax, trace in zip(self.axes_[1:], self.traces, strict=False):
            draw_trace(ax, chart.index, trace)
            shade_event(ax, chart.index[first], chart.index[last], kind)
            show_dates(ax, chart.index, chart.zone)
            if not trace.levels:
                sensor_panels.append(ax)
        if sensor_panels:
            self._legend(sensor_panels[0])
        self.ax_.set_xlabel("")
        self.axes_[-1].set_xlabel(chart.label, **PLAIN)
        return self


def _choose(events: list[Event], wanted: object) -> Event:
    if not events:
        raise ValueError("These rows raise no event, so there is nothing to draw.")
    if wanted is None:
        return max(events, key=lambda event: event.peak)
    position = getattr(wanted, "name", wanted)  # a pandas row is named by its position
    if not isinstance(position, Integral) or not -len(events) <= int(position) < len(events):
        raise ValueError(f"event must be a position among {len(events)} events, not {wanted!r}.")
    return events[int(position)]


def _rows_around(event: Event, groups: np.ndarray, context: int | None) -> Indices:
    """The event's rows, and ``context`` more of its own group on each side."""
    own_rows = np.flatnonzero(groups == groups[event.start])
    first, last = np.searchsorted(own_rows, [event.start, event.end]).tolist()
    if context is None:
        context = max(last - first, MIN_CONTEXT)
    return own_rows[max(first - context, 0) : last + context + 1]
