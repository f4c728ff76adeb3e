"""Export to ONNX. Needs the extra ``onnx``; importing this registers the skl2onnx converters."""

from typing import Any

import numpy as np
from scipy import sparse

try:
    import skl2onnx
except ImportError as error:
    raise ImportError(
        f"svdd.onnx needs a working skl2onnx ({error}). svdd's extra 'onnx' installs one, with a "
        "scikit-learn that suits it."
    ) from error

from svdd.onnx.converters import register

__all__ = ["to_onnx"]

register()


def to_onnx(model: Any, X_sample: Any, *, target_opset: int = 17, **options: Any) -> Any:
    """Convert a fitted estimator, or a pipeline that ends in one.

    The outputs are ``label``, as from ``predict``, and ``scores``, as from ``decision_function``.

    Parameters
    ----------
    model : SVDD, NystroemSVDD, SMOClassifier, SVDDMonitor or Pipeline
        With a built-in kernel, fitted on features.
    X_sample : array-like of shape (n_samples, n_features)
        Sets the inputs. An array gives one, ``X``: float32 if the array is, else float64. A pandas
        DataFrame gives one for each column, of shape (n_samples, 1).
    target_opset : int, default=17
        The ONNX operator set; at least 13.
    **options
        Passed to ``skl2onnx.to_onnx``.

    Returns
    -------
    onnx.ModelProto
        Its ``SerializeToString()`` is what a runtime loads.
    """
    if not hasattr(X_sample, "iloc"):
        X_sample = X_sample.tocsr()[:1].toarray() if sparse.issparse(X_sample) else X_sample
        X_sample = np.asarray(X_sample)[:1]
        X_sample = X_sample if X_sample.dtype == np.float32 else X_sample.astype(np.float64)
    return skl2onnx.to_onnx(model, X_sample, target_opset=target_opset, **options)
