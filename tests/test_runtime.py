"""Threads, forks, interrupts, read-only installs and memory."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from support import normal, two_classes
from threadpoolctl import threadpool_info, threadpool_limits

import svdd
from svdd import SVDD, NystroemSVDD, SMOClassifier, SVDDMonitor
from svdd.kernels.backends import dense_sweep
from svdd.runtime.blas import serial_blas
from svdd.runtime.threads import Team

MODELS = [SVDD(sigma=1.0), SMOClassifier(100.0), SVDDMonitor(), NystroemSVDD(n_components=50)]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals or rlimits")


def fit_and_score(model):
    X, y = two_classes(2000, shift=3.0)
    return clone(model).fit(X, y).decision_function(X)


def default_thread_count():
    return Team(None).size


def run_python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, env={**os.environ, **environment}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def expected():
    return [fit_and_score(model) for model in MODELS]


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_concurrent_fits_agree_and_leave_blas_as_it_was(backend, expected):
    before = threadpool_info()
    results = joblib.Parallel(4, backend=backend)(map(joblib.delayed(fit_and_score), MODELS * 2))
    assert_array_equal(results, expected * 2)
    assert threadpool_info() == before


@linux_only
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_fits_after_a_fork(expected):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert_array_equal(pool.map_async(fit_and_score, MODELS).get(120), expected)


def test_one_model_predicts_from_several_threads():
    X = normal(5000, 3)
    monitor = SVDDMonitor().fit(X[:500])
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(monitor.p_values, [X] * 8)), [monitor.p_values(X)] * 8)


@pytest.mark.parametrize("model", [SVDD(0.2, sigma=2.0), SMOClassifier()])
def test_the_thread_count_changes_nothing_and_no_thread_is_left(model):
    X, y = two_classes(6000)
    one, three = (clone(model).set_params(n_jobs=n).fit(X, y) for n in (1, 3))
    assert_array_equal(one.decision_function(X), three.decision_function(X))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("svdd")]


def test_the_default_thread_count_follows_the_limits_around_it():
    with threadpool_limits(1):
        assert default_thread_count() == 1
    in_workers = joblib.Parallel(2)(joblib.delayed(default_thread_count)() for _ in range(2))
    assert max(in_workers) <= max(1, joblib.cpu_count() // 2)
    code = "from svdd.runtime.threads import Team; print(Team(None).size)"
    assert run_python(code, OMP_NUM_THREADS="1") == "1"


@pytest.fixture
def interruptible():
    """A shell starts background jobs with Ctrl-C ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@linux_only
@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("method", ["fit", "predict"])
def test_ctrl_c_stops_the_work_and_leaves_the_old_model(model, method, monkeypatch):
    X, y = two_classes(300)
    model, calls = clone(model).fit(X, y), []
    before, sweep = model.decision_function(X), dense_sweep.sweep_dense

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        sweep(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(dense_sweep, "sweep_dense", interrupted)
        large = two_classes(500_000)
        with pytest.raises(KeyboardInterrupt):
            getattr(model, method)(*large[: 2 if method == "fit" else 1])
    assert len(calls) < 3 + 4 * joblib.cpu_count()
    assert_array_equal(model.decision_function(X), before)


def test_an_install_with_no_writable_cache_folder(tmp_path):
    # A file in each folder's place stops even root from writing there.
    package = tmp_path / "svdd"
    shutil.copytree(
        Path(svdd.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [package, *filter(Path.is_dir, package.iterdir())]:
        (folder / "__pycache__").touch()
    blocked = str(package / "__pycache__" / "cache")
    code = """
        import svdd
        from svdd.kernels.backends.dense_sweep import sweep_dense
        print(svdd.SVDD().fit([[0], [1], [2]]).predict([[1], [9]]), sweep_dense.stats.cache_path)
    """
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    assert run_python(code, PYTHONPATH=str(tmp_path), **places) == "[ 1 -1] None"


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


@pytest.mark.parametrize("megabytes", [0, 1, 200])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_cache_changes_no_result_and_keeps_to_its_size(megabytes, container):
    X, y = two_classes(1800, 70, shift=0.3)
    for model in SVDD(), SMOClassifier(tol=1e-7):
        plain = clone(model).set_params(cache_size=0).fit(container(X), y).decision_function(X)
        tracemalloc.start()
        model.set_params(cache_size=megabytes).fit(container(X), y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        np.testing.assert_allclose(model.decision_function(X), plain, atol=1e-5)
        assert megabytes == 200 or peak < 1800**2 * 8


def test_an_upgrade_that_changes_one_file_runs_the_new_machine_code(tmp_path):
    package = tmp_path / "svdd"
    shutil.copytree(Path(svdd.__file__).parent, package)
    code = """
        import numpy as np
        from svdd.kernels import Basis, Kernel
        print(Basis(Kernel("rbf"), np.zeros((1, 1))).values(np.ones((1, 1)))[0, 0])
    """
    assert float(run_python(code, PYTHONPATH=str(tmp_path))) == pytest.approx(np.expm1(-1))
    profiles = package / "kernels" / "profiles.py"
    profiles.write_text(profiles.read_text().replace("rate = -gamma *", "rate = -2 * gamma *"))
    assert float(run_python(code, PYTHONPATH=str(tmp_path))) == pytest.approx(np.expm1(-2))


def test_importing_cvxopt_leaves_all_threads():
    code = "{}from svdd.runtime.threads import Team; print(Team(None).size)"
    assert run_python(code.format("import cvxopt.blas; ")) == run_python(code.format(""))


def test_a_disabled_compiler_is_named():
    code = """
        import svdd
        try:
            svdd.SVDD().fit([[0.0], [1.0]])
        except RuntimeError as error:
            print(error)
    """
    assert "NUMBA_DISABLE_JIT" in run_python(code, NUMBA_DISABLE_JIT="1")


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


def test_the_blas_limit_nests_and_leaves_the_threads_of_our_own():
    before, size = threadpool_info(), default_thread_count()
    with serial_blas(), serial_blas():
        assert default_thread_count() == size
        assert {
            pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
        } == {1}
        SVDDMonitor().fit(normal(2000, 3))
    assert threadpool_info() == before
