"""Fit and predict beside LIBSVM (scikit-learn) and oneDAL (scikit-learn-intelex)."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.svm import SVC, SVR, OneClassSVM

import svdd.svm
from benchmarks.datasets import generated
from benchmarks.measuring import isolated, kkt_gap, mean_times, measure, seconds, table, times
from svdd import SVDD, SMOClassifier

CACHE = {"cache_size": 1000}


class Case(NamedTuple):
    """A data set, and the parameters with which every library fits it."""

    name: str
    X: Any
    y: np.ndarray
    gamma: float
    options: dict

    def varied(self, name, gamma_factor=1.0, **options):
        return self._replace(name=name, gamma=self.gamma * gamma_factor, options=options)


def case(source, name, n_rows=None):
    X, y, gamma = source.prepared(name, n_rows)
    return Case(name, X, y, gamma, options={})


def compare_spheres(cases, mean=False):
    row = table(
        *("SVDD", "Fit, s", "LIBSVM, s", "Fit", "Predict", "MB: ours, LIBSVM"),
        *("Gap / tol: ours, LIBSVM", "Score difference"),
    )
    nu = 0.1
    all_ratios = []
    for name, X, _, gamma, options in cases:
        model = SVDD(nu, sigma=gamma**-0.5, **options, **CACHE)
        ours = measure(model, X)
        shared = {key: value for key, value in options.items() if key != "tol"}  # its units differ
        peer = measure(OneClassSVM(nu=nu, gamma=gamma, **shared, **CACHE), X)

        gaps = f"{kkt_gap(model, ours, X, None, gamma):.2f}"
        if model.kernel == "rbf":
            gaps += f", {kkt_gap(model, peer, X, None, gamma):.0f}"
            in_our_units = 2 * peer.scores / (nu * X.shape[0])
            difference = f"{np.abs(ours.scores - in_our_units).max():.0e}"
        else:  # OneClassSVM then fits a plane, and not a sphere
            difference = "another problem"
        ratios = [peer.fit / ours.fit, peer.predict / ours.predict]
        all_ratios.append(ratios)
        memory = f"{ours.megabytes:.0f}, {peer.megabytes:.0f}"
        row(name, ours.fit, peer.fit, *map(times, ratios), memory, gaps, difference)
    if mean:
        row("**Geometric mean**", "", "", *mean_times(all_ratios), "", "", "")


def compare_classifiers(cases, mean=False):
    from sklearnex.svm import SVC as OneDalSVC  # so that the other sections run without it

    row = table(
        *("SMOClassifier", "Fit, s", "Fit: LIBSVM", "Fit: oneDAL", "Predict: LIBSVM"),
        *("Predict: oneDAL", "MB: ours, LIBSVM, oneDAL", "Gap / tol", "Score difference"),
    )
    all_ratios = []
    for name, X, y, gamma, options in cases:
        parameters = {"gamma": gamma, **options, **CACHE}
        model = SMOClassifier(**parameters)
        ours = measure(model, X, y)
        libsvm = measure(SVC(**parameters), X, y)
        onedal = measure(OneDalSVC(**parameters), X, y)

        ratios = [
            libsvm.fit / ours.fit,
            onedal.fit / ours.fit,
            libsvm.predict / ours.predict,
            onedal.predict / ours.predict,
        ]
        all_ratios.append(ratios)
        memory = ", ".join(f"{result.megabytes:.0f}" for result in (ours, libsvm, onedal))
        gap = kkt_gap(model, ours, X, y, gamma)
        difference = np.abs(ours.scores - libsvm.scores).max()
        row(name, ours.fit, *map(times, ratios), memory, f"{gap:.2f}", f"{difference:.0e}")
    if mean:
        row("**Geometric mean**", "", *mean_times(all_ratios), "", "", "")


def suite_cases(source):
    """The speed suite: the spheres' cases, and the classifiers'."""
    magic = case(source, "magic.gamma")
    campaign = case(source, "campaign", 20_000)
    a9a = case(source, "a9a")
    spheres = [magic, case(source, "shuttle"), campaign, a9a]
    classifiers = [
        magic,
        campaign,
        a9a,
        magic.varied("magic.gamma, C=100", C=100),
        case(source, "ijcnn1").varied("ijcnn1, C=32", C=32),
    ]
    return spheres, classifiers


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
    cases = [
        base.varied("sigma / 6", 36),
        base.varied("sigma x 100", 1e-4),
        base.varied("linear", kernel="linear"),
        base.varied("poly", kernel="poly", coef0=1.0),
    ]
    plane = np.random.default_rng(0).normal(size=(8000, 2))
    flat_optimum = Case("2-D normal, sigma / 8", plane, base.y, gamma=32.0, options={})
    looser = flat_optimum.varied("the same, our `tol=3e-4`", tol=3e-4)
    compare_spheres([*cases, flat_optimum, looser])
    large_C = [base.varied("C=1000", C=1000), base.varied("linear, C=100", kernel="linear", C=100)]
    compare_classifiers(cases + large_C)


class Regression(NamedTuple):
    """Seconds, and the predictions for the batch."""

    fit: float
    batch: float
    one_row: float
    predictions: np.ndarray


def _regress(model, X, y):
    rows = X[:2000]
    clone(model).fit(rows, y[:2000])  # loads compiled code
    fit = seconds(partial(model.fit, X, y))
    one_row = seconds(partial(model.predict, X[:1]), repeats=30, budget=1)
    batch = seconds(partial(model.predict, rows), repeats=30, budget=1)
    return Regression(fit, batch, one_row, model.predict(rows))


def regression(source):
    """Each set's first column that varies is predicted from its others."""
    from sklearnex.svm import SVR as OneDalSVR

    row = table(
        *("SVR", "Fit, s", "Fit: LIBSVM", "Fit: oneDAL", "Predict: LIBSVM", "One row: LIBSVM"),
        "Largest difference",
    )
    averaged = [("cardio", 1831), ("satellite", 6435), ("magic.gamma", 19_020), ("cover", 50_000)]
    others = [("cardio", 30), ("mnist", 7603), ("InternetAds", 1966)]
    all_ratios = []
    for name, n_rows in averaged + others:
        columns, _, _ = source.prepared(name, n_rows)
        target = np.flatnonzero(columns.std(axis=0))[0]
        X = np.ascontiguousarray(np.delete(columns, target, axis=1))
        y = columns[:, target].copy()
        ours = isolated(_regress, svdd.svm.SVR(**CACHE), X, y)
        libsvm = isolated(_regress, SVR(**CACHE), X, y)
        onedal = isolated(_regress, OneDalSVR(**CACHE), X, y)

        ratios = [
            libsvm.fit / ours.fit,
            onedal.fit / ours.fit,
            libsvm.batch / ours.batch,
            libsvm.one_row / ours.one_row,
        ]
        all_ratios.append(ratios)
        difference = np.abs(ours.predictions - libsvm.predictions).max()
        row(f"{name}, {n_rows:,} rows", ours.fit, *map(times, ratios), f"{difference:.0e}")
    row("**Geometric mean of the first four**", "", *mean_times(all_ratios[: len(averaged)]), "")
