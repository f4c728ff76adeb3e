"""A sphere's scores as ONNX nodes.

P and N are the kernel sums over the positive and the negative coefficients, as in `SphereModel`.
"""

from svdd.inputs.numbers import LARGEST_VALUE
from svdd.onnx.formulas import kernel_sums
from svdd.onnx.graph import Tensor
from svdd.onnx.kernels import Vectors
from svdd.sphere.model import NoveltyModel, SphereModel

NEAR_SPHERE = 1e-5  # closer than this, two logarithms would cancel, and log1p's series takes over


def sphere_decisions(model: SphereModel, x: Tensor) -> Tensor:
    """As the model's ``decisions``."""
    return _decisions(model, _whitened(model, x))


def _whitened(model: SphereModel, x: Tensor) -> Tensor:
    """As `SphereModel.whitened`."""
    whitening = model.whitening
    if whitening is None:
        return x
    scaled = ((x - whitening.mean) / whitening.scale).clip(LARGEST_VALUE)
    return scaled + scaled @ (whitening.components.T * whitening.gains) @ whitening.components


def _decisions(model: SphereModel, x: Tensor) -> Tensor:
    if isinstance(model, NoveltyModel):
        return _novelty_decisions(model, x)
    sums = kernel_sums(model.centre.expansion, x)
    # Not ``2 * sums``: see `Tensor.__matmul__`.
    squared_distances = model.centre.constant - (sums + sums)
    if not model.centre.kernel.radial:
        squared_distances = squared_distances + Vectors.of(model.basis).diagonal(x)
    return model.squared_radius - squared_distances.at_least(0.0)


def _novelty_decisions(model: NoveltyModel, x: Tensor) -> Tensor:
    """``log(P / (level + N))``, written as ``log(P / level) - log(1 + N / level)``."""
    decisions = _log_sum_of_sign(model, +1, x) - model.log_level
    if not _has_negative_coefficients(model):
        return decisions
    return decisions - _softplus(_log_sum_of_sign(model, -1, x) - model.log_level)


def log_similarities(model: SphereModel, x: Tensor) -> Tensor:
    """As `SphereModel.log_similarities`: ``log(P / (level + N))``, with P and N damped."""
    x = _whitened(model, x)
    if isinstance(model, NoveltyModel):
        return _novelty_decisions(model, x)
    decisions = _decisions(model, x)
    if not model.centre.kernel.radial:
        return decisions / (model.squared_radius or 1.0)

    log_P = _log_sum_of_sign(model, +1, x)
    denominator = x.graph.tensor(model.level)
    if _has_negative_coefficients(model):
        kept = model.damping
        log_N = _log_sum_of_sign(model, -1, x)
        P = log_P.then("Exp")
        N = log_N.then("Exp")
        denominator = denominator + kept * N + (1 - kept) * (N - P).at_least(0.0)
        uncancelled_share = (1.0 - (log_N - log_P).then("Exp")).at_least(0.0)
        log_P = log_P + (kept + (1 - kept) * uncancelled_share).then("Log")

    # The score is also log(1 + excess).
    excess = decisions / (2.0 * denominator)
    is_near = excess.then("Abs") < NEAR_SPHERE
    return is_near.where(excess - 0.5 * excess * excess, log_P - denominator.then("Log"))


def _has_negative_coefficients(model: SphereModel) -> bool:
    return bool((model.centre.expansion.weights < 0).any())


def _log_sum_of_sign(model: SphereModel, sign: int, x: Tensor) -> Tensor:
    """``log(P)`` for +1, and ``log(N)`` for -1."""
    basis, weights = model.part(sign)
    return Vectors.of(basis).log_sums(x, weights)


def _softplus(t: Tensor) -> Tensor:
    """``log(1 + exp(t))``, in a form that cannot overflow."""
    small = (0.0 - t.then("Abs")).then("Exp")
    return t.at_least(0.0) + (small + 1.0).then("Log")
