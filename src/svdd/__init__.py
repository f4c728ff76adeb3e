"""Exact, fast Support Vector Data Description and kernel SVMs for scikit-learn."""

from svdd import migration  # noqa: F401  # it registers itself
from svdd.classifier.estimator import SMOClassifier
from svdd.monitor.estimator import SVDDMonitor
from svdd.nystroem.estimator import NystroemSVDD
from svdd.series.estimator import SeriesMonitor
from svdd.sphere.exact import SVDD

__all__ = ["SVDD", "NystroemSVDD", "SMOClassifier", "SVDDMonitor", "SeriesMonitor"]
__version__ = "0.5.0"
