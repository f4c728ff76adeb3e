"""Pictures of scores over time, and of what is to blame."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter
from sklearn.base import BaseEstimator

from svdd.inputs.containers import as_rows, as_table
from svdd.monitor.estimator import SVDDMonitor
from svdd.monitor.events.evidence import blame_shares
from svdd.monitor.interface import Monitor
from svdd.monitor.pipeline.steps import transform
from svdd.plotting.rows import (
    MAX_POINTS,
    left_to_right,
    outline,
    row_axis,
    show_dates,
    sorted_by_time,
)
from svdd.plotting.style import (
    ALARM,
    INK,
    NORMAL,
    PLAIN,
    Display,
    names_after,
    steps_and_estimator,
)
from svdd.runtime.arrays import Column, Data, Floats

EVENT_COLOURS = {"alarm": ALARM, "stuck": "tab:orange", "missing": "0.4"}
FAR = 20  # times the threshold; a score beyond it would flatten the rest of a linear axis


class ControlChartDisplay(Display):
    """Each row's abnormality in order, with the threshold, the alarms and a monitor's events.

    Make one with `from_estimator`. It keeps its ``ax_`` and ``figure_``.
    """

    def __init__(
        self,
        *,
        abnormality: Floats,
        threshold: float,
        index: np.ndarray,
        label: str = "row",
        zone: Any = None,
        events: Sequence[tuple[int, int, str]] = (),
    ) -> None:
        self.abnormality = abnormality
        self.threshold = threshold
        self.index = index  # each row's place along the x axis
        self.label = label  # of that axis
        self.zone = zone  # the time zone in which to show it
        self.events = events  # each one's first row, last row and kind

    @classmethod
    def from_estimator(
        cls, estimator: BaseEstimator, X: Data, *, groups: Column = None, ax: Axes | None = None
    ) -> Self:
        """Draw the negative of a detector's ``score_samples`` against its threshold.

        Parameters
        ----------
        estimator : fitted detector
            A monitor or a sphere; alone, or in a pipeline or a search. A monitor's events are
            shaded.
        X : array-like of shape (n_samples, n_features)
            The rows to score. A frame's times become the x axis, or else its index if that holds
            rising numbers. Other rows are drawn in the order given.
        groups : array-like of shape (n_samples,), optional
            Separates a monitor's runs.
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        ControlChartDisplay
            It holds the figure and what was drawn.
        """
        steps, detector = steps_and_estimator(estimator)
        rows = as_rows(as_table(X))
        if isinstance(detector, SVDDMonitor) and groups is None:
            # Its scores hold in any order of the rows, but its events need the order of time.
            rows = sorted_by_time(rows, detector)
        preprocessed = transform(steps, rows)
        spans: list[Any] = []
        if isinstance(detector, Monitor):
            scores, events = detector.scores_and_events(preprocessed, groups=groups)
            spans = [(event.start, event.end, event.kind) for event in events]
        else:
            scores = detector.score_samples(preprocessed)
        threshold = -np.asarray(detector.offset_).item()  # OneClassSVM's is an array
        axis = row_axis(rows, detector)
        return cls(abnormality=-scores, threshold=threshold, events=spans, **axis).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the display again.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        ControlChartDisplay
            The display itself.
        """
        ax = self._start(ax)
        self._draw_scores(ax)
        self._shade_events(ax)
        self._compress_far_scores(ax)
        show_dates(ax, self.index, self.zone)
        ax.set_xlabel(self.label, **PLAIN)
        ax.set_ylabel("abnormality")
        self._legend()
        return self

    def _draw_scores(self, ax: Axes) -> None:
        in_order = left_to_right(self.index)  # times need not come sorted
        drawn = in_order[outline(self.abnormality[in_order])]
        ax.plot(self.index[drawn], self.abnormality[drawn], color=NORMAL, linewidth=0.8)
        ax.axhline(
            self.threshold, color=INK, linestyle="--", linewidth=1, label="threshold", gid="legend"
        )
        is_alarm = self.abnormality > self.threshold
        alarms = drawn[is_alarm[drawn]]
        ax.scatter(
            self.index[alarms],
            self.abnormality[alarms],
            s=8 if len(self.index) < MAX_POINTS else 2,
            c=ALARM,
            zorder=3,
            label=f"alarm ({is_alarm.mean():.1%} of rows)",
            gid="legend",
        )

    def _shade_events(self, ax: Axes) -> None:
        kinds_in_legend = set()
        for start, end, kind in self.events:
            span = shade_event(ax, self.index[start], self.index[end], kind)
            if kind not in kinds_in_legend:
                span.set_gid("legend")
                kinds_in_legend.add(kind)

    def _compress_far_scores(self, ax: Axes) -> None:
        """Make the top of the y axis logarithmic, if far scores would flatten the others."""
        highest = self.abnormality[np.isfinite(self.abnormality)].max(initial=0.0)
        if not highest > FAR * abs(self.threshold) > 0:
            return
        # The linear part ends at the first of ... 0.2, 2, 20 ... that is past the threshold.
        linear_end = 2 * 10 ** np.ceil(np.log10(abs(self.threshold) / 2))
        # It keeps a third of the axis, however many decades lie above it.
        n_decades = np.log10(highest / linear_end)
        ax.set_yscale("symlog", linthresh=linear_end, linscale=max(n_decades / 2, 1))
        ax.set_ylim(min(self.abnormality.min(), 0.0), 3 * highest)


def shade_event(ax: Axes, start: Any, end: Any, kind: str) -> Rectangle:
    """Shade the x axis between two places. The outline makes a short event show on a long chart."""
    colour = EVENT_COLOURS[kind]
    return ax.axvspan(start, end, color=colour, alpha=0.15, linewidth=0.8, label=f"event: {kind}")


class ContributionDisplay(Display):
    """The columns that contribute most to some rows' abnormality.

    Make one with `from_estimator`. It keeps its ``ax_`` and ``figure_``.
    """

    def __init__(self, *, contributions: Floats, feature_names: Sequence[str]) -> None:
        self.contributions = contributions
        self.feature_names = feature_names

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Data,
        *,
        rows: Column = None,
        groups: Column = None,
        top: int = 10,
        ax: Axes | None = None,
    ) -> Self:
        """Draw each column's mean share of ``feature_contributions`` over the rows of ``X``.

        Every row has one vote, so a few huge rows cannot outvote the rest.

        Parameters
        ----------
        estimator : fitted monitor or sphere
            Alone, or in a pipeline or a search. The bars are the columns that reach the detector.
            To explain a pipeline in its input columns, wrap it in an `SVDDMonitor`.
        X : array-like of shape (n_samples, n_features)
            The rows to score. A `SeriesMonitor` needs whole runs, since each row has a past.
        rows : array-like, optional
            A mask or positions of the rows to explain, such as the alarms. By default, all.
        groups : array-like of shape (n_samples,), optional
            Separates the runs of a `SeriesMonitor`.
        top : int, default=10
            How many columns to show.
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        ContributionDisplay
            It holds the figure and what was drawn.
        """
        steps, detector = steps_and_estimator(estimator)
        preprocessed = transform(steps, as_rows(as_table(X)))
        options = {} if groups is None else {"groups": groups}
        shares = blame_shares(np.asarray(detector.feature_contributions(preprocessed, **options)))
        if rows is not None:
            shares = shares[np.asarray(rows)]
        if len(shares) == 0:
            raise ValueError("rows selects no row, so there is nothing to explain.")
        names = names_after(steps, preprocessed)
        return cls(contributions=shares.mean(axis=0), feature_names=names).plot(ax, top=top)

    def plot(self, ax: Axes | None = None, *, top: int = 10) -> Self:
        """Draw the display again.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.
        top : int, optional
            How many columns to draw.

        Returns
        -------
        ContributionDisplay
            The display itself.
        """
        ax = self._start(ax)
        largest_first = np.argsort(-self.contributions, kind="stable")
        shown = largest_first[:top][::-1]  # bars are drawn from the bottom up
        ax.barh(range(len(shown)), self.contributions[shown], color=NORMAL)
        ax.set_yticks(range(len(shown)), [self.feature_names[i] for i in shown], **PLAIN)
        ax.xaxis.set_major_formatter(PercentFormatter(1.0, decimals=0))
        ax.set_xlabel("share of the blame")
        return self
