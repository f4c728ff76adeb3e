"""Contributions, where a few training rows hold the very fault that is to be explained."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import normal

from svdd import SVDD, NystroemSVDD

MODELS = [
    SVDD(novelty=True),
    SVDD(novelty=True, metric="mahalanobis"),
    SVDD(),
    SVDD(sigma="scale"),
    SVDD(contamination=0.05),
    SVDD(kernel="linear"),
    NystroemSVDD(n_components=64, sigma="scale"),
]


@pytest.mark.parametrize("model", MODELS, ids=repr, indirect=True)
@pytest.mark.parametrize("n_far", [1, 4])
@pytest.mark.parametrize("value", [12, 1850])
def test_the_column_is_blamed(model, n_far, value):
    X, faults = 2000 + 10 * normal(1000, 5), 2000 + 10 * normal(200, 5, 1)
    X[:n_far, 3] = faults[:, 3] = value
    assert_array_equal(model.fit(X).feature_contributions(faults).argmax(axis=1), 3)


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_far_state_that_is_common_stays_normal(noise):
    X = 2000 + 10 * normal(1000, 5)
    X[:100] = noise * normal(100, 5, 1)
    contributions = SVDD(novelty=True).fit(X).feature_contributions(50 * np.eye(5))
    assert_array_equal(contributions > 0.01, np.eye(5))
