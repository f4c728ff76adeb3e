"""A sliding window of training rows, which is what gives an estimator ``partial_fit``."""

from typing import Any

import numpy as np

from svdd.inputs.containers import Rows
from svdd.inputs.snapshots import Snapshot
from svdd.inputs.validation import check_number
from svdd.runtime.plain import from_plain, to_plain


class Windowed:
    """Keeps the last ``window`` training rows, each with some values of its own."""

    window: int | None
    _window: list[Any]

    def _check_window(self) -> None:
        if self.window is not None:
            check_number("window", self.window, 1, ends="[)", integer=True)

    def _forget(self) -> None:
        vars(self).pop("_window", None)

    def _remember(self, X: Rows, **per_row: np.ndarray) -> None:
        """Keep the end of these training rows, and of each array that has a value for each."""
        if self.window is None:
            self._forget()
            return
        last = _last_rows(X, self.window)
        kept = {name: values[last].copy() for name, values in per_row.items()}
        self._window = to_plain([Snapshot.of(X[last]), kept])

    def _slide(self, X: Rows, **per_row: np.ndarray) -> tuple[Rows, dict[str, np.ndarray]]:
        """The window after these rows have joined it. Nothing is kept until `_remember`."""
        assert self.window is not None
        if "_window" in vars(self):
            old, old_values = from_plain(self._window)
            X = old.followed_by(Snapshot.of(X)).restore()
            per_row = {
                name: np.concatenate([old_values[name], new]) for name, new in per_row.items()
            }
        elif "offset_" in vars(self) or "support_" in vars(self):  # a monitor or a sphere, fitted
            raise ValueError(
                "This model was fitted without a window, so it kept no rows to add to. Call fit "
                "again, now that window is set."
            )
        last = _last_rows(X, self.window)
        return X[last], {name: values[last] for name, values in per_row.items()}


def _last_rows(X: Rows, n_rows: int) -> slice:
    return slice(max(X.shape[0] - n_rows, 0), None)


def has_window(estimator: Windowed) -> bool:
    """For ``available_if``."""
    if estimator.window is None:
        raise AttributeError("partial_fit needs window=n: the number of recent rows to fit on.")
    return True
