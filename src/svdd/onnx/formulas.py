"""Each kind of model's scores as ONNX nodes. A score is a column until the last step."""

import numpy as np

from svdd.classifier.layout import members, pairs, row_against
from svdd.classifier.model import PairwiseModel
from svdd.classifier.probabilities import LARGEST_POWER
from svdd.inputs.numbers import LARGEST_VALUE
from svdd.kernels import Expansion
from svdd.kernels.logarithms import Mixture
from svdd.monitor.detectors.lenses import Whitening
from svdd.onnx.graph import Tensor
from svdd.onnx.kernels import Vectors
from svdd.runtime.arrays import Floats, dense
from svdd.sphere.model import NoveltyModel, SphereModel
from svdd.svm.plane import PlaneModel

NEAR_SPHERE = 1e-5  # closer than this, two logarithms would cancel, and log1p's series takes over


def kernel_sums(expansion: Expansion, x: Tensor) -> Tensor:
    everything = np.arange(len(expansion.weights))
    return Vectors.of(expansion.basis).sums(x, [(everything, expansion.weights[:, None])])


def plane_decisions(model: PlaneModel, x: Tensor) -> Tensor:
    if len(model.basis) == 0:  # every row was within a regression's tube
        return (x * 0.0).reduce("Sum") - model.level
    return kernel_sums(model.expansion, x) - model.level


def sphere_decisions(model: SphereModel, x: Tensor) -> Tensor:
    if isinstance(model, NoveltyModel):
        return _novelty_decisions(model, x)
    sums = kernel_sums(model.centre.expansion, x)
    squares = model.centre.constant - (sums + sums)
    if not model.centre.kernel.radial:
        squares = squares + Vectors.of(model.basis).diagonal(x)
    return model.squared_radius - squares.at_least(0.0)


def _novelty_decisions(model: NoveltyModel, x: Tensor) -> Tensor:
    decisions = _log_part(model, +1, x) - model.log_level
    if (model.centre.expansion.weights >= 0).all():
        return decisions
    ratio = _log_part(model, -1, x) - model.log_level
    rest = ((0.0 - ratio.then("Abs")).then("Exp") + 1.0).then("Log")
    return decisions - (ratio.at_least(0.0) + rest)  # log(1 + e**ratio), without overflow


def log_similarities(model: SphereModel, x: Tensor) -> Tensor:
    """As `SphereModel.log_similarities`."""
    if isinstance(model, NoveltyModel):
        return _novelty_decisions(model, x)
    if not model.centre.kernel.radial:
        return sphere_decisions(model, x) / (model.squared_radius or 1.0)
    log_P, below, kept = _log_part(model, +1, x), x.graph.tensor(model.level), model.damping
    if (model.centre.expansion.weights < 0).any():
        log_N = _log_part(model, -1, x)
        P, N = log_P.then("Exp"), log_N.then("Exp")
        below = below + kept * N + (1 - kept) * (N - P).at_least(0.0)
        surplus = (1.0 - (log_N - log_P).then("Exp")).at_least(0.0)
        log_P = log_P + (kept + (1 - kept) * surplus).then("Log")
    ratio = sphere_decisions(model, x) / (2.0 * below)
    return (ratio.then("Abs") < NEAR_SPHERE).where(
        ratio - 0.5 * ratio * ratio, log_P - below.then("Log")
    )


def mixture_logs(mixture: Mixture, x: Tensor) -> Tensor:
    """As `Mixture.logs`."""
    return Vectors.of(mixture.basis).log_sums(x, mixture.weights, mixture.apart)


def _log_part(model: SphereModel, sign: int, x: Tensor) -> Tensor:
    basis, weights = model.part(sign)
    return Vectors.of(basis).log_sums(x, weights)


def pair_decisions(model: PairwiseModel, x: Tensor) -> Tensor:
    """One column for each pair of classes."""
    vectors, k = Vectors.of(model.basis), model.n_classes
    if k == 2 or vectors.kernel.function == "linear":
        everything = np.arange(len(model.basis))
        return (
            vectors.sums(x, [(everything, model.by_pair().T if k > 2 else model.coefficients.T)])
            - model.offsets
        )
    by_class = np.split(np.arange(len(model.basis)), np.cumsum(model.n_support)[:-1])
    sums = vectors.sums(x, [(rows, model.coefficients[:, rows].T) for rows in by_class])
    first, second = (
        sums.columns(
            [(k - 1) * own + row_against(own, other) for own, other in zip(*sides, strict=True)]
        )
        for sides in (pairs(k), pairs(k)[::-1])
    )
    return first + second - model.offsets


def class_scores(decisions: Tensor, n_classes: int) -> tuple[Tensor, Tensor]:
    """Each class's votes, and those with ties broken."""
    first, second = map(dense, members(n_classes))
    sides = first - second
    votes, sums = (
        (decisions > 0.0).cast() @ sides + second.sum(axis=0, dtype=float),
        decisions @ sides,
    )
    return votes, votes + sums / (3.0 * sums.then("Abs") + 3.0)


def probabilities(sigmoids: Floats, decisions: Tensor, n_classes: int) -> Tensor:
    """As `Calibrated.probabilities`."""
    odds = (decisions * sigmoids[0] + sigmoids[1]).clip(LARGEST_POWER).then("Exp")
    first, second = map(dense, members(n_classes))
    one = decisions.graph.tensor(1.0)
    chances = one / (odds @ first + (one / odds) @ second + 1.0)
    return chances / chances.reduce("Sum")


def whiten(model: Whitening, x: Tensor) -> Tensor:
    centred = x - model.mean
    if len(model.gains) == 0:
        return (centred * (model.base_gains / model.scale)).clip(LARGEST_VALUE)
    along = centred @ (model.components.T * model.gains / model.scale[:, None])
    return (centred * (model.base_gains / model.scale) + along @ model.components).clip(
        LARGEST_VALUE
    )
