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
    NystroemSVDD(n_components=50).fit(X[:40_000])  # loads compiled code
    return seconds(lambda: model.fit(X)), model.predict(X)


def _fit_mapped(path, n_rows):
    X = np.load(path, mmap_mode="r")[:n_rows]
    model = NystroemSVDD().fit(X[:40_000])
    fit, megabytes = with_peak_memory(lambda: seconds(lambda: model.fit(X), 1))
    return fit, seconds(lambda: model.predict(X), 1), megabytes, model.frac_error_[0]


def _fit_exactly(X):
    """Seconds, the share of them in which no work is shared out, and the memory added in MB."""
    model, shared, run_team = SVDD(0.1, sigma=X.var(0).sum() ** 0.5).fit(X[:100_000]), [], Team.run

    def timed(team, *work):
        start = time.perf_counter()
        run_team(team, *work)
        shared.append((time.perf_counter() - start) * (team.size > 1))

    fit, megabytes = with_peak_memory(lambda: seconds(lambda: model.fit(X), budget=3))
    with patch.object(Team, "run", timed):
        whole = seconds(lambda: model.fit(X), 1)
    return fit, 1 - sum(shared) / whole, megabytes


def exact(source):
    row = table("Exact `SVDD`", "Rows", "Fit, s", "Growth", "Serial", "Memory over the data's")
    for name in ENLARGED:
        last = None
        for n_rows in (10**5, MILLION, 10 * MILLION)[: 2 + (name == "normal")]:
            X = source.enlarged(name, n_rows)
            fit, serial, megabytes = isolated(_fit_exactly, X)
            growth, last = times(fit / last) if last else "", fit
            memory = times(1e6 * megabytes / X.nbytes)
            row(
                f"{name}, {X.shape[1]} columns", f"{n_rows:,}", fit, growth, f"{serial:.0%}", memory
            )


def run(source):
    row = table("Data", "Model", "Fit, s", "Labels equal to exact SVDD's")
    cover = source.prepared("cover")[0]
    for sigma in "scale", "auto":
        _, exact = isolated(_fit, SVDD(sigma=sigma), cover)
        fit, labels = isolated(_fit, NystroemSVDD(sigma=sigma), cover)
        row("cover", f'`NystroemSVDD(sigma="{sigma}")`', fit, f"{np.mean(labels == exact):.2%}")

    X = generated(500_000, 10)[0]
    peer = make_pipeline(
        Nystroem(gamma=0.1, n_components=1024, random_state=0), SGDOneClassSVM(0.05, random_state=0)
    )
    models = {"`SVDD`": SVDD(sigma=10**0.5), "`NystroemSVDD`": NystroemSVDD(sigma=10**0.5)}
    models["`Nystroem` + `SGDOneClassSVM`"] = peer
    results = {name: isolated(_fit, model, X) for name, model in models.items()}
    for name, (fit, labels) in results.items():
        row("500,000 generated", name, fit, f"{np.mean(labels == results['`SVDD`'][1]):.2%}")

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
            row(
                f"{n_rows:,}", fit, score, times(fit / score), f"{megabytes:.0f}", f"{rejected:.4%}"
            )
