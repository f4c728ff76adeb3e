"""The sensor data sets, each split into a history and the runs that follow it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from examples.processes import FAULT_START, generated_plant, tennessee_eastman

SKAB_TRAIN, FAULT_FREE_TRAIN, AIR_TRAIN = 400, 4000, 3000
NORMAL, FAULTY, UNSCORED = 0, 1, -1


class Run(NamedTuple):
    X: pd.DataFrame
    truth: np.ndarray
    groups: np.ndarray | None = None


class Trial(NamedTuple):
    """One model's history, and what it is tested on."""

    history: pd.DataFrame
    runs: list[Run]
    groups: np.ndarray | None = None


def _normal(X):
    return Run(X, np.full(len(X), NORMAL))


def plant(source):
    return (
        generated_plant()
        if source.folder is None
        else tennessee_eastman(source.folder / "tennessee-eastman")
    )


def eastman(source):
    runs = plant(source)
    faults = [
        Run(X, np.where(np.arange(len(X)) < FAULT_START, UNSCORED, FAULTY))
        for X in runs.faults.values()
    ]
    return [Trial(runs.train, [_normal(runs.normal), *faults])]


def _read(source, pattern, **options):
    paths = sorted((source.folder / "sensors").glob(pattern))
    if not paths:
        raise FileNotFoundError(f"No sensors/{pattern} in {source.folder}")
    return [pd.read_csv(path, **options) for path in paths]


def skab(source):
    trials = []
    for run in _read(source, "skab/[ov]*/*.csv*", sep=";", index_col=0, parse_dates=True):
        X, truth = run.drop(columns=["anomaly", "changepoint"]), run["anomaly"].to_numpy(int)
        trials.append(Trial(X[:SKAB_TRAIN], [Run(X[SKAB_TRAIN:], truth[SKAB_TRAIN:])]))
    return trials


def skab_fault_free(source):
    [X] = _read(source, "skab/anomaly-free/*.csv*", sep=";", index_col=0, parse_dates=True)
    return [Trial(X[:FAULT_FREE_TRAIN], [_normal(X[FAULT_FREE_TRAIN:])])]


def batadal(source):
    history, *tests = _read(source, "batadal/*.csv*", index_col=0)
    runs = [Run(X.drop(columns="ATT_FLAG"), (X["ATT_FLAG"] == 1).to_numpy(int)) for X in tests]
    return [Trial(history.drop(columns="ATT_FLAG").round(2), runs)]


def turbofans(source):
    [table] = _read(source, "train_FD001.txt*", sep=r"\s+", header=None)
    unit, cycle, X = table[0].to_numpy(), table[1], table.drop(columns=[0, 1])
    is_last = cycle > cycle.groupby(unit).transform("max") - 30
    truth, early = (
        np.select([cycle <= 60, is_last], [NORMAL, FAULTY], UNSCORED),
        (unit <= 50) & (cycle <= 60),
    )
    return [Trial(X[early], [Run(X[unit > 50], truth[unit > 50], unit[unit > 50])], unit[early])]


def air_export(source):
    [table] = _read(source, "AirQualityUCI.csv*", sep=";", decimal=",")
    times = pd.to_datetime(table.pop("Date") + " " + table.pop("Time"), format="%d/%m/%Y %H.%M.%S")
    return table.assign(time=times)


def air(source):
    table = air_export(source).dropna(subset="time").set_index("time")
    X = table[[name for name in table if name.startswith("PT08")] + ["T", "RH", "AH"]]
    rest = X[AIR_TRAIN:]
    return [Trial(X[:AIR_TRAIN], [Run(rest, (rest == -200).any(axis=1).to_numpy(int))])]
