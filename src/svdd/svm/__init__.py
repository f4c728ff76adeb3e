"""All of ``sklearn.svm``. ``SVC``, ``SVR`` and ``OneClassSVM`` run on this package's solver."""

from sklearn.svm import LinearSVC, LinearSVR, NuSVC, NuSVR, l1_min_c

from svdd.svm.one_class import OneClassSVM
from svdd.svm.svc import SVC
from svdd.svm.svr import SVR

__all__ = ["SVC", "SVR", "LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM", "l1_min_c"]
