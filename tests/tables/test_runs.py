import numpy as np
import pandas as pd
import polars as pl
import pytest
from logs import eventful, log
from numpy.testing import assert_allclose

from svdd import SeriesMonitor


def test_nothing_reaches_across_groups_or_a_long_gap(series):
    first, second = eventful()[:150], log(150, 2, first=9000)
    apart = np.r_[series.score_samples(first), series.score_samples(second)]
    assert_allclose(series.score_samples(pd.concat([first, second])), apart)
    second.index = first.index
    together, groups = pd.concat([first, second]), np.repeat(["a", "b"], 150)
    assert_allclose(series.score_samples(together, groups), apart)
    mixed = np.argsort(together.index, kind="stable")
    assert_allclose(series.score_samples(together.iloc[mixed], groups[mixed]), apart[mixed])


def test_times_out_of_order_name_the_row(series):
    X = log(300, 1).iloc[np.r_[:120, 122, 121, 120, 123:300]]
    for method in series.predict, series.events, SeriesMonitor().fit:
        with pytest.raises(ValueError, match="backwards at row 121"):
            method(X)


@pytest.mark.parametrize("form", ["column", "index", "polars"])
def test_times_as_iso_text_count_as_times(form):
    def as_text(frame):
        columns = {"time": [time.isoformat() for time in frame.index], **frame.to_dict("list")}
        if form == "polars":
            return pl.DataFrame(columns)
        return pd.DataFrame(columns).set_index("time") if form == "index" else pd.DataFrame(columns)

    history, live = log(600, 0), pd.concat([log(50, 1, first=600), log(50, 2, first=900) + 3])
    expected = SeriesMonitor().fit(history).score_samples(live)
    series, rows = SeriesMonitor().fit(as_text(history)), as_text(live)
    assert_allclose(series.score_samples(rows), expected)
    pushed = rows.iter_rows(named=True) if form == "polars" else (row for _, row in rows.iterrows())
    stream = series.stream()
    assert_allclose([stream.push(row).score for row in pushed], expected, atol=1e-9)
    with pytest.raises(ValueError, match="backwards at row 1"):
        SeriesMonitor().fit(as_text(history[::-1]))
