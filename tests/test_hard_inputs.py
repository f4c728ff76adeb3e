"""Ordinary inputs on which SVM libraries tend to give a wrong answer, silently."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import cross_val_score
from support import classifier_gap, coefficients, gaussian, normal, ring, two_classes

from svdd import SVDD, NystroemSVDD, SMOClassifier, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*normal rows can hold")

SPHERES = [SVDD(), NystroemSVDD(), NystroemSVDD(n_components=16)]
DETECTORS = [*SPHERES, SVDDMonitor()]
MACHINES = [
    *SPHERES,
    SMOClassifier(tol=1e-8),
    SVDD(kernel="linear"),
    SMOClassifier(kernel="linear", tol=1e-8),
]
EVERYTHING = [*MACHINES, SVDDMonitor()]


def each(models):
    return pytest.mark.parametrize("model", models, ids=repr, indirect=True)


@pytest.fixture
def model(request):
    return clone(request.param)


def assert_same_scores(first, second, atol=1e-4):
    assert_allclose(first, second, atol=atol * np.abs(second).max(), rtol=0)


def scores_after_fit(model, X, y, **options):
    return clone(model).fit(X, y, **options).decision_function(X)


# The promise, and rows on the boundary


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


# What must change nothing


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


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@each(EVERYTHING)
@pytest.mark.parametrize(
    "container",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        *(lambda X, t=t: X.astype(t) for t in (np.float32, np.float16, np.uint8, ">f8", object)),
        pd.DataFrame,
        lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]).astype({0: "Int64", 1: "float32"}),
        lambda X: pl.DataFrame(X, orient="row"),
    ],
)
def test_containers_and_dtypes(model, container):
    X, y = two_classes(80, shift=3.0)
    X = np.round(20 * X + 100)
    assert_allclose(
        scores_after_fit(model, container(X), y), scores_after_fit(model, X, y), atol=1e-9
    )


@each(EVERYTHING)
def test_mapped_input_is_read_and_never_kept(model, tmp_path):
    X, y = two_classes(80)
    mapped = np.memmap(tmp_path / "rows", np.float64, "w+", shape=X.shape)
    mapped[:] = X
    before = model.fit(mapped, y).decision_function(X)
    mapped[:], y[:] = 0, 0
    assert_array_equal(model.decision_function(X), before)


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def split_entries(X):
    """Each entry as two halves, out of order: valid CSR, but not canonical."""
    X = sparse.csr_matrix(X[:, ::-1])
    parts = np.repeat(X.data / 2, 2), np.repeat(X.shape[1] - 1 - X.indices, 2), 2 * X.indptr
    return sparse.csr_matrix(parts, shape=X.shape)


@each([*MACHINES, SVDDMonitor(SVDD(sigma="scale"))])
@pytest.mark.parametrize(
    "container",
    [wide_indices, split_entries, sparse.csc_matrix, sparse.coo_array, sparse.lil_array],
)
def test_sparse_input(model, container):
    X, y = two_classes(120, 6, shift=2.0)
    X[X < 0] = 0
    X[:, 0] += 1.7e9
    dense, given = clone(model).fit(X, y), container(X)
    expected, n_entries = dense.decision_function(X), given.nnz
    assert_same_scores(dense.decision_function(given), expected, 1e-9)
    assert_same_scores(model.fit(given, y).decision_function(X), expected)
    assert_same_scores(model.decision_function(given), expected)
    assert given.nnz == n_entries


# Errors that name the cause


@each([*MACHINES, SVDDMonitor(SVDD())])
@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e200, "beyond"), ("a", "string")]
)
def test_bad_values(model, value, cause):
    X, y = two_classes(40)
    bad = X.astype(type(value) if isinstance(value, float) else object)
    bad[7, 1] = value
    with pytest.raises(ValueError, match=cause):
        clone(model).fit(bad, y)
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y).predict(bad)


@each(EVERYTHING)
def test_bad_shapes_masks_and_labels(model):
    X, y = two_classes(40)
    for arguments, cause in [
        ((X[:0], y[:0]), "0 sample"),
        ((X[:, 0], y), "2D array"),
        ((np.ma.masked_greater(X, 2), y), "masked"),
        ((X, y[1:]), "y has shape"),
        ((X, np.r_[np.nan, y[1:]]), "y contains NaN"),
        ((X, pd.Series([None, *map(str, y[1:])], dtype="string")), "y contains NaN"),
        ((X, -np.ones(40)), "labelled|one class"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(*arguments)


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


@each(EVERYTHING)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_reordered_columns(model, frame):
    X, y = two_classes(40)
    table = frame(dict(zip("abc", X.T, strict=True)))
    with pytest.raises(ValueError, match="same order"):
        model.fit(table, y).predict(table[["c", "b", "a"]])


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (SVDD(1), r"frac_error must be a number in \[0, 1\)"),
        (SVDD((0.1, np.nan)), "frac_error must be"),
        (SVDD((0.1, 0.1, 0.1)), "frac_error takes two"),
        (SVDD(C=0.01), "C must be at least 1/40"),
        (NystroemSVDD(C=0.01), "C must be at least 1/40"),
        (SVDD(sigma=0), "sigma must be"),
        (SVDD(sigma="wide"), "sigma must be one of"),
        (SVDD(sigma_bounds=(2, 1)), r"sigma_bounds\[1\]"),
        (SVDD(kernel="precomputed"), "metric='precomputed'"),
        (SVDD(kernel=lambda X, Z: X), "must return a matrix of shape"),
        (SVDD(solver="newton"), "solver must be one of"),
        (SVDD(n_jobs=0), "n_jobs"),
        (NystroemSVDD(n_components=5000), r"n_components must be an integer in \[1, 4096\]"),
        (SMOClassifier(C=0), "C must be"),
        (SMOClassifier(class_weight={"typo": 2}), "class_weight names"),
    ],
)
def test_bad_parameters(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(normal(40, 2), np.arange(40) % 2 if isinstance(model, SMOClassifier) else None)


@each(SPHERES)
def test_one_row_with_both_labels(model):
    X, y = two_classes(40, shift=5.0)
    X[3] = X[0]
    with pytest.raises(ValueError, match=r"Rows 0 and 3 are identical.*conflict"):
        model.set_params(frac_error=0).fit(X, y)
    assert model.set_params(frac_error=(0, 0.2)).fit(X, y).predict(X[:1]) == 1


@each(EVERYTHING)
def test_a_fit_that_raises_leaves_the_old_model_whole(model):
    X, y = two_classes(40)
    with pytest.raises(ValueError, match="y has shape"):
        model.fit(X, y[1:])
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = model.fit(X, y).decision_function(X)
    with pytest.raises(ValueError, match="y has shape"):
        model.fit(pd.DataFrame(normal(40, 2), columns=["a", "b"]), y[1:])
    assert_array_equal(model.decision_function(X), before)


@each(MACHINES)
def test_setting_parameters_does_not_change_a_fitted_model(model):
    X, y = two_classes(40)
    before = model.fit(X, y).decision_function(X)
    assert_array_equal(model.set_params(kernel="poly", degree=5).decision_function(X), before)


# Labels


@pytest.mark.parametrize(
    "make", [SVDD, NystroemSVDD, lambda **options: SVDDMonitor(SVDD(**options))]
)
@pytest.mark.parametrize(
    ("encode", "label"),
    [
        (lambda bad: bad.astype(int), 1),
        (lambda bad: 1 - bad, 0),
        (lambda bad: bad, True),
        (lambda bad: np.where(bad, "fault", "ok").tolist(), "fault"),
        (lambda bad: bad.astype(float)[:, None], 1),
        (lambda bad: pd.Series(np.where(bad, "fault", "ok"), dtype="category"), "fault"),
        (lambda bad: pl.Series(np.where(bad, "fault", "ok")), "fault"),
    ],
)
def test_labels_work_through_outlier_label(make, encode, label):
    X, y = two_classes(80, shift=3.0)
    labels = encode(y == -1)
    assert_array_equal(
        scores_after_fit(make(outlier_label=label), X, labels), scores_after_fit(make(), X, y)
    )
    with pytest.warns(UserWarning, match="outlier_label=-1"):
        model = make().fit(X, labels)
    with pytest.warns(UserWarning, match="outlier_label=-1"):
        model.score(X, labels)


# Ill-conditioned problems


@pytest.mark.parametrize("solver", ["auto", "smo"])
@pytest.mark.parametrize("gamma", ["variance", "scale", "auto"])
def test_an_unscaled_polynomial_ends_with_the_solution_or_says_to_scale(solver, gamma):
    X, y = two_classes(30, 2, shift=0.5)
    model = SMOClassifier(10.0, kernel="poly", degree=4, gamma=gamma, solver=solver)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(X + 30, y)
    if caught:
        assert "Scale the columns" in str(caught[0].message)
    else:
        exact = np.longdouble(X + 30)
        assert classifier_gap(model, (model.gamma_ * exact @ exact.T) ** 4, 10.0, y) < 0.1


@pytest.mark.parametrize("solver", ["smo", "cvxopt", "scipy"])
def test_a_linear_kernel_on_huge_features(solver):
    X, y = two_classes(60, shift=6.0)
    sphere = SVDD(kernel="linear", solver=solver).fit(X * 1e8)
    assert sphere.radius_ == pytest.approx(1e8 * SVDD(kernel="linear").fit(X).radius_)
    machine = SMOClassifier(kernel="linear", tol=1e-6, solver=solver).fit(X * 1e8, y)
    hard_margin = SMOClassifier(1e6, kernel="linear", tol=1e-6).fit(X, y)
    assert_allclose(machine.coef_ * 1e8, hard_margin.coef_, atol=1e-4)
    assert sphere.solver_ == machine.solver_ == solver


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
