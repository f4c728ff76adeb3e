"""Precomputed kernel matrices and distances."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.model_selection import cross_val_score
from support import gaussian, normal, two_classes

from svdd import SVDD, SMOClassifier

pytestmark = pytest.mark.filterwarnings("ignore:.*normal rows can hold")


def test_precomputed_input_inside_cross_validation():
    X, y = two_classes(120)
    for ready, matrix, plain in [
        (SVDD(metric="precomputed"), cdist(X, X), SVDD()),
        (SMOClassifier(kernel="precomputed"), gaussian(X, X), SMOClassifier(gamma=1.0)),
    ]:
        assert_allclose(cross_val_score(ready, matrix, y), cross_val_score(plain, X, y))


def test_matrices_that_are_no_distances_are_refused():
    X = normal(30, 2)
    for matrix, cause in [
        (X**2, "square"),
        (-cdist(X, X), "Negative"),
        (np.triu(cdist(X, X)), "symmetric"),
        (gaussian(X, X), "kernel matrix"),
    ]:
        with pytest.raises(ValueError, match=cause):
            SVDD(metric="precomputed").fit(matrix)
