"""How well the default SeriesMonitor, asked for 1% false alarms, does beside dynamic PCA."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.decomposition import PCA
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import sensors
from benchmarks.measuring import table
from benchmarks.sensors import AIR_MISSING, FAULTY, Rates, Trial
from svdd import SeriesMonitor

SKAB, EASTMAN, FAULT_FREE, AIR = "SKAB", "Tennessee Eastman", "SKAB fault-free", "Air"
SETS = {
    SKAB: sensors.skab,
    FAULT_FREE: sensors.skab_fault_free,
    EASTMAN: sensors.eastman,
    "C-MAPSS": sensors.turbofans,
    "BATADAL": sensors.batadal,
    AIR: sensors.air,
}
# SKAB's leaderboard (a convolutional autoencoder), and DPCA-DR of Rato and Reis (2013).
PUBLISHED = {SKAB: "13.6%", EASTMAN: "1%; 83.5%, threshold from the test run"}
PUBLISHED_SKAB_F1 = "0.78"
RATE = 0.01
BATCH = 100
RAISE_AFTER, CLEAR_AFTER = 5, 10
SEEDS, GENERATED_ROWS, GENERATED_COLUMNS = 20, 2000, 8


class DynamicPCA:
    """PCA of each row beside its two predecessors, watched by T² and the squared residual (SPE).

    Each statistic gets half of the rate. Its limit comes from held-out blocks of the history,
    since residuals on fitted rows are too small.
    """

    LAGS, VARIANCE_KEPT = 2, 0.9

    def __init__(self, window=None):
        self.window = window

    def fit(self, X, groups=None):
        self.history = X
        rows = self._lagged(X, groups)
        # The baseline has no screening, so it is told the code that would blind it.
        rows = rows[~(np.isnan(rows) | (rows == AIR_MISSING)).any(axis=1)]
        held_out = [self._statistics(self._pca(rows[a]), rows[b]) for a, b in KFold().split(rows)]
        self.limits = np.quantile(np.concatenate(held_out), 1 - RATE / 2, axis=0)
        self.model = self._pca(rows)
        return self

    def partial_fit(self, X):
        return self.fit(pd.concat([self.history, X])[-self.window :])

    def predict(self, X, groups=None):
        rows = self._lagged(X, groups)
        has_past, labels = ~np.isnan(rows).any(axis=1), np.ones(len(rows), int)
        is_beyond = (self._statistics(self.model, rows[has_past]) > self.limits).any(axis=1)
        labels[has_past] = np.where(is_beyond, -1, 1)
        return labels

    def events(self, X, raise_after, clear_after):
        """Debounce the alarms by the monitors' rule."""
        alarms, spans = np.flatnonzero(self.predict(X) == -1), []
        for burst in np.split(alarms, np.flatnonzero(np.diff(alarms) > clear_after) + 1):
            raising = burst[np.isin(np.add.outer(burst, range(raise_after)), burst).all(axis=1)]
            if len(raising):
                spans.append(X.index[[raising[0], burst[-1]]].tolist())
        return pd.DataFrame(spans, columns=["start", "end"])

    def _lagged(self, X, groups):
        runs = X.groupby(np.zeros(len(X)) if groups is None else groups)
        return np.hstack([runs.shift(lag) for lag in range(self.LAGS + 1)])

    def _pca(self, rows):
        return make_pipeline(StandardScaler(), PCA(self.VARIANCE_KEPT)).fit(rows)

    @staticmethod
    def _statistics(model, rows):
        scaled, scores, pca = model[0].transform(rows), model.transform(rows), model[1]
        t_squared = np.sum(scores**2 / pca.explained_variance_, axis=1)
        return np.c_[t_squared, np.sum((scaled - pca.inverse_transform(scores)) ** 2, axis=1)]


MODELS = {
    "`SeriesMonitor`": partial(SeriesMonitor, false_alarm_rate=RATE),
    "Dynamic PCA": DynamicPCA,
}


@sensors.quiet_screening()
def run(source):
    sets = sensors.available(source, SETS)
    sets[f"Independent normal rows, {SEEDS} seeds"] = [
        _autoregressive(0, seed) for seed in range(SEEDS)
    ]
    sets[f"AR(1) at 0.95, {SEEDS} seeds"] = [_autoregressive(0.95, seed) for seed in range(SEEDS)]

    row = table("False alarms; found", *MODELS, "Published")
    for name, trials in sets.items():
        rates = (_rates(_fit(make, trials), trials) for make in MODELS.values())
        row(name, *rates, PUBLISHED.get(name, ""))
    for name in filter(sets.get, (FAULT_FREE, AIR)):
        rates = (_updated_rates(make, *sets[name]) for make in MODELS.values())
        row(f"{name}, with `partial_fit` on each {BATCH} rows", *rates, "")
    if SKAB in sets:
        _print_skab(sets[SKAB])


def _autoregressive(correlation, seed):
    """A history, and a test run five times as long, with nothing wrong in either."""
    noise = np.random.default_rng(seed).normal(size=(7 * GENERATED_ROWS, GENERATED_COLUMNS))
    X = pd.DataFrame(lfilter([1], [1, -correlation], noise, axis=0))[GENERATED_ROWS:]  # settled
    return Trial(X[:GENERATED_ROWS], [sensors.normal_run(X[GENERATED_ROWS:])])


def _fit(make, trials):
    return [make().fit(trial.history, groups=trial.groups) for trial in trials]


def _rates(models, trials):
    alarms = [
        model.predict(run.X, groups=run.groups) == -1
        for model, trial in zip(models, trials, strict=True)
        for run in trial.runs
    ]
    return Rates.of(trials, alarms)


def _updated_rates(make, trial):
    """Score each batch, and then learn it. The window is as long as the first history."""
    window, [run] = len(trial.history), trial.runs
    log, alarms = pd.concat([trial.history, run.X]), []
    model = make(window=window).fit(trial.history)
    for start in range(window, len(log), BATCH):
        # Scored alone, each batch would begin a run, whose first rows seldom alarm.
        alarms.append(model.predict(log[start - window : start + BATCH])[window:] == -1)
        model.partial_fit(log[start : start + BATCH])
    return Rates.of([trial], alarms)


def _print_skab(trials):
    row = table(SKAB, "F1", f"Faults caught, of {len(trials)}", "False events")
    for name, make in MODELS.items():
        models = _fit(make, trials)
        hits = [_events_hit(m, *trial.runs) for m, trial in zip(models, trials, strict=True)]
        n_false = sum(events.count(False) for events in hits)
        row(name, f"{_rates(models, trials).f1:.3f}", sum(map(any, hits)), n_false)
    row("Published", PUBLISHED_SKAB_F1, "", "")


def _events_hit(model, run):
    """For each event, of whatever kind, whether it overlaps the run's fault."""
    events = model.events(run.X, raise_after=RAISE_AFTER, clear_after=CLEAR_AFTER)
    is_faulty = pd.Series(run.truth == FAULTY, run.X.index)
    return [bool(is_faulty[event.start : event.end].any()) for event in events.itertuples()]
