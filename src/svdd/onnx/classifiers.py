"""A classifier's decisions, votes and probabilities as ONNX nodes."""

import numpy as np

from svdd.classifier.layout import members, pairs, row_against
from svdd.classifier.model import PairwiseModel
from svdd.classifier.probabilities import LARGEST_LOG_ODDS
from svdd.onnx.graph import Tensor
from svdd.onnx.kernels import Vectors
from svdd.runtime.arrays import Floats, dense


def pair_decisions(model: PairwiseModel, x: Tensor) -> Tensor:
    """As `PairwiseModel.decisions`, with one column for each pair of classes."""
    vectors = Vectors.of(model.basis)
    if model.n_classes == 2:
        return vectors.sums(x, model.coefficients.T) - model.offsets
    if vectors.kernel.function == "linear":
        return vectors.sums(x, model.by_pair().T) - model.offsets

    # Each class's support vectors give one sum against each other class. A pair adds two of them.
    by_class = np.split(np.arange(len(model.basis)), np.cumsum(model.n_support)[:-1])
    sums = vectors.grouped_sums(x, [(rows, model.coefficients[:, rows].T) for rows in by_class])
    n_others = model.n_classes - 1
    first, second = pairs(model.n_classes)
    first_sums = sums.columns(n_others * first + row_against(first, second))
    second_sums = sums.columns(n_others * second + row_against(second, first))
    return first_sums + second_sums - model.offsets


def class_scores(decisions: Tensor, n_classes: int) -> tuple[Tensor, Tensor]:
    """Each class's votes, and the same with ties broken as in `voting.tally`."""
    is_first, is_second = map(dense, members(n_classes))
    sides = is_first - is_second
    # Each pair's vote starts with its second class, and a positive decision moves it to the first.
    votes = (decisions > 0.0).cast() @ sides + is_second.sum(axis=0, dtype=float)
    sums = decisions @ sides
    return votes, votes + sums / (3.0 * sums.then("Abs") + 3.0)


def probabilities(sigmoids: Floats, decisions: Tensor, n_classes: int) -> Tensor:
    """As `Calibrated.probabilities`."""
    slopes, shifts = sigmoids
    odds = (decisions * slopes + shifts).clip(LARGEST_LOG_ODDS).then("Exp")
    is_first, is_second = map(dense, members(n_classes))
    one = decisions.graph.tensor(1.0)
    odds_against = odds @ is_first + (one / odds) @ is_second
    chances = one / (odds_against + 1.0)
    return chances / chances.reduce("Sum")
