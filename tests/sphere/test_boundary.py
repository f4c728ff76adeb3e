"""Which rows a sphere accepts, and which it rejects."""

import numpy as np
import pytest
from lineup import DETECTORS, SPHERES, each
from numpy.testing import assert_allclose, assert_array_equal
from support import (
    coefficients,
    normal,
    rejected,
    ring,
)

from svdd import SVDD, NystroemSVDD, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*normal rows can hold")


@each(SPHERES)
@pytest.mark.parametrize(("fraction", "allowed"), [(0.01, 5), (1e-4, 0), (1e-6, 0), (0, 0)])
def test_small_error_fractions(model, fraction, allowed):
    X = normal(500, 3)
    model.set_params(frac_error=fraction, sigma=2**0.5).fit(X)
    assert np.sum(model.predict(X) == -1) <= allowed
    assert sum(model.predict(row[None])[0] == -1 for row in X) <= allowed


@each(SPHERES[:2])
def test_rows_on_the_boundary_are_accepted(model):
    X = normal(100, 10)
    rejected = model.set_params(sigma=10**0.5).fit(X).predict(X) == -1
    assert rejected.sum() <= 5
    assert_allclose(coefficients(model, 100)[rejected], 1 / 5)


@each(
    [*DETECTORS, SVDD(sigma=1.0), SVDD(sigma="median"), SVDD(kernel="linear"), SVDD(kernel="poly")]
)
@pytest.mark.parametrize("X", [np.full((20, 3), 0.1), normal(1, 3), 1.0 * (normal(400, 3) > 0)])
def test_identical_single_and_binary_rows(model, X):
    assert_array_equal(model.fit(X).predict(X), 1)
    assert model.predict([[9.0, 9.0, 9.0]]) == -1


@each(SPHERES)
def test_labelled_outliers_empty_the_hole_of_a_ring(model):
    X, y = np.r_[ring(), 0.3 * normal(10, 2)], np.r_[np.ones(200), -np.ones(10)]
    assert model.fit(X, y).predict([[0.0, 0.0]]) == -1


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        (SVDD, (300, 2)),
        (SVDD, (1000, 2)),
        (SVDD, (1000, 3)),
        (SVDD, (2000, 4)),
        (NystroemSVDD, (50_000, 1)),
    ],
)
def test_the_centre_of_few_columns_is_accepted(kind, shape):
    new = normal(4000, shape[1], 99)
    lengths = np.linalg.norm(new, axis=1)
    for seed in range(6 if kind is SVDD else 1):
        model = kind().fit(normal(*shape, seed))
        assert np.mean(model.predict(new[lengths < np.median(lengths)]) == -1) <= 0.003
        assert model.predict(np.array([[0.0], [6.0]]) * np.ones(shape[1])).tolist() == [1, -1]


def test_the_hole_of_a_ring_is_still_rejected():
    assert SVDD().fit(ring(1000)).predict([[0, 0], [3, 0]]).tolist() == [-1, 1]


@pytest.mark.parametrize("kind", [SVDD, NystroemSVDD])
def test_a_sphere_that_would_reject_most_rows_says_so(kind):
    with pytest.warns(UserWarning, match="most unseen normal rows.*novelty=True"):
        model = kind(sigma="narrow").fit(normal(1000, 20))
    assert rejected(model, normal(1000, 20, 1)) > 0.5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model",
    [
        SVDD(),
        SVDD(novelty=True),
        SVDD(contamination=0.1),
        SVDD(0.7, sigma="scale"),
        SVDDMonitor(SVDD(sigma="narrow")),
    ],
    ids=repr,
)
def test_a_useful_sphere_is_silent(model):
    assert model.fit(normal(1000, 20)).predict(np.zeros((1, 20))) == 1
