import numpy as np
import pytest
from logs import alarm_rate, assert_sees
from support import normal

from svdd import SeriesMonitor, SVDDMonitor

pytestmark = pytest.mark.filterwarnings("ignore:.*(were set aside|normal rows can hold)")
cases = pytest.mark.parametrize(("n", "seed"), [(1000, 0), (600, 1), (3000, 2)])
both = pytest.mark.parametrize("kind", [SVDDMonitor, SeriesMonitor])


@cases
@pytest.mark.parametrize("gaps_in", ["training", "new rows", "both"])
def test_a_tenth_of_the_cells_missing(gaps_in, n, seed):
    rng = np.random.default_rng(seed)
    X, new = (normal(k, 3, k) @ normal(3, 8, 9) + 0.3 * normal(k, 8, k + 1) for k in (n, 4000))
    shift = 8 * X[:, 0].std()
    for rows, name in (X, "training"), (new, "new rows"):
        if gaps_in in (name, "both"):
            rows[:, 1:][rng.random((len(rows), 7)) < 0.1] = np.nan
    monitor = SVDDMonitor().fit(X)
    assert alarm_rate(monitor, new) <= 0.02
    assert_sees(monitor, new, [0], shift)


def test_a_gap_keeps_a_row_in_its_regime_and_its_relations():
    def rows(length, seed):
        X = 20 * normal(4, 5, 7).repeat(length, axis=0) + normal(4 * length, 5, seed)
        return np.c_[X, X[:, 0] + X[:, 1]]

    monitor, new = SVDDMonitor().fit(rows(300, 0)), rows(500, 1)
    for columns in [0], [3], [5], [0, 1], [1, 2, 3, 4]:
        gapped = new.copy()
        gapped[:, columns] = np.nan
        assert alarm_rate(monitor, gapped) <= 0.02


@both
@pytest.mark.parametrize("structure", ["factors", "regimes"])
def test_a_history_full_of_gaps_still_shows_its_structure(kind, structure):
    if structure == "factors":
        X, shift = normal(4500, 3) @ normal(3, 12, 1) + 0.05 * normal(4500, 12, 2), 1.0
    else:
        X, shift = (20 * normal(10, 5, 3))[np.arange(4500) // 100 % 10] + normal(4500, 5), 8.0
    X[:, 1:][np.random.default_rng(0).random(X[:, 1:].shape) < 0.15] = np.nan
    assert_sees(kind().fit(X[:1500]), X[1500:], [0], shift)
