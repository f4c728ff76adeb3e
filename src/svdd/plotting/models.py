"""Pictures of a fitted sphere or SVM."""

from collections.abc import Sequence
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, NullLocator, PercentFormatter
from scipy.spatial import KDTree
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from svdd.inputs.containers import Rows, as_rows, native, with_columns
from svdd.inputs.labels import find_outliers
from svdd.inputs.numbers import as_matrix
from svdd.monitor.interface import Monitor
from svdd.monitor.pipeline.steps import outlier_label_of, transform, unwrap
from svdd.plotting.style import (
    ALARM,
    CLASS_COLOURS,
    INK,
    NEUTRAL,
    NORMAL,
    PLAIN,
    Display,
    feature_names,
)
from svdd.runtime.arrays import Column, Data, Floats, Mask, dense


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

        Returns
        -------
        BoundaryDisplay
            It holds the figure and what was drawn.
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

        steps, core = unwrap(estimator, "estimator_")
        if not is_classifier(core):
            responses = estimator.decision_function(grid)[None]
            is_outlier = find_outliers(y, outlier_label_of(core), len(values))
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
            feature_names=feature_names(X),
            is_detector=not is_classifier(core),
        ).plot(ax)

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


class TuningDisplay(Display):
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

        Returns
        -------
        TuningDisplay
            It holds the figure and what was drawn.
        """
        check_is_fitted(estimator)
        sphere = unwrap(estimator, "estimator_")[1]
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
        ax, results = self._start(ax), self.tuning_results
        order, goal = np.argsort(results["sigma"]), results["goal"][0]
        sigmas, shares = results["sigma"][order], results["support_fraction"][order]
        ax.semilogx(sigmas, shares, "o-", color=NEUTRAL, markersize=4, label="trial", gid="legend")
        ax.axhline(
            goal, color=INK, linestyle="--", linewidth=1, label=f"goal, {goal:.1%}", gid="legend"
        )
        ax.axvline(
            self.sigma, color=INK, linewidth=1, label=f"chosen, {self.sigma:.3g}", gid="legend"
        )
        ax.set_xticks(np.geomspace(sigmas[0], sigmas[-1], 5))
        ax.xaxis.set_major_formatter(FormatStrFormatter("%.3g"))
        ax.xaxis.set_minor_locator(NullLocator())
        ax.yaxis.set_major_formatter(PercentFormatter(1.0))
        ax.set(xlabel="sigma", ylabel="support vectors among the targets")
        self._legend()
        return self


def _colours(names: list[str], is_detector: bool) -> list[str]:
    """Blue is normal and red is abnormal, so other classes get neither."""
    if is_detector:
        return [NORMAL, ALARM]
    if names in (["-1", "1"], ["-1.0", "1.0"]):
        return [ALARM, NORMAL]
    return [CLASS_COLOURS[i % len(CLASS_COLOURS)] for i in range(len(names))]


def _is_support_vector(steps: list[BaseEstimator], core: BaseEstimator, X: Rows) -> Mask:
    """Match by value, since ``X`` need not be the training set. A default monitor shows none."""
    if isinstance(core, Monitor):
        return np.zeros(X.shape[0], bool)
    vectors, rows = dense(core.support_vectors_), as_matrix(as_rows(transform(steps, X)))
    return KDTree(vectors).query(dense(rows))[0] <= 1e-9 * np.ptp(vectors)
