"""Frames as they come out of a historian."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from logs import SENSORS, clean
from numpy.testing import assert_allclose
from support import normal

from svdd import SVDDMonitor

READERS = {
    "pandas": pd.read_csv,
    "pandas, nullable": lambda file: pd.read_csv(file, dtype_backend="numpy_nullable"),
    "pandas, parsed": lambda file: pd.read_csv(
        file, parse_dates=["time"], dtype={"shift": "category"}
    ),
    "polars": lambda file: pl.read_csv(file, infer_schema_length=None, try_parse_dates=True),
    "pyarrow": lambda file: pa.table(pd.read_csv(file)),
}


def export(table, first_row=0):
    """With times, a counter, an empty tag and status words."""
    table, rows = table.astype({"heat": object}), first_row + np.arange(len(table))
    table.loc[::50, "heat"], table.loc[7::90, "heat"] = "Bad", "I/O Timeout"
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows, "min")
    table = table.assign(
        time=times, row=rows, epoch=1.7e9 + 60 * rows + rows % 7, spare=None, broken="Bad"
    )
    return io.BytesIO(table.to_csv(index=False).encode())


@pytest.mark.parametrize("reader", READERS)
def test_an_export_gives_the_result_of_the_clean_table(reader):
    history, today = clean(900, 0), clean(600, 1)
    today.loc[1, "flow"] += 9
    today.loc[2, "shift"], today.loc[3, "shift"] = "holiday", None
    monitor = SVDDMonitor().fit(READERS[reader](export(history)))
    new = READERS[reader](export(today, 900))
    for table in history, today:
        table.loc[::50, "heat"] = table.loc[7::90, "heat"] = np.nan
    assert_allclose(
        monitor.score_samples(new), SVDDMonitor().fit(history).score_samples(today), atol=1e-6
    )
    assert monitor.ignored_columns_ == ["time", "row", "epoch", "broken"]
    assert monitor.predict(new)[:4].tolist() == [1, -1, -1, 1]
    assert np.mean(monitor.predict(new) == -1) < 0.03
    blame = monitor.feature_contributions(new)
    assert type(blame) is type(new)
    assert np.asarray(blame)[1:3].argmax(axis=1).tolist() == [0, 3]
    assert np.isnan(monitor.sensitivity_).tolist() == [False] * 3 + [True] * 7
    assert monitor.score(new) > 0.5


def test_missing_values_are_gaps_and_an_empty_row_alarms():
    X = clean(600, 0)[SENSORS]
    X.loc[::9, "flow"], X.loc[4] = -200, np.nan
    with pytest.warns(UserWarning, match="1 of the 600 rows were set aside: 1 with no reading"):
        monitor = SVDDMonitor(missing_values=[-200, -0.1]).fit(X)
    assert np.flatnonzero(monitor.set_aside_).tolist() == [4]
    rows = [[-200, 3, 120], [50, -0.1, 120], [-200, 3, 129], [-200, np.nan, -200]]
    new = pd.DataFrame(rows, columns=SENSORS)
    for table in new, new.astype(np.float32):
        assert monitor.predict(table).tolist() == [1, 1, -1, -1]
    assert monitor.feature_contributions(new).loc[2].tolist()[0] == 0


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"note {i}" for i in range(200)], "200 different texts in column 'extra'.*Drop"),
        ([f"{i},5" for i in range(200)], "'0,5' in column 'extra'.*decimal=','"),
        ([f"{i % 30}.5 kW" for i in range(200)], "'0.5 kW' in numeric column 'extra'"),
        ([*range(199), "12 kW"], "'12 kW' in numeric column 'extra', first in row 199"),
        ([[1, 2]] * 200, "column 'extra'.*Drop"),
        ([0.0] * 199 + [np.inf], "infinity in column 'extra', first in row 199"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(column, message):
    with pytest.raises((TypeError, ValueError), match=message):
        SVDDMonitor().fit(clean(200, 0).assign(extra=column))


def test_a_file_read_with_the_wrong_separator_says_so():
    text = clean(100, 0).to_csv(sep=";", index=False)
    with pytest.raises(ValueError, match="sep=';'"):
        SVDDMonitor().fit(pd.read_csv(io.StringIO(text)))


def test_what_comes_round_again_and_a_sorted_sensor_are_no_counters():
    X = pd.DataFrame({"hour": np.arange(480) % 24, "sorted": np.sort(normal(480, 1)[:, 0])})
    X["cycle"], X["id"] = np.arange(480) % 60, np.random.default_rng(0).permutation(600)[:480]
    assert SVDDMonitor(screen=False).fit(X).ignored_columns_ == ["id"]
