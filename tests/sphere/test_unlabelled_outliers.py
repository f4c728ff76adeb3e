"""``contamination`` flags a share of the rows of one table, as PyOD does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import normal, two_classes

from svdd import SVDD, NystroemSVDD


@pytest.mark.usefixtures("small_samples")
@pytest.mark.parametrize("kind", [SVDD, NystroemSVDD])
@pytest.mark.parametrize("frac_error", [0.01, 0.9])
@pytest.mark.parametrize(("n_rows", "share"), [(400, 0.05), (400, 0.0), (8000, 0.2)])
def test_contamination_sets_the_share_outside(kind, frac_error, n_rows, share):
    X, model = normal(n_rows, 4), kind(frac_error, sigma="scale", contamination=share)
    flagged = model.fit_predict(X) == -1
    assert share - 0.001 <= flagged.mean() <= share
    assert model.frac_error_[0] == pytest.approx(flagged.mean())
    plain = kind(frac_error, sigma="scale").fit(X)
    assert_allclose(model.score_samples(X), plain.score_samples(X), atol=1e-9)


def test_contamination_counts_weights_and_targets_alone():
    (X, y), weights = two_classes(400, shift=3.0), np.arange(400) % 5
    flagged = SVDD(contamination=0.2).fit(X, y, weights).predict(X) == -1
    assert np.average(flagged[y == 1], weights=weights[y == 1]) == pytest.approx(0.2, abs=0.01)
