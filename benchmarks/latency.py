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
X, times = load_breast_cancer().data, []
for _ in range(2):
    start = time.perf_counter()
    SVDD().fit(X).predict(X)
    times.append(time.perf_counter() - start)
print(times[0] - times[1])
"""


def first_fit(cache_folder):
    environment = {**os.environ, "NUMBA_CACHE_DIR": cache_folder}
    return float(subprocess.check_output([sys.executable, "-c", FIRST_FIT], env=environment))


def time_to_stop(work, after):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
    start = time.perf_counter()
    timer.start()
    try:
        while True:  # a fast processor may finish before the interrupt
            work()
    except KeyboardInterrupt:
        return time.perf_counter() - start - after


def run(source):
    row = table("Measure", "Result")
    X, y, gamma = source.prepared("magic.gamma")
    sphere, one_class = SVDD(0.1, sigma=gamma**-0.5), OneClassSVM(nu=0.1, gamma=gamma)
    for name, pair, labels in [
        ("SVDD", (sphere, one_class), None),
        ("SMOClassifier", (SMOClassifier(gamma=gamma), SVC(gamma=gamma)), y[:200]),
    ]:
        ours, peer = (seconds(partial(model.fit, X[:200], labels), 500) for model in pair)
        row(f"{name}, fit on 200 rows", f"{ours * 1e3:.2f} ms, {ours / peer:.2f} of LIBSVM's time")
    ours, peer = (seconds(partial(m.fit(X).predict, X[:1]), 500) for m in (sphere, one_class))
    row("SVDD, predict one row", f"{ours * 1e6:.0f} µs, {ours / peer:.2f} of LIBSVM's time")

    shuttle, tuned = source.prepared("shuttle")[0], SVDD()
    ours = seconds(partial(tuned.fit, shuttle))
    peer = seconds(
        partial(OneClassSVM(nu=0.05, gamma=tuned.sigma_**-2, cache_size=1000).fit, shuttle)
    )
    row(
        "`SVDD()` with tuning on shuttle",
        f"{ours:.2f} s, {times(peer / ours)} as fast as one LIBSVM fit",
    )

    cover, (large, classes) = source.prepared("cover")[0], generated(100_000, 10)
    for name, model, data in [
        ("SVDD on cover", SVDD(sigma="scale"), (cover,)),
        ("SMOClassifier on 100,000 generated rows", SMOClassifier(), (large, classes)),
    ]:
        one, two = (
            seconds(partial(model.set_params(n_jobs=n).fit, *data), budget=20) for n in (1, 2)
        )
        row(f"Two threads against one, {name}", f"{one / two:.2f}x")

    with tempfile.TemporaryDirectory() as folder:
        row("Extra time for the first fit after installing", f"{first_fit(folder):.1f} s")
        row("Extra time for the first fit in later processes", f"{first_fit(folder):.2f} s")

    millions = generated(5_000_000, 10)[0]
    jobs = [
        partial(SVDD(sigma=0.5).fit, cover),
        partial(SMOClassifier(1000.0).fit, large, classes),
        partial(NystroemSVDD(sigma=2.0).fit, millions),
        partial(SVDD(sigma=2.0).fit(millions[:20_000]).predict, millions),
    ]
    slowest = max(time_to_stop(job, after) for job in jobs for after in (0.05, 0.5, 2.0))
    row("Slowest of 12 stops on Ctrl-C", f"{slowest:.2f} s")
