"""Labels that mark known outliers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lineup import SPHERES, each, scores_after_fit
from numpy.testing import assert_array_equal
from support import two_classes

from svdd import SVDD, NystroemSVDD, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*normal rows can hold")


@each(SPHERES)
def test_one_row_with_both_labels(model):
    X, y = two_classes(40, shift=5.0)
    X[3] = X[0]
    with pytest.raises(ValueError, match=r"Rows 0 and 3 are identical.*conflict"):
        model.set_params(frac_error=0).fit(X, y)
    assert model.set_params(frac_error=(0, 0.2)).fit(X, y).predict(X[:1]) == 1


@pytest.mark.parametrize(
    "make", [SVDD, NystroemSVDD, lambda **options: SVDDMonitor(SVDD(**options))]
)
@pytest.mark.parametrize(
    ("encode", "label"),
    [
        (lambda bad: bad.astype(int), 1),
        (lambda bad: 1 - bad, 0),
        (lambda bad: bad, True),
        (lambda bad: np.where(bad, "fault", "ok").tolist(), "fault"),
        (lambda bad: bad.astype(float)[:, None], 1),
        (lambda bad: pd.Series(np.where(bad, "fault", "ok"), dtype="category"), "fault"),
        (lambda bad: pl.Series(np.where(bad, "fault", "ok")), "fault"),
    ],
)
def test_labels_work_through_outlier_label(make, encode, label):
    X, y = two_classes(80, shift=3.0)
    labels = encode(y == -1)
    assert_array_equal(
        scores_after_fit(make(outlier_label=label), X, labels), scores_after_fit(make(), X, y)
    )
    with pytest.warns(UserWarning, match="outlier_label=-1"):
        model = make().fit(X, labels)
    with pytest.warns(UserWarning, match="outlier_label=-1"):
        model.score(X, labels)
