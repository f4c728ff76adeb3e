"""The number of landmarks."""

import numpy as np
import pytest
from support import normal

from svdd import NystroemSVDD


def test_too_few_landmarks_never_give_a_sphere_that_accepts_everything():
    with pytest.raises(ValueError, match=r"sigma=0\.5, n_components=256"):
        NystroemSVDD(sigma=0.5, n_components=256).fit(normal(1500, 10))


@pytest.mark.usefixtures("small_samples")
@pytest.mark.parametrize(("freedom", "n_rows"), [(2, 5000), (2, 10_000), (1, 10_000)])
def test_heavy_tails_get_their_share_flagged(freedom, n_rows):
    X = np.random.default_rng(0).standard_t(freedom, (n_rows, 20))
    model = NystroemSVDD(contamination=0.001, n_components=128)
    flagged = np.flatnonzero(model.fit_predict(X) == -1)
    assert 0.0008 <= len(flagged) / n_rows <= 0.001
    farthest = np.argsort(-np.linalg.norm(X, axis=1))[: 2 * len(flagged)]
    assert np.isin(flagged, farthest).all()
