"""Export to ONNX. Needs the extra ``onnx``; importing this registers the skl2onnx converters."""

from scipy import sparse
from sklearn.base import BaseEstimator

from svdd.inputs.containers import as_rows, native
from svdd.runtime.arrays import Data, dense

try:
    import skl2onnx
    from onnx import ModelProto

    from svdd.onnx.checking import N_TRIAL_ROWS, check_export, refuse_unexportable
except ImportError as error:
    raise ImportError(
        f"svdd.onnx needs svdd's extra 'onnx' ({error}). It installs skl2onnx and onnxruntime, "
        "with a scikit-learn that suits them. It needs Python 3.14, since onnxruntime has no "
        "build for 3.15."
    ) from error

from svdd.onnx.converters import register
from svdd.onnx.interface import Inputs, round_for_zipmap, with_room_for_gaps

__all__ = ["to_onnx"]

register()


def to_onnx(
    model: BaseEstimator, X_sample: Data, *, target_opset: int = 17, **options: object
) -> ModelProto:
    """Convert a fitted estimator, or a pipeline that ends in one.

    The outputs are ``label``, as from ``predict``, and ``scores``, as from ``decision_function``.
    ``SVC(probability=True)`` adds ``probabilities``, and ``SVR`` has only ``prediction``.
    The graph is run on the sample, and on rows near it, and is refused if it disagrees.

    Parameters
    ----------
    model : estimator or Pipeline
        Any of this package's estimators but `SeriesMonitor`, with a built-in kernel.
    X_sample : array-like or DataFrame of shape (n_samples, n_features)
        Rows that the model accepts. They set the inputs. An array gives one, ``X``: float32 if the
        array is, else float64. A frame gives one for each column, of shape (n_samples, 1), with the
        column's type and its name as text. A name that an output has gets an underscore added.
    target_opset : int, default=17
        The ONNX operator set; at least 13.
    **options
        Passed to ``skl2onnx.to_onnx``.

    Returns
    -------
    onnx.ModelProto
        Its ``SerializeToString()`` is what a runtime loads.
    """
    refuse_unexportable(model)
    sample = with_room_for_gaps(as_rows(X_sample))[:N_TRIAL_ROWS]
    if sparse.issparse(sample):  # a graph's input is dense, and one such row may be very long
        sample = dense(sample[:1])
    # The model's own error says best what is wrong with a sample.
    apply = model.predict if hasattr(model, "predict") else model.transform
    apply(native(sample))

    inputs = Inputs.of(model, sample)
    types = inputs.initial_types(sample)
    exported = skl2onnx.to_onnx(model, initial_types=types, target_opset=target_opset, **options)
    round_for_zipmap(exported.graph)
    inputs.attach(exported.graph, sample)
    check_export(exported, model, inputs, sample)
    return exported
