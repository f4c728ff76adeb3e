"""Exact, fast Support Vector Data Description and kernel SVMs for scikit-learn."""

from svdd.classifier.estimator import SMOClassifier
from svdd.sphere.exact import SVDD

__all__ = ["SVDD", "SMOClassifier"]
__version__ = "0.1.0"
