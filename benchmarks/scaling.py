"""Time and memory as the rows grow. Writes scaling.png to the working directory."""

import matplotlib.pyplot as plt
from sklearn.svm import SVC, OneClassSVM

from benchmarks.datasets import generated
from benchmarks.measuring import kkt_gap, measure, table
from svdd import SVDD, SMOClassifier

SIZES = 3000, 10_000, 30_000, 100_000, 300_000
LARGEST_FOR_LIBSVM = 100_000


def run(source):
    figure, axes = plt.subplots(1, 2, figsize=(8, 3.3), sharey=True, layout="constrained")
    pairs = [
        (SVDD(0.05, sigma=10**0.5), OneClassSVM(nu=0.05, gamma=0.1, cache_size=1000)),
        (SMOClassifier(gamma=0.1), SVC(gamma=0.1, cache_size=1000)),
    ]
    row = table("Estimator", "Rows", "Support vectors", "Fit, s", "MB", "LIBSVM, s", "Gap / tol")

    def report(model, name, X, y, peer_seconds="not run"):
        ours = measure(model, X, y)
        gap = f"{kkt_gap(model, ours, X, y, 0.1):.2f}"
        counts = f"{len(ours.support):,}", ours.fit, f"{ours.megabytes:.0f}"
        row(type(model).__name__, name, *counts, peer_seconds, gap)
        return ours.fit

    for ax, (model, peer) in zip(axes, pairs, strict=True):
        ours, theirs = [], []
        for n_rows in SIZES:
            X, y = generated(n_rows, 10)
            y = y if isinstance(model, SMOClassifier) else None
            peer_seconds = [measure(peer, X, y).fit] if n_rows <= LARGEST_FOR_LIBSVM else []
            ours.append(report(model, f"{n_rows:,}", X, y, *peer_seconds))
            theirs += peer_seconds
        ax.loglog(SIZES[: len(theirs)], theirs, "s-", color="0.5", label=type(peer).__name__)
        ax.loglog(SIZES, ours, "o-", label=type(model).__name__)
        ax.set_xlabel("training rows")
        ax.grid(alpha=0.3)
        ax.legend()
    axes[0].set_ylabel("seconds to fit")
    figure.savefig("scaling.png", dpi=110)
    report(pairs[0][0], "cover, 286,048", source.prepared("cover")[0], None)
