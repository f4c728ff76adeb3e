"""Results hold between processors, and whatever state the cache of machine code is in."""

import os
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from support import linux_only, run_python, two_classes

from svdd import SVDD, NystroemSVDD, SMOClassifier, SVDDMonitor
from svdd.runtime import simd

# The plainest processor that LLVM knows, which has the narrowest registers.
NARROW = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
ONE_LOOP = """
    import numpy as np
    from svdd.qp.kkt import kkt_interval
    ends = kkt_interval(np.array([0.0, 1.0]), np.array([3.0, 2.0]), np.zeros(2), np.ones(2))
    print(ends, len(kkt_interval.stats.cache_hits))
"""


def register_bytes():
    return simd.REGISTER_BYTES


def compare_with_workers(environment, folder):
    X, y = two_classes(40_000, 5, shift=3.0)
    lazy, options = da.from_array(X, chunks=(10_000, 5)), {"dashboard_address": None}
    options |= {"host": "127.0.0.1", "env": environment, "local_directory": folder}
    models = SVDD(), SVDD(novelty=True), SMOClassifier(), SVDDMonitor()
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        Client(cluster) as c,
    ):
        assert c.submit(register_bytes).result() != register_bytes()
        for model in models:
            model.fit(X[:1500], y[:1500])
            for method in model.predict, model.decision_function:
                expected = method(X)  # which packs the model's vectors for this processor
                assert_allclose(method(lazy).compute(), expected, atol=1e-8)
        there, here = (NystroemSVDD(0.01, sigma=2.0, n_components=64).fit(A) for A in (lazy, X))
    assert np.mean(there.predict(X) == -1) == pytest.approx(0.01, abs=1e-3)
    assert np.mean(there.predict(X) == here.predict(X)) > 0.995


@pytest.mark.skipif(register_bytes() == 16, reason="no processor is narrower than this one")
@pytest.mark.parametrize("narrow_side", ["workers", "client"])
def test_workers_with_other_registers_give_the_clients_results(narrow_side, tmp_path):
    own = {"NUMBA_CPU_NAME": "", "NUMBA_CPU_FEATURES": simd.FEATURES}
    client, workers = ({}, NARROW) if narrow_side == "workers" else (NARROW, own)
    code = f"""
        from test_processors import compare_with_workers
        compare_with_workers({workers}, {str(tmp_path)!r})
        print("alike")
    """
    assert run_python(code, PYTHONPATH=os.pathsep.join(sys.path), **client) == "alike"


def test_each_processor_has_its_own_entry_and_a_damaged_one_is_replaced(tmp_path):
    def run(**processor):
        return run_python(ONE_LOOP, NUMBA_CACHE_DIR=str(tmp_path), **processor)

    assert run() == "(2.0, 3.0) 0"
    (entry,) = tmp_path.rglob("*.nbc")
    whole = entry.read_bytes()
    assert run(**NARROW) == "(2.0, 3.0) 0"
    assert (len(list(tmp_path.rglob("*.nbc"))), entry.read_bytes()) == (2, whole)
    for damaged in b"", whole[:-500] + bytes(8) + whole[-492:]:
        entry.write_bytes(damaged)
        assert run() == "(2.0, 3.0) 0"
    assert run() == "(2.0, 3.0) 1"


@linux_only
def test_a_full_disk_costs_no_result_and_leaves_no_file(tmp_path):
    limit = "\n    import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (512, 512))"
    assert run_python(limit + ONE_LOOP, NUMBA_CACHE_DIR=str(tmp_path)) == "(2.0, 3.0) 0"
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@linux_only
def test_compiling_is_announced_once_and_only_on_a_terminal(tmp_path):
    code = "from svdd.qp.kkt import *; settle(*np.ones((5, 2)), 1.0); settle(*np.ones((5, 2)), 1)"
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "watched")}
    screen, terminal = os.openpty()
    subprocess.run([sys.executable, "-c", code], stderr=terminal, env=environment, check=True)
    assert os.read(screen, 1000).decode().count("svdd is compiling") == 1
    os.close(screen), os.close(terminal)
    environment["NUMBA_CACHE_DIR"] = str(tmp_path / "logged")
    assert not subprocess.run(
        [sys.executable, "-c", code], capture_output=True, env=environment
    ).stderr


def test_the_compile_command_reaches_every_loop():
    subprocess.run([sys.executable, "-m", "svdd.compile"], check=True)
    code = """
        import gc, numba, svdd.compile
        for job in svdd.compile.JOBS:
            job()
        loops = [f for f in gc.get_objects() if type(f) is numba.core.registry.CPUDispatcher]
        cached = [f for f in loops if f.stats.cache_path and "migration" not in f.__module__]
        print([f.__name__ for f in cached if f.stats.cache_misses or not f.stats.cache_hits])
    """
    assert run_python(code) == "[]"
