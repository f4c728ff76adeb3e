"""Convert a monitor of format 1."""

from typing import Any

import numpy as np

from svdd.inputs.snapshots import KeptColumn, Snapshot
from svdd.monitor.events.sensors import SpellLimits
from svdd.monitor.pipeline.contributions import choose_examples
from svdd.runtime.plain import to_plain


def from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """Every such monitor scored with its ``estimator_``, as one that is given an estimator does."""
    pairs = state.pop("_references")
    if pairs is None:
        examples = choose_examples(state["estimator_"].support_vectors_)
    elif "feature_names_in_" in state:
        columns = [KeptColumn(_array(pair)) for pair in pairs]
        examples = Snapshot(None, columns, list(state["feature_names_in_"]))
    else:
        examples = Snapshot.of(_array(pairs).T)
    habits = SpellLimits.none()
    added = {"_scorer": to_plain([examples, []]), "_columns": None, "_habits": to_plain(habits)}
    return state | added | {"_memory": np.empty(0, np.intp), "ignored_columns_": []}


def _array(values: list[Any]) -> np.ndarray:
    array = np.array(values)
    return np.array(values, object) if array.dtype.kind == "U" else array
