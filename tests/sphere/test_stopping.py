import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import normal

from svdd import SVDD

N_ROWS = 3000
TABLES = {
    "flat inside": lambda rng, n: rng.normal(size=(n, 2)),
    "uniform": lambda rng, n: rng.uniform(size=(n, 4)),
    "diffuse": lambda rng, n: rng.normal(size=(n, 12)),
    "heavy tails": lambda rng, n: rng.standard_t(3, (n, 7)),
    "clusters": lambda rng, n: rng.normal(size=(n, 6)) + 50 * rng.integers(4, size=(n, 1)),
    "sparse": lambda rng, n: sparse.random_array((n, 300), density=0.02, format="csr", rng=rng),
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_stopping_early_changes_scores_within_the_bound_and_hardly_any_label(table, kernel):
    rng = np.random.default_rng(0)
    X = TABLES[table](rng, N_ROWS)
    unseen = TABLES[table](rng, 5000)
    early = SVDD(novelty=True, kernel=kernel).fit(X)
    exact = SVDD(novelty=True, kernel=kernel, tol=1e-6).fit(X)
    assert exact.score_bound_ < 2e-6
    assert early.score_bound_ < 0.11
    assert early.n_iter_ <= exact.n_iter_
    assert_allclose(
        early.score_samples(unseen), exact.score_samples(unseen), atol=early.score_bound_
    )
    assert np.mean(early.predict(unseen) == exact.predict(unseen)) >= 0.998


@pytest.mark.parametrize("n_features", [6, 15])
def test_the_bound_holds_for_the_training_rows_scores(n_features):
    X = normal(N_ROWS, n_features)
    model = SVDD(novelty=True, C=1.0).fit(X)  # so that no row reaches its bound
    scores = model.score_samples(X)
    assert 0 < scores[model.support_].max() - scores.min() <= model.score_bound_


@pytest.mark.parametrize(
    ("options", "n_rows"),
    [({}, N_ROWS), ({"contamination": 0.1}, N_ROWS), ({"novelty": True}, 1000)],
)
def test_other_fits_stay_exact(options, n_rows):
    X = normal(n_rows, 4)
    expected = SVDD(tol=1e-6, **options).fit(X).dual_coef_
    assert_array_equal(SVDD(**options).fit(X).dual_coef_, expected)


def test_neither_the_order_of_the_rows_nor_the_threads_matter():
    X = normal(N_ROWS, 6)
    expected = SVDD(novelty=True, n_jobs=1).fit(X).decision_function(X)
    assert_allclose(SVDD(novelty=True, n_jobs=3).fit(X[::-1]).decision_function(X), expected)


def test_an_unknown_tol_is_named():
    with pytest.raises(ValueError, match="tol"):
        SVDD(tol="fast").fit(normal(20, 2))


def test_progress_shows_and_an_interrupt_changes_nothing(monkeypatch, capsys):
    X = normal(N_ROWS, 6)
    model = SVDD(novelty=True, verbose=True).fit(X)
    assert "100%" in capsys.readouterr().err
    before = model.decision_function(X)

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("svdd.kernels.leaves.sweep_leaves", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(2 * X)
    assert_array_equal(model.decision_function(X), before)


@pytest.mark.parametrize("table", TABLES)
def test_the_quick_labels_of_a_large_batch_are_the_signs_of_its_scores(table):
    rng = np.random.default_rng(0)
    model = SVDD(0.8, novelty=True).fit(TABLES[table](rng, N_ROWS))
    rows = TABLES[table](rng, 10_001)
    if not sparse.issparse(rows):
        rows[::100] *= 1e6
    assert_array_equal(model.predict(rows) == 1, model.decision_function(rows) >= 0)
