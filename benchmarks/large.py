"""Both spheres on up to ten million rows: time, memory, and how close their labels are."""

import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDOneClassSVM
from sklearn.pipeline import make_pipeline

from benchmarks.datasets import ENLARGED, generated
from benchmarks.measuring import isolated, seconds, table, times, with_peak_memory
from svdd import SVDD, NystroemSVDD
from svdd.runtime.threads import Team

MILLION = 10**6


def _fit(model, X):
    """The seconds to fit, and the labels of the training rows."""
    NystroemSVDD(n_components=50).fit(X[:40_000])  # loads compiled code
    return seconds(lambda: model.fit(X)), model.predict(X)


def _fit_mapped(path, n_rows):
    """The seconds to fit and to score, the MB that the fit adds, and the share rejected."""
    X = np.load(path, mmap_mode="r")[:n_rows]
    model = NystroemSVDD().fit(X[:40_000])  # loads compiled code
    fit, megabytes = with_peak_memory(lambda: seconds(lambda: model.fit(X), repeats=1))
    score = seconds(lambda: model.predict(X), repeats=1)
    return fit, score, megabytes, model.frac_error_[0]


def _fit_exactly(X):
    """Seconds, the share of them in which no work is shared out, and the memory added in MB."""
    model = SVDD(0.1, sigma=X.var(0).sum() ** 0.5)
    model.fit(X[:100_000])  # loads compiled code
    fit, megabytes = with_peak_memory(lambda: seconds(lambda: model.fit(X), budget=3))

    shared_seconds = []
    plain_run = Team.run

    def timed_run(team, *work):
        start = time.perf_counter()
        plain_run(team, *work)
        if team.size > 1:
            shared_seconds.append(time.perf_counter() - start)

    with patch.object(Team, "run", timed_run):
        whole = seconds(lambda: model.fit(X), repeats=1)
    return fit, 1 - sum(shared_seconds) / whole, megabytes


def exact(source):
    row = table("Exact `SVDD`", "Rows", "Fit, s", "Growth", "Serial", "Memory over the data's")
    for name in ENLARGED:
        sizes = [100_000, MILLION]
        if name == "normal":
            sizes.append(10 * MILLION)
        previous_fit = None
        for n_rows in sizes:
            X = source.enlarged(name, n_rows)
            fit, serial, megabytes = isolated(_fit_exactly, X)
            growth = times(fit / previous_fit) if previous_fit else ""
            previous_fit = fit
            memory = times(1e6 * megabytes / X.nbytes)
            title = f"{name}, {X.shape[1]} columns"
            row(title, f"{n_rows:,}", fit, growth, f"{serial:.0%}", memory)


def compare_with_exact(source):
    row = table("Data", "Model", "Fit, s", "Labels equal to exact SVDD's")
    cover, _, _ = source.prepared("cover")
    for sigma in "scale", "auto":
        _, exact_labels = isolated(_fit, SVDD(sigma=sigma), cover)
        fit, labels = isolated(_fit, NystroemSVDD(sigma=sigma), cover)
        agreement = np.mean(labels == exact_labels)
        row("cover", f'`NystroemSVDD(sigma="{sigma}")`', fit, f"{agreement:.2%}")

    X, _ = generated(500_000, 10)
    models = {
        "`SVDD`": SVDD(sigma=10**0.5),
        "`NystroemSVDD`": NystroemSVDD(sigma=10**0.5),
        "`Nystroem` + `SGDOneClassSVM`": make_pipeline(
            Nystroem(gamma=0.1, n_components=1024, random_state=0),
            SGDOneClassSVM(0.05, random_state=0),
        ),
    }
    results = {name: isolated(_fit, model, X) for name, model in models.items()}
    _, exact_labels = results["`SVDD`"]
    for name, (fit, labels) in results.items():
        row("500,000 generated", name, fit, f"{np.mean(labels == exact_labels):.2%}")


def mapped_rows():
    row = table(
        "Mapped rows", "Fit, s", "Score once, s", "Fit / score", "MB beyond the file", "Rejected"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.npy"
        rows = np.lib.format.open_memmap(path, "w+", shape=(10 * MILLION, 10), dtype=np.float64)
        for part, block in enumerate(np.split(rows, 10)):
            block[:] = generated(MILLION, 10, seed=part)[0]
        rows.flush()
        for n_rows in MILLION, 3 * MILLION, 10 * MILLION:
            fit, score, megabytes, rejected = isolated(_fit_mapped, path, n_rows)
            ratio = times(fit / score)
            row(f"{n_rows:,}", fit, score, ratio, f"{megabytes:.0f}", f"{rejected:.4%}")


def run(source):
    compare_with_exact(source)
    mapped_rows()
