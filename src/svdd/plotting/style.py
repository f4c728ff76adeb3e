"""What the displays share."""

from typing import Any

import matplotlib.pyplot as plt
import narwhals.stable.v2 as nw
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from svdd.inputs.containers import as_rows
from svdd.runtime.arrays import Data

NORMAL, ALARM, INK, NEUTRAL = "tab:blue", "tab:red", "0.15", "0.5"
CLASS_COLOURS = ["tab:green", "tab:purple", "tab:olive", "tab:cyan", "tab:brown", "tab:pink"]
CLASS_COLOURS += ["gold", "tab:gray", "darkgreen", "indigo"]
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # for text that the user supplied


class Display:
    ax_: Axes
    figure_: Figure | SubFigure

    def _start(self, ax: Axes | None) -> Axes:
        self.ax_ = plt.subplots(layout="constrained")[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        return self.ax_

    def _legend(self) -> None:
        """Above the axes, where it covers no data."""
        # Passing the labels keeps those that start with an underscore; they may be the user's.
        artists = [artist for artist in self.ax_.get_children() if artist.get_gid() == "legend"]
        labels = [str(artist.get_label()) for artist in artists]
        legend = self.ax_.legend(
            artists,
            [""] * len(labels),
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=4,
            columnspacing=1,
            frameon=False,
            fontsize="small",
            borderaxespad=0.2,
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=label, **PLAIN)


def feature_names(X: Data) -> list[str]:
    rows = as_rows(X)
    return (
        list(map(str, rows.columns))
        if isinstance(rows, nw.DataFrame)
        else [f"x{i}" for i in range(rows.shape[1])]
    )
