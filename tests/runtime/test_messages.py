"""Where warnings point."""

import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from support import two_classes

from svdd import SVDD, SMOClassifier, SVDDMonitor


@pytest.mark.parametrize(
    "model",
    [
        SMOClassifier(max_iter=2),
        make_pipeline(SVDD(sigma=1.0, max_iter=2)),
        SVDDMonitor(SVDD(sigma=1.0, max_iter=2)),
    ],
)
def test_a_warning_points_at_the_caller(model):
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(*two_classes())
    assert {warning.filename for warning in caught} == {__file__}
