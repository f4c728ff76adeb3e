"""Pictures of fitted models, in scikit-learn's Display style. Needs the extra ``plot``."""

from collections.abc import Sequence
from typing import Any, Self, cast

import narwhals.stable.v2 as nw
import numpy as np
from scipy.spatial import KDTree
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from svdd.inputs.containers import Rows, as_rows, native, with_columns
from svdd.inputs.labels import find_outliers
from svdd.inputs.numbers import as_matrix
from svdd.inputs.times import find_times
from svdd.monitor.events.tracker import blame_shares
from svdd.monitor.interface import Monitor
from svdd.monitor.parts import pipelines
from svdd.runtime.arrays import Column, Data, Floats, Mask, dense

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.figure import Figure, SubFigure
    from matplotlib.ticker import FormatStrFormatter, NullLocator, PercentFormatter
except ImportError as error:
    raise ImportError(
        "svdd.plotting needs matplotlib: install it, or svdd's extra 'plot'."
    ) from error

__all__ = ["BoundaryDisplay", "ContributionDisplay", "ControlChartDisplay", "TuningDisplay"]

NORMAL, ALARM, INK = "tab:blue", "tab:red", "0.15"
EVENT_COLOURS = {"alarm": ALARM, "stuck": "tab:orange", "missing": "0.4"}
FAR = 20  # times the threshold; a score beyond it would flatten the rest of a linear axis
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # for text that the user supplied


class _Display:
    ax_: Axes
    figure_: Figure | SubFigure

    def _start(self, ax: Axes | None) -> Axes:
        self.ax_ = plt.subplots(layout="constrained")[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        return self.ax_

    def _legend(self, **options: Any) -> None:
        # Passing the labels keeps those that start with an underscore; they may be the user's.
        artists = [artist for artist in self.ax_.get_children() if artist.get_gid() == "legend"]
        labels = [str(artist.get_label()) for artist in artists]
        legend = self.ax_.legend(artists, [""] * len(labels), fontsize="small", **options)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=label, **PLAIN)


class BoundaryDisplay(_Display):
    """A model's boundary in two columns, with its support vectors and labelled outliers.

    Make one with `from_estimator`. It keeps its ``ax_`` and ``figure_``.
    """

    def __init__(
        self,
        *,
        xx: Floats,
        yy: Floats,
        responses: Floats,
        X: Floats,
        groups: dict[str, Mask],
        support_vectors: Floats,
        feature_names: Sequence[str],
        is_detector: bool,
    ) -> None:
        self.xx, self.yy, self.responses = xx, yy, responses
        self.X, self.groups, self.support_vectors = X, groups, support_vectors
        self.feature_names, self.is_detector = feature_names, is_detector

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Data,
        y: Column = None,
        *,
        resolution: int = 200,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the boundary of any of the estimators, alone or at the end of a pipeline.

        Parameters
        ----------
        estimator : fitted estimator
            Fitted on two columns.
        X : array-like of shape (n_samples, 2)
            The rows to draw. Those among them that are support vectors are ringed.
        y : array-like of shape (n_samples,), optional
            Their labels.
        resolution : int, default=200
            The number of grid points along each axis.
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.
        """
        check_is_fitted(estimator)
        rows = as_rows(X)
        values = dense(as_matrix(rows))
        if values.shape[1] != 2:
            raise ValueError(f"A boundary is drawn in 2 columns, but X has {values.shape[1]}.")
        margins = 0.15 * np.where(np.ptp(values, axis=0) > 0, np.ptp(values, axis=0), 1.0)
        axes = np.linspace(values.min(axis=0) - margins, values.max(axis=0) + margins, resolution)
        xx, yy = np.meshgrid(*axes.T)
        grid: Data = np.c_[xx.ravel(), yy.ravel()]
        if isinstance(rows, nw.DataFrame):
            grid = native(
                with_columns(rows[np.zeros(xx.size, np.intp)], {0: xx.ravel(), 1: yy.ravel()})
            )

        steps, core = _unwrap(estimator)
        if not is_classifier(core):
            responses = estimator.decision_function(grid)[None]
            is_outlier = find_outliers(y, pipelines.outlier_label_of(core), len(values))
            groups = {"normal": ~is_outlier, "labelled outlier": is_outlier}
        else:
            if len(core.classes_) == 2:
                responses = estimator.decision_function(grid) * np.array([[-1.0], [1.0]])
            else:
                responses = (estimator.predict(grid) == core.classes_[:, None]) - 0.5
            labels = np.ravel(estimator.predict(X) if y is None else y)
            groups = {str(label): labels == label for label in core.classes_}
        return cls(
            xx=xx,
            yy=yy,
            responses=responses.reshape(-1, *xx.shape),
            X=values,
            groups=groups,
            support_vectors=values[_is_support_vector(steps, core, rows)],
            feature_names=_names(X),
            is_detector=not is_classifier(core),
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or in a new figure."""
        ax = self._start(ax)
        colours = (
            [NORMAL, ALARM] if self.is_detector else [f"C{i}" for i in range(len(self.groups))]
        )
        for response, colour in zip(self.responses, colours, strict=False):
            if response.max() > 0:
                ax.contourf(
                    self.xx, self.yy, response, [0, response.max()], colors=[colour], alpha=0.13
                )
            if response.min() < 0 < response.max():
                ax.contour(self.xx, self.yy, response, [0], colors=INK, linewidths=1.2)
        for (name, rows), colour in zip(self.groups.items(), colours, strict=True):
            if rows.any():
                style: dict[str, Any] = {"marker": "x", "s": 28} if colour == ALARM else {"s": 10}
                ax.scatter(*self.X[rows].T, color=colour, label=name, gid="legend", **style)
        if len(self.support_vectors):
            ring: dict[str, Any] = {
                "s": 64,
                "facecolors": "none",
                "edgecolors": INK,
                "linewidths": 0.7,
            }
            ax.scatter(*self.support_vectors.T, label="support vector", gid="legend", **ring)
        ax.set_xlabel(self.feature_names[0], **PLAIN)
        ax.set_ylabel(self.feature_names[1], **PLAIN)
        self._legend()
        return self


class ControlChartDisplay(_Display):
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
        zone: str | None = None,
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
        """
        rows, detector = as_rows(X), pipelines.last_step(estimator)
        events = []
        if isinstance(detector, Monitor):
            seen = as_rows(pipelines.transform(pipelines.split(estimator)[0], rows))
            scores, found = detector.scores_and_events(seen, groups=groups)
            events = [cast(tuple[int, int, str], event[:3]) for event in found]
        else:
            scores = np.asarray(estimator.score_samples(X))
        threshold, axis = -float(np.ravel(detector.offset_)[0]), _row_axis(rows)
        return cls(abnormality=-scores, threshold=threshold, events=events, **axis).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or in a new figure."""
        ax, index, alarms = self._start(ax), self.index, self.abnormality > self.threshold
        ax.plot(index, self.abnormality, color=NORMAL, linewidth=0.8)
        ax.axhline(
            self.threshold, color=INK, linestyle="--", linewidth=1, label="threshold", gid="legend"
        )
        label = f"alarm ({alarms.mean():.1%} of rows)"
        ax.scatter(
            index[alarms],
            self.abnormality[alarms],
            s=8,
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
                linewidth=0,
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
        self._legend(loc="upper left")
        return self


class ContributionDisplay(_Display):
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
        """
        options = {} if groups is None else {"groups": groups}
        shares = blame_shares(np.asarray(estimator.feature_contributions(X, **options)))
        shares = shares if rows is None else shares[np.asarray(rows)]
        if len(shares) == 0:
            raise ValueError("rows selects no row, so there is nothing to explain.")
        contributions = shares.mean(axis=0)
        return cls(contributions=contributions, feature_names=_names(X)).plot(ax, top=top)

    def plot(self, ax: Axes | None = None, *, top: int = 10) -> Self:
        """Draw the ``top`` columns on ``ax``, or in a new figure."""
        ax, shown = self._start(ax), np.argsort(-self.contributions, kind="stable")[:top][::-1]
        ax.barh(range(len(shown)), self.contributions[shown], color=NORMAL)
        ax.set_yticks(range(len(shown)), [self.feature_names[i] for i in shown], **PLAIN)
        ax.xaxis.set_major_formatter(PercentFormatter(1.0, decimals=0))
        ax.set_xlabel("share of the blame")
        return self


class TuningDisplay(_Display):
    """The share of support vectors at each sigma that was tried, with the goal.

    Make one with `from_estimator`. It keeps its ``ax_`` and ``figure_``.
    """

    def __init__(self, *, tuning_results: dict[str, Floats], sigma: float) -> None:
        self.tuning_results, self.sigma = tuning_results, sigma

    @classmethod
    def from_estimator(cls, estimator: BaseEstimator, *, ax: Axes | None = None) -> Self:
        """Draw a sphere's ``tuning_results_``.

        Parameters
        ----------
        estimator : fitted sphere
            Fitted with ``sigma="auto"``; alone, or inside a pipeline or a monitor.
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.
        """
        check_is_fitted(estimator)
        sphere = _unwrap(estimator)[1]
        if getattr(sphere, "tuning_results_", None) is None:
            raise ValueError("Sigma was not tuned: fit with sigma='auto' and a radial kernel.")
        return cls(tuning_results=sphere.tuning_results_, sigma=sphere.sigma_).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or in a new figure."""
        ax, results = self._start(ax), self.tuning_results
        order, goal = np.argsort(results["sigma"]), results["goal"][0]
        sigmas, shares = results["sigma"][order], results["support_fraction"][order]
        ax.semilogx(sigmas, shares, "o-", color=NORMAL, markersize=4, label="trial", gid="legend")
        ax.axhline(
            goal, color=INK, linestyle="--", linewidth=1, label=f"goal, {goal:.1%}", gid="legend"
        )
        ax.axvline(
            self.sigma, color=ALARM, linewidth=1, label=f"chosen, {self.sigma:.3g}", gid="legend"
        )
        ax.set_xticks(np.geomspace(sigmas[0], sigmas[-1], 5))
        ax.xaxis.set_major_formatter(FormatStrFormatter("%.3g"))
        ax.xaxis.set_minor_locator(NullLocator())
        ax.yaxis.set_major_formatter(PercentFormatter(1.0))
        ax.set(xlabel="sigma", ylabel="support vectors among the targets")
        self._legend()
        return self


def _names(X: Data) -> list[str]:
    rows = as_rows(X)
    return (
        list(map(str, rows.columns))
        if isinstance(rows, nw.DataFrame)
        else [f"x{i}" for i in range(rows.shape[1])]
    )


def _row_axis(X: Rows) -> dict[str, Any]:
    """The positions along a control chart, what they are called, and their time zone."""
    index = nw.maybe_get_index(X) if isinstance(X, nw.DataFrame) else None
    if (times := find_times(X)) is not None and times.dtype != nw.Duration:
        zone = getattr(times.dtype, "time_zone", None)
        return {"index": times.to_numpy(), "label": str(times.name or "time"), "zone": zone}
    if index is not None and index.dtype.kind in "fiu":
        return {"index": index.to_numpy(), "label": str(index.name or "row")}
    return {"index": np.arange(X.shape[0])}


def _unwrap(estimator: BaseEstimator) -> tuple[list[BaseEstimator], BaseEstimator]:
    """The preprocessing steps and the kernel machine, through pipelines and monitors."""
    steps, last = pipelines.split(estimator)[0], pipelines.last_step(estimator)
    if getattr(last, "estimator_", None) is None:
        return steps, last
    inner, core = _unwrap(last.estimator_)
    return steps + inner, core


def _is_support_vector(steps: list[BaseEstimator], core: BaseEstimator, X: Rows) -> Mask:
    """Match by value, since ``X`` need not be the training set. A default monitor shows none."""
    if isinstance(core, Monitor):
        return np.zeros(X.shape[0], bool)
    vectors, rows = dense(core.support_vectors_), as_matrix(as_rows(pipelines.transform(steps, X)))
    return KDTree(vectors).query(dense(rows))[0] <= 1e-9 * np.ptp(vectors)
