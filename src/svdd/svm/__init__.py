"""``SVC`` and ``OneClassSVM`` with scikit-learn's own parameters, attributes and units."""

from svdd.svm.one_class import OneClassSVM
from svdd.svm.svc import SVC

__all__ = ["SVC", "OneClassSVM"]
