"""A file that holds more than readings gives the clean result, or a message that says why not."""

import io
import pickle
import unicodedata
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from logs import slow
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

from svdd import SeriesMonitor, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*were set aside")
both = pytest.mark.parametrize("kind", [SVDDMonitor, SeriesMonitor])
TIMES = pd.date_range("2024-03-01 00:30", periods=330, freq="h").delete(slice(200, 230))
EPOCHS = (TIMES - pd.Timestamp(0)) // pd.Timedelta("1s")


def table(times=TIMES, seed=0):
    readings = slow(300, seed, n_columns=3) * [1, 200, 1] + [50, 1500, 20]
    X = pd.DataFrame(readings.round(2), columns=["flow", "power", "heat"])
    return X if times is None else X.assign(time=times)[["time", *X]]


def read(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def with_trailing_commas(X):
    header, *rows = X.to_csv(index=False).splitlines()
    return "\n".join([header, *(f"{row}," for row in rows)])


@pytest.fixture(scope="module")
def clean_scores():
    return SeriesMonitor().fit(table()).score_samples(table())


FIRST_FIELDS = {
    "text times": table(),
    "epochs": table(EPOCHS),
    "a sensor": table(None),
    "a sensor of whole numbers": table(None).astype({"flow": int}),
    "identifiers": table(np.arange(300) ** 2).rename(columns={"time": "sample_id"}),
}


@both
@pytest.mark.parametrize("first", FIRST_FIELDS)
def test_rows_that_end_in_a_comma(kind, first):
    with pytest.raises(ValueError, match=r"'heat', is empty.*index_col=False"):
        kind().fit(read(with_trailing_commas(FIRST_FIELDS[first])))


def test_the_remedy_for_trailing_commas_works_and_later_files_are_checked(clean_scores):
    text = with_trailing_commas(table())
    monitor = SeriesMonitor().fit(read(text, index_col=False))
    assert_allclose(monitor.score_samples(table()), clean_scores)
    with pytest.raises(ValueError, match="end in a separator"):
        monitor.predict(read(text))
    with pytest.raises(ValueError, match="end in a separator"):
        SeriesMonitor().fit(read(text, index_col=0, parse_dates=True))


def test_an_empty_last_column_is_no_sign_by_itself():
    X = table(None).assign(spare=np.nan)
    named = X.set_axis(pd.Index([f"s{i}" for i in range(300)], name="sample"))
    for rows in X.sample(frac=0.8, random_state=0), pd.concat([X, X + 1]), X.set_axis(TIMES), named:
        assert SVDDMonitor().fit(rows).ignored_columns_ == []


@both
@pytest.mark.parametrize("last", ["a sensor", "a mode"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: "Pump 7\n" + text, "Row 0 .* a header"),
        (lambda text: "Pump 7, March\n\n" + text, "Row 0 .* a header"),
        (lambda text: f"```csv\n{text}```\n", "fence"),
        (lambda text: text + text, "'time', which is no clear time.* row 300"),
    ],
)
def test_lines_that_are_no_readings(kind, last, spoil, cause):
    X = table() if last == "a sensor" else table().assign(shift=["day", "night"] * 150)
    with pytest.raises(ValueError, match=cause):
        kind().fit(read(spoil(X.to_csv(index=False))))


@both
@pytest.mark.parametrize("label", ["Total", "Summe", ""])
@pytest.mark.parametrize("times", [TIMES, EPOCHS, None], ids=["text", "epochs", "none"])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_row_of_totals(kind, label, times, convert):
    sums = [f"{total:.1f}" for total in table(None).sum()]
    line = ",".join(sums if times is None else [label, *sums])
    with pytest.raises(ValueError, match=r"Row 300 .* totals"):
        kind().fit(convert(read(table(times).to_csv(index=False) + line)))


@pytest.mark.parametrize("index_col", [None, "time"])
@pytest.mark.parametrize("times", [TIMES, EPOCHS], ids=["text", "epochs"])
def test_text_among_the_times_names_its_row(index_col, times):
    text = table(times).to_csv(index=False)
    monitor = SeriesMonitor().fit(read(text, index_col=index_col))
    spoilt = read(text + "Average,50,1500,20", index_col=index_col)
    for method in monitor.predict, monitor.events, SeriesMonitor().fit:
        with pytest.raises(ValueError, match=r"'Average', which is no clear time.* row 300"):
            method(spoilt)
    assert len(SeriesMonitor(missing_values="Average").fit(spoilt).predict(spoilt)) == 301


def test_later_times_in_an_unclear_form_are_refused():
    monitor = SeriesMonitor().fit(table())
    later = table(TIMES.strftime("%d/%m/%Y %H:%M"))
    for method, rows in (monitor.predict, later), (monitor.stream().push, later.iloc[0]):
        with pytest.raises(ValueError, match="no clear time, in column 'time'"):
            method(rows)


@pytest.mark.parametrize("mark", [",", " ", "'", "\N{NO-BREAK SPACE}"])
def test_thousands_separators_name_their_column(mark):
    X = table()
    spelt = X.assign(power=[f"{value:,}".replace(",", mark) for value in X["power"]])
    for method in SVDDMonitor().fit, SVDDMonitor().fit(X).predict:
        with pytest.raises(ValueError, match=r"column 'power'.* row 0"):
            method(read(spelt.to_csv(index=False)))


@pytest.mark.parametrize("form", ["%d.%m.%Y %H.%M", "%Y-%m-%d %H.%M.%S", "%d.%m.%Y, %-H.%M"])
def test_full_stops_in_a_time_of_day(form, clean_scores):
    X = table(TIMES.strftime(form))
    monitor = SeriesMonitor().fit(X)
    assert_allclose(monitor.score_samples(X), clean_scores)
    assert monitor.events(X.assign(flow=99.0))["start"][0] == TIMES[0]


@pytest.mark.parametrize("place", ["column", "index", "role"])
@pytest.mark.parametrize("gap", ["-", "Bad"])
def test_epochs_with_a_cell_of_text(place, gap, clean_scores):
    text = table(EPOCHS).to_csv(index=False).replace(str(EPOCHS[7]), gap)
    X = read(text, index_col="time" if place == "index" else None)
    monitor = SeriesMonitor(roles={"time": "time"} if place == "role" else None).fit(X)
    assert_allclose(monitor.score_samples(X), clean_scores)
    stream = monitor.stream()
    assert_allclose([stream.push(row).score for _, row in X.iterrows()], clean_scores, atol=1e-9)


UNCLEAR = {
    "hours in digits": TIMES.strftime("%Y%m%d%H").astype(int),
    "minutes in digits": TIMES.strftime("%Y%m%d%H%M").astype(int),
    "a spreadsheet's": EPOCHS / 86_400 + 25_569,
    "slashes": TIMES.strftime("%d/%m/%Y %H:%M"),
}


@pytest.mark.parametrize("form", UNCLEAR)
def test_times_that_are_not_read_are_named(form):
    X = table(UNCLEAR[form])
    for rows in X, X.set_index("time"):
        with pytest.warns(UserWarning, match=r"'time'.*[Pp]arse them"):
            SeriesMonitor().fit(rows)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Column 'time'")
        with pytest.raises((UserWarning, ValueError), match=r"olumn 'time'.*[Pp]arse"):
            SeriesMonitor(roles={"time": "time"}).fit(X)


ZONED = TIMES.tz_localize("Europe/Berlin")
BATCHES = {
    "categorical": (pd.Categorical(TIMES), pd.Categorical(TIMES)),
    "zoned categorical": (pd.Categorical(ZONED), pd.Categorical(ZONED)),
    "parsed, then text": (TIMES.as_unit("ns"), TIMES.astype(str)),
    "text, then zoned": (ZONED.astype(str), ZONED),
    "zoned, then in UTC": (ZONED, ZONED.tz_convert("UTC")),
}


@pytest.mark.parametrize("forms", BATCHES)
@pytest.mark.parametrize("index", [False, True])
def test_a_window_keeps_its_times(forms, index, clean_scores):
    first, second = (table(times) for times in BATCHES[forms])
    if index:
        first, second = first.set_index("time"), second.set_index("time")
    monitor = pickle.loads(pickle.dumps(SeriesMonitor(window=300).fit(first[:150])))
    assert_allclose(monitor.partial_fit(second[150:]).score_samples(first), clean_scores)


def test_a_window_keeps_a_dictionary_of_times(clean_scores):
    X = pa.table(table())
    X = X.set_column(0, "time", X["time"].dictionary_encode())
    monitor = SeriesMonitor(window=300).fit(X[:150]).partial_fit(X[150:])
    assert_allclose(monitor.score_samples(X), clean_scores)


def test_a_window_refuses_times_with_and_without_a_zone():
    monitor = SeriesMonitor(window=300).fit(table(ZONED)[:150])
    with pytest.raises(ValueError, match="column 'time' have the zone Europe/Berlin in one batch"):
        monitor.partial_fit(table()[150:])


def test_spellings_of_one_mode():
    X = table(None).assign(shift=["früh", "spät"] * 150)
    monitor = SVDDMonitor().fit(X)
    decomposed = X.assign(shift=[unicodedata.normalize("NFD", word) for word in X["shift"]])
    assert_allclose(monitor.score_samples(decomposed), monitor.score_samples(X))
    for spelling in "FRÜH", "früh.":
        X.loc[2, "shift"] = spelling
        with pytest.warns(UserWarning, match=f"'shift' holds both 'früh' and '{spelling}'"):
            SVDDMonitor().fit(X)


@pytest.mark.parametrize(
    "empty", [[], np.empty(0, int), np.zeros(300, bool)], ids=["list", "array", "mask"]
)
def test_a_split_with_no_test_rows_is_passed_over(empty):
    X = table(None)
    splits = list(KFold(3).split(X))
    monitor = SVDDMonitor(cv=[*splits, (np.arange(300), empty)]).fit(X)
    assert monitor.offset_ == SVDDMonitor(cv=splits).fit(X).offset_
