"""Seeded property tests. ``--hypothesis-profile=thorough`` runs a hundred times as many cases."""

import warnings
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from support import DENSE_SOLVERS, classifier_gap, sphere_gap

from svdd import SVDD, NystroemSVDD, SMOClassifier

SHAPES = {
    "normal": lambda X: X,
    "heavy tails": lambda X: X**3 / 2,
    "repeats": np.round,
    "mostly zeros": lambda X: X * (X > 0.5),
    "collinear": lambda X: X[:, :1] * np.arange(1, X.shape[1] + 1) / X.shape[1],
}


class Data(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    rng: np.random.Generator


@st.composite
def data(draw, max_rows=80):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows, n_features = draw(st.integers(2, max_rows)), draw(st.integers(1, 6))
    y = np.r_[1, -1, np.where(rng.random(n_rows - 2) < draw(st.floats(0, 0.5)), -1, 1)]
    X = rng.normal(size=(n_rows, n_features)) + draw(st.floats(0, 3)) * (y == -1)[:, None]
    return Data(SHAPES[draw(st.sampled_from(list(SHAPES)))](X), y, rng)


def powers(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


kernels = st.sampled_from(["rbf", "laplacian", "linear"])
spheres = st.builds(SVDD, st.floats(0.02, 0.9), sigma=powers(-0.5, 1), kernel=kernels)
classifiers = st.builds(
    SMOClassifier, powers(-2, 2), gamma=powers(-2, 1), kernel=kernels, tol=st.just(1e-8)
)
models = spheres | classifiers


def kernel_matrix(model, X):
    width = model.sigma_ if isinstance(model, SVDD) else model.gamma_**-0.5
    scaled = cdist(X, X) / width
    return {"rbf": np.exp(-(scaled**2)), "laplacian": np.exp(-scaled), "linear": X @ X.T}[
        model.kernel
    ]


def assert_same_function(first, X, second, Z):
    """Compare what is unique at the optimum: the scores, up to their offset."""
    a, b = first.decision_function(X), second.decision_function(Z)
    assert_allclose(a - a[0], b - b[0], atol=2e-3 * max(np.abs(b).max(), 1.0))


def with_textbook_bounds(model, y):
    """The path by which bounds are rescaled for the promise is not unique; fixed ones are."""
    if isinstance(model, SVDD):
        model.set_params(C=1 / (model.frac_error * np.sum(y == 1)), tol=1e-8)
    return model


@pytest.mark.parametrize("solver", DENSE_SOLVERS)
@given(data(40), models)
def test_the_backends_agree(solver, data, model):
    X, y, _ = data
    ours = with_textbook_bounds(model, y).set_params(solver="smo").fit(X, y)
    assert_same_function(clone(model).set_params(solver=solver).fit(X, y), X, ours, X)


@given(data(700), models)
def test_the_kkt_conditions_hold(data, model):
    X, y, _ = data
    K = kernel_matrix(with_textbook_bounds(model, y).fit(X, y), X)
    gap = (sphere_gap if isinstance(model, SVDD) else classifier_gap)(model, K, model.C, y)
    assert gap < 2e-8 * max(K.max(), 1.0)


@given(data(200), spheres, st.floats(0, 0.9), st.booleans(), st.booleans())
def test_the_promise_holds(data, model, fraction, labelled, confined):
    X, y, rng = data
    y = y if labelled else np.ones(len(y))
    weights = rng.exponential(size=len(y))
    model.set_params(frac_error=(fraction, model.frac_error))
    if confined:
        model = NystroemSVDD(
            model.frac_error, n_components=5, sigma=model.sigma, kernel=model.kernel
        )
    rejected = model.fit(X, y, weights).predict(X) == -1
    assert np.average(rejected[y == 1], weights=weights[y == 1]) <= fraction + 1e-12


@given(data(), models | st.just(SVDD()))
def test_row_order_changes_nothing(data, model):
    X, y, rng = data
    order = rng.permutation(len(y))
    shuffled = clone(model).fit(X[order], y[order])
    assert_allclose(shuffled.decision_function(X), model.fit(X, y).decision_function(X), atol=1e-9)


@given(data(), models, powers(0, 9), powers(-9, 9))
def test_shifts_and_a_joint_scaling_change_nothing(data, model, shift, factor):
    X, y, _ = data
    X = (X + shift) - shift
    moved = clone(with_textbook_bounds(model, y))
    if model.kernel == "linear":
        factor = 1.0
    elif isinstance(model, SVDD):
        moved.sigma = model.sigma * factor
    else:
        moved.gamma = model.gamma / factor**2
    Z = (X + shift) * factor
    assert_same_function(moved.fit(Z, y), Z, model.fit(X, y), X)


@given(data(), models | st.just(SVDD()))
def test_weights_equal_repeats(data, model):
    X, y, rng = data
    counts = np.r_[1, 1, rng.integers(0, 4, len(y) - 2)]
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    weighted = model.fit(X, y, counts)
    assert_allclose(
        weighted.decision_function(X), repeated.decision_function(X), atol=1e-9, rtol=1e-9
    )


@given(data(), models)
def test_sparse_equals_dense(data, model):
    X, y, _ = data
    compressed, model = sparse.csr_array(X), with_textbook_bounds(model, y)
    assert_same_function(clone(model).fit(compressed, y), compressed, model.fit(X, y), X)


@given(data(), models)
def test_one_row_scores_as_it_does_in_a_batch(data, model):
    X, y, _ = data
    scores = model.fit(X, y).decision_function(X)
    assert_allclose(
        [model.decision_function(row[None])[0] for row in X], scores, atol=1e-9, rtol=1e-9
    )
    if isinstance(model, SVDD):
        targets = X[y == 1]
        assert_array_equal([model.predict(row[None])[0] for row in targets], model.predict(targets))


@given(
    data(30),
    powers(-8, 8),
    powers(-6, 12),
    st.sampled_from(["rbf", "linear", "poly", "sigmoid"]),
    st.booleans(),
)
def test_every_fit_ends_with_finite_scores(data, scale, C, kernel, sphere):
    X, y, _ = data
    X = (X + 3) * scale
    assume(not (sphere and kernel == "sigmoid"))
    model = (
        SVDD(C=1 + C, sigma=1.0, kernel=kernel)
        if sphere
        else SMOClassifier(C, gamma=1.0, kernel=kernel)
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        assert np.isfinite(model.fit(X, y).decision_function(X)).all()
