"""Warnings that point at the user's line, however deep in the package they arise."""

import contextlib
import os
import warnings
from pathlib import Path

import joblib
import sklearn

# This package, and the code through which a pipeline, a search or a `with` block calls it.
SKIPPED_FILES = (
    f"{Path(__file__).parent.parent}{os.sep}",
    f"{Path(sklearn.__file__).parent}{os.sep}",
    f"{Path(joblib.__file__).parent}{os.sep}",
    contextlib.__file__,
)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the nearest caller outside this package and the pipelines that run it."""
    warnings.warn(message, category, skip_file_prefixes=SKIPPED_FILES)
