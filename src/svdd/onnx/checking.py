"""Run an exported graph beside its model, since skl2onnx's own steps may round or approximate."""

import numpy as np
import onnxruntime
from onnx import ModelProto
from sklearn.base import BaseEstimator

from svdd.inputs.containers import Rows, native, with_columns
from svdd.onnx.interface import Inputs
from svdd.tables.cells import raw_columns

N_ROWS = 64
METHODS = "predict_proba", "decision_function", "predict", "transform"  # of the last output
NUDGES = 1e-9, 1e-6, 1e-3, 1.0  # of a value's size: some of these land among the training rows
# Relative to a score's size, or to the largest ordinary one. Steps in float32 lose digits of their
# input, which the kernel then magnifies.
TOLERANCES = {np.dtype(np.float64): 1e-6, np.dtype(np.float32): 1e-2}


def check_export(exported: ModelProto, model: BaseEstimator, inputs: Inputs, sample: Rows) -> None:
    """Refuse a graph that does not run, or that disagrees on the sample or on rows near it."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    method = next(name for name in METHODS if hasattr(model, name))
    for rows in _trial_rows(sample):
        try:
            expected = np.asarray(getattr(model, method)(native(rows)), np.float64)
        except ValueError:  # a nudged row may be one that the model refuses
            continue
        fed = inputs.feed(rows)
        try:
            session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
            scores = session.run(None, fed)[-1]
        except Exception as error:  # the runtime's errors share no other base class
            raise ValueError(f"The exported graph does not run: {error}") from error
        if isinstance(scores, list):  # skl2onnx's ZipMap gives a dict for each row
            scores = [list(row.values()) for row in scores]
        is_single = any(values.dtype == np.float32 for values in fed.values())
        allowed = TOLERANCES[np.dtype(np.float32 if is_single else np.float64)]
        errors = np.abs(np.reshape(scores, expected.shape) - expected)
        if not np.all(errors <= allowed * (np.abs(expected) + min(np.abs(expected).max(), 1.0))):
            mend = "Export with a float64 sample, or replace" if is_single else "Replace"
            raise ValueError(
                f"The exported graph disagrees with the model's {method} by up to "
                f"{errors.max():.2g}, so it is not returned. A step that skl2onnx converts has "
                f"lost precision. {mend} that step."
            )


def _trial_rows(sample: Rows) -> list[Rows]:
    sample = sample[:N_ROWS]
    repeated, rng = sample[np.arange(N_ROWS) % sample.shape[0]], np.random.default_rng(0)
    sizes = np.resize(NUDGES, N_ROWS)
    columns = enumerate(raw_columns(repeated, range(sample.shape[1])))
    nudged = {
        i: (column + sizes * rng.normal(size=N_ROWS) * (np.abs(column) + 1)).astype(column.dtype)
        for i, column in columns
        if column.dtype.kind == "f"
    }
    return [sample, with_columns(repeated, nudged)]
