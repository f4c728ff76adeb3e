"""``score``, as a search over a sphere's parameters uses it."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from support import normal, ring

from svdd import SVDD, NystroemSVDD


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_search_without_labels_finds_a_width_that_sees_the_hole_of_a_ring(container):
    search = GridSearchCV(SVDD(novelty=True), {"sigma": [100, 10, 3, 1, 0.3]})
    search.fit(container(ring(500)))
    assert search.best_params_["sigma"] <= 1
    assert np.all(search.predict(container(0.7 * ring(200, 1))) == -1)


def test_independent_columns_do_not_get_a_width_that_memorises_rows():
    search = GridSearchCV(SVDD(novelty=True), {"sigma": [0.01, 0.1, 1.0]}).fit(normal(3000, 3))
    assert search.best_params_["sigma"] > 0.01


def test_the_unlabelled_score_is_repeatable_and_ignores_rows_without_weight():
    model, new = SVDD(novelty=True).fit(ring(300)), ring(600, 1)
    assert 0.75 < model.score(new) == model.score(new) <= 1
    with_junk = model.score(np.r_[new, 50 * new], sample_weight=np.repeat([1, 0], 600))
    assert with_junk == pytest.approx(model.score(new), abs=0.03)


def test_distances_have_an_unlabelled_score():
    X = ring(300)
    search = GridSearchCV(SVDD(novelty=True, metric="precomputed"), {"sigma": [100, 1]})
    assert search.fit(cdist(X, X)).best_params_["sigma"] == 1


def labelled_table():
    return np.r_[normal(400, 4), normal(20, 4, 1) + 4], np.repeat([1, -1], [400, 20])


@pytest.mark.parametrize("model", [SVDD(), SVDD(novelty=True), NystroemSVDD()], ids=repr)
def test_folds_without_outliers_warn(model):
    with pytest.warns(UserWarning, match="two different measures.*StratifiedKFold"):
        GridSearchCV(model, {"sigma": [2.0]}).fit(*labelled_table())


@pytest.mark.filterwarnings("error")
def test_searches_with_one_measure_are_silent():
    X, y = labelled_table()
    model, grid = SVDD(novelty=True), {"sigma": [1.0]}
    assert GridSearchCV(model, grid, cv=StratifiedKFold()).fit(X, y).best_score_ > 0.9
    assert GridSearchCV(model, grid).fit(X[:400], y[:400]).best_score_ > 0.4
