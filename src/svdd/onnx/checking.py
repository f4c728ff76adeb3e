"""Refuse an export that cannot work, or whose graph disagrees with its model.

skl2onnx's own steps may round or approximate, so every graph is run before it is returned.
"""

import numpy as np
import onnxruntime
from onnx import ModelProto
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from svdd.base import KernelMachine
from svdd.inputs.containers import Rows, native, with_columns
from svdd.monitor.pipeline.steps import unwrap
from svdd.onnx.interface import Inputs
from svdd.onnx.kernels import Vectors
from svdd.series.estimator import SeriesMonitor
from svdd.tables.cells import raw_columns

N_TRIAL_ROWS = 64
# The graph's last output belongs to the first of these that the model has.
METHODS = "predict_proba", "decision_function", "predict", "transform"
NUDGES = 1e-9, 1e-6, 1e-3, 1.0  # of a value's size: some of these land among the training rows
FLOAT64_TOLERANCE = 1e-6
FLOAT32_TOLERANCE = 1e-2  # such steps lose digits of their input, which the kernel then magnifies


def refuse_unexportable(model: BaseEstimator) -> None:
    """Give the reason before any work is done."""
    check_is_fitted(model)
    _, last = unwrap(model, "best_estimator_")
    if isinstance(last, SeriesMonitor):
        raise TypeError(
            "A SeriesMonitor cannot be exported: a row's score depends on the rows before it, and "
            "an ONNX graph keeps no past. Deploy its stream(), or export an SVDDMonitor."
        )
    if isinstance(last, CalibratedClassifierCV):
        _check_calibrator(last)
    if isinstance(last, KernelMachine):
        Vectors.of(last.model_.basis)  # refuses a kernel or a size that ONNX cannot hold


def _check_calibrator(calibrator: CalibratedClassifierCV) -> None:
    if calibrator.method != "sigmoid":
        raise ValueError(
            f"skl2onnx cannot convert a calibration with method={calibrator.method!r} into a graph "
            "that agrees with the model. Calibrate with method='sigmoid'."
        )
    if isinstance(calibrator.estimator, FrozenEstimator):
        raise ValueError(
            "skl2onnx cannot convert a calibrator around a FrozenEstimator. Give the calibrator "
            "the classifier itself, with ensemble=False."
        )


def check_export(exported: ModelProto, model: BaseEstimator, inputs: Inputs, sample: Rows) -> None:
    """Refuse a graph that does not run, or that disagrees on the sample or on rows near it."""
    method = next(name for name in METHODS if hasattr(model, name))
    for rows in sample, _nudged(sample):
        try:
            expected = np.asarray(getattr(model, method)(native(rows)), np.float64)
        except ValueError:  # a nudged row may be one that the model refuses
            continue
        feed = inputs.feed(rows)
        errors = np.abs(_last_output(exported, feed).reshape(expected.shape) - expected)

        is_float32 = any(values.dtype == np.float32 for values in feed.values())
        tolerance = FLOAT32_TOLERANCE if is_float32 else FLOAT64_TOLERANCE
        # A score near zero is judged against the size of an ordinary one.
        ordinary_size = min(np.abs(expected).max(), 1.0)
        if not np.all(errors <= tolerance * (np.abs(expected) + ordinary_size)):
            remedy = "Export with a float64 sample, or replace" if is_float32 else "Replace"
            raise ValueError(
                f"The exported graph disagrees with the model's {method} by up to "
                f"{errors.max():.2g}, so it is not returned. A step that skl2onnx converts has "
                f"lost precision. {remedy} that step."
            )


def _last_output(exported: ModelProto, feed: dict[str, np.ndarray]) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # silent, since the exception says what went wrong
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
        output = session.run(None, feed)[-1]
    except Exception as error:  # the runtime's errors share no other base class
        raise ValueError(f"The exported graph does not run: {error}") from error
    if isinstance(output, list):  # skl2onnx's ZipMap gives a dict for each row
        return np.array([list(row.values()) for row in output])
    return output


def _nudged(sample: Rows) -> Rows:
    """The sample's rows, repeated, with noise of each size in `NUDGES` added to their floats."""
    rng = np.random.default_rng(0)
    repeated = sample[np.arange(N_TRIAL_ROWS) % sample.shape[0]]
    sizes = np.resize(NUDGES, N_TRIAL_ROWS)
    nudged = {}
    for position, column in enumerate(raw_columns(repeated, range(sample.shape[1]))):
        if column.dtype.kind == "f":
            noise = sizes * rng.normal(size=N_TRIAL_ROWS) * (np.abs(column) + 1)
            nudged[position] = (column + noise).astype(column.dtype)
    return with_columns(repeated, nudged)
