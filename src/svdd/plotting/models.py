"""Pictures of a fitted sphere or SVM."""

from collections.abc import Sequence
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, NullLocator, PercentFormatter
from scipy.spatial import KDTree
from sklearn.base import BaseEstimator, is_classifier

from svdd.inputs.containers import Rows, as_rows, native, with_columns
from svdd.inputs.labels import find_outliers
from svdd.inputs.numbers import as_matrix
from svdd.monitor.pipeline.steps import outlier_label_of, transform, unwrap
from svdd.plotting.style import (
    ALARM,
    INK,
    NEUTRAL,
    NORMAL,
    PLAIN,
    Display,
    feature_names,
    steps_and_estimator,
)
from svdd.runtime.arrays import Column, Data, Floats, Mask, dense

MARGIN = 0.15  # of the rows' range, on each side: room for a boundary that encloses them
# Blue means normal and red means abnormal, so other classes get neither.
CLASS_COLOURS = (
    "tab:green",
    "tab:purple",
    "tab:olive",
    "tab:cyan",
    "tab:brown",
    "tab:pink",
    "gold",
    "tab:gray",
    "darkgreen",
    "indigo",
)


class BoundaryDisplay(Display):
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
        self.xx = xx
        self.yy = yy
        self.responses = responses  # for each region, values on the grid that are positive in it
        self.X = X
        self.groups = groups  # the rows under each name in the legend
        self.support_vectors = support_vectors
        self.feature_names = feature_names
        self.is_detector = is_detector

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
        """Draw the boundary of a detector or a classifier.

        Parameters
        ----------
        estimator : fitted estimator
            Fitted on two columns. It may be a pipeline or a search.
        X : array-like of shape (n_samples, 2)
            The rows to draw. Those among them that are support vectors are ringed.
        y : array-like of shape (n_samples,), optional
            Their labels.
        resolution : int, default=200
            The number of grid points along each axis.
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        BoundaryDisplay
            It holds the figure and what was drawn.
        """
        steps, core = _steps_and_core(estimator)
        rows = as_rows(X)
        values = dense(as_matrix(rows))
        if values.shape[1] != 2:
            raise ValueError(f"A boundary is drawn in 2 columns, but X has {values.shape[1]}.")
        xx, yy = _grid_around(values, resolution)
        grid = _as_rows_like(rows, xx.ravel(), yy.ravel())

        if is_classifier(core):
            responses = _class_responses(estimator, core.classes_, grid)
            labels = np.ravel(estimator.predict(X) if y is None else y)
            groups = {str(label): labels == label for label in core.classes_}
        else:
            responses = estimator.decision_function(grid)
            is_outlier = find_outliers(y, outlier_label_of(core), len(values))
            groups = {"normal": ~is_outlier, "labelled outlier": is_outlier}
        display = cls(
            xx=xx,
            yy=yy,
            responses=responses.reshape(-1, *xx.shape),
            X=values,
            groups=groups,
            support_vectors=values[_is_support_vector(steps, core, rows)],
            feature_names=feature_names(rows),
            is_detector=not is_classifier(core),
        )
        return display.plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the display again.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        BoundaryDisplay
            The display itself.
        """
        ax = self._start(ax)
        colours = _colours(list(self.groups), self.is_detector)
        # A detector has two colours, but only one region.
        for response, colour in zip(self.responses, colours, strict=False):
            highest = response.max()
            if highest > 0:
                ax.contourf(self.xx, self.yy, response, [0, highest], colors=[colour], alpha=0.13)
            if response.min() < 0 < highest:
                ax.contour(self.xx, self.yy, response, [0], colors=INK, linewidths=1.2)

        for (name, rows), colour in zip(self.groups.items(), colours, strict=True):
            if rows.any():
                style: dict[str, Any] = {"marker": "x", "s": 28} if colour == ALARM else {"s": 10}
                ax.scatter(*self.X[rows].T, color=colour, label=name, gid="legend", **style)
        if len(self.support_vectors):
            rings = ax.scatter(*self.support_vectors.T, label="support vector", gid="legend")
            rings.set(sizes=[64], facecolor="none", edgecolor=INK, linewidth=0.7)

        ax.set_xlabel(self.feature_names[0], **PLAIN)
        ax.set_ylabel(self.feature_names[1], **PLAIN)
        self._legend()
        return self


class TuningDisplay(Display):
    """The share of support vectors at each sigma that was tried, with the goal.

    Make one with `from_estimator`. It keeps its ``ax_`` and ``figure_``.
    """

    def __init__(self, *, tuning_results: dict[str, Floats], sigma: float) -> None:
        self.tuning_results = tuning_results
        self.sigma = sigma

    @classmethod
    def from_estimator(cls, estimator: BaseEstimator, *, ax: Axes | None = None) -> Self:
        """Draw a sphere's ``tuning_results_``.

        Parameters
        ----------
        estimator : fitted sphere
            Fitted with ``sigma="auto"``; alone, or inside a pipeline, a search or a monitor.
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        TuningDisplay
            It holds the figure and what was drawn.
        """
        _, sphere = _steps_and_core(estimator)
        if getattr(sphere, "tuning_results_", None) is None:
            raise ValueError("Sigma was not tuned: fit with sigma='auto' and a radial kernel.")
        return cls(tuning_results=sphere.tuning_results_, sigma=sphere.sigma_).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the display again.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        TuningDisplay
            The display itself.
        """
        ax = self._start(ax)
        order = np.argsort(self.tuning_results["sigma"])
        sigmas = self.tuning_results["sigma"][order]
        shares = self.tuning_results["support_fraction"][order]
        goal = self.tuning_results["goal"][0]

        ax.semilogx(sigmas, shares, "o-", color=NEUTRAL, markersize=4, label="trial", gid="legend")
        line: dict[str, Any] = {"color": INK, "linewidth": 1, "gid": "legend"}
        ax.axhline(goal, linestyle="--", label=f"goal, {goal:.1%}", **line)
        ax.axvline(self.sigma, label=f"chosen, {self.sigma:.3g}", **line)

        ax.set_xticks(np.geomspace(sigmas[0], sigmas[-1], 5))
        ax.xaxis.set_major_formatter(FormatStrFormatter("%.3g"))
        ax.xaxis.set_minor_locator(NullLocator())
        ax.yaxis.set_major_formatter(PercentFormatter(1.0))
        ax.set(xlabel="sigma", ylabel="support vectors among the targets")
        self._legend()
        return self


def _steps_and_core(model: BaseEstimator) -> tuple[list[BaseEstimator], BaseEstimator]:
    """As `steps_and_estimator`, but it also looks inside a monitor that was given an estimator."""
    steps, last = steps_and_estimator(model)
    inner_steps, core = unwrap(last, "estimator_")
    return steps + inner_steps, core


def _grid_around(values: Floats, resolution: int) -> tuple[Floats, Floats]:
    ranges = np.ptp(values, axis=0)
    margins = MARGIN * np.where(ranges > 0, ranges, 1.0)
    ticks = np.linspace(values.min(axis=0) - margins, values.max(axis=0) + margins, resolution)
    xx, yy = np.meshgrid(ticks[:, 0], ticks[:, 1])
    return xx, yy


def _as_rows_like(X: Rows, first: Floats, second: Floats) -> Data:
    """Two columns in the container of ``X``, so that a model finds the names that it knows."""
    if not isinstance(X, nw.DataFrame):
        return np.column_stack([first, second])
    template = X[np.zeros(len(first), np.intp)]
    return native(with_columns(template, {0: first, 1: second}))


def _class_responses(classifier: BaseEstimator, classes: np.ndarray, grid: Data) -> Floats:
    """For each class, values that are positive where it is predicted."""
    if len(classes) == 2 and hasattr(classifier, "decision_function"):  # a smoother outline
        decisions = classifier.decision_function(grid)
        return np.array([-decisions, decisions])
    return np.where(classifier.predict(grid) == classes[:, None], 0.5, -0.5)


def _colours(names: list[str], is_detector: bool) -> list[str]:
    """One colour for each group of rows."""
    if is_detector:
        return [NORMAL, ALARM]
    if names in (["-1", "1"], ["-1.0", "1.0"]):  # a classifier that was given a detector's labels
        return [ALARM, NORMAL]
    return [CLASS_COLOURS[i % len(CLASS_COLOURS)] for i in range(len(names))]


def _is_support_vector(steps: list[BaseEstimator], core: BaseEstimator, X: Rows) -> Mask:
    """Match by value, since ``X`` need not be the training set."""
    if not hasattr(core, "support_vectors_"):  # as for a default monitor
        return np.zeros(X.shape[0], bool)
    vectors = dense(core.support_vectors_)
    rows = dense(as_matrix(as_rows(transform(steps, X))))
    distances, _ = KDTree(vectors).query(rows)
    return distances <= 1e-9 * np.ptp(vectors)  # the steps may round differently in another batch
