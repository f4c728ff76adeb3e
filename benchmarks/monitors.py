"""How well the default SVDDMonitor, asked for 1% false alarms, watches sensor logs."""

import numpy as np
import pandas as pd
from sklearn.covariance import EmpiricalCovariance
from sklearn.preprocessing import StandardScaler

from benchmarks import datasets, sensors
from benchmarks.measuring import table
from benchmarks.sensors import AIR_MISSING, FAULTY, Rates, Run, Trial
from svdd import SVDDMonitor

EASTMAN, AIR_EXPORT = "Tennessee Eastman", "Air's whole export"
SETS = {
    "Generated plant": sensors.generated,
    EASTMAN: sensors.eastman,
    "C-MAPSS": sensors.turbofans,
    "BATADAL": sensors.batadal,
    f"Air, where rows that hold {AIR_MISSING} are faulty": sensors.air,
}
RATE = 0.01
MISSING_SHARE = 0.1
SHIFT = 8  # standard deviations
EXPLAINED_FAULTS, EXPLAINED_ROWS = (4, 6, 7, 11, 14), 100


@sensors.quiet_screening()
def run(source):
    sets = sensors.available(source, {**SETS, AIR_EXPORT: sensors.air_export})
    export = sets.pop(AIR_EXPORT, None)
    row = table("Set", "False alarms; found", "Training rows set aside")
    for name, [trial] in sets.items():
        row(name, *_outcome(trial))
    holes = f"{MISSING_SHARE:.0%} of cells missing"
    row(f"Generated, {holes}, a present one off by {SHIFT} deviations", *_outcome(_shifted_cells()))
    if EASTMAN in sets:
        [eastman] = sets[EASTMAN]
        row(f"{EASTMAN}, {holes}", *_outcome(_with_holes(eastman)))
        _print_recalibrated(eastman)
        _print_blame(eastman)
    if export is not None:
        _print_export(export)


def _fit(trial):
    return SVDDMonitor(false_alarm_rate=RATE).fit(trial.history)


def _rates(monitor, trial):
    return Rates.of([trial], [monitor.predict(run.X) == -1 for run in trial.runs])


def _outcome(trial):
    monitor = _fit(trial)
    return _rates(monitor, trial), f"{monitor.set_aside_.mean():.2%}"


def _with_holes(trial):
    rng = np.random.default_rng(0)

    def punch(X):
        return X.mask(rng.random(X.shape) < MISSING_SHARE)

    return Trial(punch(trial.history), [run._replace(X=punch(run.X)) for run in trial.runs])


def _shifted_cells():
    """Rows with holes. In each faulty row, one of the cells that are present is far off."""
    X = pd.DataFrame(datasets.generated(12_000, 10)[0])
    trial = _with_holes(Trial(X[:2000], [sensors.normal_run(X[2000:])]))
    [normal] = trial.runs
    draws = np.random.default_rng(1).random(normal.X.shape) * normal.X.notna().to_numpy()
    is_shifted = draws == draws.max(axis=1, keepdims=True)
    faulty = normal.X + is_shifted * SHIFT * X.std().to_numpy()
    return trial._replace(runs=[normal, Run(faulty, np.full(len(faulty), FAULTY))])


def _print_recalibrated(trial):
    """Published figures take their threshold from the normal test run, so compare on that."""
    scale = StandardScaler().fit(trial.history).transform
    t_squared = EmpiricalCovariance().fit(scale(trial.history)).mahalanobis
    distances = [t_squared(scale(run.X)) for run in trial.runs]
    limit = np.quantile(distances[0], 1 - RATE)

    row = table(f"{EASTMAN}, threshold from the normal test run", "False alarms; found")
    row("`SVDDMonitor`", _rates(_fit(trial).recalibrate(trial.runs[0].X), trial))
    row("Hotelling's T²", Rates.of([trial], [distance > limit for distance in distances]))


def _print_blame(trial):
    monitor = _fit(trial)
    row = table(f"{EASTMAN} fault", "Largest mean shares of a row's contributions")
    for fault in EXPLAINED_FAULTS:
        X, truth, _ = trial.runs[fault]
        parts = monitor.feature_contributions(X[truth == FAULTY][:EXPLAINED_ROWS])
        shares = parts.div(parts.sum(axis=1), axis=0).mean()  # so a few huge rows can't outvote
        row(fault, ", ".join(f"{name} ({share:.0%})" for name, share in shares.nlargest(3).items()))


def _print_export(export):
    monitor = SVDDMonitor(missing_values=AIR_MISSING).fit(export)
    row = table(f"{AIR_EXPORT}, with `missing_values={AIR_MISSING}`", "Result")
    row("Rows and columns fitted", "{:,} x {}".format(*export.shape))
    row("Columns ignored", ", ".join(f"`{name}`" for name in monitor.ignored_columns_))
    row("Training rows set aside", f"{monitor.set_aside_.mean():.2%}")
