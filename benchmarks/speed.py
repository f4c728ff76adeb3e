"""Fit and predict beside LIBSVM (scikit-learn) and oneDAL (scikit-learn-intelex)."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.svm import SVC, SVR, OneClassSVM

import svdd.svm
from benchmarks.datasets import generated
from benchmarks.measuring import isolated, kkt_gap, measure, seconds, table, times
from svdd import SVDD, SMOClassifier

CACHE = {"cache_size": 1000}


class Case(NamedTuple):
    name: str
    X: Any
    y: np.ndarray
    gamma: float
    options: dict

    def varied(self, name, gamma_factor=1.0, **options):
        return self._replace(name=name, gamma=self.gamma * gamma_factor, options=options)


def case(source, name, n_rows=None):
    return Case(name, *source.prepared(name, n_rows), {})


def compare_spheres(cases, mean=False):
    row = table(
        *("SVDD", "Fit, s", "LIBSVM, s", "Fit", "Predict", "MB: ours, LIBSVM"),
        *("Gap / tol: ours, LIBSVM", "Score difference"),
    )
    ratios = []
    for name, X, _, gamma, options in cases:
        model = SVDD(0.1, sigma=gamma**-0.5, **options, **CACHE)
        ours = measure(model, X)
        shared = {key: value for key, value in options.items() if key != "tol"}  # its units differ
        peer = measure(OneClassSVM(nu=0.1, gamma=gamma, **shared, **CACHE), X)
        gaps, difference = f"{kkt_gap(model, ours, X, None, gamma):.2f}", "another problem"
        if model.kernel == "rbf":  # with other kernels, OneClassSVM fits a plane and not a sphere
            gaps += f", {kkt_gap(model, peer, X, None, gamma):.0f}"
            difference = f"{np.abs(ours.scores - 2 * peer.scores / (0.1 * X.shape[0])).max():.0e}"
        ratios.append((peer.fit / ours.fit, peer.predict / ours.predict))
        memory = f"{ours.megabytes:.0f}, {peer.megabytes:.0f}"
        row(name, ours.fit, peer.fit, *map(times, ratios[-1]), memory, gaps, difference)
    if mean:
        row(
            "**Geometric mean**", "", "", *(times(*r) for r in zip(*ratios, strict=True)), *[""] * 3
        )


def compare_classifiers(cases, mean=False):
    from sklearnex.svm import SVC as OneDalSVC  # so that the other sections run without it

    row = table(
        *("SMOClassifier", "Fit, s", "Fit: LIBSVM", "Fit: oneDAL", "Predict: LIBSVM"),
        *("Predict: oneDAL", "MB: ours, LIBSVM, oneDAL", "Gap / tol", "Score difference"),
    )
    ratios = []
    for name, X, y, gamma, options in cases:
        models = [kind(gamma=gamma, **options, **CACHE) for kind in (SMOClassifier, SVC, OneDalSVC)]
        ours, *peers = results = [measure(model, X, y) for model in models]
        ratios.append([p.fit / ours.fit for p in peers] + [p.predict / ours.predict for p in peers])
        memory = ", ".join(f"{result.megabytes:.0f}" for result in results)
        gap, difference = (
            kkt_gap(models[0], ours, X, y, gamma),
            np.abs(ours.scores - peers[0].scores),
        )
        row(
            name, ours.fit, *map(times, ratios[-1]), memory, f"{gap:.2f}", f"{difference.max():.0e}"
        )
    if mean:
        row("**Geometric mean**", "", *(times(*r) for r in zip(*ratios, strict=True)), *[""] * 3)


def suite_cases(source):
    """The speed suite: the spheres' cases, and the classifiers'."""
    magic, a9a = case(source, "magic.gamma"), case(source, "a9a")
    campaign, ijcnn1 = case(source, "campaign", 20_000), case(source, "ijcnn1")
    harder = magic.varied("magic.gamma, C=100", C=100), ijcnn1.varied("ijcnn1, C=32", C=32)
    return [magic, case(source, "shuttle"), campaign, a9a], [magic, campaign, a9a, *harder]


def suite(source):
    spheres, classifiers = suite_cases(source)
    compare_spheres(spheres, mean=True)
    compare_classifiers(classifiers, mean=True)


def shapes(source):
    cases = [case(source, name) for name in ("cardio", "mnist", "InternetAds", "sector.scale")]
    cases.append(Case("4,000 x 800, dense", *generated(4000, 800), 1 / 800, {}))
    compare_spheres(cases)
    compare_classifiers([*cases, case(source, "shuttle")])


def regimes(source):
    base = case(source, "magic.gamma", 8000)
    flat = Case(
        "2-D normal, sigma / 8", np.random.default_rng(0).normal(size=(8000, 2)), base.y, 32.0, {}
    )
    cases = [
        base.varied("sigma / 6", 36),
        base.varied("sigma x 100", 1e-4),
        base.varied("linear", kernel="linear"),
        base.varied("poly", kernel="poly", coef0=1.0),
    ]
    compare_spheres([*cases, flat, flat.varied("the same, our `tol=3e-4`", tol=3e-4)])
    large_C = base.varied("C=1000", C=1000), base.varied("linear, C=100", kernel="linear", C=100)
    compare_classifiers([*cases, *large_C])


def _regress(model, X, y):
    clone(model).fit(X[:2000], y[:2000])  # loads compiled code
    fit, rows = seconds(lambda: model.fit(X, y)), X[:2000]
    one_row, batch = (seconds(partial(model.predict, some), 30, 1) for some in (X[:1], rows))
    return np.array([fit, batch, one_row]), model.predict(rows)


def regression(source):
    """Each set's first column is predicted from its others."""
    from sklearnex.svm import SVR as OneDalSVR

    row = table(
        *("SVR", "Fit, s", "Fit: LIBSVM", "Fit: oneDAL", "Predict: LIBSVM", "One row: LIBSVM"),
        "Largest difference",
    )
    sizes, ratios = {"cardio": 1831, "satellite": 6435, "magic.gamma": 19_020, "cover": 50_000}, []
    for name, n_rows in (*sizes.items(), ("cardio", 30), ("mnist", 7603), ("InternetAds", 1966)):
        X = source.prepared(name, n_rows)[0]
        first = np.flatnonzero(X.std(axis=0))[0]
        data = np.ascontiguousarray(np.delete(X, first, axis=1)), X[:, first].copy()
        (ours, found), (libsvm, expected), (onedal, _) = (
            isolated(_regress, kind(**CACHE), *data) for kind in (svdd.svm.SVR, SVR, OneDalSVR)
        )
        ratios.append([libsvm[0] / ours[0], onedal[0] / ours[0], *(libsvm / ours)[1:]])
        difference = f"{np.abs(found - expected).max():.0e}"
        row(f"{name}, {n_rows:,} rows", ours[0], *map(times, ratios[-1]), difference)
    means = (times(*column) for column in zip(*ratios[: len(sizes)], strict=True))
    row("**Geometric mean of the first four**", "", *means, "")
