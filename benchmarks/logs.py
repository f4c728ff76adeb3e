"""Both monitors on public logs and on random plants, asked for 1% false alarms."""

import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.measuring import table
from svdd import SeriesMonitor, SVDDMonitor
from tests.plants import plant

MONITORS = SVDDMonitor, SeriesMonitor
EARLY = 5  # rows by which an event may come before its fault's label
N_PLANTS, FIRST_SEED = 300, 10_000  # no default was chosen with these seeds in view
SHIFT, FAR = 10, 100  # deviations of a plain sensor, and ranges of any column


def run(source):
    paths = sorted(source.folder.glob("logs/*/*.csv*")) if source.folder else []
    if not paths:
        print("\nLeft out, for lack of files in --data: logs/*/*.csv.")
        return
    warnings.simplefilter("ignore")
    for kind in MONITORS:
        logs = pd.DataFrame([_judge(kind, path) for path in paths])
        by_set = logs.groupby("set")
        sets = (
            by_set[["false", "found", "AUC"]].mean().join(by_set[["faults", "own", "idle"]].sum())
        )
        sets.loc["all, each set alike"] = [*sets.iloc[:, :3].mean(), *sets.iloc[:, 3:].sum()]
        row = table(kind.__name__, "False alarms", "Found", "AUC", "Own events", "False events")
        for name, s in sets.iterrows():
            own = f"{s['own']:.0f} of {s['faults']:.0f}"
            row(
                name,
                f"{s['false']:.1%}",
                *([f"{s['found']:.0%}", f"{s['AUC']:.3f}"] if s["faults"] else ["", ""]),
                own,
                f"{s['idle']:.0f}",
            )
        print(f"\nMedian false alarms of {len(logs)} logs: {logs['false'].median():.1%}")
        print(
            "AUC of each nab log:",
            *(f"{x.log} {x.AUC:.2f};" for x in by_set.get_group("nab").itertuples()),
        )


def _judge(kind, path):
    X = pd.read_csv(path)
    labels = X.pop("label").to_numpy()
    groups = X.pop("group").to_numpy() if "group" in X else np.zeros(len(X))
    is_history = labels == "train"
    monitor = kind().fit(X[is_history], groups=groups[is_history])
    scores, events = monitor.scores_and_events(X[~is_history], groups=groups[~is_history])
    is_normal, is_fault = (labels[~is_history] == label for label in ("normal", "fault"))
    alarms, bursts = scores < monitor.offset_, [e for e in events if e.kind == "alarm"]
    edges = np.flatnonzero(np.diff(is_fault, prepend=False, append=False))
    faults = [range(first - EARLY, stop) for first, stop in edges.reshape(-1, 2)]
    result = {
        "set": path.parent.name,
        "log": path.name.split(".")[0],
        "false": alarms[is_normal].mean(),
        "faults": len(faults),
        "own": sum(any(e.start in fault for e in bursts) for fault in faults),
        "idle": sum(is_normal[e.start : e.end + 1].all() for e in bursts),
    }
    if faults:
        judged = is_normal | is_fault
        result |= {
            "found": alarms[is_fault].mean(),
            "AUC": roc_auc_score(is_normal[judged], scores[judged]),
        }
    return result


def plants(source):
    warnings.simplefilter("ignore")
    row = table(
        f"{N_PLANTS} plants",
        *("Mean false alarms", "Plants over 3%", "Over 10%", "Worst"),
        f"Plants that miss {SHIFT} deviations",
        f"That miss {FAR} ranges",
    )
    for kind in MONITORS:
        rates, *misses = np.transpose([_try(kind, FIRST_SEED + i) for i in range(N_PLANTS)])
        shares = rates.mean(), np.mean(rates > 0.03), np.mean(rates > 0.1), rates.max()
        row(kind.__name__, *(f"{x:.1%}" for x in shares), *(f"{x.sum():.0f}" for x in misses))


def _try(kind, seed):
    history, later, _ = plant(seed)
    monitor, spans = kind().fit(history), np.ptp(history, axis=0)
    shifted = later[:300] + SHIFT * np.eye(len(spans))[0]
    far = later[0] + np.diag((FAR + 1) * np.where(spans > 0, spans, 1 + np.abs(later[0])))
    return (
        np.mean(monitor.predict(later) == -1),
        np.mean(monitor.predict(shifted) == -1) < 0.95,
        np.any(monitor.predict(far, groups=np.arange(len(far))) == 1),
    )
