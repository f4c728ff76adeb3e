"""Time, memory and exactness, measured in the same way for every library."""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from subprocess import PIPE, Popen
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.stats import gmean
from sklearn.base import clone, is_classifier
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import gen_batches

PREDICTED_ROWS = 10_000
BUDGET_SECONDS = 6.0  # a job that takes longer is run only once


def seconds(work, repeats=3, budget=BUDGET_SECONDS):
    """The fastest of a few runs, or of as many as start within the budget."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


# Samples its parent's memory every 5 ms, until its input closes. It prints a line once it is ready.
WATCHER = """
import psutil, select, sys
process = psutil.Process().parent()
samples = []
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


def first_rows(X, y, n_rows):
    """The start of a data set, which may have no labels."""
    return X[:n_rows], None if y is None else y[:n_rows]


class Result(NamedTuple):
    fit: float  # seconds
    megabytes: float
    predict: float  # seconds
    scores: np.ndarray
    support: np.ndarray
    coefficients: np.ndarray


def _measure(model, X, y):
    clone(model).fit(*first_rows(X, y, 500)).predict(X[:500])  # loads compiled code
    fit = partial(model.fit, X, y)
    fit_seconds, megabytes = with_peak_memory(lambda: seconds(fit, repeats=1))
    if fit_seconds <= BUDGET_SECONDS:
        fit_seconds = min(fit_seconds, seconds(fit, repeats=2))
    rows = X[:PREDICTED_ROWS]
    predict_seconds = seconds(partial(model.predict, rows), budget=2)
    scores = model.decision_function(rows)
    coefficients = model.dual_coef_
    if sparse.issparse(coefficients):
        coefficients = coefficients.toarray()
    return Result(fit_seconds, megabytes, predict_seconds, scores, model.support_, coefficients[0])


def measure(model, X, y=None):
    """Fit and predict in a fresh process."""
    return isolated(_measure, model, X, y)


def kkt_gap(model, result, X, y, gamma):
    """The KKT gap over all rows, from scikit-learn's float64 kernels, in units of ``model.tol``."""
    b = np.zeros(X.shape[0])
    b[result.support] = result.coefficients
    sums = _kernel_sums(model, gamma, X, X[result.support], result.coefficients)
    if is_classifier(model):
        signs = np.where(y == y.max(), 1.0, -1.0)
        lower = np.minimum(model.C * signs, 0)
        upper = np.maximum(model.C * signs, 0)
        top, bottom = _kkt_interval(b, sums - signs, lower, upper)
        return max(top - bottom, 0.0) / model.tol

    total = b.sum()  # 1 for a sphere, but nu * n for LIBSVM
    sums = sums / total
    b = b / total
    gradient = sums - _kernel_diagonal(model, gamma, X) / 2
    upper = 1 / (model.frac_error * len(b))
    top, bottom = _kkt_interval(b, gradient, 0.0, upper)
    if model.kernel == "rbf":
        level = 0.5 + top  # the kernel sum on the sphere
        scale = min(level, 1 - level)
    else:
        squared_radius = b @ sums - 2 * top
        scale = squared_radius / 2
    return max(top - bottom, 0.0) / (model.tol * scale)


def _kkt_interval(b, gradient, lower, upper):
    """The largest gradient whose coefficient can fall, and the smallest whose can rise."""
    slack = 1e-9 * np.abs(b).max()
    return gradient[b > lower + slack].max(), gradient[b < upper - slack].min()


def _kernel_sums(model, gamma, X, vectors, coefficients):
    options = {"gamma": gamma, "degree": model.degree, "coef0": model.coef0, "filter_params": True}
    batch_rows = 2 * 10**7 // len(coefficients)  # 160 MB of kernel values
    sums = [
        pairwise_kernels(X[batch], vectors, model.kernel, **options) @ coefficients
        for batch in gen_batches(X.shape[0], batch_rows)
    ]
    return np.concatenate(sums)


def _kernel_diagonal(model, gamma, X):
    if model.kernel == "rbf":
        return np.ones(X.shape[0])
    norms = np.sum(X**2, axis=1)
    if model.kernel == "linear":
        return norms
    return (gamma * norms + model.coef0) ** model.degree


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
    if ratio >= 10:
        return f"{ratio:.0f}x"
    if ratio >= 1:
        return f"{ratio:.1f}x"
    return f"{ratio:.2g}x"


def mean_times(ratios):
    """The geometric mean of each column of a table of ratios."""
    return [times(*column) for column in zip(*ratios, strict=True)]
