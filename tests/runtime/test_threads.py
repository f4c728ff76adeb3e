"""Threads, forks and interrupts."""

import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from support import linux_only, needs_cvxopt, normal, run_python, two_classes
from threadpoolctl import threadpool_info, threadpool_limits

from svdd import SVDD, NystroemSVDD, SMOClassifier, SVDDMonitor
from svdd.kernels.backends import dense_sweep
from svdd.runtime.blas import serial_blas
from svdd.runtime.threads import Team

MODELS = [SVDD(sigma=1.0), SMOClassifier(100.0), SVDDMonitor(), NystroemSVDD(n_components=50)]


def fit_and_score(model):
    X, y = two_classes(2000, shift=3.0)
    return clone(model).fit(X, y).decision_function(X)


def default_thread_count():
    return Team(None).size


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


@needs_cvxopt
def test_importing_cvxopt_leaves_all_threads():
    code = "{}from svdd.runtime.threads import Team; print(Team(None).size)"
    assert run_python(code.format("import cvxopt.blas; ")) == run_python(code.format(""))


def test_the_blas_limit_nests_and_leaves_the_threads_of_our_own():
    before, size = threadpool_info(), default_thread_count()
    with serial_blas(), serial_blas():
        assert default_thread_count() == size
        assert {
            pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
        } == {1}
        SVDDMonitor().fit(normal(2000, 3))
    assert threadpool_info() == before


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
