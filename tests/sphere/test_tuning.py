"""The search for sigma."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import normalize
from support import normal

from svdd import SVDD


@pytest.mark.filterwarnings("ignore:The goal of")
@pytest.mark.parametrize(("shape", "seed"), [((300, 50), 0), ((300, 50), 1), ((500, 60), 2)])
def test_tuning_does_not_bridge_the_void_between_clusters(shape, seed):
    X, between = normal(*shape, seed), normal(500, shape[1], 99)
    X[::2, 0] += 20
    between[:, 0] += 10
    tuned, plain = (np.mean(SVDD(sigma=s).fit(X).predict(between) == -1) for s in ("auto", "scale"))
    assert tuned >= plain


def test_a_goal_that_is_out_of_reach_is_said_to_be():
    documents = normalize(sparse.random_array((400, 5000), density=0.01, rng=0, format="csr"))
    with pytest.warns(UserWarning, match="goal of 10% support vectors is out of reach"):
        SVDD().fit(documents)
