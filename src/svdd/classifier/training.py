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
    """The training rows, each with its class and its weight."""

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
    support: Indices  # the support vectors' positions among the training rows
    class_weights: Floats
    n_iter: Indices
    worst: Outcome  # of the pair with the largest KKT gap


def train_classifier(
    data: ClassifiedRows, parameters: ClassifierParameters, settings: Settings
) -> ClassifierFit:
    """Merge the rows, solve every pair, and gather the support vectors that the pairs share."""
    X = data.X
    n_classes = len(data.classes.names)
    merged = merge_rows(X, data.classes.codes, data.weights)
    class_totals = np.bincount(merged.labels, merged.weights).astype(np.float64)
    class_weights = _class_weights(parameters.class_weight, data.classes, class_totals)
    C = min(float(parameters.C), HARD_MARGIN)
    bounds = C * class_weights[merged.labels] * merged.weights

    kernel = parameters.kernel.fitted(X, merged.index, merged.weights)
    starts = np.searchsorted(merged.labels, np.arange(n_classes + 1))
    solved, worst = solve_pairs(Gram.of(kernel, X, merged.index), starts, bounds, settings)

    support, distinct, coefficients = merged.share_out(solved.coefficients, bounds)
    support_classes = merged.labels[distinct]
    by_class = np.argsort(support_classes, kind="stable")
    support = support[by_class]
    model = PairwiseModel(
        basis=Basis.among(kernel, X, support),
        n_support=np.bincount(support_classes, minlength=n_classes),
        coefficients=coefficients.take(by_class, axis=1),
        offsets=solved.offsets,
    )
    return ClassifierFit(model, support, class_weights, solved.n_iter, worst)


def _class_weights(
    class_weight: Mapping[object, float] | str | None, classes: Classes, class_totals: Floats
) -> Floats:
    """Each class's multiplier of C."""
    if isinstance(class_weight, str):  # "balanced"
        return class_totals.mean() / class_totals
    given = class_weight or {}
    names = classes.names.tolist()
    # A fold may lack a class, so a spare key is a mistake only if some class has none.
    spare_keys = given.keys() - {*names, *classes.weightless}
    classes_without_key = set(names) - given.keys()
    if spare_keys and classes_without_key:
        raise ValueError(f"class_weight names {list(spare_keys)}, but the classes are {names}.")
    for label, weight in given.items():
        check_number(f"class_weight[{label!r}]", weight)
    return np.array([given.get(label, 1.0) for label in names], np.float64)
