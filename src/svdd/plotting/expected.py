"""Sensors over time: what they read, against what they should read."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from svdd.inputs.containers import as_rows, as_table, column_names
from svdd.inputs.labels import group_names
from svdd.inputs.validation import check_number
from svdd.monitor.events.evidence import blame_shares
from svdd.monitor.model import rows_by_group
from svdd.plotting.rows import outline, row_axis, show_dates
from svdd.plotting.style import ALARM, PLAIN, Display
from svdd.plotting.traces import MonitoredLog, Trace, draw_trace, stacked_axes
from svdd.runtime.arrays import Column, Data, Floats, Indices, Mask


class ExpectedDisplay(Display):
    """Some sensors' readings against their expected values, with the band of the alarm limit.

    A reading that stays outside the band raises alarms. Each alarm is a red dot on the sensor that
    is most to blame for it.

    Make one with `from_estimator`. It keeps its ``axes_`` and ``figure_``.
    """

    def __init__(
        self,
        *,
        traces: Sequence[Trace],
        alarms: Sequence[Mask],
        index: np.ndarray,
        label: str = "row",
        zone: Any = None,
        group: str = "",
    ) -> None:
        self.traces = traces
        self.alarms = alarms  # for each trace, the rows whose alarms blame it most
        self.index = index  # each row's place along the x axis
        self.label = label  # of that axis
        self.zone = zone  # the time zone in which to show it
        self.group = group  # the name of the one that is shown

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Data,
        columns: Sequence[str | int] | None = None,
        *,
        groups: Column = None,
        group: object = None,
        top: int = 3,
        difference: bool = False,
        axes: Sequence[Axes] | None = None,
    ) -> Self:
        """Draw sensors against the monitor's ``expected`` and ``alarm_bands``.

        Parameters
        ----------
        estimator : fitted monitor
            One with the default score; alone, or in a pipeline or a search. The traces are of the
            columns that reach it.
        X : array-like of shape (n_samples, n_features)
            The rows to score. The x axis is as in `ControlChartDisplay`.
        columns : list of names or positions, optional
            The sensors to draw. By default, those most to blame for the alarms, worst first.
        groups : array-like of shape (n_samples,), optional
            Each row's machine, batch or run.
        group : object, optional
            The one of ``groups`` to draw. By default, that with the most alarms.
        top : int, default=3
            How many sensors to draw, if ``columns`` names none.
        difference : bool, default=False
            Whether to draw each reading less its expected value. That shows a small fault best if
            the load swings widely.
        axes : sequence of matplotlib Axes, optional
            One for each sensor to draw; by default, in a new figure.

        Returns
        -------
        ExpectedDisplay
            It holds the figure and what was drawn.
        """
        check_number("top", top, 1, ends="[)", integer=True)
        table = as_rows(as_table(X))
        log = MonitoredLog.of(estimator, table, groups)
        monitor = log.monitor
        if not monitor.model_.has_baseline:
            raise ValueError(
                "This monitor has no expected values. Fit it with the default score, or draw its "
                "normal bands with EventDisplay."
            )
        is_alarm = monitor.predict(log.table, groups) == -1
        group_name, rows = _choose_group(groups, group, is_alarm)
        is_alarm = is_alarm[rows]
        contributions = np.asarray(monitor.feature_contributions(log.table, groups))[rows]
        if columns is None:
            positions = _most_to_blame(log, contributions, is_alarm)[:top]
        else:
            positions = _positions_of(log, columns)

        culprits = contributions.argmax(axis=1)
        display = cls(
            traces=log.traces(positions, rows),
            alarms=[is_alarm & (culprits == position) for position in positions],
            group=group_name,
            **row_axis(table, monitor, rows),
        )
        return display.plot(axes, difference=difference)

    def plot(self, axes: Sequence[Axes] | None = None, *, difference: bool = False) -> Self:
        """Draw the display again.

        Parameters
        ----------
        axes : sequence of matplotlib Axes, optional
            One for each sensor; by default, in a new figure.
        difference : bool, optional
            Whether to draw each reading less its expected value.

        Returns
        -------
        ExpectedDisplay
            The display itself.
        """
        if axes is None:
            axes = stacked_axes(len(self.traces))
        self.axes_ = list(axes)[: len(self.traces)]
        self._start(self.axes_[0])
        for ax, trace, is_alarm in zip(self.axes_, self.traces, self.alarms, strict=False):
            shown = trace.less_expected() if difference else trace
            draw_trace(ax, self.index, shown)
            self._mark_alarms(ax, np.where(is_alarm, shown.readings, np.nan))
            show_dates(ax, self.index, self.zone)
        self._legend()
        if self.group:
            self.ax_.set_title(self.group, loc="right", fontsize="medium", **PLAIN)
        self.axes_[-1].set_xlabel(self.label, **PLAIN)
        return self

    def _mark_alarms(self, ax: Axes, readings: Floats) -> None:
        """``readings`` are NaN in the rows that get no mark."""
        drawn = outline(readings)
        drawn = drawn[~np.isnan(readings[drawn])]
        dots = ax.scatter(self.index[drawn], readings[drawn], s=5, c=ALARM, linewidths=0, zorder=3)
        dots.set(label="alarm", gid="legend")


def _choose_group(groups: Column, wanted: object, is_alarm: Mask) -> tuple[str, Indices]:
    """The name and the rows of the group to draw. Without ``groups``, all rows are one."""
    by_name = rows_by_group(group_names(groups, len(is_alarm)))
    if wanted is None:
        return max(by_name.items(), key=lambda item: is_alarm[item[1]].sum())
    [name] = group_names(np.array([wanted]), 1).tolist()
    if name not in by_name:
        raise ValueError(f"group is {wanted!r}, but groups gives no row to it.")
    return name, by_name[name]


def _judged_sensors(log: MonitoredLog) -> list[int]:
    """The positions of the columns that have an expected value."""
    columns = log.monitor.model_.columns
    assert columns is not None
    sensors = np.setdiff1d(columns.sensors, columns.context)
    if len(sensors) == 0:
        raise ValueError("This monitor judges no sensor, so there is nothing to draw.")
    return sensors.tolist()


def _most_to_blame(log: MonitoredLog, contributions: Floats, is_alarm: Mask) -> list[int]:
    """The sensors, worst first. Each alarm has one vote, or each row if there is no alarm."""
    if is_alarm.any():
        contributions = contributions[is_alarm]
    votes = blame_shares(contributions).sum(axis=0)
    return sorted(_judged_sensors(log), key=lambda position: -votes[position])


def _positions_of(log: MonitoredLog, columns: Any) -> list[int]:
    """Where the user's ``columns`` are. A number is a frame's label if it can be."""
    wanted = [columns] if isinstance(columns, str | Integral) else list(columns)
    sensors = _judged_sensors(log)
    labels = column_names(log.table)
    every_position = range(len(labels))
    known: dict[object, int] = {position: position for position in every_position}
    known |= zip(log.names, every_position, strict=True)
    known |= zip(labels, every_position, strict=True)
    if not wanted or any(known.get(column) not in sensors for column in wanted):
        raise ValueError(
            f"columns is {wanted}, but it must name some of the sensors that have an expected "
            f"value: {[log.names[position] for position in sensors]}."
        )
    return [known[column] for column in wanted]
