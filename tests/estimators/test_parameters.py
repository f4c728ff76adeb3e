"""A bad parameter gives an error that names it."""

import numpy as np
import pytest
from support import normal

from svdd import SVDD, NystroemSVDD, SMOClassifier

pytestmark = pytest.mark.filterwarnings("ignore:.*normal rows can hold")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (SVDD(1), r"frac_error must be a number in \[0, 1\)"),
        (SVDD((0.1, np.nan)), "frac_error must be"),
        (SVDD((0.1, 0.1, 0.1)), "frac_error takes two"),
        (SVDD(C=0.01), "C must be at least 1/40"),
        (NystroemSVDD(C=0.01), "C must be at least 1/40"),
        (SVDD(sigma=0), "sigma must be"),
        (SVDD(sigma="wide"), "sigma must be one of"),
        (SVDD(sigma_bounds=(2, 1)), r"sigma_bounds\[1\]"),
        (SVDD(kernel="precomputed"), "metric='precomputed'"),
        (SVDD(kernel=lambda X, Z: X), "must return a matrix of shape"),
        (SVDD(solver="newton"), "solver must be one of"),
        (SVDD(n_jobs=0), "n_jobs"),
        (NystroemSVDD(n_components=5000), r"n_components must be an integer in \[1, 4096\]"),
        (SMOClassifier(C=0), "C must be"),
        (SMOClassifier(class_weight={"typo": 2}), "class_weight names"),
    ],
)
def test_bad_parameters(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(normal(40, 2), np.arange(40) % 2 if isinstance(model, SMOClassifier) else None)
