"""This checkout's speed-up over the commit that is given to --against."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import svdd
from benchmarks.datasets import generated
from benchmarks.measuring import PREDICTED_ROWS, isolated, seconds, table, times
from benchmarks.speed import CACHE, suite_cases


@contextmanager
def checked_out(commit):
    """The source folder of a commit of this repository."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "-q", Path(__file__).parents[1], folder], check=True)
        subprocess.run(["git", "-C", folder, "checkout", "-q", commit], check=True)
        yield str(Path(folder) / "src")


def _timed(jobs):
    timings = []
    for kind, options, X, y in jobs:
        model, rows = getattr(svdd, kind)(**options), X[:PREDICTED_ROWS]
        model.fit(X[:2000], None if y is None else y[:2000]).predict(rows)  # loads compiled code
        fit = seconds(partial(model.fit, X, y), 7, budget=3)
        methods = model.predict, model.decision_function
        timings.append([fit, *(seconds(partial(m, rows), 9, budget=1) for m in methods)])
    return np.array(timings)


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
            with patch.object(sys, "path", [folder, *sys.path]):  # a new process inherits it
                before = isolated(_timed, jobs)
            ratios = before / isolated(_timed, jobs)
            row(name, *(times(*column) for column in ratios.T), ", ".join(map(times, ratios[:, 0])))
