"""The number of landmarks."""

import pytest
from support import normal

from svdd import NystroemSVDD


def test_too_few_landmarks_never_give_a_sphere_that_accepts_everything():
    with pytest.raises(ValueError, match=r"sigma=0\.5, n_components=256"):
        NystroemSVDD(sigma=0.5, n_components=256).fit(normal(1500, 10))
