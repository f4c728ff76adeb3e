"""Large inputs take bounded memory, or are refused before they take any."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import (
    linux_only,
    normal,
    run_python,
    two_classes,
)

from svdd import SVDD, SMOClassifier, SVDDMonitor


@linux_only
def test_size_limits_refuse_before_they_allocate():
    code = """
        import resource
        import numpy as np
        from scipy import sparse
        from svdd import SVDD, NystroemSVDD, SMOClassifier

        rng = np.random.default_rng(0)
        X, y = rng.normal(size=(100_000, 2)), np.arange(100_000) % 2
        wide = sparse.random_array((2000, 10**6), density=1e-5, format="csr", random_state=rng)
        SVDD(sigma=1.0).fit(wide[:9]), SMOClassifier().fit(X[:9], y[:9])
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**29,) * 2)
        dense = SVDD(solver="cvxopt"), SMOClassifier(solver="scipy")
        for model in *dense, NystroemSVDD(n_components=10**5):
            try:
                model.fit(X, y if isinstance(model, SMOClassifier) else None)
            except ValueError as error:
                print(error)
        print(SVDD(sigma="scale").fit(wide).predict(wide).shape)  # dense, it would take 16 GB
    """
    lines = run_python(code, OMP_NUM_THREADS="1").splitlines()
    for line, words in zip(lines, ["at most 3000", "at most 600", "4096]", "(2000,)"], strict=True):
        assert words in line


@pytest.mark.parametrize("model", [SVDD(sigma=5.0), SMOClassifier(), SVDDMonitor(SVDD(sigma=5.0))])
def test_predicting_five_million_rows_takes_a_fixed_buffer(model):
    model.fit(*two_classes(140, 4, shift=4.0))
    X = np.asfortranarray(np.resize(normal(1000, 4).astype(np.float32), (5_000_000, 4)))
    model.predict(X[:100])
    tracemalloc.start()
    labels = model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - labels.nbytes < 32e6
    assert_array_equal(labels[-1000:], model.predict(X[:1000]))
