"""The part that knows the labelled faults: a kernel SVM between them and the normal rows."""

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
from svdd.monitor.calibration.scale import Gauge
from svdd.monitor.detectors.lenses import Lens
from svdd.monitor.detectors.model import Part
from svdd.monitor.detectors.views import MAX_SPHERE_ROWS, SETTINGS
from svdd.runtime.arrays import Floats

BALANCED = ClassifierParameters(1.0, KernelParameters("rbf", "variance", 3, 0.0), "balanced")


@dataclass(frozen=True)
class KnownFaults(Part, tag="known faults"):
    """It measures the decision value, which is about -1 for normal rows and 1 for faults."""

    lens: Lens
    gamma: float
    vectors: Floats
    weights: Floats  # positive for the faults
    offset: float

    gauge = Gauge(0.5)

    @classmethod
    def learn(cls, lens: Lens, normal: Floats, faults: Floats) -> Self:
        normal, faults = (thin(rows, MAX_SPHERE_ROWS) for rows in (normal, faults))
        Z = lens.apply(np.vstack([normal, faults]))
        classes = find_classes(np.arange(len(Z)) >= len(normal), np.ones(len(Z)))
        machine = train_classifier(ClassifiedRows(Z, classes, np.ones(len(Z))), BALANCED, SETTINGS)
        basis, [weights], [offset] = (m := machine.model).basis, m.coefficients, m.offsets
        vectors = np.asarray(basis.vectors)
        return cls("known faults", lens, basis.kernel.gamma, vectors, weights, float(offset))

    @cached_property
    def expansion(self) -> Expansion:
        return Expansion(Basis(Kernel("rbf", self.gamma), self.vectors), self.weights)

    def measure(self, X: Floats) -> Floats:
        return self.expansion.sums(self.lens.apply(X)) - self.offset

    def explain(self, X: Floats) -> tuple[Floats, Floats]:
        """The blame is for how each column parts the row from the normal support vectors."""
        Z = self.lens.apply(X)
        return self.measure(X), self.lens.blame(Z - self._normal.local_means(Z))

    @cached_property
    def _normal(self) -> Mixture:
        rows = self.weights < 0
        return Mixture(self.expansion.basis.take(rows), -self.weights[rows])
