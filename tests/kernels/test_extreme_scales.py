"""Kernels at the ends of the floating-point range."""

import pytest
from lineup import DETECTORS, each
from support import two_classes

from svdd import SVDD, SMOClassifier

pytestmark = pytest.mark.filterwarnings("ignore:.*normal rows can hold")


@each([*DETECTORS, SMOClassifier()])
def test_differences_that_would_underflow(model):
    X, y = two_classes(40)
    with pytest.raises(ValueError, match="underflow"):
        model.fit(X * 1e-200, y)


def test_a_kernel_that_overflows_gives_no_nan():
    X, y = two_classes(40)
    assert SVDD(kernel="poly", degree=9).fit(X).predict(X * 1e90).max() == -1
    with pytest.raises(ValueError, match="overflows"):
        SMOClassifier(kernel="poly", degree=9).fit(X, y).predict(X * 1e90)
    with pytest.raises(ValueError, match="overflows"):
        SMOClassifier(kernel="poly", degree=9, gamma=1.0).fit(X * 1e90, y)
