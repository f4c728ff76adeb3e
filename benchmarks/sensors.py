"""The sensor protocols: each set's history, the runs that follow it, and how alarms count."""

import warnings
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pandas as pd

from examples.processes import FAULT_START, generated_plant, tennessee_eastman

SKAB_TRAIN, FAULT_FREE_TRAIN, AIR_TRAIN = 400, 4000, 3000
NORMAL, FAULTY, UNSCORED = 0, 1, -1
AIR_MISSING = -200


class Run(NamedTuple):
    X: pd.DataFrame
    truth: np.ndarray
    groups: np.ndarray | None = None


class Trial(NamedTuple):
    """One model's history, and what it is tested on."""

    history: pd.DataFrame
    runs: list[Run]
    groups: np.ndarray | None = None


class Rates(NamedTuple):
    false_alarms: float
    found: float  # NaN without faulty rows
    f1: float

    @classmethod
    def of(cls, trials, alarms):
        """Pool the test rows. ``alarms`` holds a mask for each run of each trial, in order."""
        truth = np.concatenate([run.truth for trial in trials for run in trial.runs])
        alarms = np.concatenate(alarms)
        false, true = alarms[truth == NORMAL], alarms[truth == FAULTY]
        if not len(true):
            return cls(false.mean(), np.nan, np.nan)
        return cls(
            false.mean(), true.mean(), 2 * true.sum() / (len(true) + true.sum() + false.sum())
        )

    def __str__(self):
        return "; ".join(f"{x:.2%}" for x in (self.false_alarms, self.found) if not np.isnan(x))


@contextmanager
def quiet_screening():
    """Each fit warns of the rows that it sets aside, which would break up the tables."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(set aside|not watched|in an event|unclear|time_zone)")
        yield


def available(source, loaders):
    """Load the named sets, and say in one line which files the others need."""
    sets, needed = {}, []
    for name, load in loaders.items():
        try:
            sets[name] = load(source)
        except FileNotFoundError as error:
            needed.append(f"{name} ({error})")
    if needed:
        print(f"\nLeft out, for lack of files in --data: {', '.join(needed)}.")
    return sets


def normal_run(X):
    return Run(X, np.full(len(X), NORMAL))


def _plant_trial(runs):
    faults = [
        Run(X, np.where(np.arange(len(X)) < FAULT_START, UNSCORED, FAULTY))
        for X in runs.faults.values()
    ]
    return Trial(runs.train, [normal_run(runs.normal), *faults])


def generated(source):
    return [_plant_trial(generated_plant())]


def eastman(source):
    """Run 0 is normal, and each other run holds the fault of its number."""
    [folder] = find(source, "tennessee-eastman")
    return [_plant_trial(tennessee_eastman(folder))]


def find(source, pattern):
    paths = [] if source.folder is None else sorted(source.folder.glob(pattern))
    if not paths:
        raise FileNotFoundError(pattern)
    return paths


def _read(source, pattern, **options):
    return [pd.read_csv(path, **options) for path in find(source, f"sensors/{pattern}")]


def skab(source):
    trials = []
    for run in _read(source, "skab/[ov]*/*.csv*", sep=";", index_col=0, parse_dates=True):
        X, truth = run.drop(columns=["anomaly", "changepoint"]), run["anomaly"].to_numpy(int)
        trials.append(Trial(X[:SKAB_TRAIN], [Run(X[SKAB_TRAIN:], truth[SKAB_TRAIN:])]))
    return trials


def skab_fault_free(source):
    [X] = _read(source, "skab/anomaly-free/*.csv*", sep=";", index_col=0, parse_dates=True)
    return [Trial(X[:FAULT_FREE_TRAIN], [normal_run(X[FAULT_FREE_TRAIN:])])]


def batadal(source):
    history, *tests = _read(source, "batadal/*.csv*", index_col=0)  # dataset03 sorts first
    runs = [Run(X.drop(columns="ATT_FLAG"), (X["ATT_FLAG"] == 1).to_numpy(int)) for X in tests]
    return [Trial(history.drop(columns="ATT_FLAG").round(2), runs)]


def turbofans(source):
    [table] = _read(source, "train_FD001.txt*", sep=r"\s+", header=None)
    unit, cycle, X = table[0].to_numpy(), table[1], table.drop(columns=[0, 1])
    is_last = cycle > cycle.groupby(unit).transform("max") - 30
    truth = np.select([cycle <= 60, is_last], [NORMAL, FAULTY], UNSCORED)
    early = (unit <= 50) & (cycle <= 60)
    return [Trial(X[early], [Run(X[unit > 50], truth[unit > 50], unit[unit > 50])], unit[early])]


def air_export(source):
    [table] = _read(source, "AirQualityUCI.csv*", sep=";", decimal=",")
    times = pd.to_datetime(table.pop("Date") + " " + table.pop("Time"), format="%d/%m/%Y %H.%M.%S")
    return table.assign(time=times)


def air(source):
    table = air_export(source).dropna(subset="time").set_index("time")
    X = table[[name for name in table if name.startswith("PT08")] + ["T", "RH", "AH"]]
    rest = X[AIR_TRAIN:]
    return [Trial(X[:AIR_TRAIN], [Run(rest, (rest == AIR_MISSING).any(axis=1).to_numpy(int))])]
