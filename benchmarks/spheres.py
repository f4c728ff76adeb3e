"""Whether `SVDD(novelty=True)` holds its rate, and how well it ranks, beyond plain tables."""

import warnings

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.covariance import LedoitWolf
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from benchmarks.datasets import NOVELTY_SETS, novelty_split
from benchmarks.measuring import table
from svdd import SVDD, NystroemSVDD
from svdd.svm import OneClassSVM
from tests.generated_tables import generated_table

N_TABLES, FIRST_SEED = 200, 5000  # seeds that no test uses
SIGMA_GRID = 2.0 ** np.arange(-2, 2.5, 0.5)  # times sigma="scale"


def _rejected(model, X):
    return np.mean(model.predict(X) == -1)


def _auc(score, normal, anomalies):
    is_normal = np.repeat([True, False], [len(normal), len(anomalies)])
    return roc_auc_score(is_normal, score(np.r_[normal, anomalies]))


def rates(source):
    """The share of unseen rows that is rejected, for 5%, and the share of far rows."""
    rejected, found, misses = [], [], []
    for seed in range(FIRST_SEED, FIRST_SEED + N_TABLES):
        generated = generated_table(seed)
        model = SVDD(novelty=True).fit(generated.X, sample_weight=generated.weights)
        rejected.append(_rejected(model, generated.unseen))
        found.append(_rejected(model, generated.faults))
        if not 0.03 <= rejected[-1] <= 0.075:
            misses.append((", ".join(generated.traits), f"{rejected[-1]:.1%}"))
    row = table(f"{N_TABLES} generated tables", "Result")
    row("Tables that reject 3 to 7.5%", f"{1 - len(misses) / N_TABLES:.1%}")
    row("Mean share rejected", f"{np.mean(rejected):.1%}")
    row("Largest share rejected", f"{max(rejected):.1%}")
    row("Least share found of rows 10 deviations off", f"{min(found):.1%}")
    row = table("Tables outside that range", "Rejected")
    for miss in misses:
        row(*miss)

    row = table("Hard input", "Rejected", "Found, 10 deviations off in one column")
    for name, (X, weights, unseen) in _hard_inputs():
        model = SVDD(novelty=True).fit(X, sample_weight=weights)
        faults = unseen - 10 * np.eye(unseen.shape[1])[0]
        row(name, f"{_rejected(model, unseen):.1%}", f"{_rejected(model, faults):.1%}")
    _whitening_in_a_pipeline()
    _ties()


def _hard_inputs():
    rng = np.random.default_rng(0)
    X, unseen = rng.normal(size=(1000, 5)), rng.normal(size=(5000, 5))
    for gap in 100, 1000:
        apart = [rows + gap * (np.arange(len(rows)) % 2)[:, None] for rows in (X, unseen)]
        yield f"Two clusters, {gap:,} apart", (apart[0], None, apart[1])
    with_code = X.copy()
    with_code[0, 0] = 65535
    yield "One cell of 65535", (with_code, None, unseen)
    for n_columns in 1, 2:
        rows = rng.normal(size=(3000, n_columns))
        yield f"3,000 x {n_columns}", (rows, None, unseen[:, :n_columns])
    twice = np.r_[X, X + 0.001 * rng.normal(size=X.shape)]
    yield "Each row twice, 0.001 apart", (twice, None, unseen)
    for spread in 2, 3:
        yield f"Weights of lognormal(0, {spread})", (X, rng.lognormal(0, spread, 1000), unseen)


def _whitening_in_a_pipeline():
    row = table("Correlated rows", "After `PCA(whiten=True)`", "Warned", '`metric="mahalanobis"`')
    for n_rows, n_columns in (500, 100), (1000, 384):
        rng = np.random.default_rng(0)
        rows = rng.normal(size=(n_rows + 5000, n_columns)) @ rng.normal(size=(n_columns,) * 2)
        X, unseen = np.split(rows, [n_rows])
        with warnings.catch_warnings(record=True, action="always") as caught:
            pipeline = make_pipeline(PCA(whiten=True), SVDD(novelty=True)).fit(X)
        remedy = SVDD(novelty=True, metric="mahalanobis").fit(X)
        row(
            f"{n_rows:,} x {n_columns}",
            f"{_rejected(pipeline, unseen):.1%}",
            any("mahalanobis" in str(warning.message) for warning in caught),
            f"{_rejected(remedy, unseen):.1%}",
        )


def _ties():
    row = table("Ties and far rows", "Result")
    rng = np.random.default_rng(0)
    sparse_tables = rng.exponential(size=(20, 1000, 4)) * (rng.random((20, 1000, 4)) < 0.1)
    shares = [_rejected(OneClassSVM(nu=0.05).fit(X), X) for X in sparse_tables]
    row("`OneClassSVM(nu=0.05)` on 90% zeros, 20 tables", f"{min(shares):.1%} to {max(shares):.1%}")

    X = np.r_[rng.normal(size=(1000, 3)), np.full((60, 3), 9.0)]
    is_flagged = SVDD(contamination=0.05).fit_predict(X) == -1
    copies_and_others = f"{is_flagged[1000:].sum()}; {is_flagged[:1000].sum()}"
    row("`contamination=0.05`: flagged of 60 far copies; of the rest", copies_and_others)

    X = rng.standard_t(2, (20_000, 20))
    n_flagged = np.sum(NystroemSVDD(contamination=0.001).fit_predict(X) == -1)
    row("`NystroemSVDD(contamination=0.001)`: flagged of 20,000 heavy-tailed rows", n_flagged)

    X, faults = rng.normal(2000, 10, (2, 1000, 5))
    X[0, 3] = faults[:, 3] = 12
    blamed = SVDD(novelty=True).fit(X).feature_contributions(faults).argmax(axis=1)
    row("Right blame for a fault that one training row has", f"{np.mean(blamed == 3):.0%}")


def embeddings(source):
    """The novelty protocol on features from neural networks, which are not standardised."""
    files = sorted(source.folder.glob("embeddings/*.npz")) if source.folder else []
    if not files:
        print("\nLeft out, for lack of files in --data: embeddings/*.npz.")
        return
    results = []
    for path in files:
        with np.load(path) as file:
            train, normal, anomalies = novelty_split(file["X"].astype(float), file["y"])
        result = {}
        for metric in "euclidean", "mahalanobis":
            model = SVDD(novelty=True, metric=metric).fit(train)
            result[f"{metric}: ROC AUC"] = _auc(model.score_samples, normal, anomalies)
            result[f"{metric}: rejected"] = _rejected(model, normal)
        distance = LedoitWolf().fit(train).mahalanobis
        result["Ledoit-Wolf distance: ROC AUC"] = 1 - _auc(distance, normal, anomalies)
        results.append(result)
    _print_means(results)


def searches(source):
    """`GridSearchCV` over sigma without labels, beside the default sigma."""
    if source.folder is None:
        print("\nLeft out, for lack of files in --data: the novelty sets (adbench/*.npz).")
        return
    results = []
    for name in NOVELTY_SETS:
        train, normal, anomalies = source.novelty(name)
        grid = {"sigma": SIGMA_GRID * np.sqrt(train.var(axis=0).sum())}
        default = SVDD(novelty=True).fit(train)
        search = GridSearchCV(SVDD(novelty=True), grid).fit(train)
        on_distances = GridSearchCV(SVDD(novelty=True, metric="precomputed"), grid, refit=False)
        chosen = on_distances.fit(cdist(train, train)).best_params_
        from_distances = SVDD(novelty=True, **chosen).fit(train)
        results.append(
            {
                "Default: ROC AUC": _auc(default.score_samples, normal, anomalies),
                "Default: rejected": _rejected(default, normal),
                "Search: ROC AUC": _auc(search.score_samples, normal, anomalies),
                "Search: rejected": _rejected(search, normal),
                "Search on distances: ROC AUC": _auc(
                    from_distances.score_samples, normal, anomalies
                ),
            }
        )
    _print_means(results)


def _print_means(results):
    row = table(f"Mean of {len(results)} sets", "Result")
    for name, mean in pd.DataFrame(results).mean().items():
        row(name, f"{mean:.4f}")
