"""This checkout's speed-up over the commit that is given to --against."""

import os
import runpy
import subprocess
import sys
import tempfile
import time
import tracemalloc
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.datasets import load_iris, make_friedman1, make_friedman3, make_sparse_uncorrelated
from sklearn.preprocessing import scale

import svdd.svm
from benchmarks.datasets import ENLARGED, generated
from benchmarks.measuring import (
    PREDICTED_ROWS,
    first_rows,
    isolated,
    mean_times,
    seconds,
    table,
    times,
)
from benchmarks.speed import CACHE, suite_cases

ROUNDS = 2  # the two sides take turns, so that a slow spell of the machine hits both


@contextmanager
def checked_out(commit):
    """The source folder of a commit of this repository."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "-q", Path(__file__).parents[1], folder], check=True)
        subprocess.run(["git", "-C", folder, "checkout", "-q", commit], check=True)
        yield str(Path(folder) / "src")


def _timed(jobs):
    """For each job, the seconds of ``fit``, ``predict`` and ``decision_function``."""
    timings = []
    for kind, options, X, y in jobs:
        model = getattr(svdd, kind)(**options)
        rows = X[:PREDICTED_ROWS]
        model.fit(*first_rows(X, y, 2000)).predict(rows)  # loads compiled code
        fit = seconds(partial(model.fit, X, y), repeats=7, budget=1)
        predict = seconds(partial(model.predict, rows), repeats=9, budget=0.3)
        decide = seconds(partial(model.decision_function, rows), repeats=9, budget=0.3)
        timings.append([fit, predict, decide])
    return np.array(timings)


def isolated_with(folder, function, *arguments):
    """Call in a fresh process that imports the source in ``folder``."""
    with patch.object(sys, "path", [folder, *sys.path]):  # a new process inherits it
        return isolated(function, *arguments)


def in_turns(folder, function, *arguments):
    """The least that ``function`` gives with the source in ``folder``, over that with today's."""
    before = []
    now = []
    for _ in range(ROUNDS):
        before.append(isolated_with(folder, function, *arguments))
        now.append(isolated(function, *arguments))
    return np.min(before, axis=0) / np.min(now, axis=0)


def _compiling():
    """Seconds for the first small fits, and for those of `svdd.compile` after them."""
    X, y = load_iris(return_X_y=True)
    start = time.perf_counter()
    svdd.SVDD().fit(X).predict(X)
    svdd.SMOClassifier().fit(X, y).predict(X)
    small = time.perf_counter() - start
    todays_script = Path(__file__).parents[1] / "src/svdd/compile.py"  # the same jobs on both sides
    for job in runpy.run_path(todays_script)["JOBS"]:
        job()
    return small, time.perf_counter() - start


def _from_an_empty_cache():
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, NUMBA_CACHE_DIR=folder):
        return isolated(_compiling)


def _at_scale(tables):
    """A job for each table: a sphere at the width of ``sigma="scale"``."""
    return [("SVDD", {"frac_error": 0.1, "sigma": X.var(0).sum() ** 0.5}, X, None) for X in tables]


def groups(source):
    """For each line of the table, its jobs: an estimator's name, its parameters and its data."""
    spheres, classifiers = suite_cases(source)
    wide, labels = generated(6000, 768)
    return {
        "SVDD, the suite": [
            ("SVDD", {"frac_error": 0.1, "sigma": c.gamma**-0.5, **CACHE}, c.X, None)
            for c in spheres
        ],
        "SMOClassifier, the suite": [
            ("SMOClassifier", {"gamma": c.gamma, **c.options, **CACHE}, c.X, c.y)
            for c in classifiers
        ],
        "SVDD, 100,000 to 300,000 rows": _at_scale(
            [source.prepared("cover", n)[0] for n in (100_000, None)]
            + [source.enlarged(name, 200_000) for name in ("normal", "shuttle", "fault")]
        ),
        "SVDD, a million rows": _at_scale(source.enlarged(name, 10**6) for name in ENLARGED),
        "SMOClassifier on iris, and `SVDD` on 200 x 5": [
            ("SMOClassifier", {}, *load_iris(return_X_y=True)),
            *_at_scale([generated(200, 5)[0]]),
        ],
        "`SVDD()` with tuning, the suite": [("SVDD", {}, c.X, None) for c in spheres],
        "`SVDD()` on 5,000 rows of 1, 2 and 3 columns": [
            ("SVDD", {}, np.random.default_rng(0).normal(size=(5000, n)), None) for n in (1, 2, 3)
        ],
        "Both on 6,000 x 768": [
            ("SVDD", {"frac_error": 0.1, "sigma": "scale"}, wide, None),
            ("SMOClassifier", {}, wide, labels),
        ],
        "SMOClassifier on 300,000 x 10": [
            ("SMOClassifier", {"gamma": 0.1}, *generated(300_000, 10))
        ],
        "NystroemSVDD on 3,000,000 x 10": [("NystroemSVDD", {}, generated(3 * 10**6, 10)[0], None)],
        **{
            f"{kind} on 300 x 3, 2,000 x 10 and 50,000 x 20": [
                (kind, {}, generated(*shape)[0], None)
                for shape in ((300, 3), (2000, 10), (50_000, 20))
            ]
            for kind in ("SVDDMonitor", "SeriesMonitor")
        },
    }


def run(source):
    if source.earlier_commit is None:
        print("This section needs --against COMMIT.")
        return
    row = table("Case", "Fit", "`predict`", "`decision_function`", "Each fit")
    with checked_out(source.earlier_commit) as folder:
        for name, jobs in groups(source).items():
            ratios = in_turns(folder, _timed, jobs)
            each_fit = ", ".join(map(times, ratios[:, 0]))
            row(name, *mean_times(ratios), each_fit)
        small, everything = 1 / in_turns(folder, _from_an_empty_cache)
    print(
        f"\nCompiling takes {small:.2f} of the time for small fits, and {everything:.2f} for all."
    )


def _regression_sets(source):
    """Standardised sets. In the public ones, the last column is predicted from the others."""
    sets = {
        "Friedman 1": make_friedman1(12_000, noise=0.5, random_state=7),
        "Friedman 3": make_friedman3(6000, noise=0.1, random_state=7),
        "Linear": make_sparse_uncorrelated(4000, 20, random_state=7),
    }
    sizes = {"satellite": 3000, "mnist": 7000, "shuttle": 9000, "magic.gamma": 15_000}
    for name, n_rows in sizes.items():
        columns, _, _ = source.prepared(name, n_rows)
        sets[name] = columns[:, :-1], columns[:, -1]
    return {name: (scale(X), scale(y)) for name, (X, y) in sets.items()}


def _timed_regressions(sets):
    model = svdd.svm.SVR()
    timings = []
    for X, y in sets:
        model.fit(X[:2000], y[:2000])  # loads compiled code
        timings.append(seconds(partial(model.fit, X, y), budget=1))
    return timings


def regression(source):
    if source.earlier_commit is None:
        print("This section needs --against COMMIT.")
        return
    sets = _regression_sets(source)
    with checked_out(source.earlier_commit) as folder:
        ratios = in_turns(folder, _timed_regressions, list(sets.values()))
    row = table("`SVR`", "Fit")
    for (name, (X, _)), ratio in zip(sets.items(), ratios, strict=True):
        row(f"{name}, {X.shape[0]:,} x {X.shape[1]}", times(ratio))
    row("**Geometric mean**", times(*ratios))


MONITOR_SHAPES = (4000, 5), (4000, 30), (2000, 150), (1000, 500), (100_000, 10)
N_PUSHES = 200


def _monitor_costs(kind, shapes):
    """For each shape: the seconds to fit, to predict and to push, and a fit's peak memory."""
    costs = []
    for n_rows, n_columns in shapes:
        rng = np.random.default_rng(0)
        mixing = rng.normal(size=(n_columns // 5, n_columns))
        X = rng.normal(size=(n_rows, len(mixing))) @ mixing
        X += 0.3 * rng.normal(size=X.shape)
        monitor = getattr(svdd, kind)()
        monitor.fit(X[:300, :5]).predict(X[:300, :5])  # loads compiled code
        fit = seconds(partial(monitor.fit, X), repeats=3, budget=1)
        predict = seconds(partial(monitor.predict, X), repeats=5, budget=0.3)
        score_one = monitor.stream().push if kind == "SeriesMonitor" else monitor.predict
        one_row = seconds(partial(score_one, X[:1]), repeats=N_PUSHES)
        tracemalloc.start()
        monitor.fit(X)
        costs.append([fit, predict, one_row, tracemalloc.get_traced_memory()[1]])
        tracemalloc.stop()
    return costs


def monitors(source):
    """Here a figure is today's cost over the earlier one, so less is better."""
    if source.earlier_commit is None:
        print("This section needs --against COMMIT.")
        return
    row = table("Cost over the earlier one", "Fit", "`predict`", "One row", "Peak memory")
    with checked_out(source.earlier_commit) as folder:
        for kind in "SeriesMonitor", "SVDDMonitor":
            costs = 1 / in_turns(folder, _monitor_costs, kind, MONITOR_SHAPES)
            for (n_rows, n_columns), ratios in zip(MONITOR_SHAPES, costs, strict=True):
                row(f"{kind}, {n_rows:,} x {n_columns}", *(f"{ratio:.2f}" for ratio in ratios))
