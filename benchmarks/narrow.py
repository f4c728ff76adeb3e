"""`SVDD(novelty=True)` on many rows: its speed, and what stopping early and sampling change."""

from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import StandardScaler

import svdd
from benchmarks.datasets import generated
from benchmarks.earlier import checked_out, isolated_with
from benchmarks.measuring import isolated, seconds, table, times, with_peak_memory

N_UNSEEN = 20_000
MILLION = 10**6


class Table(NamedTuple):
    name: str
    X: np.ndarray
    unseen: np.ndarray
    anomalies: np.ndarray


def _table(name, normal, n_rows, anomalies=None):
    """Without ``anomalies``, unseen rows with a deviation of noise in each column stand in."""
    rows = StandardScaler().fit(normal[:n_rows]).transform
    unseen = rows(normal[n_rows : n_rows + N_UNSEEN])
    if anomalies is None:
        anomalies = unseen + np.random.default_rng(1).normal(size=unseen.shape)
    else:
        anomalies = rows(anomalies)
    title = f"{name}, {n_rows:,} x {normal.shape[1]}"
    return Table(title, rows(normal[:n_rows]), unseen, anomalies)


def _public(source, name, n_rows):
    X, y = source.raw(name)
    if source.folder is None:
        return _table(name, X, n_rows)
    return _table(name, np.random.default_rng(0).permutation(X[y == 0]), n_rows, X[y == 1])


def _gaussian(n_rows, n_features):
    normal = np.random.default_rng(0).normal(size=(n_rows + N_UNSEEN, n_features))
    return _table("Gaussian", normal, n_rows)


def _heavy_tails(n_rows, n_features):
    normal = np.random.default_rng(0).standard_t(4, (n_rows + N_UNSEEN, n_features))
    return _table("Student's t", normal, n_rows)


def _clusters(n_rows, n_features):
    """Twelve clusters, whose centres spread four times as far as the rows within each."""
    rng = np.random.default_rng(0)
    centres = 4 * rng.normal(size=(12, n_features))
    normal = rng.choice(centres, n_rows + N_UNSEEN)
    return _table("Clusters", normal + rng.normal(size=normal.shape), n_rows)


def diffuse_tables(source):
    yield _gaussian(100_000, 5)
    yield _gaussian(50_000, 10)
    yield _heavy_tails(40_000, 14)
    yield _gaussian(50_000, 20)
    yield _gaussian(30_000, 60)
    yield _public(source, "campaign", 30_000)


def all_tables(source):
    yield from diffuse_tables(source)
    yield _public(source, "cover", 100_000)
    yield _public(source, "shuttle", 35_000)
    yield _clusters(100_000, 10)
    yield _table("Overlapping clusters", generated(60_000 + N_UNSEEN, 12)[0], 60_000)


def _fit_seconds(model, X):
    model.fit(X[:3000])  # loads compiled code
    return seconds(partial(model.fit, X), budget=2)


def _novelty_seconds(X, sigma="auto"):
    """It builds the model itself, so that it runs with the source of any commit."""
    return _fit_seconds(svdd.SVDD(novelty=True, sigma=sigma), X)


def against_neighbours(source):
    row = table("Table", "Fit, s", "`LocalOutlierFactor`, s", "Speed-up")
    ratios = []
    for name, X, _, _ in all_tables(source):
        ours = isolated(_novelty_seconds, X)
        theirs = isolated(_fit_seconds, LocalOutlierFactor(novelty=True, n_jobs=-1), X)
        ratios.append(theirs / ours)
        row(name, ours, theirs, times(theirs / ours))
    row("**Geometric mean**", "", "", times(*ratios))


def against_earlier(source):
    if source.earlier_commit is None:
        print("This section needs --against COMMIT.")
        return
    row = table("Table", "Fit, s", f"{source.earlier_commit} at the same sigma, s", "Speed-up")
    ratios = []
    with checked_out(source.earlier_commit) as folder:
        for name, X, _, _ in diffuse_tables(source):
            sigma = svdd.SVDD(novelty=True).fit(X).sigma_
            now = isolated(_novelty_seconds, X, sigma)
            before = isolated_with(folder, _novelty_seconds, X, sigma)
            ratios.append(before / now)
            row(name, now, before, times(before / now))
    row("**Geometric mean**", "", "", times(*ratios))


class Comparison(NamedTuple):
    labels_alike: float
    auc: float
    auc_of_reference: float
    largest_difference: float  # of the unseen rows' scores


def _compare(model, reference, data):
    is_normal = np.r_[np.ones(len(data.unseen), bool), np.zeros(len(data.anomalies), bool)]
    rows = np.r_[data.unseen, data.anomalies]
    ours = model.decision_function(rows)
    theirs = reference.decision_function(rows)
    differences = (ours + model.offset_) - (theirs + reference.offset_)
    return Comparison(
        np.mean(((ours < 0) == (theirs < 0))[is_normal]),
        roc_auc_score(is_normal, ours),
        roc_auc_score(is_normal, theirs),
        np.abs(differences[is_normal]).max(),
    )


def against_optimum(source):
    row = table(
        *("Table", "Labels alike", "AUC", "AUC of the optimum"),
        *("`score_bound_`", "Largest change of a score"),
    )

    def cells(found):
        return f"{found.labels_alike:.2%}", f"{found.auc:.4f}", f"{found.auc_of_reference:.4f}"

    comparisons = []
    for data in all_tables(source):
        early = svdd.SVDD(novelty=True).fit(data.X)
        exact = svdd.SVDD(novelty=True, tol=1e-6).fit(data.X)
        found = _compare(early, exact, data)
        comparisons.append(found)
        row(data.name, *cells(found), f"{early.score_bound_:.3f}", f"{found[-1]:.3f}")
    row("**Mean**", *cells(Comparison(*np.mean(comparisons, axis=0))), "", "")


def _fit_and_watch(data):
    """The seconds to fit, the MB that the fit adds, and the share of unseen rows rejected."""
    model = svdd.SVDD(novelty=True).fit(data.X[:3000])  # loads compiled code
    fit, megabytes = with_peak_memory(lambda: seconds(partial(model.fit, data.X), budget=2))
    return fit, megabytes, np.mean(model.predict(data.unseen) == -1)


def million(source):
    row = table("Table", "Fit, s", "Growth", "MB beyond the data", "Unseen rows rejected")
    for make in _gaussian, _clusters:
        previous_fit = None
        for n_rows in 100_000, MILLION:
            data = make(n_rows, 10)
            fit, megabytes, rejected = isolated(_fit_and_watch, data)
            growth = times(fit / previous_fit) if previous_fit else ""
            previous_fit = fit
            row(data.name, fit, growth, f"{megabytes:.0f}", f"{rejected:.1%}")


def sampling(source):
    """The default fit on a million rows, beside one that stops as early but takes them all."""
    row = table("Table", "Labels alike", "AUC", "AUC with all the rows")
    for make in _gaussian, _clusters:
        data = make(MILLION, 10)
        sampled = svdd.SVDD(novelty=True).fit(data.X)
        with patch("svdd.sphere.subsample.MAX_ROWS", MILLION):
            whole = svdd.SVDD(novelty=True).fit(data.X)
        alike, auc, auc_of_whole, _ = _compare(sampled, whole, data)
        row(data.name, f"{alike:.2%}", f"{auc:.4f}", f"{auc_of_whole:.4f}")
