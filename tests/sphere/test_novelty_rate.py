"""The share of unseen rows that a novelty sphere rejects, on tables that could spoil it."""

import numpy as np
import pytest
from generated_tables import generated_table
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from support import labelled, normal, rejected

from svdd import SVDD
from svdd.sphere.neighbours import Neighbours


def assert_holds(model, unseen):
    assert 0.03 <= rejected(model, unseen) <= 0.075
    assert rejected(model, unseen[:200] - 10 * np.eye(unseen.shape[1])[0]) == 1


def test_the_rate_holds_on_generated_tables():
    rates = []
    for seed in range(1000, 1040):
        table = generated_table(seed, row_counts=[1000])
        model = SVDD(novelty=True).fit(table.X, sample_weight=table.weights)
        rates.append(rejected(model, table.unseen))
        assert rejected(model, table.faults) > 0.95, table.traits
    assert np.mean([0.03 <= rate <= 0.075 for rate in rates]) >= 0.85
    assert max(rates) < 0.12


@pytest.mark.parametrize(
    ("n_clusters", "spacing"), [(2, 100), (2, 1000), (10, 1e4), (60, 100), (100, 100)]
)
def test_far_clusters_do_not_widen_the_kernel(n_clusters, spacing):
    def rows(n_rows, seed):
        return normal(n_rows, 5, seed) + spacing * (np.arange(n_rows) % n_clusters)[:, None]

    assert_holds(SVDD(novelty=True).fit(rows(2000, 0)), rows(4000, 1))


@pytest.mark.parametrize("value", [100, 65535, -1e12])
def test_a_far_cell_does_not_widen_the_kernel(value):
    X = normal(1000, 5)
    clean = SVDD(novelty=True).fit(X)
    X[7, 2] = value
    model = SVDD(novelty=True).fit(X)
    assert model.sigma_ == pytest.approx(clean.sigma_, rel=0.1)
    assert_holds(model, normal(4000, 5, 1))


@pytest.mark.parametrize("n_features", [1, 2, 3])
@pytest.mark.parametrize("seed", range(2))
def test_few_columns_get_the_rate(n_features, seed):
    model = SVDD(novelty=True).fit(normal(3000, n_features, seed))
    assert_holds(model, normal(4000, n_features, 9))


@pytest.mark.parametrize("n_features", [1, 2, 5])
@pytest.mark.parametrize(("n_outliers", "shift"), [(20, 0.0), (200, 0.0), (50, 1.5)])
def test_outliers_among_the_targets_leave_the_rate_alone(n_features, n_outliers, shift):
    X, y = labelled(normal(1000, n_features), normal(n_outliers, n_features, 1) + shift)
    model = SVDD(novelty=True).fit(X, y)
    assert rejected(model, normal(4000, n_features, 2)) <= 0.075
    assert rejected(model, normal(200, n_features, 3) - 10) == 1


@pytest.mark.parametrize("n_features", [1, 2, 5])
@pytest.mark.parametrize("radius", [0.0, 1.9, 4.1, 9.0], ids=["hole", "rim", "edge", "far"])
def test_outliers_beside_the_targets_are_rejected_within_the_rate(n_features, radius):
    def ring(n_rows, radius, width, seed):
        directions = normal(n_rows, n_features, seed)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return directions * (radius + width * normal(n_rows, 1, seed + 10))

    outliers = ring(20, radius, 0.1, 1)
    model = SVDD(novelty=True).fit(*labelled(ring(1000, 3.0, 0.4, 0), outliers))
    assert rejected(model, outliers) == 1
    assert rejected(model, ring(4000, 3.0, 0.4, 2)) <= 0.075


def test_outliers_with_a_hard_margin_do_not_give_way():
    outliers = normal(100, 5, 1)
    model = SVDD((0.05, 0), novelty=True).fit(*labelled(normal(300, 5), outliers))
    assert rejected(model, outliers) == 1


@pytest.mark.parametrize(("n_copies", "noise"), [(2, 1e-3), (2, 0.05), (3, 1e-9), (10, 1e-3)])
@pytest.mark.parametrize("n_features", [5, 30])
def test_near_copies_do_not_vouch_for_each_other(n_copies, noise, n_features):
    X = normal(800, n_features).repeat(n_copies, axis=0)
    X += noise * normal(len(X), n_features, 1)
    assert_holds(SVDD(novelty=True).fit(X), normal(4000, n_features, 2))


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_state_that_recurs_counts_as_accepted(noise):
    def rows(n_rows, seed):
        is_running = np.arange(n_rows)[:, None] % 2
        return is_running * (9 + normal(n_rows, 5, seed)) + noise * normal(n_rows, 5, seed + 1)

    assert 0.03 <= rejected(SVDD(novelty=True).fit(rows(2000, 0)), rows(4000, 2)) <= 0.075


@pytest.mark.parametrize("spread", [1, 2, 3])
@pytest.mark.parametrize("rounding", [np.asarray, np.ceil])
@pytest.mark.parametrize("seed", range(2))
def test_uneven_weights_leave_the_rate_alone(spread, rounding, seed):
    weights = rounding(np.random.default_rng(seed + 5).lognormal(0, spread, 1000))
    model = SVDD(novelty=True).fit(normal(1000, 5, seed), sample_weight=weights)
    assert_holds(model, normal(4000, 5, 9))


@pytest.mark.parametrize("seed", range(4))
def test_counts_with_a_heavy_tail_do_not_pass_for_states_that_recur(seed):
    weights = np.random.default_rng(seed).zipf(2, 1000)
    model = SVDD(novelty=True).fit(normal(1000, 5, seed), sample_weight=weights)
    assert 0.03 < rejected(model, normal(4000, 5, 9)) < 0.1


@pytest.mark.parametrize("kind", ["flags", "counts"])
def test_rows_on_a_grid_of_values_get_about_the_rate(kind):
    rng = np.random.default_rng(0)
    rows = rng.random((8000, 10)) < 0.2 if kind == "flags" else rng.poisson(2, (8000, 3))
    assert 0.02 < rejected(SVDD(novelty=True).fit(rows[:2000]), rows[2000:]) < 0.075


@pytest.mark.parametrize("n_values", [2, 6, 20])
@pytest.mark.parametrize("weighted", [False, True])
def test_far_cells_among_few_distinct_rows_do_not_blind_it(n_values, weighted):
    rng = np.random.default_rng(0)
    X = rng.integers(n_values, size=(2000, 1)).astype(float)
    X[:3, 0] = 65535, -9999, 1000
    weights = rng.lognormal(size=2000) if weighted else None
    model = SVDD(novelty=True).fit(X, sample_weight=weights)
    assert rejected(model, X[3:]) < 0.12
    assert rejected(model, X[3:] - 4 * n_values) == 1


def test_weights_that_depend_on_the_rows_set_the_rate_by_weight():
    def rows(n_rows, seed):
        is_wide = np.arange(n_rows) % 10 == 0
        scales = np.where(is_wide, 3.0, 1.0)
        return normal(n_rows, 5, seed) * scales[:, None], np.where(is_wide, 20.5, 1.0)

    X, weights = rows(3000, 0)
    model = SVDD(novelty=True).fit(X, sample_weight=weights)
    assert 0.03 <= rejected(model, *rows(20_000, 1)) <= 0.075


def test_rows_that_have_faded_do_not_set_the_level():
    X = np.r_[normal(1000, 5), 20 + 5 * normal(2000, 5, 1)]
    weights = np.repeat([1.0, 1e-7], [1000, 2000])
    assert_holds(SVDD(novelty=True).fit(X, sample_weight=weights), normal(4000, 5, 2))


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_neighbours_are_the_nearest_rows(form):
    X = normal(600, 30).clip(1) - 1
    given = {"dense": X, "sparse": sparse.csr_array(X), "precomputed": cdist(X, X)}[form]
    index, rows = np.arange(600)[::-1].copy(), np.arange(0, 600, 7)
    found = Neighbours.find(given, index, rows, form == "precomputed")
    squares = cdist(X[index[rows]], X[index], "sqeuclidean")
    assert_allclose(found.squares, np.sort(squares)[:, :13], atol=1e-12)
    assert_allclose(np.take_along_axis(squares, found.positions, 1), found.squares, atol=1e-12)
    assert np.all(found.positions[:, 0] == rows)
