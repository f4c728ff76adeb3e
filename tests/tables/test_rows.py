"""Every form of a pushed row gives the batch's scores."""

from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from logs import log
from numpy.testing import assert_allclose

from svdd import SeriesMonitor

Reversed = namedtuple("Reversed", ["level", "heat", "pressure", "flow", "time"])
FORMS = {
    "named tuples": lambda X: [Reversed(*row) for row in X.reset_index().to_numpy()[:, ::-1]],
    "itertuples": lambda X: X.iloc[:, ::-1].itertuples(),
    "records": lambda X: X.iloc[:, ::-1].tz_convert(None).to_records(),
    "record batches": lambda X: pa.table(X.reset_index()).to_batches(1),
    "polars": lambda X: pl.from_pandas(X.reset_index()).iter_slices(1),
}


@pytest.fixture(scope="module")
def later():
    """Its gap begins a run, so a row whose time is lost scores differently."""
    return pd.concat([log(20, 1, first=2000), log(20, 2, first=3000) + 2])


@pytest.mark.parametrize("form", FORMS)
def test_rows_are_read_by_name_and_with_their_times(series, later, form):
    stream = series.stream()
    scores = [stream.push(row).score for row in FORMS[form](later)]
    assert_allclose(scores, series.score_samples(later), atol=1e-9)


@pytest.mark.parametrize("names", [["flow rate", "b", "class", "d"], [3, 2, 1, 0]])
@pytest.mark.parametrize("index", [True, False])
def test_itertuples_of_names_that_are_no_identifiers(names, index):
    X = log(320, 0).set_axis(names, axis=1)
    monitor = SeriesMonitor().fit(X.iloc[:300])
    stream = monitor.stream()
    scores = [stream.push(row).score for row in X.iloc[300:].itertuples(index)]
    assert_allclose(scores, monitor.score_samples(X.iloc[300:]), atol=1e-9)


def test_a_named_tuple_must_hold_every_column(series):
    with pytest.raises(ValueError, match="no 'flow'"):
        series.stream().push(namedtuple("Row", "flw pressure heat level")(0, 0, 0, 0))


@pytest.mark.parametrize("nothing", [pd.NA, pd.NaT, np.nan, np.datetime64("NaT", "s")], ids=repr)
def test_a_missing_time_is_no_time(series, later, nothing):
    stream = series.stream()
    scores = [stream.push(row, nothing).score for row in later[:20].to_numpy()]
    assert_allclose(scores, series.score_samples(later[:20]), atol=1e-9)


def test_a_record_batch_is_a_table():
    table = pa.table(log(300, 0).reset_index())
    (batch,) = table.to_batches()
    scores = SeriesMonitor().fit(table).score_samples(table)
    assert_allclose(SeriesMonitor().fit(batch).score_samples(batch), scores)
