"""The detector that knows the labelled faults: a kernel SVM between them and the normal rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from svdd.classifier.training import ClassifiedRows, ClassifierParameters, train_classifier
from svdd.inputs.labels import find_classes
from svdd.inputs.sampling import thin
from svdd.kernels import Basis, Expansion, Kernel
from svdd.kernels.logarithms import Mixture
from svdd.kernels.parameters import KernelParameters
from svdd.monitor.calibration.scale import Scaling
from svdd.monitor.detectors.base import Detector
from svdd.monitor.detectors.sphere import MAX_SPHERE_ROWS, SETTINGS
from svdd.monitor.detectors.transforms import Transform
from svdd.runtime.arrays import Floats

BALANCED = ClassifierParameters(1.0, KernelParameters("rbf", "variance", 3, 0.0), "balanced")


@dataclass(frozen=True)
class KnownFaults(Detector, tag="known faults"):
    """Its statistic is the decision value, which is about -1 for normal rows and 1 for faults."""

    transform: Transform
    gamma: float
    vectors: Floats
    weights: Floats  # positive for the faults
    offset: float

    scaling = Scaling(least_spread=0.5)

    @classmethod
    def learn(cls, transform: Transform, normal: Floats, faults: Floats) -> Self:
        normal = thin(normal, MAX_SPHERE_ROWS)
        faults = thin(faults, MAX_SPHERE_ROWS)
        Z = transform.apply(np.vstack([normal, faults]))
        is_fault = np.arange(len(Z)) >= len(normal)
        row_weights = np.ones(len(Z))
        rows = ClassifiedRows(Z, find_classes(is_fault, row_weights), row_weights)
        svm = train_classifier(rows, BALANCED, SETTINGS).model
        [weights] = svm.coefficients
        [offset] = svm.offsets
        vectors = np.asarray(svm.basis.vectors)
        return cls(
            "known faults", transform, svm.basis.kernel.gamma, vectors, weights, float(offset)
        )

    @cached_property
    def expansion(self) -> Expansion:
        return Expansion(Basis(Kernel("rbf", self.gamma), self.vectors), self.weights)

    def statistic(self, X: Floats) -> Floats:
        return self.expansion.sums(self.transform.apply(X)) - self.offset

    def explain(self, X: Floats) -> tuple[Floats, Floats]:
        """Each column contributes by how it parts the row from the normal support vectors."""
        Z = self.transform.apply(X)
        residuals = Z - self._normal.local_means(Z)
        return self.statistic(X), self.transform.contributions(residuals)

    @cached_property
    def _normal(self) -> Mixture:
        is_normal = self.weights < 0
        return Mixture(self.expansion.basis.take(is_normal), -self.weights[is_normal])
