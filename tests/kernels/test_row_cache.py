"""The cache of kernel rows."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from support import two_classes

from svdd import SVDD, SMOClassifier


@pytest.mark.parametrize("megabytes", [0, 1, 200])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_cache_changes_no_result_and_keeps_to_its_size(megabytes, container):
    X, y = two_classes(1800, 70, shift=0.3)
    for model in SVDD(), SMOClassifier(tol=1e-7):
        plain = clone(model).set_params(cache_size=0).fit(container(X), y).decision_function(X)
        tracemalloc.start()
        model.set_params(cache_size=megabytes).fit(container(X), y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        np.testing.assert_allclose(model.decision_function(X), plain, atol=1e-5)
        assert megabytes == 200 or peak < 1800**2 * 8
