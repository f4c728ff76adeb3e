"""Changes to the data that must not change a model."""

import numpy as np
import pytest
from lineup import (
    DETECTORS,
    EVERYTHING,
    MACHINES,
    SPHERES,
    assert_same_scores,
    each,
    scores_after_fit,
)
from numpy.testing import assert_array_equal
from sklearn.base import clone
from support import normal, two_classes

from svdd import SVDD, NystroemSVDD, SMOClassifier, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*normal rows can hold")


@each(MACHINES)
def test_row_order(model):
    (X, y), order = two_classes(), np.random.default_rng(1).permutation(200)
    shuffled = clone(model).fit(X[order], y[order])
    assert_same_scores(shuffled.decision_function(X), model.fit(X, y).decision_function(X), 1e-9)
    assert_array_equal(shuffled.predict(X), model.predict(X))


@each(EVERYTHING)
@pytest.mark.parametrize("change", [lambda X: X + 1.7e9, lambda X: np.c_[X, np.full(len(X), 1e9)]])
def test_offsets(model, change):
    X, y = two_classes(shift=3.0)
    X = (X + 1.7e9) - 1.7e9  # rounded as the offset will round it
    assert_same_scores(scores_after_fit(model, change(X), y), scores_after_fit(model, X, y))


@each([*DETECTORS, SMOClassifier(tol=1e-8), SVDD(sigma="median"), SVDD(kernel="poly")])
@pytest.mark.parametrize("factor", [1e9, 1e-9, 1e90, 1e-90])
def test_units(model, factor):
    X, y = two_classes(shift=3.0)
    assert_same_scores(scores_after_fit(model, X * factor, y), scores_after_fit(model, X, y))


@each([SVDD(), SVDD(sigma="scale"), NystroemSVDD(n_components=58), SVDDMonitor(), SMOClassifier()])
@pytest.mark.filterwarnings("ignore:8 of the 600 rows were set aside")
def test_a_few_sentinel_rows(model):
    X, y = two_classes(600, shift=3.0)
    y = y if isinstance(model, SMOClassifier) else np.ones(600)
    new, spoiled = 2 * normal(1000, 3, seed=1), X.copy()
    spoiled[:8, 1] = 999999999
    expected = clone(model).fit(X, y).predict(new)
    assert np.mean(model.fit(spoiled, y).predict(new) == expected) > 0.93
    if getattr(model, "tuning_results_", None):
        assert model.support_fraction_ == pytest.approx(0.1, abs=0.005)


@each(MACHINES)
def test_rows_without_weight(model):
    X, y = two_classes(60)
    X[0] = 1e30
    without = clone(model).fit(X[20:], y[20:])
    model.fit(X, y, sample_weight=np.arange(60) >= 20)
    assert_array_equal(model.support_, without.support_ + 20)
    assert_array_equal(model.support_vectors_, X[model.support_])
    assert_array_equal(model.decision_function(X[1:]), without.decision_function(X[1:]))


@each(SPHERES)
def test_the_scale_of_the_weights(model):
    X = normal(300, 3)
    scaled = scores_after_fit(model, X, None, sample_weight=np.full(300, 1 / 300))
    assert_same_scores(scaled, scores_after_fit(model, X, None))
