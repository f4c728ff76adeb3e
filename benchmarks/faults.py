"""Lasting sensor faults in healthy logs: what both monitors find, asked for 1% false alarms."""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from benchmarks import sensors
from benchmarks.measuring import table
from svdd import SeriesMonitor, SVDDMonitor

sys.path.append(str(Path(__file__).parent.parent / "tests"))  # the generators import each other
from machines import machine, with_fault

MONITORS = SeriesMonitor, SVDDMonitor
RISING = 100  # the rows over which a fault builds up. It then stays for as many, and rests as long
SEEDS = range(10_000, 10_060)  # no default was chosen with these machines in view


def run(source):
    warnings.simplefilter("ignore")
    loaders = {"Gas turbine": _turbine, "BATADAL": _water, "Tennessee Eastman": _eastman}
    logs = sensors.available(source, loaders)
    machines = [machine(seed)[:2] for seed in SEEDS]
    for kind in MONITORS:
        row = table(kind.__name__, "False alarms", "Found", "Blamed first", "Among the first two")
        results = {name: _judge(kind, *log) for name, log in logs.items()}
        if results:
            results["Those logs, each alike"] = np.mean(list(results.values()), axis=0)
        on_machines = np.array([_judge(kind, *log) for log in machines])
        results[f"{len(SEEDS)} generated machines"] = on_machines.mean(axis=0)
        for name, shares in results.items():
            row(name, *(f"{share:.1%}" for share in shares))
        rates = on_machines[:, 0]
        print(f"\nMachines over 3%: {np.sum(rates > 0.03)}. The worst has {rates.max():.1%}.")
    for log in sensors.available(source, {"Solar": _solar}).values():
        _print_solar(log)


def _turbine(source):
    [path] = sensors.find(source, "machines/gas_turbine.csv*")
    log = pd.read_csv(path)
    is_first_year = log["year"] == log["year"].min()
    log = log.drop(columns="year")
    return log[is_first_year], log[~is_first_year]


def _water(source):
    [path] = sensors.find(source, "sensors/batadal/dataset03.csv*")
    log = pd.read_csv(path, index_col=0).drop(columns="ATT_FLAG").reset_index(drop=True)
    return log[:4000], log[4000:]


def _eastman(source):
    [trial] = sensors.eastman(source)
    return trial.history, trial.runs[0].X


def _solar(source):
    [path] = sensors.find(source, "machines/solar.csv*")
    return pd.read_csv(path)


def _fault_sizes(history, later):
    """For each column that the others explain: eight times a linear fit's error on later rows."""
    sizes = {}
    for column in history.columns[history.nunique() >= 50]:
        regression = LinearRegression().fit(history.drop(columns=column), history[column])
        errors = later[column] - regression.predict(later.drop(columns=column))
        error = np.sqrt(np.mean(errors**2))
        deviation = history[column].std()
        if error < deviation / 5:
            sizes[column] = max(8 * error, deviation / 4)
    return sizes


def _judge(kind, history, later):
    """The faults take the columns in turn, first upwards and then downwards."""
    sizes = _fault_sizes(history, later)
    turns = [(column, sign * size) for sign in (1, -1) for column, size in sizes.items()]
    course = np.minimum(np.arange(2 * RISING) / RISING, 1)
    faulty = later.astype(float)
    faults = []
    for number, start in enumerate(range(RISING // 2, len(later) - 2 * RISING, 3 * RISING)):
        column, size = turns[number % len(turns)]
        faulty.iloc[start : start + 2 * RISING, later.columns.get_loc(column)] += size * course
        faults.append((column, slice(start + RISING, start + 2 * RISING)))

    monitor = kind().fit(history)
    is_alarm = monitor.predict(faulty) == -1
    contributions = monitor.feature_contributions(faulty)
    found = [is_alarm[rows].mean() for _, rows in faults]
    ranks = np.array(
        [contributions.iloc[rows].sum().rank(ascending=False)[column] for column, rows in faults]
    )
    false_alarms = np.mean(monitor.predict(later) == -1)
    return false_alarms, np.mean(found), np.mean(ranks == 1), np.mean(ranks <= 2)


def _print_solar(log):
    history = log[:4000]
    later = log[4000:]
    halved = later.assign(ac_power=later["ac_power"] / 2)
    row = table("Solar array", "False alarms", "Halved power found: producing; above half its peak")
    is_producing = later["ac_power"] > 0.05 * history["ac_power"].max()
    is_bright = later["ac_power"] > 0.5 * history["ac_power"].max()
    for name, roles in ("No roles", None), ("Weather as context", ["ghi", "temp_air"]):
        monitor = SeriesMonitor(roles=roles and dict.fromkeys(roles, "context")).fit(history)
        is_alarm = monitor.predict(halved) == -1
        found = f"{is_alarm[is_producing].mean():.0%}; {is_alarm[is_bright].mean():.0%}"
        row(name, f"{np.mean(monitor.predict(later) == -1):.1%}", found)


def upkeep(source):
    """A swapped sensor, and a second machine with other offsets, on generated machines."""
    warnings.simplefilter("ignore")
    row = table("Rebaseline", "False alarms", "Median", "Old level found", "Time over a fit")
    for kind in MONITORS:
        swaps, additions = np.transpose([_rebaseline(kind, seed) for seed in SEEDS[:30]], (1, 2, 0))
        for name, (rates, found, times) in (
            ("A swapped sensor", swaps),
            ("A new machine", additions),
        ):
            shares = rates.mean(), np.median(rates), found.mean()
            row(
                f"{name}, {kind.__name__}", *(f"{x:.1%}" for x in shares), f"{np.median(times):.2f}"
            )


def _rebaseline(kind, seed):
    history, later, _ = machine(seed)
    started = time.perf_counter()
    monitor = kind().fit(history)
    fit_time = time.perf_counter() - started

    def outcome(rows, n_accepted, group):
        copy = monitor.for_group()
        groups = None if group is None else [group] * n_accepted
        started = time.perf_counter()
        copy.rebaseline(rows[:n_accepted], groups=groups)
        seconds = time.perf_counter() - started
        own = copy.for_group(group)
        alarms = [np.mean(own.predict(X[n_accepted:]) == -1) for X in (rows, later)]
        return *alarms, seconds / fit_time

    column = history.columns[3 + seed % 2]
    swapped = with_fault(later, column, 2 * history[column].std(), 0)
    offsets = 2 * history.std() * np.random.default_rng(seed).normal(size=history.shape[1])
    return outcome(swapped, 100, None), outcome(later + offsets, 400, "new")
