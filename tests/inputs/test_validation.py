"""Bad input gives an error that names the cause."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lineup import EVERYTHING, MACHINES, ONE_OF_EACH, each, methods
from sklearn.base import clone
from support import normal, two_classes

from svdd import SVDD, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*normal rows can hold")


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


@each(EVERYTHING)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_reordered_columns(model, frame):
    X, y = two_classes(40)
    table = frame(dict(zip("abc", X.T, strict=True)))
    with pytest.raises(ValueError, match="same order"):
        model.fit(table, y).predict(table[["c", "b", "a"]])


@each(ONE_OF_EACH)
@pytest.mark.parametrize(
    "read", [pd.read_csv, lambda file: pl.read_csv(file, try_parse_dates=True)]
)
@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("", "NaN.* in column 'b', first in row 17.*SimpleImputer"),
        ("Bad", "'Bad'.* in column 'b', first in row 17"),
    ],
)
def test_a_bad_cell_is_named(model, read, cell, message):
    X, y = two_classes(40, 2)
    table = pd.DataFrame(X, columns=["a", "b"]).astype(object)
    fitted = clone(model).fit(table, y)
    table.loc[17, "b"] = cell
    bad = read(io.BytesIO(table.to_csv(index=False).encode()))
    for method in lambda X: clone(model).fit(X, y), *methods(fitted):
        with pytest.raises(ValueError, match=message):
            method(bad)


def test_a_bad_cell_in_a_late_batch_has_its_own_row():
    X = np.zeros((300_000, 2))
    X[250_123, 1] = np.nan
    with pytest.raises(ValueError, match="column 1, first in row 250123"):
        SVDD().fit(normal(50, 2)).predict(X)


@each(ONE_OF_EACH)
def test_times_and_files_that_were_misread_are_named(model):
    X, y = two_classes(40, 2)
    table = pd.DataFrame(X, columns=["a", "b"])
    dated = table.assign(when=pd.date_range("2024", periods=40))
    for bad, message in [
        (dated, "times.* in column 'when'"),
        (pl.from_pandas(dated), "times.* in column 'when'"),
        (pd.read_csv(io.StringIO(table.to_csv(sep=";", index=False))), "sep=';'"),
        (
            pd.read_csv(io.StringIO(table.to_csv(sep=";", decimal=",", index=False)), sep=";"),
            "decimal=','",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            clone(model).fit(bad, y)
