"""Sensor logs for the examples: a generated plant, pump and turbine, and Tennessee Eastman."""

from io import StringIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

FAULT_START = 160  # the row of each faulty run at which its fault begins


class Runs(NamedTuple):
    train: pd.DataFrame
    normal: pd.DataFrame
    faults: dict[int, pd.DataFrame]


def generated_plant() -> Runs:
    """Six sensors that follow two slowly wandering causes. In fault 1, the coolant valve drifts."""
    rng = np.random.default_rng(0)

    def run(n_rows):
        causes = pd.DataFrame(rng.normal(size=(n_rows + 50, 2))).ewm(alpha=0.4).mean()
        load, ambient = causes.to_numpy()[50:].T
        sensors = {
            "feed": 50 + 4 * load,
            "pressure": 2700 + 30 * load + 5 * load**2,
            "temperature": 120 + 2 * load + ambient,
            "coolant": 40 + 3 * load + 2 * ambient,
            "level": 75 - 2 * ambient,
            "power": 340 + 9 * load,
        }
        table = pd.DataFrame(sensors)
        return table + rng.normal(size=table.shape) * [0.4, 3, 0.2, 0.3, 0.2, 0.9]

    faulty = run(400)
    faulty["coolant"] += 0.025 * np.maximum(np.arange(400) - FAULT_START, 0)
    return Runs(run(1000), run(1000), {1: faulty})


def generated_export() -> StringIO:
    """A pump's log as a CSV file, one row a minute. Its first 1,500 rows hold no fault."""
    rng, n_rows = np.random.default_rng(0), 2200
    load = pd.Series(rng.normal(size=n_rows)).ewm(alpha=0.2).mean().to_numpy()
    noise = rng.normal(size=(4, n_rows))
    log = pd.DataFrame(
        {
            "flow": 32 + 3 * load + 0.2 * noise[0],
            "pressure": 4 + 0.6 * load + 0.04 * noise[1],
            "current": 11 + 1.5 * load + 0.1 * noise[2],
            "temperature": 60 + np.linspace(0, 8, n_rows) + 0.1 * noise[3],  # it warms up
        }
    ).round(3)
    log.loc[700:714, ["flow", "pressure", "current"]] = 0.0  # a stop
    log.loc[1700:1779, "flow"] -= 2  # a valve is partly closed
    log.loc[1900:1959, "pressure"] = log.loc[1900, "pressure"]  # a gauge freezes

    log = log.astype(object)
    for column, flaw in ("flow", ""), ("pressure", -999), ("current", "Bad"):
        log.loc[rng.choice(1500, 10), column] = flaw
    log.loc[2080:2129, "current"] = "I/O Timeout"
    log["crew"] = np.where(np.arange(n_rows) // 240 % 2, "B", "A")
    log.index = pd.date_range("2024-03-04", periods=n_rows, freq="min", name="datetime")
    return StringIO(log.to_csv(sep=";"))


def generated_turbine() -> pd.DataFrame:
    """A healthy gas turbine's year by the hour, with some of the columns of the UCI turbine."""
    rng = np.random.default_rng(0)
    days = np.arange(7400) / 24
    causes = pd.DataFrame(rng.normal(size=(len(days) + 50, 4))).ewm(alpha=0.05).mean()
    wander = causes.to_numpy()[50:].T  # the first averages are of too few rows
    season = -np.cos(2 * np.pi * days / days[-1])
    daytime = -np.cos(2 * np.pi * days)
    air = 17 + 9 * season + 3 * daytime + 12 * wander[0]
    load = 0.7 * np.tanh(3 * daytime) + 3 * wander[1]
    sensors = pd.DataFrame(
        {
            "AT": air,
            "AP": 1013 + 35 * wander[2],
            "AH": 75 - 8 * daytime + 35 * wander[3],
            "GTEP": 27 + 4 * load - 0.1 * air,
            "TIT": 1080 + 16 * load - 2 * load**2,
            "TAT": 542 - 5 * load + 0.2 * air,
            "TEY": 140 + 15 * load - 0.4 * air,
            "CDP": 12.4 + load - 0.02 * air,
        }
    )
    return sensors + rng.normal(size=sensors.shape) * [0.1, 0.2, 1, 0.3, 1.5, 1.2, 1, 0.07]


def tennessee_eastman(folder) -> Runs:
    """Read the ``d00.dat`` to ``d21_te.dat`` of Russell, Chiang and Braatz, or a ``tep.npz``."""
    folder = Path(folder)
    if (folder / "tep.npz").exists():
        with np.load(folder / "tep.npz") as file:
            arrays = [file["train"], file["normal"], *file["faults"]]
    else:
        tests = (np.loadtxt(folder / f"d{number:02}_te.dat") for number in range(22))
        arrays = [np.loadtxt(folder / "d00.dat").T, *tests]
    names = [f"XMEAS{i}" for i in range(1, 42)] + [f"XMV{i}" for i in range(1, 12)]
    train, normal, *faults = (pd.DataFrame(array, columns=names) for array in arrays)
    return Runs(train, normal, dict(enumerate(faults, 1)))
