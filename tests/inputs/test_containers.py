"""Every container and dtype gives the result of a plain array."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lineup import EVERYTHING, ONE_OF_EACH, each, methods, scores_after_fit
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from support import two_classes

from svdd import SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*normal rows can hold")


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


@pytest.mark.parametrize("model", [*ONE_OF_EACH, SVDDMonitor()], ids=repr)
@pytest.mark.parametrize(
    "convert", [pa.table, lambda table: table.astype(pd.SparseDtype(float, 0.0))]
)
def test_arrow_tables_and_sparse_frames_work_in_every_method(model, convert):
    X, y = two_classes()
    table = pd.DataFrame(X * (X > -0.5), columns=["a", "b", "c"])
    plain, other = clone(model).fit(table, y), clone(model).fit(convert(table), y)
    for expected, method in zip(methods(plain), methods(other), strict=True):
        assert_allclose(np.asarray(method(convert(table))), np.asarray(expected(table)), atol=1e-9)
    if hasattr(model, "score"):
        assert other.score(convert(table), y) == plain.score(table, y)
    for method in lambda X: clone(model).fit(X, y), *methods(plain):
        with pytest.raises(TypeError, match=r"collect\(\)"):
            method(pl.from_pandas(table).lazy())
