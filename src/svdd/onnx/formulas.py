"""Each estimator's label and scores for one row, as ONNX nodes."""

from itertools import combinations

import numpy as np
from onnx import TensorProto

from svdd.classifier.estimator import SMOClassifier
from svdd.inputs.numbers import LARGEST_VALUE
from svdd.kernels import Kernel
from svdd.monitor.estimator import SVDDMonitor
from svdd.monitor.pipelines import sphere_of
from svdd.monitor.whitening import Whitener
from svdd.onnx.graph import Tensor
from svdd.runtime.arrays import Floats, dense
from svdd.sphere.detector import SphereDetector

MAX_VALUES = 2**27  # 1 GB; an ONNX file ends at 2


def _kernel_and_vectors(model: SphereDetector | SMOClassifier) -> tuple[Kernel, Floats]:
    kernel, vectors = model.model_.basis.kernel, model.support_vectors_
    if kernel.precomputed or callable(kernel.function):
        kind = "precomputed" if kernel.precomputed else "callable"
        raise ValueError(
            f"A model with a {kind} kernel cannot be exported: ONNX would not know how to compute "
            "it. Fit on features with a built-in kernel."
        )
    if np.prod(vectors.shape) > MAX_VALUES:
        raise ValueError(
            f"ONNX holds support vectors densely, and takes at most {MAX_VALUES:,} values, but "
            f"this model's have shape {vectors.shape}. Reduce the columns, or use joblib."
        )
    return kernel, dense(vectors)


def _exponents(kernel: Kernel, x: Tensor, Z: Floats) -> Tensor:
    differences = x - Z
    squares = (differences * differences).sum() * kernel.gamma
    return 0.0 - (squares if kernel.function == "rbf" else squares.then("Sqrt"))


def _values(kernel: Kernel, x: Tensor, Z: Floats | Tensor) -> Tensor:
    """`Kernel`'s values between ``x`` and the rows of ``Z``."""
    if kernel.radial:
        assert not isinstance(Z, Tensor)
        return _exponents(kernel, x, Z).expm1()
    if kernel.origin is not None:
        return ((x - kernel.origin) * (Z - kernel.origin)).sum()
    base = (x * Z).sum() * kernel.gamma + float(kernel.coef0)
    return (
        base.then("Tanh")
        if kernel.function == "sigmoid"
        else base.then("Pow", float(kernel.degree))
    )


def _with_label(decision: Tensor) -> tuple[Tensor, Tensor]:
    return decision.then("GreaterOrEqual", 0.0).where(1, -1), decision


def sphere(model: SphereDetector, x: Tensor) -> tuple[Tensor, Tensor]:
    kernel, Z = _kernel_and_vectors(model)
    squares = model.model_.centre.constant - 2.0 * _values(kernel, x, Z).dot(model.dual_coef_[0])
    if not kernel.radial:
        squares = squares + _values(kernel, x, x)
    return _with_label(-model.offset_ - squares.at_least(0.0))


def monitor(model: SVDDMonitor, x: Tensor) -> tuple[Tensor, Tensor]:
    """``x`` is already preprocessed. The score is that of `similarity.log_similarity`."""
    inner = sphere_of(model.estimator_)
    if not inner.model_.basis.kernel.radial:
        return _with_label(sphere(inner, x)[1] / (-inner.offset_ or 1.0) - model.offset_)
    (kernel, Z), b = _kernel_and_vectors(inner), inner.dual_coef_[0]
    exponents, kept = _exponents(kernel, x, Z), inner.model_.damping
    log_P = (exponents[np.flatnonzero(b > 0)] + np.log(b[b > 0])).log_sum_exp()
    below = x.graph.tensor(inner.model_.level)
    if (b < 0).any():
        log_N = (exponents[np.flatnonzero(b < 0)] + np.log(-b[b < 0])).log_sum_exp()
        P, N = log_P.then("Exp"), log_N.then("Exp")
        below = below + kept * N + (1 - kept) * (N - P).at_least(0.0)
        surplus = (1.0 - (log_N - log_P).then("Exp")).at_least(0.0)
        log_P = log_P + (kept + (1 - kept) * surplus).then("Log")
    # Close to the sphere the logarithms cancel, and log1p's series takes over.
    ratio = (exponents.expm1().dot(b) - (inner.model_.centre.constant + inner.offset_) / 2) / below
    near = ratio - 0.5 * ratio * ratio
    score = (ratio.then("Abs") < 1e-5).where(near, log_P - below.then("Log"))
    return _with_label(score - model.offset_)


def classifier(model: SMOClassifier, x: Tensor) -> tuple[Tensor, Tensor]:
    """The label is a position in ``classes_``."""
    kernel, Z = _kernel_and_vectors(model)
    values, n_classes = _values(kernel, x, Z), len(model.classes_)
    if n_classes == 2:
        decision = values.dot(model.dual_coef_[0]) - model.model_.offsets[0]
        return (decision < 0.0).where(0, 1), decision

    groups = np.split(np.arange(len(Z)), np.cumsum(model.n_support_)[:-1])
    by_class = [values[group].dot(model.dual_coef_[:, group]) for group in groups]
    sums = x.graph.apply("Concat", *by_class, axis=0)
    i, j = np.array(list(combinations(range(n_classes), 2))).T
    decisions = (
        sums[i * (n_classes - 1) + j - 1] + sums[j * (n_classes - 1) + i] - model.model_.offsets
    )

    classes = np.arange(n_classes)[:, None]
    sides = (classes == i) * 1.0 - (classes == j)
    votes = (decisions > 0.0).then("Cast", to=TensorProto.DOUBLE).dot(sides) + np.sum(
        sides < 0, 1, float
    )
    confidence = decisions.dot(sides)
    scores = votes + confidence / (3.0 * confidence.then("Abs") + 3.0)
    label = (scores if model.break_ties else votes).then("ArgMax", keepdims=0)
    return label, decisions if model.decision_function_shape == "ovo" else scores


def whitener(model: Whitener, x: Tensor) -> Tensor:
    standard = (x - model.mean_) / model.scale_
    corrections = (standard.dot(model.components_) * model.gains_).dot(model.components_.T)
    white = (standard * model.base_gains_ + corrections).at_least(-LARGEST_VALUE)
    return (white > LARGEST_VALUE).where(LARGEST_VALUE, white)
