"""Dask input, on a real cluster of two worker processes on loopback."""

import os
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from support import normal, two_classes

from svdd import SVDD, NystroemSVDD, SMOClassifier, SVDDMonitor

pytestmark = pytest.mark.usefixtures("client", "small_samples")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    folder = tmp_path_factory.mktemp("dask")
    with (
        LocalCluster(n_workers=2, local_directory=folder, **options) as cluster,
        Client(cluster) as c,
    ):
        yield c


def model():
    return NystroemSVDD(sigma=2.0, n_components=64)


def assert_same_model(first, second, X):
    assert_allclose(first.decision_function(X), second.decision_function(X), atol=1e-4)
    assert np.mean(first.predict(X) == second.predict(X)) > 0.9995


def test_arrays_with_labels_and_weights_give_the_in_memory_model():
    X, y = two_classes(20_000, shift=3.0)
    weights = 1.0 + np.arange(20_000) % 3
    lazy = model().fit(da.from_array(X, chunks=(1700, 2)), da.from_array(y, chunks=5000), weights)
    assert_same_model(lazy, model().fit(X, y, weights), X)


def test_frames_with_uneven_and_empty_partitions_give_the_in_memory_model():
    X, y = two_classes(20_000, shift=3.0)
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y, t=range(20_000))
    lazy = dd.from_pandas(table, npartitions=5).query("t > 5000")
    table, columns = table.query("t > 5000"), ["a", "b", "c"]
    fitted = model().fit(lazy[columns], lazy["y"])
    assert list(fitted.feature_names_in_) == columns
    assert_same_model(fitted, model().fit(table[columns], table["y"]), table[columns])
    assert_array_equal(fitted.predict(lazy[columns]).compute(), fitted.predict(table[columns]))
    unknown_chunks = lazy[columns].to_dask_array()
    assert_array_equal(model().fit(unknown_chunks, lazy["y"]).support_, fitted.support_)
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(lazy[["c", "b", "a"]])


def test_a_worker_that_ends_in_mid_fit_changes_nothing(tmp_path):
    X, reads = normal(20_000, 3), tmp_path / "reads"

    def read(block, block_id=None):
        if block_id[0] == 3:
            with Path(reads).open("a") as log:
                log.write(f"{os.getpid()}\n")
            if len(reads.read_text().split()) == 2:  # the second pass
                os._exit(1)
        return block

    lazy = da.from_array(X, chunks=(2500, 3)).map_blocks(read, meta=np.empty((0, 0)))
    assert_same_model(model().fit(lazy), model().fit(X), X)
    readers = reads.read_text().split()
    assert len(readers) == 5  # four passes, and the one that was lost
    assert str(os.getpid()) not in readers


def test_a_nan_in_a_late_block_is_located():
    X = normal(9000, 2)
    X[-1, 0] = np.nan
    with pytest.raises(ValueError, match="In rows 8,000 to 8,999: Input X contains NaN"):
        model().fit(da.from_array(X, chunks=(1000, 2)))


@pytest.mark.parametrize(
    ("estimator", "methods"),
    [
        (
            SVDD(sigma=2.0),
            ["predict", "score_samples", "squared_distance", "feature_contributions"],
        ),
        (SVDDMonitor(), ["predict", "p_values", "decision_function", "feature_contributions"]),
        (SMOClassifier(), ["predict", "decision_function"]),
    ],
)
def test_scores_are_lazy_and_unmoved_by_a_later_fit(estimator, methods):
    X = normal(300, 3)
    y = (
        np.array(["a", "b", "c"])[X.argmax(axis=1)]
        if isinstance(estimator, SMOClassifier)
        else None
    )
    estimator.fit(X, y)
    expected = [getattr(estimator, method)(X) for method in methods]
    lazy = [getattr(estimator, method)(da.from_array(X, chunks=(70, 2))) for method in methods]
    estimator.fit(X + 5, y)
    for result, values in zip(lazy, expected, strict=True):
        assert isinstance(result, da.Array)
        assert (result.shape, result.dtype) == (values.shape, values.dtype)
        (assert_allclose if values.dtype.kind == "f" else assert_array_equal)(
            result.compute(), values
        )


def test_grid_search_through_joblibs_dask_backend():
    X = normal(1500, 2)
    search = GridSearchCV(NystroemSVDD(n_components=32), {"sigma": [0.5, 2.0]}, cv=2, n_jobs=2)
    with joblib.parallel_config(backend="dask"):
        remote = search.fit(X).cv_results_["mean_test_score"]
    assert_allclose(remote, search.set_params(n_jobs=1).fit(X).cv_results_["mean_test_score"])


def test_an_exact_fit_on_a_frame_keeps_its_column_names():
    table = pd.DataFrame(normal(200, 2), columns=["a", "b"])
    fitted = SVDD().fit(dd.from_pandas(table, npartitions=2))
    assert list(fitted.feature_names_in_) == ["a", "b"]
    assert_array_equal(fitted.dual_coef_, SVDD().fit(table).dual_coef_)


@pytest.mark.parametrize("labelled", [False, True])
def test_some_columns_of_parquet_files_whose_partitions_dask_fuses(tmp_path, labelled):
    X, y = two_classes(8000, 12, shift=3.0)
    table, columns = pd.DataFrame(X).add_prefix("x").assign(y=y), ["x0", "x1"]
    for part in range(8):
        table[1000 * part : 1000 * (part + 1)].to_parquet(tmp_path / f"{part}.parquet")
    lazy = dd.read_parquet(tmp_path)
    fitted = model().fit(lazy[columns], lazy["y"] if labelled else None)
    assert_same_model(fitted, model().fit(table[columns], y if labelled else None), table[columns])
    assert_array_equal(fitted.predict(lazy[columns]).compute(), fitted.predict(table[columns]))


def test_a_classifier_scores_a_frame():
    X, y = two_classes()
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y)
    lazy, fitted = dd.from_pandas(table, npartitions=3), SMOClassifier().fit(table[["a", "b"]], y)
    assert fitted.score(lazy[["a", "b"]], lazy["y"]) == fitted.score(table[["a", "b"]], y)
