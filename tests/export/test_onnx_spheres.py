"""The export of spheres that whiten their rows."""

import numpy as np
import pytest
from exporting import assert_same
from support import normal, two_classes

from svdd import SVDD, SVDDMonitor


@pytest.mark.parametrize("n_features", [1, 6, 300])
@pytest.mark.parametrize("options", [{"novelty": True}, {"contamination": 0.05}], ids=str)
def test_a_mahalanobis_sphere(options, n_features):
    X, y = two_classes(200, n_features, shift=4.0)
    mixing = normal(n_features, n_features, 1)
    model = SVDD(metric="mahalanobis", **options).fit(X @ mixing + 100, y)
    assert_same(model, np.r_[normal(50, n_features, 2), X[:8] + 0.1] @ mixing + 100)


def test_a_monitor_that_holds_one():
    mixing = normal(4, 4, 1)
    monitor = SVDDMonitor(SVDD(novelty=True, metric="mahalanobis")).fit(normal(400, 4) @ mixing)
    assert_same(monitor, 2 * normal(50, 4, 2) @ mixing)
