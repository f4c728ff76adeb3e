"""Time, memory and exactness, measured in the same way for every library."""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from subprocess import PIPE, Popen
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.stats import gmean
from sklearn.base import clone, is_classifier
from sklearn.metrics.pairwise import pairwise_kernels

PREDICTED_ROWS = 10_000


def seconds(work, repeats=3, budget=6.0):
    """The fastest of a few runs, or of as many as start within the budget."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


WATCHER = """
import psutil, select, sys
process, samples = psutil.Process().parent(), []
while not select.select([sys.stdin], [], [], 0.005)[0]:
    info = process.memory_info()
    samples.append(info.rss - getattr(info, "shared", 0))
    if len(samples) == 1:
        print(flush=True)
print((max(samples) - samples[0]) / 1e6)
"""


def with_peak_memory(work):
    """The result of ``work``, and the most MB that it added to the process, mapped files aside.

    Another process watches, because oneDAL holds the GIL while it fits.
    """
    with Popen([sys.executable, "-c", WATCHER], stdin=PIPE, stdout=PIPE) as watcher:
        watcher.stdout.readline()
        result = work()
        return result, float(watcher.communicate()[0])


def isolated(function, *arguments):
    """Call in a fresh process, so that no library inherits another's memory or spinning threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


class Result(NamedTuple):
    fit: float
    megabytes: float
    predict: float
    scores: np.ndarray
    support: np.ndarray
    coefficients: np.ndarray


def _measure(model, X, y):
    warm = clone(model).fit(X[:500], None if y is None else y[:500])  # loads compiled code
    warm.predict(X[:500])
    first, megabytes = with_peak_memory(lambda: seconds(lambda: model.fit(X, y), 1))
    fit = first if first > 6 else min(first, seconds(lambda: model.fit(X, y), 2))
    rows = X[:PREDICTED_ROWS]
    predict = seconds(lambda: model.predict(rows), budget=2)
    b = model.dual_coef_.toarray() if sparse.issparse(model.dual_coef_) else model.dual_coef_
    return Result(fit, megabytes, predict, model.decision_function(rows), model.support_, b[0])


def measure(model, X, y=None):
    """Fit and predict in a fresh process."""
    return isolated(_measure, model, X, y)


def kkt_gap(model, result, X, y, gamma):
    """The KKT gap over all rows, from scikit-learn's float64 kernels, in units of ``model.tol``."""
    options = {"gamma": gamma, "degree": model.degree, "coef0": model.coef0, "filter_params": True}
    b = np.zeros(X.shape[0])
    b[result.support] = result.coefficients
    vectors, size = X[result.support], 2 * 10**7 // len(result.support)
    blocks = (X[start : start + size] for start in range(0, len(b), size))
    sums = np.concatenate(
        [
            pairwise_kernels(rows, vectors, model.kernel, **options) @ b[result.support]
            for rows in blocks
        ]
    )
    if is_classifier(model):
        signs = np.where(y == y.max(), 1.0, -1.0)
        gradient, lower, upper = (
            sums - signs,
            np.minimum(model.C * signs, 0),
            np.maximum(model.C * signs, 0),
        )
    else:
        sums, b = sums / b.sum(), b / b.sum()  # LIBSVM's coefficients sum to nu * n
        diagonal = np.ones(len(b))
        if model.kernel != "rbf":
            norms = np.sum(X**2, axis=1)
            diagonal = (
                norms if model.kernel == "linear" else (gamma * norms + model.coef0) ** model.degree
            )
        gradient, lower, upper = sums - diagonal / 2, 0.0, 1 / (model.frac_error * len(b))

    slack = 1e-9 * np.abs(b).max()
    top, bottom = gradient[b > lower + slack].max(), gradient[b < upper - slack].min()
    if is_classifier(model):
        scale = 1.0
    elif model.kernel == "rbf":
        scale = min(0.5 + top, 0.5 - top)  # the kernel sum on the sphere, or 1 less that
    else:
        scale = (b @ sums - 2 * top) / 2  # half the squared radius
    return max(top - bottom, 0.0) / (model.tol * scale)


def table(*headings):
    """Print a Markdown table's head, and return a function that prints its rows."""

    def row(*cells):
        texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
        print("|", " | ".join(texts), "|", flush=True)

    print()
    row(*headings)
    row(*["---"] * len(headings))
    return row


def times(*ratios):
    """A ratio, or the geometric mean of several."""
    ratio = gmean(ratios)
    return f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.2g}x" if ratio < 1 else f"{ratio:.1f}x"
