"""From labelled rows and parameters to a machine for each pair of classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svdd.classifier.model import PairwiseModel
from svdd.classifier.pairs import solve_pairs
from svdd.inputs.labels import Classes
from svdd.inputs.merging import merge_rows
from svdd.inputs.validation import check_number, check_option
from svdd.kernels import Basis, Gram
from svdd.kernels.parameters import KernelParameters
from svdd.qp import Outcome, Settings
from svdd.runtime.arrays import Floats, Indices, Matrix

HARD_MARGIN = 1e100  # any larger C gives the same machine, and would overflow


class ClassifiedRows(NamedTuple):
    X: Matrix
    classes: Classes
    weights: Floats


@dataclass(frozen=True)
class ClassifierParameters:
    """`SMOClassifier` documents each of them."""

    C: float
    kernel: KernelParameters
    class_weight: Mapping[object, float] | str | None

    def __post_init__(self) -> None:
        check_number("C", self.C, ends="(]")
        if not (self.class_weight is None or isinstance(self.class_weight, Mapping)):
            check_option("class_weight", self.class_weight, ("balanced",), "a dict")


class ClassifierFit(NamedTuple):
    """A model, and the record of how it was found."""

    model: PairwiseModel
    support: Indices
    class_weights: Floats
    n_iter: Indices
    worst: Outcome


def train_classifier(
    data: ClassifiedRows, parameters: ClassifierParameters, settings: Settings
) -> ClassifierFit:
    """Merge the rows, solve every pair, and gather the support vectors that the pairs share."""
    X, n_classes = data.X, len(data.classes.names)
    merged = merge_rows(X, data.classes.codes, data.weights)
    totals = np.bincount(merged.labels, merged.weights).astype(np.float64)
    class_weights = _class_weights(parameters.class_weight, data.classes, totals)
    kernel = parameters.kernel.fitted(X, merged.index, merged.weights)
    bounds = min(parameters.C, HARD_MARGIN) * class_weights[merged.labels] * merged.weights
    starts = np.searchsorted(merged.labels, np.arange(n_classes + 1))
    solved, worst = solve_pairs(Gram.of(kernel, X, merged.index), starts, bounds, settings)

    support, distinct, coefficients = merged.share_out(solved.coefficients, bounds)
    order = np.argsort(merged.labels[distinct], kind="stable")
    support, coefficients = support[order], coefficients.take(order, axis=1)
    n_support = np.bincount(merged.labels[distinct], minlength=n_classes)
    model = PairwiseModel(Basis.among(kernel, X, support), n_support, coefficients, solved.offsets)
    return ClassifierFit(model, support, class_weights, solved.n_iter, worst)


def _class_weights(
    rule: Mapping[object, float] | str | None, classes: Classes, totals: Floats
) -> Floats:
    if isinstance(rule, str):
        return totals.mean() / totals
    given, names = rule or {}, classes.names.tolist()
    # A fold may lack a class, so a spare key is a mistake only if some class has none.
    unknown = given.keys() - {*names, *classes.weightless}
    if unknown and set(names) - given.keys():
        raise ValueError(f"class_weight names {list(unknown)}, but the classes are {names}.")
    for label, weight in given.items():
        check_number(f"class_weight[{label!r}]", weight)
    return np.array([given.get(label, 1.0) for label in names], np.float64)
