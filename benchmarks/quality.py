"""How well the defaults detect on the novelty sets: after clean rows, and in unlabelled tables."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.ensemble import IsolationForest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, RobustScaler, StandardScaler
from sklearn.svm import OneClassSVM

from benchmarks.datasets import NOVELTY_SETS
from benchmarks.measuring import seconds, table
from benchmarks.sensors import quiet_screening
from svdd import SVDD, SVDDMonitor

RATE = 0.05
TABLE_ROWS, GAUSSIAN_ROWS = 3000, (1000, 5000)
FOREST_SEEDS = 10  # the forest's seeds differ by more than it differs from the recipe
SUPPORT_GOAL, GOAL_ROWS = 0.1, 500  # on fewer rows, the support fraction moves in coarse steps


@quiet_screening()
def run(source):
    if source.folder is None:  # the generated stand-ins have classes, but no anomalies to find
        print("\nLeft out, for lack of files in --data: the novelty sets (adbench/*.npz).")
        return
    splits = [list(source.novelty(name)) for name in NOVELTY_SETS]
    _print_means("Novelty", [_monitor_and_peers(*split) for split in splits])
    _print_means("Labelled faults", [_with_labels(*s) for s in splits if len(s[2]) >= 100])
    _print_means("Plain spheres", [_spheres(*split) for split in splits])
    _print_support_miss([train for train, *_ in splits if len(train) >= GOAL_ROWS])
    _print_means("Unlabelled tables", [_unlabelled(*source.raw(name)) for name in NOVELTY_SETS])


@quiet_screening()
def novelty(source):
    """`SVDD` itself as a detector."""
    row = table("Gaussian columns", *(f"Rejected, {n:,} rows" for n in GAUSSIAN_ROWS), "Time")
    for n_features in 1, 2, 3, 5, 10, 20, 100, 500:
        X, new = np.random.default_rng(0).normal(size=(2, max(GAUSSIAN_ROWS), n_features))
        rates = (np.mean(SVDD(novelty=True).fit(X[:n]).predict(new) == -1) for n in GAUSSIAN_ROWS)
        models = SVDD(novelty=True), SVDD(sigma="narrow")
        with warnings.catch_warnings(action="ignore"):
            ours, plain = (seconds(partial(model.fit, X), budget=2) for model in models)
        row(n_features, *(f"{rate:.1%}" for rate in rates), f"{ours / plain:.2f}")

    X, y = load_digits(return_X_y=True)
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [900])
    known, eights = X[train][y[train] != 8], X[test][y[test] == 8]
    row = table("Digits, trained without the 8s", "Result")
    for name, value in _detectors(known, X[test][y[test] != 8], eights).items():
        row(name, value)
    if source.folder is not None:
        splits = [list(source.novelty(name)) for name in NOVELTY_SETS]
        _print_means("Novelty", [_detectors(*split) for split in splits])
        for n in 0, 10, 50:
            found = [_detectors(*s[:2], s[2][50:], s[2][:n]) for s in splits if len(s[2]) >= 100]
            _print_means(f"With {n} labelled outliers", found)


def _detectors(train, normal, anomalies, labelled=()):
    (test, truth), results = _labelled(normal, anomalies), {}
    for model in SVDD(), SVDD(novelty=True):
        model.fit(*(_labelled(train, labelled) if len(labelled) else [train]))
        results[f"`{model}`: ROC AUC"] = roc_auc_score(truth, model.score_samples(test))
        results[f"`{model}`: unseen normal rows rejected"] = np.mean(model.predict(normal) == -1)
    return results


def _print_means(title, results):
    row = table(f"{title}: mean of {len(results)} sets", "Result")
    for name, mean in pd.DataFrame(results).mean().items():
        row(name, f"{mean:.4f}")


def _print_support_miss(histories):
    miss = max(abs(SVDD().fit(train).support_fraction_ - SUPPORT_GOAL) for train in histories)
    sets = f"the {len(histories)} sets of {GOAL_ROWS} rows or more"
    print(f"\nWorst miss of `SVDD()`'s support-fraction goal, on {sets}: {miss:.4f}")


def _labelled(normal, anomalies):
    return np.r_[normal, anomalies], np.repeat([1, -1], [len(normal), len(anomalies)])


def _monitor_and_peers(train, normal, anomalies):
    test, truth = _labelled(normal, anomalies)
    monitor = SVDDMonitor(false_alarm_rate=RATE).fit(train)
    one_sphere = SVDDMonitor(SVDD(sigma="narrow"), false_alarm_rate=RATE).fit(train)
    neighbours = NearestNeighbors(n_neighbors=5).fit(train)
    scores = {
        "Monitor": monitor.score_samples(test),
        'Monitor of `SVDD(sigma="narrow")`': one_sphere.score_samples(test),
        "Distance to the 5th neighbour": -neighbours.kneighbors(test)[0][:, -1],
        "`IsolationForest`": IsolationForest(random_state=0).fit(train).score_samples(test),
    }
    return {
        f"Monitor at {RATE:.0%}: false alarms": np.mean(monitor.predict(normal) == -1),
        "Monitor: training rows set aside": monitor.set_aside_.mean(),
        **{f"{name}: ROC AUC": roc_auc_score(truth, score) for name, score in scores.items()},
    }


def _with_labels(train, normal, anomalies):
    """The first 50 anomalies are never tested on."""
    test, truth = _labelled(normal, anomalies[50:])
    monitors = {n: SVDDMonitor().fit(*_labelled(train, anomalies[:n])) for n in (0, 10, 50)}
    return {
        f"Monitor with {n} labels: ROC AUC": roc_auc_score(truth, monitor.score_samples(test))
        for n, monitor in monitors.items()
    }


def _spheres(train, normal, anomalies):
    test, truth = _labelled(normal, anomalies)
    default, scale = SVDD().fit(train), SVDD(sigma="scale").fit(train)
    sigmas = scale.sigma_ * 2.0 ** np.arange(-2, 2.5, 0.5)
    search = GridSearchCV(SVDD(), {"sigma": sigmas}).fit(train)
    on_grid = (SVDD(sigma=sigma).fit(train) for sigma in sigmas)

    def accuracy(model):
        return balanced_accuracy_score(truth, model.predict(test))

    return {
        "Balanced accuracy, `SVDD()`": accuracy(default),
        'Balanced accuracy, `sigma="scale"`': accuracy(scale),
        "Balanced accuracy, grid search without labels": accuracy(search),
        "Balanced accuracy, best on that grid": max(map(accuracy, on_grid)),
    }


def _unlabelled(X, is_anomaly):
    """Each model scores the very rows that it was fitted on, anomalies among them."""
    rows = np.random.default_rng(0).permutation(len(X))[:TABLE_ROWS]
    X, is_anomaly = X[rows], is_anomaly[rows]
    compress = make_pipeline(RobustScaler(), FunctionTransformer(np.arcsinh))
    recipe = make_pipeline(compress, SVDD(contamination=RATE))
    standardised = make_pipeline(StandardScaler(), OneClassSVM())
    compressed = make_pipeline(clone(compress), OneClassSVM())

    def area(model):
        return roc_auc_score(is_anomaly, -model.fit(X).score_samples(X))

    forests = [area(IsolationForest(random_state=seed)) for seed in range(FOREST_SEEDS)]
    return {
        "The recipe: ROC AUC": area(recipe),
        "`IsolationForest`, seed 0: ROC AUC": forests[0],
        f"`IsolationForest`, mean of {FOREST_SEEDS} seeds: ROC AUC": np.mean(forests),
        "`OneClassSVM`, standardised: ROC AUC": area(standardised),
        "`OneClassSVM`, scaled as in the recipe: ROC AUC": area(compressed),
        f"The recipe at {RATE:.0%}: rows flagged": np.mean(recipe.predict(X) == -1),
    }
