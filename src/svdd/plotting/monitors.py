"""Pictures of scores over time, and of what is to blame."""

from collections.abc import Sequence
from typing import Any, Self, cast

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import PercentFormatter
from sklearn.base import BaseEstimator

from svdd.inputs.containers import Rows, as_rows, as_table
from svdd.inputs.times import as_datetimes, find_times
from svdd.monitor.events.alarms import blame_shares
from svdd.monitor.interface import Monitor
from svdd.monitor.pipeline.steps import last_step, split, transform
from svdd.plotting.style import ALARM, INK, NORMAL, PLAIN, Display, feature_names
from svdd.runtime.arrays import Column, Data, Floats, Indices

EVENT_COLOURS = {"alarm": ALARM, "stuck": "tab:orange", "missing": "0.4"}
FAR = 20  # times the threshold; a score beyond it would flatten the rest of a linear axis
MAX_POINTS = 4000  # more than a chart has pixels across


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
        self.abnormality, self.threshold, self.events = abnormality, threshold, events
        self.index, self.label, self.zone = index, label, zone

    @classmethod
    def from_estimator(
        cls, estimator: BaseEstimator, X: Data, *, groups: Column = None, ax: Axes | None = None
    ) -> Self:
        """Draw the negative of a detector's ``score_samples`` against its threshold.

        Parameters
        ----------
        estimator : fitted detector
            A monitor or a sphere, alone or at the end of a pipeline. A monitor's events are shaded.
        X : array-like of shape (n_samples, n_features)
            Rows in time order. A frame's times, or its index of numbers, become the x axis.
        groups : array-like of shape (n_samples,), optional
            Separates a monitor's runs.
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        ControlChartDisplay
            It holds the figure and what was drawn.
        """
        rows, detector = as_rows(as_table(X)), last_step(estimator)
        events = []
        if isinstance(detector, Monitor):
            seen = as_rows(transform(split(estimator)[0], rows))
            scores, found = detector.scores_and_events(seen, groups=groups)
            events = [cast(tuple[int, int, str], event[:3]) for event in found]
        else:
            scores = np.asarray(estimator.score_samples(X))
        threshold, axis = -float(np.ravel(detector.offset_)[0]), row_axis(rows, detector)
        return cls(abnormality=-scores, threshold=threshold, events=events, **axis).plot(ax)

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
        ax, index, alarms = self._start(ax), self.index, self.abnormality > self.threshold
        drawn = outline(self.abnormality)
        ax.plot(index[drawn], self.abnormality[drawn], color=NORMAL, linewidth=0.8)
        ax.axhline(
            self.threshold, color=INK, linestyle="--", linewidth=1, label="threshold", gid="legend"
        )
        label = f"alarm ({alarms.mean():.1%} of rows)"
        ax.scatter(
            index[drawn[alarms[drawn]]],
            self.abnormality[drawn[alarms[drawn]]],
            s=8 if len(index) < MAX_POINTS else 2,
            c=ALARM,
            zorder=3,
            label=label,
            gid="legend",
        )
        shown = set()
        for start, end, kind in self.events:
            style: dict[str, Any] = {
                "label": f"event: {kind}",
                "gid": None if kind in shown else "legend",
            }
            ax.axvspan(
                index[start],
                index[end],
                color=EVENT_COLOURS[kind],
                alpha=0.15,
                linewidth=0.8,  # so that a short event shows on a long chart
                **style,
            )
            shown.add(kind)
        highest = self.abnormality[np.isfinite(self.abnormality)].max(initial=0.0)
        if highest > FAR * abs(self.threshold) > 0:
            # Ordinary scores keep a linear third of the axis, however many decades lie above them.
            linear = 10 ** np.ceil(np.log10(abs(self.threshold)) - 0.3) * 2
            ax.set_yscale(
                "symlog", linthresh=linear, linscale=max(np.log10(highest / linear) / 2, 1)
            )
            ax.set_ylim(min(self.abnormality.min(), 0.0), 3 * highest)
        if index.dtype.kind == "M":
            ax.xaxis.set_major_locator(locator := AutoDateLocator(self.zone))
            ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, self.zone))
        ax.set_xlabel(self.label, **PLAIN)
        ax.set_ylabel("abnormality")
        self._legend()
        return self


class ContributionDisplay(Display):
    """The columns that contribute most to some rows' abnormality.

    Make one with `from_estimator`. It keeps its ``ax_`` and ``figure_``.
    """

    def __init__(self, *, contributions: Floats, feature_names: Sequence[str]) -> None:
        self.contributions, self.feature_names = contributions, feature_names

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
        options = {} if groups is None else {"groups": groups}
        shares = blame_shares(np.asarray(estimator.feature_contributions(X, **options)))
        shares = shares if rows is None else shares[np.asarray(rows)]
        if len(shares) == 0:
            raise ValueError("rows selects no row, so there is nothing to explain.")
        contributions = shares.mean(axis=0)
        return cls(contributions=contributions, feature_names=feature_names(as_table(X))).plot(
            ax, top=top
        )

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
        ax, shown = self._start(ax), np.argsort(-self.contributions, kind="stable")[:top][::-1]
        ax.barh(range(len(shown)), self.contributions[shown], color=NORMAL)
        ax.set_yticks(range(len(shown)), [self.feature_names[i] for i in shown], **PLAIN)
        ax.xaxis.set_major_formatter(PercentFormatter(1.0, decimals=0))
        ax.set_xlabel("share of the blame")
        return self


def row_axis(X: Rows, detector: object) -> dict[str, Any]:
    """The positions along a chart, what they are called, and their time zone."""
    columns = detector.model_.columns if isinstance(detector, Monitor) else None
    is_own = columns is not None and columns.n_inputs == X.shape[1]
    if (times := columns.times(X) if columns and is_own else find_times(X)) is not None:
        label = str(getattr(times.original, "name", None) or "time")
        if not times.are_dates:
            return {"index": times.seconds, "label": f"{label} (s)"}
        first_known = int(np.argmin(np.isnan(times.seconds)))
        zone = getattr(times.at(first_known), "tzinfo", None)
        return {"index": as_datetimes(times.seconds), "label": label, "zone": zone}
    index = nw.maybe_get_index(X) if isinstance(X, nw.DataFrame) else None
    if index is not None and index.dtype.kind in "fiu":
        return {"index": index.to_numpy(), "label": str(index.name or "row")}
    return {"index": np.arange(X.shape[0])}


def outline(values: Floats) -> Indices:
    """The lowest and highest row of each narrow stretch, which draw the same line as all do."""
    width = -(-2 * len(values) // MAX_POINTS)
    stretches = np.pad(values, (0, -len(values) % width), "edge").reshape(-1, width)
    ends = np.array([stretches.argmin(axis=1), stretches.argmax(axis=1)])
    return np.unique(np.minimum(ends + width * np.arange(len(stretches)), len(values) - 1))
