"""What the displays share."""

from typing import Any

import matplotlib.pyplot as plt
import narwhals.stable.v2 as nw
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from svdd.inputs.containers import Rows, as_rows
from svdd.monitor.pipeline.steps import unwrap
from svdd.runtime.arrays import Data

NORMAL = "tab:blue"
ALARM = "tab:red"
INK = "0.15"  # a dark grey, for boundaries and thresholds
NEUTRAL = "0.5"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # for text that the user supplied


class Display:
    """A picture on one set of axes. Whatever is drawn with ``gid="legend"`` enters its legend."""

    ax_: Axes
    figure_: Figure | SubFigure

    def _start(self, ax: Axes | None) -> Axes:
        """Keep and return the axes to draw on, which are those of a new figure by default."""
        if ax is None:
            _, ax = plt.subplots(layout="constrained")
        self.ax_ = ax
        self.figure_ = ax.figure
        return ax

    def _legend(self, ax: Axes | None = None) -> None:
        """Draw the legend above the axes, where it covers no data. By default, they are ``ax_``."""
        if ax is None:
            ax = self.ax_
        artists = [artist for artist in ax.get_children() if artist.get_gid() == "legend"]
        # The labels are set afterwards, since matplotlib would drop a user's that starts with "_".
        legend = ax.legend(
            artists,
            [""] * len(artists),
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=4,
            columnspacing=1,
            frameon=False,
            fontsize="small",
            borderaxespad=0.2,
        )
        for text, artist in zip(legend.get_texts(), artists, strict=True):
            text.set(text=str(artist.get_label()), **PLAIN)


def steps_and_estimator(model: BaseEstimator) -> tuple[list[BaseEstimator], BaseEstimator]:
    """The preprocessing steps and the final estimator, inside any pipelines and fitted searches."""
    check_is_fitted(model)
    steps, last = unwrap(model, "best_estimator_")
    if hasattr(last, "cv_results_"):
        raise ValueError("This search has no best_estimator_ to draw. Fit it with refit=True.")
    return steps, last


def feature_names(X: Data | Rows) -> list[str]:
    """A frame's column names, or else those that scikit-learn would make up."""
    rows = as_rows(X)
    if isinstance(rows, nw.DataFrame):
        return [str(name) for name in rows.columns]
    return [f"x{i}" for i in range(rows.shape[1])]


def names_after(steps: list[BaseEstimator], preprocessed: Data) -> list[str]:
    """The names of the columns that the steps give, as far as they know them."""
    if steps and all(hasattr(step, "get_feature_names_out") for step in steps):
        return [str(name) for name in make_pipeline(*steps).get_feature_names_out()]
    return feature_names(preprocessed)
