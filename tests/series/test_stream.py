import pickle

import numpy as np
import pandas as pd
import pytest
from logs import eventful, log
from numpy.testing import assert_allclose, assert_array_equal
from support import normal

from svdd import SeriesMonitor


@pytest.mark.parametrize("form", ["series", "dict", "array"])
def test_a_stream_gives_the_batch_row_by_row_and_survives_pickling(series, form):
    X = eventful().drop(eventful().index[820:850])
    stream, readings, sizes = series.stream(), [], []
    for i, (time, row) in enumerate(X.iterrows()):
        arguments = {
            "series": (row,),
            "dict": ({"at": time, **row},),
            "array": (row.to_numpy(), time),
        }
        readings.append(stream.push(*arguments[form]))
        if i % 130 == 0:
            sizes.append(len(saved := pickle.dumps(stream)))
            stream = pickle.loads(saved)
    scores, p_values, alarms, events = zip(*readings, strict=True)
    assert_allclose(scores, series.score_samples(X), atol=1e-9)
    assert_allclose(p_values, series.p_values(X))
    assert_array_equal(alarms, series.predict(X) == -1)
    last_seen = {(event.start, event.kind): event for event in events if event}
    for streamed, batch in zip(
        last_seen.values(), series.events(X).itertuples(index=False), strict=True
    ):
        values = ["peak", "observed", "expected"]
        near = {name: pytest.approx(getattr(streamed, name), nan_ok=True) for name in values}
        assert streamed._replace(**near) == tuple(batch)
    assert [events[row] is not None for row in (103, 104)] == [False, True]
    assert max(sizes) - min(sizes) < 3000


def test_a_refused_row_changes_nothing(series):
    X, stream = log(20, 5), series.stream()
    for _, row in X[:10].iterrows():
        stream.push(row)
    for bad, cause in [
        (X.iloc[10].drop("flow"), "no 'flow'"),
        ([1.0, 2.0], "one row of 4"),
        ([1.0, np.inf, 0.0, 0.0], "infinity in column 'pressure'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            stream.push(bad)
    assert stream.push(X.iloc[10]).score == pytest.approx(series.score_samples(X)[10])
    stream.push(X.iloc[9])
    with pytest.raises(ValueError, match="backwards"):
        stream.push(X.iloc[8])


@pytest.mark.parametrize("labels", [[2, 0, 1], [1, 2, 3], ["a", "b", "c"]])
def test_rows_are_read_by_their_labels(labels):
    X = pd.DataFrame(normal(550, 3) * [1, 100, 1e4], columns=labels)
    X.iloc[520:, 0] += 20
    monitor = SeriesMonitor().fit(X[:500])
    for rows in X[500:].to_dict("records"), [row[::-1] for _, row in X[500:].iterrows()]:
        stream = monitor.stream()
        readings = [stream.push(row) for row in rows]
        assert_allclose([r.score for r in readings], monitor.score_samples(X[500:]), atol=1e-9)
        assert readings[-1].event.columns == labels[:1]
