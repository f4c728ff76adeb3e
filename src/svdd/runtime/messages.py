"""Warnings that point at the user's line, however deep in the package they arise."""

import inspect
import warnings

PASSED_OVER = ("svdd.", "sklearn.", "joblib.", "contextlib")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the nearest caller outside this package and the pipelines that run it."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith(PASSED_OVER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
