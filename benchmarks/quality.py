"""How well the defaults detect: on the novelty sets, and on the Tennessee Eastman process."""

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.covariance import EmpiricalCovariance
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestNeighbors

from benchmarks.datasets import NOVELTY_SETS
from benchmarks.measuring import seconds, table
from examples.processes import FAULT_START, generated_plant, tennessee_eastman
from svdd import SVDD, SVDDMonitor

EXPLAINED_FAULTS = 4, 6, 7, 11, 14


def _one_novelty_set(train, normal, anomalies):
    test, truth = np.r_[normal, anomalies], np.repeat([1, -1], [len(normal), len(anomalies)])
    sphere, monitor = SVDD().fit(train), SVDDMonitor(false_alarm_rate=0.05).fit(train)
    unwhitened = SVDDMonitor(SVDD(sigma="narrow"), false_alarm_rate=0.05).fit(train)
    neighbours = NearestNeighbors(n_neighbors=5).fit(train).kneighbors(test)[0][:, -1]
    scale = SVDD(sigma="scale").fit(train)
    search = GridSearchCV(SVDD(), {"sigma": scale.sigma_ * 2.0 ** np.arange(-2, 2.5, 0.5)}).fit(
        train
    )

    def accuracy(model):
        return balanced_accuracy_score(truth, model.predict(test))

    on_grid = (clone(scale).set_params(**p).fit(train) for p in search.cv_results_["params"])
    return {
        "rows": len(train),
        "miss": abs(sphere.support_fraction_ - 0.1),
        "`SVDD()`: unseen normal rows rejected": np.mean(sphere.predict(normal) == -1),
        "Monitor at 5%: false alarms": np.mean(monitor.predict(normal) == -1),
        "Monitor: ROC AUC": roc_auc_score(truth, monitor.score_samples(test)),
        "Monitor without whitening: ROC AUC": roc_auc_score(truth, unwhitened.score_samples(test)),
        "Distance to the 5th neighbour: ROC AUC": roc_auc_score(truth, -neighbours),
        'Balanced accuracy, `sigma="scale"`': accuracy(scale),
        "Balanced accuracy, grid search without labels": accuracy(search),
        "Balanced accuracy, best on that grid": max(map(accuracy, on_grid)),
    }


def novelty(source):
    results = pd.DataFrame([_one_novelty_set(*source.novelty(name)) for name in NOVELTY_SETS])
    row = table(f"Mean of {len(results)} sets", "Result")
    for name, mean in results.drop(columns=["rows", "miss"]).mean().items():
        row(name, f"{mean:.3f}")
    misses = results["miss"][results["rows"] >= 500]
    print(
        f"\nWorst miss of the support goal, on the {len(misses)} sets of 500 rows or more:", end=" "
    )
    print(f"{misses.max():.4f}")


def monitoring(source):
    runs = (
        generated_plant()
        if source.folder is None
        else tennessee_eastman(source.folder / "tennessee-eastman")
    )
    faulty = pd.concat(run[FAULT_START:] for run in runs.faults.values())
    mean, deviation = runs.train.mean(), runs.train.std()
    t_squared = EmpiricalCovariance().fit((runs.train - mean) / deviation).mahalanobis
    t_normal, t_faulty = (t_squared((rows - mean) / deviation) for rows in (runs.normal, faulty))

    row = table("Rate asked for", "Model", "False alarms", "Faulty rows detected")
    for rate in 0.01, 0.05:
        monitor = SVDDMonitor(false_alarm_rate=rate).fit(runs.train)

        def alarms(monitor=monitor):
            return (f"{np.mean(monitor.predict(rows) == -1):.1%}" for rows in (runs.normal, faulty))

        row(f"{rate:.0%}", "`SVDDMonitor`, from the training run alone", *alarms())
        monitor.recalibrate(runs.normal)
        row(f"{rate:.0%}", "`SVDDMonitor`, threshold from the test run", *alarms())
        limit = np.quantile(t_normal, 1 - rate)
        shares = (f"{np.mean(t > limit):.1%}" for t in (t_normal, t_faulty))
        row(f"{rate:.0%}", "Hotelling's T², threshold from the test run", *shares)

    row = table("Fault", "Largest mean contributions")
    for fault in runs.faults if source.folder is None else EXPLAINED_FAULTS:
        blame = monitor.feature_contributions(runs.faults[fault][FAULT_START:][:100]).mean()
        row(fault, ", ".join(blame.nlargest(2).index))

    X = np.random.default_rng(0).normal(size=(50_000, 20))
    print(f"\nFit on 50,000 x 20 normal rows: {seconds(lambda: SVDDMonitor().fit(X)):.0f} s")
