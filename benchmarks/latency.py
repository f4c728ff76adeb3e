"""Small jobs, tuning, threads, start-up and Ctrl-C."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial

from sklearn.svm import SVC, OneClassSVM

from benchmarks.datasets import generated
from benchmarks.measuring import seconds, table, times
from svdd import SVDD, NystroemSVDD, SMOClassifier

FIRST_FIT = """
import time
from sklearn.datasets import load_breast_cancer
from svdd import SVDD
X = load_breast_cancer().data
times = []
for _ in range(2):
    start = time.perf_counter()
    SVDD().fit(X).predict(X)
    times.append(time.perf_counter() - start)
print(times[0] - times[1])
"""


def first_fit(cache_folder):
    """How much longer a new process's first fit takes than its second."""
    environment = {**os.environ, "NUMBA_CACHE_DIR": cache_folder}
    return float(subprocess.check_output([sys.executable, "-c", FIRST_FIT], env=environment))


def time_to_stop(work, after):
    """The seconds that ``work`` goes on for, if Ctrl-C comes ``after`` so many."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
    start = time.perf_counter()
    timer.start()
    try:
        while True:  # a fast processor may finish before the interrupt
            work()
    except KeyboardInterrupt:
        return time.perf_counter() - start - after


def small_jobs(source, row):
    X, y, gamma = source.prepared("magic.gamma")
    sphere = SVDD(0.1, sigma=gamma**-0.5)
    one_class = OneClassSVM(nu=0.1, gamma=gamma)
    for model, peer_model, labels in [
        (sphere, one_class, None),
        (SMOClassifier(gamma=gamma), SVC(gamma=gamma), y[:200]),
    ]:
        ours = seconds(partial(model.fit, X[:200], labels), repeats=500)
        peer = seconds(partial(peer_model.fit, X[:200], labels), repeats=500)
        result = f"{ours * 1e3:.2f} ms, {ours / peer:.2f} of LIBSVM's time"
        row(f"{type(model).__name__}, fit on 200 rows", result)
    ours = seconds(partial(sphere.fit(X).predict, X[:1]), repeats=500)
    peer = seconds(partial(one_class.fit(X).predict, X[:1]), repeats=500)
    row("SVDD, predict one row", f"{ours * 1e6:.0f} µs, {ours / peer:.2f} of LIBSVM's time")


def tuning(source, row):
    X, _, _ = source.prepared("shuttle")
    tuned = SVDD()
    ours = seconds(partial(tuned.fit, X))
    one_class = OneClassSVM(nu=0.05, gamma=tuned.sigma_**-2, cache_size=1000)
    peer = seconds(partial(one_class.fit, X))
    result = f"{ours:.2f} s, {times(peer / ours)} as fast as one LIBSVM fit"
    row("`SVDD()` with tuning on shuttle", result)


def two_threads(source, row):
    cover, _, _ = source.prepared("cover")
    for name, model, X, y in [
        ("SVDD on cover", SVDD(sigma="scale"), cover, None),
        ("SMOClassifier on 100,000 generated rows", SMOClassifier(), *generated(100_000, 10)),
    ]:
        one = seconds(partial(model.set_params(n_jobs=1).fit, X, y), budget=20)
        two = seconds(partial(model.set_params(n_jobs=2).fit, X, y), budget=20)
        row(f"Two threads against one, {name}", f"{one / two:.2f}x")


def start_up(row):
    with tempfile.TemporaryDirectory() as folder:
        row("Extra time for the first fit after installing", f"{first_fit(folder):.1f} s")
        row("Extra time for the first fit in later processes", f"{first_fit(folder):.2f} s")


def interrupts(source, row):
    cover, _, _ = source.prepared("cover")
    millions, _ = generated(5_000_000, 10)
    jobs = [
        partial(SVDD(sigma=0.5).fit, cover),
        partial(SMOClassifier(1000.0).fit, *generated(100_000, 10)),
        partial(NystroemSVDD(sigma=2.0).fit, millions),
        partial(SVDD(sigma=2.0).fit(millions[:20_000]).predict, millions),
    ]
    delays = [time_to_stop(job, after) for job in jobs for after in (0.05, 0.5, 2.0)]
    row(f"Slowest of {len(delays)} stops on Ctrl-C", f"{max(delays):.2f} s")


def run(source):
    row = table("Measure", "Result")
    small_jobs(source, row)
    tuning(source, row)
    two_threads(source, row)
    start_up(row)
    interrupts(source, row)
