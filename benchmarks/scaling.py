"""Time and memory as the rows grow. Writes scaling.png to the working directory."""

import matplotlib.pyplot as plt
from sklearn.svm import SVC, OneClassSVM

from benchmarks.datasets import generated
from benchmarks.measuring import kkt_gap, measure, table
from svdd import SVDD, SMOClassifier

SIZES = 3000, 10_000, 30_000, 100_000, 300_000
LARGEST_FOR_LIBSVM = 100_000
GAMMA = 0.1  # 1 over the summed variances of ten columns


def run(source):
    figure, axes = plt.subplots(1, 2, figsize=(8, 3.3), sharey=True, layout="constrained")
    sphere = SVDD(0.05, sigma=GAMMA**-0.5)
    pairs = [
        (sphere, OneClassSVM(nu=0.05, gamma=GAMMA, cache_size=1000)),
        (SMOClassifier(gamma=GAMMA), SVC(gamma=GAMMA, cache_size=1000)),
    ]
    row = table("Estimator", "Rows", "Support vectors", "Fit, s", "MB", "LIBSVM, s", "Gap / tol")

    def report(model, name, X, y, peer_seconds):
        """Print a row of the table, and return our seconds."""
        ours = measure(model, X, y)
        gap = kkt_gap(model, ours, X, y, GAMMA)
        row(
            type(model).__name__,
            name,
            f"{len(ours.support):,}",
            ours.fit,
            f"{ours.megabytes:.0f}",
            peer_seconds or "not run",
            f"{gap:.2f}",
        )
        return ours.fit

    for ax, (model, peer) in zip(axes, pairs, strict=True):
        ours = []
        theirs = []
        for n_rows in SIZES:
            X, y = generated(n_rows, 10)
            if model is sphere:
                y = None
            peer_seconds = None
            if n_rows <= LARGEST_FOR_LIBSVM:
                peer_seconds = measure(peer, X, y).fit
                theirs.append(peer_seconds)
            ours.append(report(model, f"{n_rows:,}", X, y, peer_seconds))
        ax.loglog(SIZES[: len(theirs)], theirs, "s-", color="0.5", label=type(peer).__name__)
        ax.loglog(SIZES, ours, "o-", label=type(model).__name__)
        ax.set_xlabel("training rows")
        ax.grid(alpha=0.3)
        ax.legend()
    axes[0].set_ylabel("seconds to fit")
    figure.savefig("scaling.png", dpi=110)
    cover, _, _ = source.prepared("cover")
    report(sphere, "cover, 286,048", cover, y=None, peer_seconds=None)
